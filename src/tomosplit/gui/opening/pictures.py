"""Quick pictures of a reading, by which a person can tell whether it is right. Nothing here needs a window."""

import numpy as np

import tomosplit

from ...data import Result, Scan
from ...execution.progress import Progress
from ...recipe import Recipe
from ..parts.warming import load_pipeline
from .reading import Reading

# The slice is made from this many channels on either side of the chosen one, where there are many.
NEIGHBOURS, MANY_CHANNELS = 4, 16


def recorded_pictures(reading: Reading, channel: int) -> dict[str, np.ndarray]:
    """The values as they are stored."""
    if isinstance(reading.data, Result):
        volume = reading.data["attenuation"]
        channel, z, y = min(channel, len(volume.data) - 1), volume.shape[1] // 2, volume.shape[2] // 2
        pictures = {f"Slice, {volume.channels.labels[channel]}": volume[channel, z]}
        return pictures | ({"Cut along z": volume[channel, :, y]} if volume.shape[1] > 1 else {})
    if reading.data is not None:
        values, rows = reading.data.data, reading.data.geometry.rows
        channel = min(channel, len(values) - 1)
        frame = {"Frame": values[channel, 0]} if rows > 1 else {}
        return frame | {"Sinogram": values[channel, :, rows // 2]}
    if (frames := reading.contents.data) is None:
        return {}
    plane = [axis for axis, length in enumerate(frames.shape) if length > 1][-2:]
    key = tuple(slice(None) if axis in plane else length // 2 for axis, length in enumerate(frames.shape))
    return {"The array's last two axes": np.atleast_2d(frames.values[key])}


def quick_slice(scan: Scan, channel: int, progress: Progress) -> np.ndarray:
    """The FBP of the middle row, without corrections. Of a grating scan it shows delta."""
    load_pipeline()
    row, count = scan.geometry.rows // 2, len(scan.data)
    recipe = Recipe(row_range=f"{row}:{row + 1}").with_corrections(False)
    if not scan.is_grating:
        channel, reach = min(channel, count - 1), NEIGHBOURS * (count > MANY_CHANNELS)
        recipe = recipe.changed(channel_range=f"{max(channel - reach, 0)}:{min(channel + reach + 1, count)}")
    prepared = tomosplit.pipeline.prepare(scan, recipe, progress)
    contrast = "delta" if "delta" in prepared.sinograms else next(iter(prepared.sinograms))
    return tomosplit.runs.preview.middle_slice(prepared, contrast, recipe)
