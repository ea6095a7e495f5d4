"""Flat and dark fields: all sets of them in one array, placed among the views and brought to the views' exposure."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data import Array, LazyArray, Scan
from ...data.arrays import Box, joined
from ...errors import InputError
from .axes import arranged, reference_axes
from .contents import AFTER, BEFORE, Frames
from .series.numbering import among_views
from .thresholds import ceiling, with_gaps_masked

# Exposure times that differ by less than this are one setting, as a clock has recorded it.
SAME_EXPOSURE = 0.005


class Exposed(NamedTuple):
    """(channel, frame, row, column) values, with each frame's place among the views and (channel, frame) exposure."""

    values: Array
    taken_at: np.ndarray | None = None
    exposure_s: np.ndarray | None = None


def exposed(frames: Frames, axes: tuple[str, ...], path: Path) -> Exposed:
    values, times = arranged(frames, axes, path), frames.exposure_s
    if times is None or not np.all(np.greater(times, 0)):
        return Exposed(values)
    times = np.reshape(times, np.shape(times) or (1,) * len(axes))
    by_frame = np.median(arranged(Frames(times), axes, Path())[:], axis=(2, 3))
    return Exposed(values, None, np.broadcast_to(by_frame, values.shape[:2]))


def gathered(sets: Sequence[Frames], data: Frames, axes: tuple[str, ...], path: Path) -> Exposed | None:
    """Several sets as one, in the order in which they were taken where that is known."""
    parts = []
    for frames in sets:
        own_axes = reference_axes(frames, axes, data.shape)
        part = exposed(frames, own_axes, path)
        parts.append(part._replace(taken_at=_taken_at(frames, own_axes, part.values.shape[1], data, axes)))
    if len(parts) < 2:
        return parts[0] if parts else None
    if len({(len(part.values), *part.values.shape[2:]) for part in parts}) > 1:
        raise InputError("The sets of flat or dark fields differ in size or channels. Keep those that match the data.")
    parts.sort(key=lambda part: 0 if part.taken_at is None else part.taken_at[0])
    places = [part.taken_at for part in parts if part.taken_at is not None]
    times = [part.exposure_s for part in parts if part.exposure_s is not None]
    return Exposed(
        joined([part.values for part in parts], axis=1),
        np.concatenate(places) if len(places) == len(parts) else None,
        np.concatenate(times, axis=1) if len(times) == len(parts) else None,
    )


def _taken_at(
    frames: Frames, own_axes: tuple[str, ...], count: int, data: Frames, axes: tuple[str, ...]
) -> np.ndarray | None:
    """As the reader says, or else as the numbers in the files' names do."""
    views = axes.index("theta")
    if frames.taken_at is None:
        numbers = frames.numbers.get(own_axes.index("theta")) if "theta" in own_axes else None
        return None if numbers is None or views not in data.numbers else among_views(numbers, data.numbers[views])
    places = np.full(count, frames.taken_at) if np.ndim(frames.taken_at) == 0 else np.array(frames.taken_at)
    return np.select([places == BEFORE, places == AFTER], [-0.5, data.shape[views] - 0.5], places)


def at_one_exposure(scan: Scan, views: Exposed, flat: Exposed | None, dark: Exposed | None) -> Scan:
    """Scale every frame to its channel's usual exposure t0: I' = (I - D(t)) t0 / t + D(t0), where D is the dark."""
    if views.exposure_s is None or scan.quantity != "counts":
        return scan
    usual_s = np.median(views.exposure_s, axis=1, keepdims=True)
    if dark and dark.exposure_s is not None:
        own = np.flatnonzero(_nearest(dark.exposure_s[0], float(usual_s[0, 0])))
        scan = replace(scan, dark=dark.values if len(own) == dark.values.shape[1] else dark.values[:, own])
    for name, what, frames in (("data", "views", views), ("flat", "flats", flat)):
        if frames is None or frames.exposure_s is None or len(frames.values) != len(usual_s):
            continue
        factors = usual_s / frames.exposure_s
        if not np.allclose(factors, 1, rtol=SAME_EXPOSURE):
            note = (
                f"The {what} were scaled from {_span(frames.exposure_s)} s to the usual exposure, {_span(usual_s)} s."
            )
            scaled = _scaled(frames, factors, dark, float(usual_s[0, 0]), ceiling(frames.values, scan.saturation))
            scan = replace(with_gaps_masked(scan), notes=(*scan.notes, note))
            scan = replace(scan, data=scaled) if name == "data" else replace(scan, flat=scaled)
    return scan


def _span(times: np.ndarray) -> str:
    return f"{times.min():.4g}" + f" to {times.max():.4g}" * bool(np.ptp(times))


def _nearest(times: np.ndarray, wanted: float) -> np.ndarray:
    distances = np.abs(times - wanted)
    return distances <= distances.min() + SAME_EXPOSURE * wanted


def _dark_level(dark: Exposed | None, exposure_s: float, shape: tuple[int, ...]) -> np.ndarray:
    """(channel, 1, row, column): the mean of the darks whose exposure is nearest."""
    level: np.ndarray = np.zeros((1, 1, 1, 1), np.float32)
    if dark is not None:
        times = np.ones(dark.values.shape[1]) if dark.exposure_s is None else dark.exposure_s[0]
        frames = _nearest(times, exposure_s)
        for index in np.flatnonzero(frames):
            level = level + dark.values[:, index : index + 1] / np.float32(frames.sum())
    return np.broadcast_to(level.astype(np.float32), (shape[0], 1, *shape[2:]))


def _scaled(frames: Exposed, factors: np.ndarray, dark: Exposed | None, usual_s: float, top: float) -> LazyArray:
    """Values at the detector's `top` stay as they are, so that they can still be told from counts."""
    values, own_s = frames.values, usual_s / float(np.median(factors[0]))
    own_dark, usual_dark = (_dark_level(dark, time, values.shape) for time in (own_s, usual_s))

    def read(box: Box) -> np.ndarray:
        raw, pixels = values[box], (box[0], slice(None), *box[2:])
        signal = (raw - own_dark[pixels]) * factors[box[:2]][..., None, None]
        return np.where(raw >= top, raw, signal + usual_dark[pixels]).astype(np.float32)

    return LazyArray(values.shape, read)
