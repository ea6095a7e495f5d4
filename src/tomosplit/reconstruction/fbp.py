"""Weight, filter and backproject: FBP for parallel and fan beams, FDK for cone beams."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..data import Grid, Sinogram, blocks
from ..data.arrays import Box, whole
from ..execution.compiled import in_parallel
from ..execution.progress import Progress, part_of, silent, track
from ..recipe import Filter
from . import filters
from .engines.cpu import CpuEngine
from .engines.engine import Engine, Rays
from .weights import cosine_weights, ray_weights

# The values that one call of an engine may hold, and the voxel updates that it may make before progress is reported.
CHUNK_VALUES = 2**24
CHUNK_UPDATES = 2e9
LANES = 1024


@dataclass(frozen=True)
class Reconstructor:
    """Reconstructs sinograms on one grid. An `oversampling` above 1 avoids most of the blur of interpolation."""

    grid: Grid
    filter: Filter = "ram-lak"
    cutoff: float = 1.0
    oversampling: int = 1
    engine: Engine = field(default_factory=CpuEngine)

    def __call__(self, sinogram: Sinogram, box: Box | slice | None = None, progress: Progress = silent) -> np.ndarray:
        """(channel, z, y, x) within a slab or a (z, y, x) box, in the sinogram's unit."""
        return self.splits(sinogram, [np.arange(len(sinogram.geometry))], box, progress)[0]

    def splits(
        self,
        sinogram: Sinogram,
        splits: Sequence[np.ndarray],
        box: Box | slice | None = None,
        progress: Progress = silent,
    ) -> np.ndarray:
        """(split, channel, z, y, x): one reconstruction for each array of views. Their mean is that of all views."""
        geometry, full = sinogram.geometry, whole(self.grid.shape)
        box = (box, *full[1:]) if isinstance(box, slice) else box or full
        slices, height, width = (part.stop - part.start for part in box)
        volumes = np.zeros((len(splits), len(sinogram.values), slices, height, width), np.float32)
        samples = self.samples(sinogram, box)
        response = filters.kernel(
            self.filter, self.cutoff, geometry.zoom(self.grid), sinogram.differential, self.oversampling
        )
        matrix = filters.filter_matrix(response, self.oversampling, samples, geometry)
        weights = (ray_weights(geometry) * (len(splits) / sinogram.pitch)).astype(np.float32)

        slabs = blocks(slices, 128)
        chunks = [(slab, part) for slab in slabs for part in blocks(len(volumes[0]), LANES / min(slices, 128))]
        for index, (slab, channels) in enumerate(chunks):
            within = (slice(box[0].start + slab.start, box[0].start + slab.stop), *box[1:])
            planes = geometry.planes_for(self.grid, within[0])
            rows, to_planes = geometry.row_weights(self.grid, planes)
            cosines = cosine_weights(geometry, rows, sinogram.differential).astype(np.float32)
            lanes = (channels.stop - channels.start) * len(planes)
            most = min(CHUNK_VALUES / max(len(samples), geometry.columns), CHUNK_UPDATES / (height * width)) / lanes
            report = part_of("Reconstructing", index, len(chunks), progress)
            for views in track(blocks(len(geometry), most), "Reconstructing", report):
                values = sinogram.values[channels, views, rows]
                for volume, split in zip(volumes, splits):
                    chosen = split[(split >= views.start) & (split < views.stop)]
                    if len(chosen):
                        filtered = filter_lines(
                            values, matrix, to_planes, chosen - views.start, weights[chosen, None] * cosines
                        )
                        rays = self.rays(sinogram, chosen, within, samples, planes, 2 - sinogram.differential)
                        volume[channels, slab] += self.engine.backproject(filtered, rays)
        return volumes

    def _coordinates(self, box: Box) -> list[np.ndarray]:
        return [np.arange(part.start, part.stop) - (length - 1) / 2 for length, part in zip(self.grid.shape, box)]

    def samples(self, sinogram: Sinogram, box: Box) -> range:
        """The filtered samples that a box can project to."""
        geometry, (_, ys, xs) = sinogram.geometry, self._coordinates(box)
        radius = math.hypot(np.abs(xs).max(), np.abs(ys).max()) * geometry.zoom(self.grid)
        reach = radius / math.sqrt(1 - (radius * geometry.convergence) ** 2)
        low, high = ((geometry.axis_column + side * reach) * self.oversampling for side in (-1, 1))
        return range(math.floor(low) - 1, math.ceil(high) + 3)

    def rays(self, sinogram: Sinogram, views: np.ndarray, box: Box, samples: range, planes: range, power: int) -> Rays:
        geometry, (zs, ys, xs) = sinogram.geometry, self._coordinates(box)
        zoom = geometry.zoom(self.grid)
        return Rays(
            np.deg2rad(geometry.angles_deg[views]),
            xs,
            ys,
            zs - geometry.source_offset / zoom,
            convergence=geometry.convergence * zoom,
            axis_sample=geometry.axis_column * self.oversampling - samples.start,
            samples_per_voxel=zoom * self.oversampling,
            axis_plane=geometry.source_slice(self.grid) - planes.start if geometry.beam == "cone" else None,
            power=power,
        )


def filter_lines(
    values: np.ndarray, matrix: np.ndarray, to_planes: np.ndarray, chosen: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Filter the `chosen` views of (channel, view, row, column) values, times their (view, row, column) `weights`.

    They come in the engines' order: (view, sample, plane, channel).
    """
    (channels, _, _, columns), views = values.shape, len(chosen)
    filtered = np.empty((views, len(matrix), len(to_planes) * channels), np.float32)

    def some(part: slice) -> None:
        lines, out = values.transpose(1, 2, 0, 3)[chosen[part]].astype(np.float32, copy=False), filtered[part]
        lines *= weights[part, :, None]
        if np.count_nonzero(to_planes) == len(to_planes):
            lines = lines[:, to_planes.argmax(axis=1)]
        else:
            lines = to_planes @ lines.reshape(len(out), -1, channels * columns)
        lines = np.ascontiguousarray(lines).reshape(len(out), -1, columns)
        if lines.shape[1] < 16:
            out[:] = (lines.reshape(-1, columns) @ matrix.T).reshape(len(out), -1, len(matrix)).mT
        else:
            np.matmul(matrix, lines.mT, out=out)

    in_parallel(some, blocks(views, max(2**18 / values[:, 0].size, 8)))
    return filtered.reshape(views, len(matrix), len(to_planes), channels)
