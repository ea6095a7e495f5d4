"""The residual: what the measured views hold that an estimate does not, as a volume."""

from dataclasses import dataclass

import numpy as np
import torch

from ...data.arrays import moved, widen
from ...execution.compiled import in_parallel
from ...reconstruction import Operator
from ..held_out import backprojected, projected, with_margin

# Slabs start on multiples of this, so that refinements pool the same voxels as they would in the whole volume.
ALIGNMENT = 4


@dataclass(frozen=True, eq=False)
class Residual:
    """FBP(y - A x) = FBP(y) - FBP(A x).

    From many views, FBP(A x) is only x with a slight `blur`, given as variances along z, y and x. From few views it
    has streaks too, `blur` is None, and x is really projected.
    """

    A: Operator
    blur: np.ndarray | None

    def __call__(self, x: np.ndarray, fbp: np.ndarray, slab: slice) -> np.ndarray:
        """For (component, z, y, x) values in a slab."""
        if self.blur is None:
            A = self.A.within(slab)
            return fbp - backprojected(A, projected(A, A.tensor(x))).cpu().numpy()
        residual, variances = np.empty_like(x), self.blur.tolist()

        def one_component(index: int) -> None:
            estimate = torch.from_numpy(x[index])
            own = torch.from_numpy(np.subtract(fbp[index], x[index], out=residual[index]))
            for axis, variance in enumerate(variances):
                # The blur is taken from steps between neighbours: each passes this share of itself back across.
                steps = estimate.diff(dim=axis).mul_(variance / 2)
                own.narrow(axis, 0, steps.shape[axis]).sub_(steps)
                own.narrow(axis, 1, steps.shape[axis]).add_(steps)

        in_parallel(one_component, range(len(x)))
        return residual

    def reach(self, slab: slice, halo: int) -> tuple[slice, slice]:
        """The slices from which the residual is right in a slab and `halo` slices around, and the slab within them."""
        margin = 1 if self.blur is not None else (with_margin(self.A, slab).shape[0] - slab.stop + slab.start) // 2
        wide, inner = widen(slab, halo + margin, self.A.grid.slices)
        earlier = wide.start % ALIGNMENT
        return slice(wide.start - earlier, wide.stop), moved(inner, earlier)
