"""Where maps stand out of their noise, at any size of feature.

Each map is averaged in cubes of 2, 4, 8... voxels that overlap by half, and so is a sample of its noise. A peak is a
cube whose mean, over the noise of such means nearby, is the largest among its neighbours.

Rings, streaks and channels of unequal sharpness are not in the noise sample. But they go both ways, and no
concentration is negative. So the deepest dip beyond the noise shows their size, and a peak must rise higher.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy

from ...data import Array, blocks
from ...data.arrays import Box
from ...execution.progress import Progress, track
from .unmixing import robust_deviation

# How often noise alone may give a peak anywhere in a search. Lower misses fainter features.
FALSE_ALARMS = 0.01
# A peak must be this many times as high as the deepest dip. Higher lets fewer artefacts pass, and hides more.
ARTEFACT_MARGIN = 1.5
# The values that are read at once, and the fewest slices among them. More find larger and fainter features.
TILE_VALUES, LEAST_DEPTH = 2**24, 8
# Noise is pooled over this many cubes along y and x. More are steadier, and follow its changes less.
NOISE_WINDOW = 15
# With fewer cubes than this along y or x, their noise is too uncertain to go on to larger ones.
LEAST_CUBES = 5
# In standard deviations. A larger difference between neighbours is a feature's outline, and counts only this much.
LARGEST_NOISE = 6


class Peak(NamedTuple):
    """The mean of map number `layer` in a (z, y, x) box, and its standard error."""

    layer: int
    box: Box
    mean: float
    error: float

    @property
    def score(self) -> float:
        return self.mean / self.error


def detection_threshold(shape: tuple[int, ...]) -> float:
    """The score that noise passes once in 1 / FALSE_ALARMS searches of (map, z, y, x) values (Bonferroni)."""
    return float(-scipy.special.ndtri(FALSE_ALARMS / math.prod(shape)))


def tiles(shape: tuple[int, ...], channels: int) -> list[Box]:
    """(z, y, x) boxes of whole rows."""
    slices, height, width = shape
    rows = TILE_VALUES / (channels * width)
    depths = blocks(slices, max(LEAST_DEPTH, rows / height))
    heights = blocks(height, max(2 * NOISE_WINDOW, rows / (depths[0].stop - depths[0].start)))
    return [(zs, ys, slice(0, width)) for zs, ys in product(depths, heights)]


def find_peaks(
    maps: Array, noise: Array | None, threshold: float, channels: int, stage: str, progress: Progress
) -> Iterator[Peak]:
    """The peaks of (map, z, y, x) values, each of which costs reading so many `channels`.

    Without a sample of their `noise`, it is taken from how neighbouring cubes differ.
    """
    for tile in track(tiles(maps.shape[1:], channels), stage, progress):
        # One more voxel lets the smallest cubes straddle two tiles.
        box = (slice(None), *(slice(part.start, part.stop + 1) for part in tile))
        values, sample = maps[box], None if noise is None else noise[box]
        for layer in range(len(values)):
            for cube, mean, error in _peaks_in(values[layer], None if sample is None else sample[layer], threshold):
                placed = tuple(slice(part.start + own.start, part.start + own.stop) for part, own in zip(tile, cube))
                yield Peak(layer, placed, mean, error)


def _peaks_in(values: np.ndarray, noise: np.ndarray | None, threshold: float) -> Iterator[tuple[Box, float, float]]:
    strides, sizes = np.ones(3, int), np.ones(3, int)
    while True:
        sizes = np.where(np.array(values.shape) > 1, 2 * strides, sizes)
        values, noise = _pair_means(values), None if noise is None else _pair_means(noise)
        errors = _local_errors(_noise_from_neighbours(values) if noise is None else noise)
        scores = np.nan_to_num(np.divide(values, errors, out=np.zeros_like(values), where=errors > 0))
        deepest = -values[scores < -threshold].min(initial=0)
        for at in _local_maxima(scores * (values > ARTEFACT_MARGIN * deepest), threshold):
            cube = tuple(slice(int(start), int(start + size)) for start, size in zip(at * strides, sizes))
            yield cube, float(values[tuple(at)]), float(errors[0, at[1], at[2]])
        if min(values.shape[1:]) <= 2 * LEAST_CUBES:
            return
        values, noise, strides = values[::2, ::2, ::2], None if noise is None else noise[::2, ::2, ::2], 2 * strides


def _pair_means(values: np.ndarray) -> np.ndarray:
    """The mean of each entry and the next, along every axis that has two."""
    for axis in np.flatnonzero(np.array(values.shape) > 1):
        before = (slice(None),) * axis
        values = (values[(*before, slice(1, None))] + values[(*before, slice(-1))]) * np.float32(0.5)
    return values


def _local_errors(noise: np.ndarray) -> np.ndarray:
    """(1, y, x): the root mean square around each place, over the cubes that were measured."""
    power, measured = np.nansum(noise**2, axis=0, dtype=float), np.sum(np.abs(noise) > 0, axis=0, dtype=float)
    power, measured = (scipy.ndimage.uniform_filter(sums, NOISE_WINDOW) for sums in (power, measured))
    variance = np.divide(power, measured, out=np.zeros_like(power), where=measured > 0.01)
    return np.sqrt(variance.clip(min=0), dtype=np.float32)[None]


def _noise_from_neighbours(values: np.ndarray) -> np.ndarray:
    """The difference of cubes that are two apart, and so share no voxel."""
    differences = (values - np.roll(values, 2, axis=-1)) * np.float32(np.sqrt(0.5))
    largest = LARGEST_NOISE * robust_deviation(differences)
    return differences.clip(-largest, largest)


def _local_maxima(scores: np.ndarray, threshold: float) -> np.ndarray:
    """(n, 3) indices. Only what passes the threshold is compared with its neighbours, which is little."""
    points = np.argwhere(scores > threshold)
    for step in product((0, -1, 1), repeat=3):
        neighbours = np.clip(points + step, 0, np.array(scores.shape) - 1)
        points = points[scores[tuple(points.T)] >= scores[tuple(neighbours.T)]]
    return points
