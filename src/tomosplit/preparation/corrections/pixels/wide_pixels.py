"""Spread out the wide pixels with which a hybrid detector bridges the space between its chips."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ....data import Array, LazyArray, Scan
from ....data.arrays import Box
from ...correction import Context, Corrected
from ...intensity import dark_level, mean_frame
from ...noise import read_rows
from ...selection import with_frames

# The narrowest in use are 1.5 pitches wide, and gains do not stray this far along a whole line of pixels.
LEAST_WIDTH = 1.35
# Both pixels of a pair are equally wide, to within this factor of gain.
ALIKE = 1.25


def wide_pixels(scan: Scan, context: Context) -> Corrected[Scan] | None:
    """They show in the flat as a pair of bright columns or rows. Left as they are, they shift all that lies beyond."""
    if scan.flat is None or scan.quantity != "counts":
        return None
    flat = np.nan_to_num(mean_frame(scan.flat) - dark_level(scan)).sum(axis=0)
    heights, widths = _widths(np.median(flat, axis=1)), _widths(np.median(flat, axis=0))
    if widths.max() > 1 and not _steeper_there(scan, widths):
        widths = np.ones_like(widths)
    if max(heights.max(), widths.max()) == 1:
        return None
    old, rows, columns = scan.geometry, round(heights.sum()), round(widths.sum())

    def offset(position: float, sizes: np.ndarray) -> float:
        return float(np.interp(position, np.arange(len(sizes)), _centres(sizes)) - (sizes.sum() - 1) / 2)

    axis_offset = None if old.axis_offset is None else offset(old.axis_column, widths)
    source_offset = offset(old.source_row, heights) if old.source_offset else 0.0
    geometry = replace(old, rows=rows, columns=columns, axis_offset=axis_offset, source_offset=source_offset)
    even = with_frames(scan, lambda frames: _resampled(frames, heights, widths), geometry, scan.channels)
    note = f"Wide pixels at chip edges were spread out, which makes the frames {rows} x {columns}."
    return Corrected(even, note)


def _widths(profile: np.ndarray) -> np.ndarray:
    """Each pixel's width in pitches, to the nearest half, from the flat's counts along one direction."""
    widths = np.ones(len(profile))
    if len(profile) < 16:
        return widths
    ratio = profile / np.maximum(ndimage.median_filter(profile, 9, mode="mirror"), 1e-30)
    before, first, second, after = (ratio[shift : len(ratio) - 3 + shift] for shift in range(4))
    low, high = np.minimum(first, second), np.maximum(first, second)
    ordinary = np.maximum(np.abs(before - 1), np.abs(after - 1)) < ALIKE - 1
    for index in np.flatnonzero((low > LEAST_WIDTH) & (high < ALIKE * low) & (high < 5) & ordinary):
        widths[index + 1 : index + 3] = round(first[index] + second[index]) / 2
    return widths


def _steeper_there(scan: Scan, widths: np.ndarray) -> bool:
    """Whether the sample changes more across the pairs, as it must if they are wide and do not merely count more.

    The product of neighbouring views' slopes is free of noise. Where the sample shows no slope the flat is believed.
    """
    values = read_rows(scan.data, 8).sum(axis=0, dtype=np.float32)[scan.geometry.angle_order]
    slopes = np.diff(np.log(np.nan_to_num(values).clip(min=0.5)), axis=2)
    slopes -= slopes.mean(axis=0)
    products = slopes[1:] * slopes[:-1]
    power, error = products.mean(axis=(0, 1)), products.std(axis=(0, 1)) / np.sqrt(products[..., 0].size)
    pairs = np.flatnonzero(widths > 1)[::2]
    beside = np.clip(pairs[:, None] + [-4, -3, -2, 2, 3, 4], 0, len(power) - 1)
    usual = power[beside].mean()
    # Wide pixels also blur, so the slope's square grows by less than the width's.
    return bool(usual < 3 * error[beside].mean() or power[pairs].mean() > usual * np.sqrt(widths.max()))


def _centres(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes / 2 - 0.5


def _resampled(frames: Array, heights: np.ndarray, widths: np.ndarray) -> LazyArray:
    """Counts per area, interpolated onto even pixels. Ordinary pixels keep their values."""
    rows, columns = (np.interp(np.arange(round(s.sum())), _centres(s), np.arange(len(s))) for s in (heights, widths))
    areas = np.outer(heights, widths).astype(np.float32)

    def along(values: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
        below, above = (np.take(values, index.astype(int), axis) for index in (np.floor(positions), np.ceil(positions)))
        fraction = (positions % 1).astype(np.float32).reshape(-1, *[1] * (3 - axis))
        return below + fraction * (above - below)

    def read(box: Box) -> np.ndarray:
        needed = slice(int(rows[box[2].start]), int(np.ceil(rows[box[2].stop - 1])) + 1)
        values = frames[box[0], box[1], needed].astype(np.float32) / areas[needed]
        return along(along(values, rows[box[2]] - needed.start, 2), columns[box[3]], 3)

    return LazyArray((*frames.shape[:2], len(rows), len(columns)), read)
