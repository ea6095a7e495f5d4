"""Line integrals of a volume, and the adjoint of that, for iterative methods."""

import numpy as np

from ..data import Sinogram
from . import filters
from .fbp import Reconstructor, filter_lines
from .weights import cosine_weights


class Projector:
    """Maps (channel, z, y, x) values in the slices `slices` to (channel, view, plane, column) values.

    Voxels are spread onto a fine detector and smoothed until their grid no longer shows. `slices` may pass the grid's
    ends. `complete` marks the planes whose rays cross no other slice.
    """

    def __init__(self, sinogram: Sinogram, reconstruct: Reconstructor, slices: range):
        geometry, grid = sinogram.geometry, reconstruct.grid
        self.engine, zoom = reconstruct.engine, geometry.zoom(grid)
        fine = Reconstructor(grid, oversampling=int(np.ceil(2 / zoom)))
        box = (slice(slices.start, slices.stop), slice(0, grid.size), slice(0, grid.size))
        self.planes, samples = geometry.planes_for(grid, box[0]), fine.samples(sinogram, box)
        power = 1 + (geometry.beam == "cone") + sinogram.differential
        self.rays = fine.rays(sinogram, np.arange(len(geometry)), box, samples, self.planes, power)
        self.matrix = filters.footprint_matrix(
            zoom, sinogram.differential, fine.oversampling, samples, geometry.columns
        )
        self.rows, self.to_planes = geometry.row_weights(grid, self.planes)
        cosines = self.to_planes @ cosine_weights(geometry, self.rows, sinogram.differential)
        self.scale = (sinogram.pitch * zoom**2 / cosines).astype(np.float32)
        middle, depth = geometry.source_slice(grid), geometry.corner_depth(grid) * (geometry.beam == "cone")
        ends = middle + (np.array(self.planes) - middle) * np.array([[1 - depth], [1 + depth]])
        spare = 0.5 * (geometry.beam == "cone")
        self.complete = (ends.min(axis=0) >= slices.start + spare) & (ends.max(axis=0) <= slices.stop - 1 - spare)

    def in_planes(self, values: np.ndarray) -> np.ndarray:
        """(channel, view, row, column) values of the detector's `rows`, averaged into planes."""
        return self.to_planes @ values

    def forward(self, volume: np.ndarray) -> np.ndarray:
        spread = self.engine.project(volume, self.rays, len(self.matrix), len(self.planes))
        lines = spread.reshape(*spread.shape[:2], -1).transpose(0, 2, 1) @ self.matrix
        return lines.reshape(len(spread), len(self.planes), len(volume), -1).transpose(2, 0, 1, 3) * self.scale

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        views, weights = np.arange(values.shape[1]), np.broadcast_to(self.scale, values.shape[1:])
        filtered = filter_lines(values, self.matrix, np.eye(len(self.planes)), views, weights)
        return self.engine.backproject(filtered, self.rays)
