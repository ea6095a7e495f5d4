"""Parts of a result for which the data allow no right value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import Box


@dataclass(frozen=True, eq=False)
class Mark:
    """Some `channels` of a contrast are unreliable in some voxels, and every number taken from them must say so.

    `cause` is a few words, such as "saturated counts". `cells` is a coarse (z, y, x) mask that is stretched over the
    whole grid, so a single true cell marks every voxel.
    """

    cause: str
    contrast: str
    channels: tuple[int, ...]
    cells: np.ndarray

    def voxels(self, shape: tuple[int, ...], box: Box) -> np.ndarray:
        """Which voxels are marked, within a box of a grid of this (z, y, x) shape."""
        cells = (np.arange(n)[part] * count // n for n, part, count in zip(shape, box, self.cells.shape))
        return self.cells[np.ix_(*cells)]


def marked_alike(marks: Sequence[Mark], shape: tuple[int, ...], box: Box) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sort the voxels of a (z, y, x) box by the marks that they bear. `shape` is the (channel, z, y, x) volume's.

    For each group it yields which channels are reliable there, and a mask of its voxels.
    """
    groups = [(np.ones(shape[0], bool), np.ones([part.stop - part.start for part in box], bool))]
    for mark in marks:
        marked, spared = mark.voxels(shape[1:], box), ~np.isin(np.arange(shape[0]), mark.channels)
        inside = [(reliable & spared, voxels & marked) for reliable, voxels in groups]
        outside = [(reliable, voxels & ~marked) for reliable, voxels in groups]
        groups = [(reliable, voxels) for reliable, voxels in inside + outside if voxels.any()]
    yield from groups
