"""The residual: what the measured views hold that an estimate does not, as a volume."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ...data import Array
from ...data.arrays import Box, moved
from ...execution.devices import device_of, each, fill, tensor_of, zeros
from ...execution.progress import Progress
from ...reconstruction import Operator, fbp_cuts
from ..held_out import backprojected, projected, with_margin
from ..job import Job
from ..splits import mean_and_noise

STAGE = "Comparing with the views"
# Volumes that projecting a slab and its margins holds at once.
WORKING_ARRAYS = 16
# Gives the residual from an estimate and the FBP in a (component, z, y, x) box.
TileResidual = Callable[[Tensor, Tensor, Box], Tensor]


@dataclass(frozen=True, eq=False)
class Residual:
    """FBP(y - A x) = FBP(y) - FBP(A x).

    From many views, FBP(A x) is only x with a slight `blur`, given as variances along z, y and x. From few views it
    has streaks too, `blur` is None, and x is really projected.
    """

    A: Operator
    blur: np.ndarray | None

    def __call__(self, x: Tensor, fbp: Tensor, slab: slice) -> Tensor:
        """For (component, z, y, x) values in a slab."""
        if self.blur is not None:
            return _less_blurred(x, fbp, self.blur)
        A = self.A.within(slab)
        return fbp - backprojected(A, projected(A, x.to(A.device))).to(x.device)

    def by_tiles(self, job: Job, name: str, estimate: Array, splits: Array) -> TileResidual:
        """Projecting needs whole slices, so from few views the residual is first made for the whole volume."""
        if (blur := self.blur) is not None:
            return lambda x, fbp, box: _less_blurred(x, fbp, blur)

        def compute(tile: Box, report: Progress) -> Tensor:
            crossed = with_margin(self.A, tile[1]).box[0]
            wide = slice(max(crossed.start, 0), min(crossed.stop, estimate.shape[1]))
            x = tensor_of(estimate, (tile[0], wide))
            fbp, _ = mean_and_noise(tensor_of(splits, (slice(None), tile[0], wide), x.device))
            return self(x, fbp, wide)[:, moved(tile[1], -wide.start)]

        cuts = fbp_cuts(self.A, WORKING_ARRAYS, len(estimate))[1:]
        stored = fill(job.workspace, name, cuts, compute, STAGE, job.progress, device_of(estimate))
        return lambda x, fbp, box: tensor_of(stored, box, x.device).clone()


def _less_blurred(x: Tensor, fbp: Tensor, blur: np.ndarray) -> Tensor:
    residual = zeros(x.shape, x.device)

    def one_component(index: int) -> None:
        own = residual[index].copy_(fbp[index]).sub_(x[index], alpha=1 - float(blur.sum()))
        for axis, variance in enumerate(blur.tolist()):
            # A voxel takes half the variance from either neighbour. One at an end is its own neighbour there.
            last = own.shape[axis] - 1
            for to, source, length in ((0, 1, last), (1, 0, last), (0, 0, 1), (last, last, 1)):
                own.narrow(axis, to, length).sub_(x[index].narrow(axis, source, length), alpha=variance / 2)

    each(one_component, range(len(x)), x.device)
    return residual
