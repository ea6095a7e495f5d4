"""Compare a volume with measured views."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data import Array
from ..data.arrays import widen
from ..reconstruction import Operator

# One view in so many is held out. With more of them choices are surer, but the rest resemble the whole scan less.
EVERY = 8
# A scan with many views holds out about this many, which settle a choice as well as more would.
ENOUGH_VIEWS = 48
# Choices are judged on about this many voxels, in the slices nearest the source's level.
TRIAL_VOXELS = 2**18
# An estimate has lost only if it is worse by this many standard errors over the held-out views.
SIGMAS = 2.0


def covering(A: Operator) -> tuple[Operator, slice]:
    """On a grid that holds all that the detector saw, as projections need, and where the own grid lies within it."""
    margin = max(0, math.ceil((A.geometry.grid(None, A.grid.voxel_mm).size - A.grid.size) / 2))
    return replace(A, grid=replace(A.grid, size=A.grid.size + 2 * margin)), slice(margin, margin + A.grid.size)


def with_margin(A: Operator, slab: slice, halo: int = 0) -> Operator:
    """For a slab, `halo` slices around it, and all that oblique rays through the slab cross."""
    if not A.geometry.oblique:
        return A.within(widen(slab, halo, A.grid.slices)[0])
    planes = A.within(slab).planes
    return A.within(slice(2 * planes.start - slab.start, 2 * planes.stop - slab.stop))


def image_weighted(A: Operator, misfit: Tensor) -> Tensor:
    """Line integrals with each frequency weighted by the root of FBP's filter, up to the voxels' Nyquist frequency.

    By the Fourier slice theorem, their sum of squares is then in proportion to that of the error in the image.
    """
    frequencies = torch.fft.rfftfreq(misfit.shape[-1], device=misfit.device)
    ramp = frequencies * (frequencies * A.geometry.zoom(A.grid) <= 0.5)
    response = torch.where(ramp > 0, 1 / ramp, 0) if A.differential else ramp
    return torch.fft.irfft(torch.fft.rfft(misfit) * response.sqrt(), misfit.shape[-1])


def projected(A: Operator, x: Tensor) -> Tensor:
    """A x in the planes of the operator's own slices, where the first and last slice go on beyond the slab."""
    slab, wide = A.box[0], with_margin(A, A.box[0])
    continued = (torch.arange(wide.box[0].start, wide.box[0].stop) - slab.start).clamp(0, x.shape[1] - 1)
    return wide(x[:, continued])[:, :, slab.start - wide.planes.start :][:, :, : x.shape[1]]


def measured(A: Operator, values: Array) -> Tensor:
    """y in the planes of the operator's own slices."""
    return A.read(values)[:, :, A.box[0].start - A.planes.start :][:, :, : A.shape[0]]


def backprojected(A: Operator, y: Tensor) -> Tensor:
    """The FBP of y in the planes of the operator's own slices."""
    return A.fbp(y[:, :, (torch.tensor(A.planes) - A.box[0].start).clamp(0, y.shape[2] - 1)])


class Score(NamedTuple):
    """An estimate's misfit in each held-out view, once each component has got this `share` of its residual back."""

    misfits: np.ndarray
    share: np.ndarray

    def loses_to(self, other: "Score") -> bool:
        excess = self.misfits - other.misfits
        return bool(excess.mean() > SIGMAS * excess.std() / math.sqrt(len(excess)))


class HeldOutViews:
    """Judges estimates, in a slab, by views that had no part in them. `weights` is what each component counts."""

    def __init__(self, A: Operator, values: Array, weights: np.ndarray):
        slices, ranks = A.grid.slices, A.geometry.angle_ranks
        thickness = int(np.clip(TRIAL_VOXELS / A.grid.size**2, min(slices, 3), slices))
        first = int(np.clip(round(A.geometry.source_slice(A.grid) - thickness / 2), 0, slices - thickness))
        self.slab, self.values, self.weights = slice(first, first + thickness), values, weights
        every = max(EVERY, len(ranks) // ENOUGH_VIEWS)
        held = ranks % every == min(every // 2, len(ranks) - 2)
        self.held = np.flatnonzero(held & (ranks < len(ranks) - 1))
        self.neighbours = [A.geometry.angle_order[ranks[self.held] + side] for side in (-1, 1)]
        self.A = A.within(self.slab)

    def splits(self, splits: Array, views: list[np.ndarray], context: int) -> tuple[np.ndarray, slice]:
        """The splits in the slab and `context` slices around it, and where the slab lies in them, as they would be
        if each held-out view were the mean of its neighbours."""
        wide, inner = widen(self.slab, context, splits.shape[2])
        A = self.A.within(wide)
        change = sum(measured(A[own], self.values) for own in self.neighbours) / 2 - measured(A[self.held], self.values)
        without = np.array(splits[:, :, wide])
        for volume, own in zip(without, views):
            if (chosen := np.isin(self.held, own)).any():
                volume += (
                    len(views)
                    * backprojected(A[self.held[chosen]], change[:, np.flatnonzero(chosen).tolist()]).cpu().numpy()
                )
        return without, inner

    def score(self, estimate: np.ndarray, residual: np.ndarray) -> Score:
        """Minimise |y - A (estimate + share residual)|^2 in each component, less the share's own standard error."""
        A = self.A[self.held]
        misfit = image_weighted(A, measured(A, self.values) - projected(A, A.tensor(estimate)))
        step = image_weighted(A, projected(A, A.tensor(residual)))
        products = (misfit * misfit, misfit * step, step * step)
        square, cross, power = (product.sum(dim=(2, 3)).cpu().double().numpy() for product in products)
        power += 1e-30
        share = cross.sum(axis=1) / power.sum(axis=1)
        error = np.linalg.norm(cross - share[:, None] * power, axis=1) / power.sum(axis=1)
        share = np.clip(share - error * (share < 1 - error), 0, 1)[:, None]
        return Score(self.weights @ (square - 2 * share * cross + share**2 * power), share[:, 0].astype(np.float32))
