"""Keep part of a scan, and bin its channels or pixels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..data import Array, Channels, Equipment, Exposure, Geometry, LazyArray, Scan
from ..data.arrays import Box, joined
from ..errors import InputError
from ..recipe import Recipe


def cropped(scan: Scan, recipe: Recipe) -> Scan:
    """The recipe's ranges of channels, rows and columns."""
    texts = {"channel": recipe.channel_range, "row": recipe.row_range, "column": recipe.column_range}
    return _selected(scan, *(_range(what, text, n, 1) for (what, text), n in zip(texts.items(), _lengths(scan))))


def binned(scan: Scan, recipe: Recipe) -> Scan:
    """Counts are summed and other values averaged. What does not fill a last bin is left out."""
    sizes = recipe.channel_binning, min(recipe.pixel_binning, scan.geometry.rows), recipe.pixel_binning
    names = "channel", "row", "column"
    return _selected(scan, *(_range(what, None, n, size) for what, n, size in zip(names, _lengths(scan), sizes)))


def _lengths(scan: Scan) -> tuple[int, ...]:
    return len(scan.data), *scan.data.shape[2:]


def _selected(scan: Scan, channels: range, rows: range, columns: range) -> Scan:
    """Each range holds the first index of each bin."""
    count = len(scan.data)
    if (len(channels), len(rows), len(columns)) == _lengths(scan):
        return scan
    every_channel = len(channels) == count
    if not every_channel and (scan.stepping or isinstance(scan.quantity, tuple)):
        raise InputError("A grating scan has no energy channels to choose or bin. Leave those settings out.")

    def reduced(frames: Array) -> Array:
        # A dark field may be one frame for all channels.
        frames = frames if len(frames) == count else joined([frames] * count)
        return _binned(frames, (channels, rows, columns), scan.quantity == "counts")

    old, size = scan.geometry, columns.step
    middle_row, middle_column = ((part.start + part.stop - 1) / 2 for part in (rows, columns))
    geometry = replace(
        old,
        rows=len(rows),
        columns=len(columns),
        pixel_mm=old.pixel_mm and old.pixel_mm * size,
        axis_offset=None if old.axis_offset is None else (old.axis_column - middle_column) / size,
        source_offset=(old.source_row - middle_row) / size,
    )
    return replace(
        with_frames(
            scan, reduced, geometry, scan.channels if every_channel else _binned_channels(scan.channels, channels)
        ),
        masked=None if scan.masked is None else scan.masked[np.ix_(rows, columns)],
        equipment=_kept_equipment(scan.equipment, channels),
    )


def _kept_equipment(equipment: Equipment, channels: range) -> Equipment:
    """A sum of scans at several voltages has no voltage."""
    if channels.step > 1 and len(equipment.exposures) > 1:
        return replace(equipment, exposures=(Exposure(),))
    return equipment.of_channels(channels)


def with_frames(scan: Scan, change: Callable[[Array], Array], geometry: Geometry, channels: Channels) -> Scan:
    """The same change to the views, the flats and the darks."""
    flat, dark = (None if frames is None else change(frames) for frames in (scan.flat, scan.dark))
    return replace(
        scan, data=change(scan.data), flat=flat, dark=dark, geometry=geometry, channels=channels, masked=None
    )


def _range(what: str, text: str | None, length: int, size: int) -> range:
    """The first index of each bin."""
    first, _, stop = (text or ":").partition(":")
    start, end = int(first.strip() or 0), int(stop.strip() or length)
    if not start + size <= end <= length:
        raise InputError(
            f"The {what} range {start}:{end} in bins of {size} does not fit the scan's {length} {what}s. "
            f"Choose one within 0:{length}."
        )
    return range(start, end - (end - start) % size, size)


def _binned(frames: Array, kept: tuple[range, range, range], summed: bool) -> LazyArray:
    axes = (kept[0], range(frames.shape[1]), kept[1], kept[2])
    dtype = frames.dtype if all(axis.step == 1 for axis in kept) else np.dtype(np.float32)

    def read(box: Box) -> np.ndarray:
        parts = [axis[part] for axis, part in zip(axes, box)]
        values = frames[tuple(slice(part.start, part.stop) for part in parts)].astype(dtype)
        for index, part in enumerate(parts):
            if part.step > 1:
                values = np.add.reduceat(values, range(0, values.shape[index], part.step), index)
                values /= 1 if summed else part.step
        return values

    return LazyArray(tuple(map(len, axes)), read, dtype)


def _binned_channels(channels: Channels, kept: range) -> Channels:
    part = channels[kept.start : kept.stop]
    if kept.step == 1:
        return part
    if part.energies_kev is None:
        return Channels(
            tuple(map("{} to {}".format, part.labels[:: kept.step], part.labels[kept.step - 1 :: kept.step]))
        )
    if part.edges_kev is not None:
        return Channels.from_edges(part.edges_kev[:: kept.step])
    return Channels.from_energies(part.energies_kev.reshape(-1, kept.step).mean(axis=1))
