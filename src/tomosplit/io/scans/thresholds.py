"""Counters that each count every photon above their threshold: noticing them, and turning them into bins."""

import math
import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...data import Array, Channels, LazyArray, Scan
from ...data.arrays import Box
from ...errors import InputError
from .contents import picked
from .series.numbering import THRESHOLD_WORD

THRESHOLD_NAME = re.compile(rf"(?<![a-z])({THRESHOLD_WORD}|above)[_ -]?\d", re.I)
ABOVE = re.compile(r"above (\S+) keV")
# Values of each channel that are looked at. This many fix the noise's variance to a few percent.
SAMPLE_VALUES = 20_000
# Hot pixels may break the order of the counters in this share of the values.
MOST_OUT_OF_ORDER = 0.02
# Pixels are summed until they have this many counts, from where their noise is near enough to normal.
LEAST_COUNTS = 30
# A counter is full if its highest value, no less than a byte's, is met in this share of the open beam's values.
LEAST_FULL_SHARE, LEAST_FULL_VALUE = 0.01, 255
# The median of |z| for a standard normal z.
MEDIAN_DEVIATION = 0.6745


def ceiling(counts: Array, saturation: float | None) -> float:
    """From this value up, a number is no count: it is the detector's cut-off, or marks a gap."""
    return min(saturation or math.inf, np.iinfo(counts.dtype.name).max if counts.dtype.kind in "iu" else math.inf)


def with_gaps_masked(scan: Scan) -> Scan:
    """Detectors mark pixels that measure nothing with the type's maximum or, in a signed type, with -1 or -2."""
    if scan.data.dtype.kind not in "iu":
        return scan
    views = np.unique(np.linspace(0, len(scan.geometry) - 1, 3).astype(int))
    frames = picked(scan.data, views, axis=1)[:]
    marked = (frames == np.iinfo(frames.dtype).max) | np.isin(frames, (-1, -2))
    # A counter that overflows in the open beam does so at the lowest threshold, and a gap is in all of them.
    gaps = marked.all(axis=(0, 1))
    return replace(scan, masked=gaps if scan.masked is None else gaps | scan.masked) if gaps.any() else scan


def _sample(counts: Array) -> np.ndarray:
    """Neighbouring frames and rows from the middle."""
    _, frames, rows, columns = counts.shape
    height = min(rows, 16)
    length = min(frames, max(8, SAMPLE_VALUES // (height * columns)))
    first, top = (frames - length) // 2, (rows - height) // 2
    return counts[:, first : first + length, top : top + height]


def look_cumulative(scan: Scan) -> bool:
    """Whether each channel holds at least the next one's counts everywhere, and their noise or names say why."""
    if scan.quantity != "counts" or scan.stepping or len(scan.data) < 2:
        return False
    top = ceiling(scan.data, scan.saturation)
    views = _falling(_sample(scan.data), top)
    if views is None:
        return False
    # Thresholds that were exposed one after another share no noise.
    if any(THRESHOLD_NAME.search(label) for label in scan.channels.labels):
        return True
    flats = None if scan.flat is None else _falling(_sample(scan.flat), top)
    return _share_photons(views) or (flats is not None and _share_photons(flats))


def _falling(counts: np.ndarray, top: float) -> np.ndarray | None:
    """The channels from the most counts to the fewest, with NaN for what is no count. None unless they are nested."""
    valid = ((counts >= 0) & (counts < top)).all(axis=0)
    totals = counts.sum(axis=(1, 2, 3), dtype=float, where=valid)
    if totals[0] < totals[-1]:
        counts, totals = counts[::-1], totals[::-1]
    in_order = np.mean((counts[:-1] < counts[1:]) & valid, axis=(1, 2, 3)).max() <= MOST_OUT_OF_ORDER
    # Thresholds above the tube's voltage count nothing.
    falling = np.all((np.diff(totals) < 0) | (totals[1:] == 0)) and totals[1] > 0
    return np.where(valid, counts.astype(float), np.nan) if in_order and falling else None


def _share_photons(counts: np.ndarray) -> bool:
    """Whether the photons of each channel are among those of the one before.

    Of N counts above one threshold, a share r is also above the next. If they are the same photons, r is binomial, with
    the variance r (1 - r) / N. Separate bins give r (1 + r) / N. The sample changes N far more than r, and only ever
    adds to the variance, so it is the lowest variance along the views and the rows that counts.
    """
    verdicts = []
    for lower, upper in pairwise(counts):
        pooled = math.ceil(LEAST_COUNTS / max(float(np.nanmean(upper)), 1e-9))
        if pooled > upper.shape[-1] / 2:
            continue
        lower, upper = (np.add.reduceat(each, range(0, each.shape[-1], pooled), axis=-1) for each in (lower, upper))
        variances = [_ratio_variance(lower, upper, axis) for axis in (0, 1) if lower.shape[axis] >= 3]
        share = np.nansum(upper) / np.nansum(lower)
        # Far less than the binomial's is no counting noise at all, but smoothed or simulated data.
        verdicts.append((1 - share) / 2 < min(variances, default=math.inf) < 1)
    return bool(verdicts) and bool(np.mean(verdicts) > 0.5)


def _ratio_variance(lower: np.ndarray, upper: np.ndarray, axis: int) -> float:
    """The variance of upper / lower in units of r / N, from second differences along an axis, which have 6 times it."""
    lower, upper = (np.lib.stride_tricks.sliding_window_view(each, 3, axis) for each in (lower, upper))
    usable = (lower > 0).all(axis=-1) & (upper.mean(axis=-1) > LEAST_COUNTS / 3)
    lower, upper = lower[usable], upper[usable]
    if len(lower) < 100:
        return math.inf
    ratios = upper / lower
    deviations = ratios @ [1, -2, 1] / np.sqrt(6 * ratios.mean(axis=-1) / lower.mean(axis=-1))
    return float(np.median(np.abs(deviations)) / MEDIAN_DEVIATION) ** 2


def between_thresholds(scan: Scan) -> Scan:
    """Subtract from each counter the next higher one. The highest keeps all photons above its threshold."""
    if scan.quantity != "counts" or scan.stepping:
        raise InputError(
            "Thresholds can be subtracted only from the counts of energy channels. Check the kind of data."
        )
    if len(scan.data) < 2:
        return scan
    scan = with_gaps_masked(scan)
    sample = _sample(scan.data if scan.flat is None else scan.flat).astype(float)
    saturation = scan.saturation or _full_counter(sample, ceiling(scan.data, None))
    totals = np.nan_to_num(sample).clip(0, ceiling(scan.data, saturation)).sum(axis=(1, 2, 3))
    # Files may hold the highest threshold first.
    order = np.arange(len(totals))[:: 1 if totals[0] >= totals[-1] else -1]
    if np.any(totals[order][1:] > 1.01 * totals[order][:-1]):
        raise InputError(
            "The channels' counts do not fall from each to the next, so they are no thresholds in this order. "
            "Give their order, or say that they are bins (--no-cumulative)."
        )

    def subtracted(counts: Array) -> Array:
        return picked(_subtracted(picked(counts, order), ceiling(counts, saturation)), order)

    # One dark for all counters cancels in a difference, and stays in the highest.
    dark = scan.dark
    if dark is not None and len(dark) == 1:
        dark = picked(dark, np.zeros(len(order), int))
    return replace(
        scan,
        data=subtracted(scan.data),
        flat=None if scan.flat is None else subtracted(scan.flat),
        dark=None if dark is None else subtracted(dark),
        saturation=saturation,
        channels=_as_bins(scan.channels),
        notes=(*scan.notes, "Each threshold's counts had the next one's subtracted."),
    )


def _full_counter(sample: np.ndarray, top: float) -> float | None:
    """The depth of a counter that fills up below its type's maximum. A difference would no longer show it."""
    counts = sample[sample < top]
    highest = counts.max(initial=0)
    piled_up = np.sum(counts == highest) > LEAST_FULL_SHARE * sample[0].size + 10 * np.sum(counts == highest - 1)
    # A simulated flat is piled up too, but has no values just below its highest.
    noisy = np.any((counts < highest) & (counts > 0.99 * highest))
    all_bits_set = math.log2(highest + 1).is_integer()
    return float(highest) if highest >= LEAST_FULL_VALUE and piled_up and (noisy or all_bits_set) else None


def _subtracted(counts: Array, top: float) -> LazyArray:
    """In the counts' own type. Where either counter is at the `top` or holds a marker, the bin gets that value."""

    def read(box: Box) -> np.ndarray:
        above = counts[(slice(box[0].start, box[0].stop + 1), *box[1:])]
        lower, upper = above[:-1], above[1:]
        # Separate exposures can give fewer counts at the lower threshold, which an unsigned type cannot hold.
        bins = lower - (np.minimum(lower, upper) if above.dtype.kind in "iu" else upper)
        for counter in (upper, lower):
            is_marker = (counter >= top) | ((counter < 0) & (above.dtype.kind == "i"))
            np.copyto(bins, counter, where=is_marker)
        return np.concatenate([bins, above[-1:]])[: box[0].stop - box[0].start]

    return LazyArray(counts.shape, read, counts.dtype)


def _as_bins(channels: Channels) -> Channels:
    thresholds = [match[1] for label in channels.labels if (match := ABOVE.fullmatch(label))]
    if len(thresholds) < len(channels) or float(thresholds[0]) > float(thresholds[-1]):
        return channels
    return replace(channels, labels=(*(f"{low}-{high} keV" for low, high in pairwise(thresholds)), channels.labels[-1]))
