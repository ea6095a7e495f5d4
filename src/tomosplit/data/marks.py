"""Parts of a result for which the data allow no right value."""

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
