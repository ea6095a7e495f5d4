"""One pass over a sinogram, which every correction then works from."""

from typing import NamedTuple

import numpy as np

from ...data import Array, Geometry, blocks
from ...execution.progress import Progress, track
from ...execution.workspace import SLAB_VALUES

SECTORS = 8
# More channels than this are pooled with their neighbours.
MOST_GROUPS = 32
STAGE = "Checking the detector"


class Sectors(NamedTuple):
    """(group, sector, row, column) means over arcs of views, and (channel, row, column) highest values.

    `groups` holds each group's channels, and `weights` its share of all photons.
    """

    means: np.ndarray
    highest: np.ndarray
    groups: list[slice]
    weights: np.ndarray

    def pooled(self) -> np.ndarray:
        """(sector, row, column), over all channels."""
        return np.tensordot(self.weights, self.means, 1)


def row_bands(shape: tuple[int, ...]) -> list[slice]:
    return blocks(shape[2], SLAB_VALUES * shape[2] / np.prod(shape, dtype=float))


def sector_means(values: Array, geometry: Geometry, photons: np.ndarray, progress: Progress) -> Sectors:
    """`photons` weights the channels."""
    channels, views, rows, columns = values.shape
    count = min(SECTORS, views)
    sector = np.argsort(np.argsort(geometry.angles_deg, kind="stable")) * count // views
    averaging = ((sector == np.arange(count)[:, None]) / np.bincount(sector)[:, None]).astype(np.float32)
    groups = blocks(channels, -(-channels // int(np.clip(8 * SLAB_VALUES / (count * rows * columns), 1, MOST_GROUPS))))
    pooling = np.zeros((len(groups), channels), np.float32)
    for index, group in enumerate(groups):
        pooling[index, group] = photons[group] / photons[group].sum()
    means = np.empty((len(groups), count, rows, columns), np.float32)
    highest = np.empty((channels, rows, columns), np.float32)
    for band in track(row_bands(values.shape), STAGE, progress):
        block = values[:, :, band]
        arcs = averaging @ block.reshape(channels, views, -1)
        means[:, :, band] = np.tensordot(pooling, arcs, 1).reshape(len(groups), count, -1, columns)
        highest[:, band] = block.max(axis=1)
    weights = np.array([photons[group].sum() for group in groups]) / photons.sum()
    return Sectors(means, highest, groups, weights.astype(np.float32))
