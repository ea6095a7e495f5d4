"""Counts at the detector's ceiling. They are either markers of the gaps between its modules, or saturated."""

from dataclasses import replace

import numpy as np

from ..data import Array, LazyArray, Scan
from ..data.arrays import Box
from ..execution.compiled import in_parallel
from .findings import Doubt, Findings
from .intensity import mean_frame
from .noise import read_rows, sample_rows, view_noise

ROWS = 8
# A pixel saturates if this share of its frames is at the ceiling. A rarer cut takes only the tail of the noise.
OFTEN = 0.15
# The share of the pixels from which saturation is the beam's doing, and no hot pixel's.
WIDESPREAD = 0.01
# Gaps are also marked by numbers this many times the usual count, such as 2^32 - 1 after a conversion to floats.
ABSURD = 1e3


def screened(scan: Scan, findings: Findings) -> Scan:
    """Blank the pixels that measure nothing, so that they are filled later, and report saturated channels."""
    masked = np.zeros(scan.data.shape[2:], bool) if scan.masked is None else scan.masked
    if scan.quantity == "counts":
        views, rows = read_rows(scan.data, ROWS), sample_rows(scan.geometry.rows, ROWS)
        flats = views[:, :0] if scan.flat is None else read_rows(scan.flat, ROWS)
        saturated = in_parallel(
            lambda k: _saturates(views[k, None], flats[k, None], masked[rows], scan), range(len(views))
        )
        if any(saturated):
            _report(np.flatnonzero(saturated), scan, findings)
        masked = masked | _gaps(scan, ceiling_too=not any(saturated))
    if not masked.any():
        return scan
    # A flat of zero says that a pixel is blind, and adds nothing to its bin.
    blank = np.nan if scan.flat is None else 0
    flat, dark = (None if frames is None else _blanked(frames, masked, 0) for frames in (scan.flat, scan.dark))
    return replace(scan, data=_blanked(scan.data, masked, blank), flat=flat, dark=dark, masked=None)


def _gaps(scan: Scan, ceiling_too: bool) -> np.ndarray:
    """(row, column): pixels that always hold the largest number of their type, or an absurd one."""
    views = len(scan.geometry)
    lowest = np.min([scan.data[:, view] for view in (0, views // 3, views - 1)], axis=0)
    frame = lowest if scan.flat is None else mean_frame(scan.flat)
    usual = np.nanquantile(frame[:, ::2, ::2], 0.75, axis=(1, 2), keepdims=True).clip(min=1)
    gaps = frame > ABSURD * usual
    if ceiling_too and scan.data.dtype.kind in "ui":
        # Dectris marks gaps with the largest number, and bad pixels with the one below it.
        largest = np.iinfo(scan.data.dtype.name).max
        gaps |= (lowest >= largest - 1) | np.isin(frame, (largest - 1, largest))
    return gaps.any(axis=0)


def _saturates(views: np.ndarray, flats: np.ndarray, masked: np.ndarray, scan: Scan) -> bool:
    """Whether the values of one channel pile up at a ceiling, given (1, frame, row, column) views and flats.

    A marker stays at the ceiling in every frame. A saturated pixel leaves it when the sample's shadow passes.
    """
    frames = np.nan_to_num(np.concatenate([views, flats], axis=1)[0])
    changing = (np.ptp(frames, axis=0) > 0) & ~masked
    if not changing.any():
        return False
    ceiling = scan.saturation or frames[:, changing].max()
    in_views, in_flats = ((part[0] >= ceiling).sum(axis=0) / max(part.shape[1], 1) for part in (views, flats))
    pinned = changing & (np.maximum(in_views, in_flats) > OFTEN)
    if pinned.mean() < WIDESPREAD:
        return False
    if scan.saturation:
        return True
    # Few counts pile up at their highest value by chance, and a scan without noise at that of the open beam.
    below = (views[0] < ceiling).all(axis=0)
    noise = np.median(np.abs(view_noise(views.astype(np.float32), scan.geometry)[0][:, below])) if below.any() else 0
    noisy = not below.any() or noise > 0.05 * np.sqrt(np.median(views[0][:, below]).clip(min=0))
    return bool(ceiling > 14 and noisy and np.any(in_views[pinned] > OFTEN))


def _report(saturated: np.ndarray, scan: Scan, findings: Findings) -> None:
    where = f" in {len(saturated)} channels" if 1 < len(scan.data) == len(scan.channels) else ""
    findings.note(f"The detector saturated{where}, so values there are wrong. Scan again with a shorter exposure.")
    channels = tuple(np.unique(saturated // findings.recipe.channel_binning).tolist())
    findings.doubts.append(Doubt("saturated counts", channels=None if scan.stepping else channels))


def _blanked(frames: Array, masked: np.ndarray, blank: float) -> LazyArray:
    dtype = np.result_type(frames.dtype, np.float32) if np.isnan(blank) else frames.dtype

    def read(box: Box) -> np.ndarray:
        return np.where(masked[box[2:]], np.array(blank, dtype), frames[box])

    return LazyArray(frames.shape, read, dtype)
