"""Zingers: single frames in which a stray particle lit a pixel."""

import numpy as np

from ...data import Array, Geometry, LazyArray, PhotonCounts, Sinogram
from ...data.arrays import Box
from ...execution.progress import Progress, track
from ..correction import Context, Corrected
from ..overview import STAGE, row_bands

# Noise does not get this far in 1e12 values.
SIGMAS = 8.0
# The share of the open beam that a flickering beam or a passing edge may add.
LEEWAY = 0.1


def zingers(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    """They are sought only if some pixel was once brighter than the open beam, which no sample can cause."""
    if (counts := sinogram.counts) is None:
        return None
    overview = context.overview(sinogram)
    usual = np.maximum(np.median(overview.pooled(), axis=0), 1)
    if not (context.forced or (overview.highest > _ceiling(usual, counts.open_beam)).any()):
        return None
    indices, values = _find(counts, float(np.quantile(usual, 0.95)), sinogram.geometry, context.progress)
    if not len(values):
        return None
    mended = sinogram.mended(lambda transmission: _with_values_at(transmission, indices, values))
    return Corrected(mended, f"{len(values)} zingers were removed.")


def _ceiling(level: np.ndarray, open_beam: np.ndarray) -> np.ndarray:
    """The highest transmission that noise gives at this level. The second term is the long tail of few counts."""
    per_photon = 1 / np.maximum(open_beam, np.float32(1e-6))
    return (
        level
        + SIGMAS * np.sqrt(np.maximum(level, 0) * per_photon)
        + 2 * SIGMAS * per_photon
        + LEEWAY * np.maximum(level, 1)
    )


def _find(
    counts: PhotonCounts, free_beam: float, geometry: Geometry, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The (4, n) indices of values far above those of the views and columns beside them, and values to put there."""
    order, indices, values = geometry.angle_order, [], []
    for band in track(row_bands(counts.transmission.shape), STAGE, progress):
        block, open_beam = counts.transmission[:, :, band][:, order], counts.open_beam[:, None, band]
        padded = np.pad(block, [(0, 0), (1, 1), (0, 0), (0, 0)], "reflect")
        c, v, r, x = np.nonzero(block > _ceiling(np.maximum(padded[:, :-2], padded[:, 2:]), open_beam))
        sides = np.maximum(*(block[c, v, r, np.clip(x + step, 0, geometry.columns - 1)] for step in (-2, 2)))
        hit = block[c, v, r, x] > _ceiling(np.minimum(sides, free_beam), open_beam[c, 0, r, x])
        indices.append(np.stack([c, order[v], r + band.start, x])[:, hit])
        values.append(((padded[c, v, r, x] + padded[c, v + 2, r, x]) / 2)[hit])
    return np.concatenate(indices, axis=1), np.concatenate(values)


def _with_values_at(array: Array, indices: np.ndarray, values: np.ndarray) -> LazyArray:
    def read(box: Box) -> np.ndarray:
        block = array[box]
        local = indices - np.array([part.start for part in box])[:, None]
        inside = ((local >= 0) & (local < np.array(block.shape)[:, None])).all(axis=0)
        block[tuple(local[:, inside])] = values[inside]
        return block

    return LazyArray(array.shape, read)
