"""Zingers: single frames in which a stray particle lit a pixel."""

import numpy as np

from ...data import Array, Geometry, LazyArray
from ...data.arrays import Box
from ...execution.progress import Progress, track
from .sectors import STAGE, row_bands

SIGMAS = 8.0


def _margin(level: np.ndarray | float, photons: np.ndarray) -> np.ndarray:
    """How far a transmission can exceed its neighbours' without being a zinger. Few counts have a long tail."""
    return SIGMAS * np.sqrt(np.maximum(level, 0) / photons) + 2 * SIGMAS / photons + 0.1


def has_zingers(highest: np.ndarray, usual: np.ndarray, photons: np.ndarray) -> bool:
    """Whether a pixel's highest transmission exceeds the open beam's, which no sample can cause."""
    level = np.maximum(usual, 1)
    return bool((highest > level + _margin(level, photons)).any())


def find_zingers(
    transmission: Array, photons: np.ndarray, geometry: Geometry, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The (4, n) indices of values far above those of the views and columns beside them, and values to put there."""
    order = np.argsort(geometry.angles_deg, kind="stable")
    indices, values = [], []
    for band in track(row_bands(transmission.shape), STAGE, progress):
        block, open_beam = transmission[:, :, band][:, order], photons[:, None, band]
        padded = np.pad(block, [(0, 0), (1, 1), (0, 0), (0, 0)], "reflect")
        beside = np.maximum(padded[:, :-2], padded[:, 2:])
        c, v, r, x = np.nonzero(block > beside + _margin(beside, open_beam))
        sides = np.maximum(*(block[c, v, r, np.clip(x + step, 0, geometry.columns - 1)] for step in (-2, 2)))
        level = np.minimum(sides, 1)
        hit = block[c, v, r, x] > level + _margin(level, open_beam[c, 0, r, x])
        indices.append(np.stack([c, order[v], r + band.start, x])[:, hit])
        values.append(((padded[c, v, r, x] + padded[c, v + 2, r, x]) / 2)[hit])
    return np.concatenate(indices, axis=1), np.concatenate(values)


def with_values_at(array: Array, indices: np.ndarray, values: np.ndarray) -> LazyArray:
    def read(box: Box) -> np.ndarray:
        block = array[box]
        local = indices - np.array([part.start for part in box])[:, None]
        inside = ((local >= 0) & (local < np.array(block.shape)[:, None])).all(axis=0)
        block[tuple(local[:, inside])] = values[inside]
        return block

    return LazyArray(array.shape, read)
