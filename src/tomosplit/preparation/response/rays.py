"""A scan's rays as a few hundred precise spectra, to which a detector can be fitted."""

import numpy as np

from ...data import PhotonCounts
from ...execution.compiled import in_parallel
from ...physics.fitting.pooling import Pooling
from ...physics.fitting.samples import Samples, group_means
from ..noise import sample_rows

# Rays are read in bands of this many rows, whose logarithms are averaged. More is quicker, and dilutes small features.
BAND_ROWS = 4
# No more of those averages are sorted into groups.
MOST_ITEMS = 2**17
# The logarithm of fewer counts is biased, so rows are summed to get more, and a sample's channel with fewer is unused.
LEAST_COUNTS = 5.0
# Rays whose line integral is under this share of the thick ones' are air, which says nothing.
AIR_SHARE = 0.15
# No sample's line integral is taken to be more precise than this, so that large groups do not dominate.
LEAST_ERROR = 3e-4


def ray_samples(counts: PhotonCounts, pooling: Pooling, most_values: int) -> Samples | None:
    """From at most `most_values` of the scan, in bands of rows all over the detector. None if it shows no sample."""
    parts = in_parallel(lambda box: _band(counts, pooling, *box), _boxes(counts.transmission.shape, most_values))
    logs, summed = np.concatenate([part[0] for part in parts], axis=1), np.mean([part[1] for part in parts], axis=0)
    flat = pooling.members @ pooling.open_beam

    # Each ray is sorted by the columns beside it, and neighbouring columns go to different halves.
    spectra, guides = logs[..., 1:-1].reshape(len(logs), -1), (logs[..., :-2] + logs[..., 2:]).reshape(len(logs), -1)
    halves = np.broadcast_to(np.arange(logs.shape[2] - 2) % 2, (logs.shape[1], logs.shape[2] - 2)).ravel()
    depth = (flat / flat.sum()).astype(np.float32) @ guides
    if not depth.size or not (inside := depth > max(AIR_SHARE * np.quantile(depth, 0.9), 0)).any():
        return None
    spectra, guides = spectra[:, inside], guides[:, inside]
    guides *= np.sqrt(flat * np.exp(-spectra.mean(axis=1)), dtype=np.float32)[:, None]
    means = group_means(spectra, guides, halves[inside])

    photons = flat * np.exp(-means.values)
    variance = 1 / (photons * min(BAND_ROWS, counts.transmission.shape[2]) * means.sizes) + LEAST_ERROR**2
    weights = (photons * summed > LEAST_COUNTS) / np.sqrt(variance)
    return Samples(means.values, weights, means.scatter, flat) if weights.any() else None


def _boxes(shape: tuple[int, ...], most_values: int) -> list[tuple[slice, slice]]:
    """Ranges of views and rows. Each band of rows has other views, so that a few of each see the whole sample."""
    channels, views, rows, columns = shape
    height = min(rows, BAND_ROWS)
    lines = max(1, min(most_values // (channels * height * columns), MOST_ITEMS // columns))
    bands = sample_rows(rows // height, max(1, lines // min(views, 24)))
    length = min(views, lines // len(bands))
    golden_share = np.arange(len(bands)) * 0.618 % 1
    starts = np.rint(golden_share * (views - length)).astype(int).tolist()
    return [
        (slice(first, first + length), slice(height * band, height * (band + 1))) for first, band in zip(starts, bands)
    ]


def _band(counts: PhotonCounts, pooling: Pooling, views: slice, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """(pool, view, column) line integrals, and how many rows' counts went into each pool's logarithms.

    Summed counts lean towards their thinnest ray, which looks like hardening. So logarithms come first where they can.
    """
    counted, beam = pooling.counts(counts.transmission[:, views, rows], counts.open_beam[:, rows])
    counted = np.maximum(counted, 0, out=counted)
    half = np.float32(1e-3 if counts.logged else 0.5)
    of_sums = np.log(beam.sum(axis=2) / (counted.sum(axis=2) + half))
    sparse = np.quantile(counted[:, ::4, 0], 0.05, axis=(1, 2)) < 2 * LEAST_COUNTS
    of_rays = np.log(beam / (counted + half)).mean(axis=2)
    return np.where(sparse[:, None, None], of_sums, of_rays), np.where(sparse, counted.shape[2], 1)
