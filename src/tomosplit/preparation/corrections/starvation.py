"""Rays that hardly any photon passed. Their line integrals are only lower bounds, so what they cross is marked."""

import numpy as np

from ...data import Sinogram, blocks
from ...execution.progress import track
from ..correction import Context, Corrected
from ..findings import Doubt
from ..overview import STAGE, averaging, row_bands

# The logarithm of counts is 0.02 off when two photons are expected, 0.16 at one, and without bound below that.
LEAST_PHOTONS = 0.7
# Rays are judged in cells of this many views and columns, whose mean count is known well enough.
CELL = 4
# How far off a starved ray's line integral is taken to be. A larger value marks more of the streaks around metal.
ERROR = 1.0
# Channels are judged in at most this many groups of neighbours.
GROUPS = 16


def starvation(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    if (counts := sinogram.counts) is None:
        return None
    overview, lit = context.overview(sinogram), counts.open_beam.any(axis=(1, 2))
    # Where a cell is starved, half its rays count nothing.
    suspect = np.flatnonzero(lit & (overview.lowest * counts.open_beam < 0.75).any(axis=(1, 2)))
    if not len(suspect):
        return None
    channels = slice(suspect[0], suspect[-1] + 1)
    cells = _counts_in_cells(sinogram, channels, context)[suspect - suspect[0]]
    doubts, note = [], ""
    if len(suspect) == lit.sum() and (opaque := cells.sum(axis=0) < LEAST_PHOTONS).any():
        doubts.append(Doubt("rays without photons", sinogram.contrast, errors=_errors(opaque)))
        note = f"No photons passed along {opaque.mean():.1%} of the rays. The voxels that they spoil are marked."
    for group in blocks(len(suspect), -(-len(suspect) // GROUPS)) if lit.sum() > 1 else ():
        if (starved := cells[group].mean(axis=0) < LEAST_PHOTONS).any():
            own = tuple(suspect[group].tolist())
            doubts.append(Doubt("too few photons", sinogram.contrast, own, _errors(starved), until_fitted=True))
    return Corrected(sinogram, note, doubts=doubts)


def _errors(starved: np.ndarray) -> np.ndarray:
    return starved * np.float32(ERROR)


def _counts_in_cells(sinogram: Sinogram, channels: slice, context: Context) -> np.ndarray:
    """(channel, view, row, column): the mean count in coarse cells, of which there are at most about a million."""
    assert sinogram.counts is not None
    _, views, rows, columns = sinogram.values.shape
    to_views = averaging(sinogram.geometry.angle_ranks, int(np.clip(views // CELL, 1, 180)))
    to_columns = averaging(np.arange(columns), int(np.clip(columns // CELL, 1, 128)))
    to_rows = averaging(np.arange(rows), int(np.clip(rows // 2, 1, 48)))
    cells = np.zeros((channels.stop - channels.start, len(to_views), len(to_rows), len(to_columns)), np.float32)
    for band in track(row_bands(sinogram.values.shape), STAGE, context.progress):
        block = sinogram.counts.transmission[channels, :, band]
        by_view = (to_views @ block.reshape(*block.shape[:2], -1)).reshape(len(block), -1, *block.shape[2:])
        by_view *= sinogram.counts.open_beam[channels, None, band]
        touched = np.flatnonzero(to_rows[:, band].any(axis=1))
        cells[:, :, touched] += to_rows[touched, band] @ (by_view @ to_columns.T)
    return cells
