"""Dectris master files, whose channels count all photons above a threshold.

The file writer's default, legacy layout has one channel, in linked files data_000001 and on. Its newer one has all
channels in one dataset of (image, channel, y, x), and names them in `channel`.
"""

import re
from dataclasses import replace

import h5py
import numpy as np

from ....data.arrays import joined
from ....errors import InputError
from ...hdf5 import check_link, dataset_at, first_of, measured, texts, units
from ...units import factor
from ..containers.hdf5 import frames_of, pixel_mask, read_layout, saturation_value, with_exposure
from ..contents import Contents, Frames, Request, square_pixel

SUFFIXES = (".h5",)
DATA, DETECTOR = "entry/data/data", "entry/instrument/detector"
MASKS = ("pixel_mask", "detectorSpecific/pixel_mask")
CUT_OFFS = ("saturation_value", "detectorSpecific/countrate_correction_count_cutoff")
ANGLES = ("entry/sample/transformations/omega", "entry/sample/goniometer/omega")


def read(request: Request) -> Contents | None:
    return read_layout(request, _describe)


def _describe(file: h5py.File, contents: Contents, dataset: str | None) -> bool:
    detector, group = file.get(DETECTOR), file.get("entry/data")
    if not (isinstance(detector, h5py.Group) and isinstance(group, h5py.Group)) or dataset not in (None, DATA):
        return False
    data, parts = dataset_at(file, DATA), sorted(name for name in group if re.fullmatch(r"data_\d{6}", name))
    if "image_key" in detector:
        return False
    if data is not None and data.ndim == 4 and any(name.endswith("_channel") for name in detector):
        frames, channels = _channels(data, group, detector, contents)
    elif data is not None and data.ndim == 3 and "detectorSpecific" in detector:
        frames, channels = replace(frames_of(data, contents), axes=("theta", "y", "x")), [detector]
    elif parts:
        frames, channels = _joined_parts(group, parts, contents), [detector]
    else:
        return False
    contents.format, contents.stated["quantity"] = "Dectris", "counts"
    contents.data = with_exposure(frames, detector, "count_time")
    contents.labels = tuple(_label(_thresholds_kev(channel), index) for index, channel in enumerate(channels))
    contents.saturation = saturation_value(detector, *CUT_OFFS)
    masks = [pixel_mask(holder, name, frames) for holder in (detector, *channels) for name in MASKS]
    if found := [mask for mask in masks if mask is not None]:
        contents.masked = np.any(found, axis=0)
    sides = (measured(detector, f"{axis}_pixel_size", "length", contents.notes) for axis in "xy")
    if pixel_mm := square_pixel(*sides):
        contents.stated["pixel_mm"] = pixel_mm
    # Unless it was told of a rotation, the detector writes zeros.
    omega = first_of(file, *ANGLES)
    if omega is not None and omega.shape == frames.shape[:1] and np.ptp(omega) > 0:
        contents.stated["angles"] = contents.listed(omega.name)
    return True


def _joined_parts(group: h5py.Group, names: list[str], contents: Contents) -> Frames:
    parts = []
    for number in range(1, int(names[-1].removeprefix("data_")) + 1):
        name = f"data_{number:06}"
        check_link(group, name)
        if (part := dataset_at(group, name)) is None:
            raise InputError(f"{contents.path.name} lacks its frames {name}. Copy the master file again.")
        parts.append(frames_of(part, contents).values)
    values = joined(parts)
    values.chunks = parts[0].chunks
    return Frames(values, ("theta", "y", "x"))


def _channels(
    data: h5py.Dataset, group: h5py.Group, detector: h5py.Group, contents: Contents
) -> tuple[Frames, list[h5py.Group]]:
    """The frames from the lowest threshold up, and the group that describes each channel."""
    count, listed = data.shape[1], first_of(group, "channel")
    usual = [f"threshold_{number}" for number in range(1, count + 1)] + ["difference"]
    names = [name for name in usual if f"{name}_channel" in detector] if listed is None else texts(listed)
    channels = [detector.get(f"{name}_channel") for name in names]
    if len(channels) != count or any(channel is None for channel in channels):
        raise InputError(f"{contents.path.name} has {count} channels but describes others. Copy the master file again.")
    order = [index for index, name in enumerate(names) if name != "difference"]
    if len(order) > 1:
        order.sort(key=lambda index: _thresholds_kev(channels[index]))
        contents.stated["cumulative"] = True
        contents.notes.append("The last bin has no upper edge. To calibrate, give bin edges that end at the tube's kV.")
        if len(order) < count:
            contents.notes.append("The difference channel repeats what the thresholds hold, and is left out.")
    else:
        order = sorted(range(count), key=lambda index: _thresholds_kev(channels[index])[:1])
        contents.stated["cumulative"] = False
    frames = replace(frames_of(data, contents), axes=("theta", "energy", "y", "x"))
    return frames.picked(np.array(order), 1), [channels[index] for index in order]


def _thresholds_kev(channel: h5py.Group) -> list[float]:
    """One, or two for a difference channel, or none that has a known unit."""
    dataset = first_of(channel, "threshold_energy")
    if dataset is None or dataset.size > 2 or not (to_kev := factor(units(dataset), "energy")):
        return []
    return sorted(np.ravel(dataset) * to_kev)


def _label(thresholds_kev: list[float], index: int) -> str:
    if len(thresholds_kev) == 2:
        return "{:g}-{:g} keV".format(*thresholds_kev)
    return f"above {thresholds_kev[0]:g} keV" if thresholds_kev else f"threshold {index + 1}"
