"""Scan stand-ins as the sample was scanned, and reconstruct them.

The targets of Noise2Inverse are FBPs, with FBP's blur and streaks. A stand-in has neither, so a network that learns to
give it back from its FBP learns to remove all three: noise, blur and streaks.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ...data import Array, Geometry, Grid, blocks
from ...data.arrays import Box
from ...reconstruction import Operator
from ...reconstruction.weights import arc_start
from .noise import noise_volumes, reoriented
from .stand_ins import stand_ins

# Wider scans are imitated at this width, with as many views to a column, so that no scan takes longer to learn from.
WIDTH = 128
# Streaks from fewer views than this can be told apart, and look unlike those of more views.
FEWEST_VIEWS = 90
# To keep that many views, an imitation grows up to this width, at which it takes about a gigabyte.
WIDEST = 512
# Slices in a stand-in. Those at its ends lack their neighbours, and thicker ones leave time for fewer shapes.
THICKNESS = 12
# From this many pixels to a voxel, the detector sees detail within voxels, and stand-ins need some too.
FINE_DETECTOR = 1.5


@dataclass(frozen=True, eq=False)
class Rescanner:
    """`A` scans one slice. `noise` is (draw, channel, z, y, x), and `z_blurs` is that of slices all over the scan."""

    A: Operator
    noise: Tensor
    z_blurs: np.ndarray

    @classmethod
    def of(cls, A: Operator, values: Array, rng: np.random.Generator) -> Self:
        small = _miniature(A)
        shape = min(THICKNESS, A.grid.slices), small.grid.size, small.grid.size
        # The noise is taken off the axis, since it is not the same there as where most of the sample is.
        corner = (np.subtract(A.grid.shape, shape) * (0.5, 0.5, 0.3)).astype(int).tolist()
        box: Box = tuple(slice(first, first + length) for first, length in zip(corner, shape))
        draws = int(np.clip(3 * THICKNESS * WIDTH**2 / (shape[0] * A.grid.size**2), 1, 24))
        return cls(small, noise_volumes(A, values, box, draws, rng).cpu(), _z_blurs(A.geometry, A.grid))

    def __call__(self, pieces: list[np.ndarray], voxels: float, rng: np.random.Generator) -> "Rescans":
        """Rescans of about so many voxels in all, from (channel, z, y, x) pieces of a first estimate."""
        A, (slices, size) = self.A, self.noise.shape[2:4]
        count = int(np.clip(round(voxels / (slices * size**2)), 4, 64))
        fine = 2 if A.geometry.zoom(A.grid) >= FINE_DETECTOR else 1
        shapes = stand_ins(pieces, count, (slices, size), fine, rng)
        A_fine = replace(A, grid=Grid(fine * size, 1, A.grid.voxel_mm and A.grid.voxel_mm / fine))
        planes = shapes.flatten(0, 1)[:, None]
        clean = [A.fbp(A_fine(planes[part].to(A.device))).cpu() for part in blocks(len(planes), 128)]
        blurs = torch.tensor(rng.choice(self.z_blurs, count), dtype=torch.float32).view(-1, 1, 1, 1)

        def along_z(volumes: Tensor) -> np.ndarray:
            stacked = volumes.view(len(shapes), count, slices, size, size)
            return (stacked + blurs / 2 * second_difference(stacked, 2)).flatten(1, 2).numpy()

        truth = avg_pool2d(shapes, fine).numpy()
        return Rescans(truth, along_z(torch.cat(clean)), along_z(reoriented(self.noise, count)), slices)


@dataclass(frozen=True, eq=False)
class Rescans:
    """(channel, z, y, x): stand-ins of `thickness` slices each, their FBP without noise, and the noise to add to it."""

    truth: np.ndarray
    clean: np.ndarray
    noise: np.ndarray
    thickness: int

    @property
    def slabs(self) -> list[slice]:
        return blocks(self.truth.shape[1], self.thickness)

    def blur(self) -> np.ndarray:
        """The variances v along z, y and x for which FBP(x) = x + sum(v / 2 * second difference of x) fits best."""
        truth, clean = (torch.from_numpy(volume[:, self.slabs[0]]) for volume in (self.truth, self.clean))
        terms = torch.stack([second_difference(truth, axis).flatten() / 2 for axis in (1, 2, 3)]).double()
        return np.linalg.lstsq((terms @ terms.T).numpy(), (terms @ (clean - truth).flatten().double()).numpy())[0]


def second_difference(values: Tensor, axis: int) -> Tensor:
    """Along an axis whose first and last values go on beyond its ends."""
    steps, result = values.diff(dim=axis), torch.zeros_like(values)
    result.narrow(axis, 0, steps.shape[axis]).add_(steps)
    result.narrow(axis, 1, steps.shape[axis]).sub_(steps)
    return result


def _miniature(A: Operator) -> Operator:
    """One slice, `WIDTH` voxels across if the views allow, with the same voxels, pixels, fan and density of views."""
    real, zoom = A.geometry, A.geometry.zoom(A.grid)
    scale = min(1, np.clip(FEWEST_VIEWS / len(real), WIDTH / A.grid.size, WIDEST / A.grid.size))
    size, angles = round(scale * A.grid.size), real.angles_deg
    if scale < 1:
        # The same share of odd and even counts, so that opposite views coincide only if they do in the scan.
        count = 2 * round(scale * len(real) / 2) + len(real) % 2
        angles = arc_start(real) + np.arange(count) * real.span_deg / count
    columns = math.ceil(size * zoom * math.hypot(1, size * zoom * real.convergence / scale)) + 4
    offset = (real.axis_column - (columns - 1) / 2) % 1
    source, detector = (mm if mm is None else mm * scale for mm in (real.source_axis_mm, real.axis_detector_mm))
    geometry = Geometry(angles, 1, columns, real.pixel_mm, source, detector, axis_offset=offset)
    return replace(A, geometry=geometry, grid=Grid(size, 1, A.grid.voxel_mm))


def _z_blurs(geometry: Geometry, grid: Grid) -> np.ndarray:
    """The variance along z that interpolating between planes adds, f (1 - f) at a fraction f, for each slice."""
    heights = np.arange(grid.slices)[:, None] - geometry.source_slice(grid)
    depths = np.linspace(-0.3, 0.3, 16) * grid.size
    shifts = depths * (heights * geometry.convergence * geometry.zoom(grid) + geometry.lean)
    levelling = bool(geometry.roll_deg) / 6
    return np.mean(shifts % 1 * (-shifts % 1), axis=1) + levelling
