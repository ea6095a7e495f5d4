"""One pass over a sinogram, which the corrections then work from."""

from dataclasses import dataclass

import numpy as np

from ..data import Sinogram, blocks
from ..execution.compiled import CORES, in_parallel
from ..execution.progress import Progress, track
from ..execution.workspace import SLAB_VALUES

STAGE = "Checking the detector"
# Arcs of views. Fewer have less noise, and more show a pixel that fails for a shorter time.
SECTORS, ARCS = 8, 32
# More channels than this are pooled with their neighbours, to bound the memory.
MOST_GROUPS = 32
# The (view, row, column) size of the thumbnail, at which a shift of a tenth of a pixel still shows.
THUMBNAIL = (240, 128, 256)
# A mean of fewer photons than this is too noisy to judge a pixel by.
LEAST_COUNTS = 20


@dataclass(frozen=True, eq=False)
class Overview:
    """Means of a sinogram's `measured` values. Channels are pooled by their photons, and views go in order of angle.

    `sectors` is (group, sector, row, column), for the `groups` of channels, whose `shares` of the photons add up to
    one. `arcs` is (arc, row, column) over all channels. `mean`, `lowest` and `highest` are (channel, row, column).
    `thumbnail` is (view, row, column) over all channels, in `bins` of so many rows and columns, at `thumbnail_deg`.
    `photons` is what a pixel counts without the sample over all views and channels, or None if none were counted.
    """

    sectors: np.ndarray
    groups: list[slice]
    shares: np.ndarray
    arcs: np.ndarray
    mean: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    thumbnail: np.ndarray
    thumbnail_deg: np.ndarray
    bins: tuple[int, int]
    photons: float | None

    def pooled(self) -> np.ndarray:
        """(sector, row, column), over all channels."""
        return np.tensordot(self.shares, self.sectors, 1)

    def starved(self, share: float = 1 / SECTORS) -> float:
        """The transmission below which a mean over this share of the views and photons says too little."""
        return min(LEAST_COUNTS / (share * self.photons + 1e-30), 1.0) if self.photons else 0.0

    def line_integrals(self, means: np.ndarray, share: float = 1 / SECTORS) -> np.ndarray:
        """From any of the means, given the share of the views and photons that each holds."""
        return means if self.photons is None else -np.log(np.maximum(means, np.float32(self.starved(share))))


def row_bands(shape: tuple[int, ...]) -> list[slice]:
    """Ranges of rows in which to read all channels and views."""
    return blocks(shape[2], SLAB_VALUES * shape[2] / np.prod(shape, dtype=float))


def averaging(ranks: np.ndarray, count: int) -> np.ndarray:
    """The (bin, item) matrix that averages items into `count` bins of consecutive `ranks`."""
    label = ranks * count // len(ranks)
    return ((label == np.arange(count)[:, None]) / np.bincount(label)[:, None]).astype(np.float32)


def overview(sinogram: Sinogram, progress: Progress) -> Overview:
    channels, views, rows, columns = sinogram.values.shape
    ranks, weights = sinogram.geometry.angle_ranks, sinogram.channel_weights().astype(np.float32)
    to_sectors, to_arcs, to_thumbnail = (averaging(ranks, min(n, views)) for n in (SECTORS, ARCS, THUMBNAIL[0]))
    affordable = int(np.clip(2 * SLAB_VALUES / (SECTORS * rows * columns), 1, MOST_GROUPS))
    groups = blocks(channels, -(-channels // affordable))
    shares = np.array([weights[group].sum() for group in groups])
    to_groups = np.zeros((len(groups), channels), np.float32)
    for index, group in enumerate(groups):
        to_groups[index, group] = weights[group] / shares[index] if shares[index] else 1 / len(weights[group])
    row_bin, column_bin = -(-rows // THUMBNAIL[1]), -(-columns // THUMBNAIL[2])
    width = columns // column_bin

    sectors = np.empty((len(groups), len(to_sectors), rows, columns), np.float32)
    arcs = np.empty((len(to_arcs), rows, columns), np.float32)
    mean, lowest, highest = np.empty((3, channels, rows, columns), np.float32)
    thumbnail = np.zeros((len(to_thumbnail), rows // row_bin + 1, width), np.float32)
    lines: dict[int, np.ndarray] = {}

    def summarise(band: slice) -> None:
        block = sinogram.measured[:, :, band]
        by_sector = to_sectors @ block.reshape(channels, views, -1)
        sectors[:, :, band] = np.tensordot(to_groups, by_sector, 1).reshape(*sectors.shape[:2], -1, columns)
        mean[:, band] = by_sector.mean(axis=1).reshape(channels, -1, columns)
        lowest[:, band], highest[:, band] = block.min(axis=1), block.max(axis=1)
        pooled = np.tensordot(weights, block, 1)
        arcs[:, band] = np.tensordot(to_arcs, pooled, 1)
        narrow = sum(pooled[..., first : width * column_bin : column_bin] for first in range(column_bin))
        lines.update(zip(range(band.start, band.stop), np.tensordot(to_thumbnail, narrow, 1).swapaxes(0, 1)))

    bands = blocks(rows, SLAB_VALUES / 4 / (channels * views * columns))
    for some in track(blocks(len(bands), CORES), STAGE, progress):
        in_parallel(summarise, bands[some])
        for row in sorted(lines):
            thumbnail[:, row // row_bin] += lines.pop(row) / (row_bin * column_bin)

    open_beam = sinogram.open_beam()
    photons = None if open_beam is None else float(open_beam.sum()) * views
    small = thumbnail[:, : rows // row_bin], to_thumbnail @ sinogram.geometry.angles_deg, (row_bin, column_bin)
    return Overview(sectors, groups, shares, arcs, mean, lowest, highest, *small, photons)
