"""Noise as seen between neighbouring views, where the sample hardly changes."""

import math

import numpy as np

from ..data import Array, Geometry, blocks
from ..execution.compiled import CACHED_VALUES, in_parallel

# Views over which a pixel's noise is averaged. A longer run is steadier, but more often crossed by an edge.
RUN_VIEWS = 32
# Whole numbers are taken for photons unless their noise says otherwise by more than this factor. Shared charge and
# the sample's own motion each move the estimate by some tens of percent.
SAME_GAIN = 2.0
# With fewer units than this in a pixel, most runs are empty and say nothing about the gain.
LEAST_UNITS = 20


def view_noise(values: np.ndarray, geometry: Geometry, order: int = 4) -> np.ndarray:
    """A sample of the noise of (channel, view, row, column) values: their high-order difference along the angles."""
    order = min(order, len(geometry) - 1)
    return np.diff(values[:, geometry.angle_order], order, axis=1) / np.float32(math.sqrt(math.comb(2 * order, order)))


def sample_rows(rows: int, most: int) -> list[int]:
    """A few rows, spread over the detector."""
    count = min(rows, most)
    return [(2 * index + 1) * rows // (2 * count) for index in range(count)]


def read_rows(array: Array, most: int) -> np.ndarray:
    """A few rows of a (channel, view, row, column) array."""
    return np.stack(in_parallel(lambda row: array[:, :, row], sample_rows(array.shape[2], most)), axis=2)


def effective_photons(transmission: Array, geometry: Geometry) -> np.ndarray:
    """Each channel's open-beam count that would give its noise, from variance = transmission / photons.

    Moving edges add to the variance. So it is taken from the median run of views, or from the brightest runs, which
    lie outside the sample if any do, where those are clearly calmer.
    """
    photons = []
    for variance, level in zip(*_variance_and_level(transmission, geometry)):
        ratios, level = variance[level > 0] / level[level > 0], level[level > 0]
        if not len(ratios):
            photons.append(1.0)
            continue
        typical, brightest = np.median(ratios), np.median(ratios[level >= np.quantile(level, 0.85)])
        # Air that was clipped or masked has no noise at all.
        photons.append(1 / max(brightest if 0 < brightest < typical / 1.5 else typical, 1e-10))
    return np.array(photons)


def photons_per_unit(transmission: Array, geometry: Geometry, open_beam: np.ndarray) -> np.ndarray:
    """For whole numbers with this typical `open_beam`: 1 in each channel that counts photons, or else its gain."""
    gains = effective_photons(transmission, geometry) / open_beam
    judged = (open_beam >= LEAST_UNITS) & (gains * open_beam >= LEAST_UNITS)
    common = np.median(gains[judged]) if judged.any() else gains[np.argmax(open_beam)]
    if open_beam.max() < LEAST_UNITS or 1 / SAME_GAIN < common < SAME_GAIN:
        common = 1.0
    differs = judged & (np.abs(np.log(gains / common)) > np.log(SAME_GAIN))
    return np.where(differs, gains, common)


def follows_counts(transmission: Array, geometry: Geometry) -> bool:
    """Whether the noise of a transmission grows with its root, as for counts, rather than in proportion to it."""
    votes = []
    for variance, level in zip(*_variance_and_level(transmission, geometry)):
        dark, bright = level <= np.quantile(level, 0.15), level >= np.quantile(level, 0.5)
        contrast = (level[dark].mean() + 1e-30) / (level[bright].mean() + 1e-30)
        # The variance of counts goes with the first power of the level, and a proportional noise's with the second.
        votes.append(contrast > 0.7 or variance[dark].mean() >= np.median(variance[bright]) * contrast**1.5)
    return bool(np.mean(votes) >= 0.5)


def _variance_and_level(transmission: Array, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """(channel, run): the noise's variance and the mean, in short runs of views at single pixels."""
    rows = read_rows(transmission, 4)

    def some_channels(part: slice) -> tuple[np.ndarray, np.ndarray]:
        values = rows[part].clip(min=0)
        noise = view_noise(values, geometry)
        length = min(RUN_VIEWS, noise.shape[1])
        used = noise.shape[1] // length * length

        def run_means(series: np.ndarray) -> np.ndarray:
            runs = series[:, :used].reshape(len(values), -1, length, series[0, 0].size)
            return runs.mean(axis=2).reshape(len(values), -1)

        return run_means(noise**2), run_means(values[:, geometry.angle_order])

    variances, levels = zip(*in_parallel(some_channels, blocks(len(rows), CACHED_VALUES / rows[0].size)))
    return np.concatenate(variances), np.concatenate(levels)
