"""Compare a volume with measured views."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from ..data.arrays import widen
from ..reconstruction import Operator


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
