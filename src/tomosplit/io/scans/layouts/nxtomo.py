"""NXtomo, with the ESRF's additions to it, and NeXus files that keep the same datasets in other places."""

from dataclasses import replace

import h5py
import numpy as np

from ....errors import InputError
from ...hdf5 import all_datasets, check_link, dataset_at, first_of, measured, text, units
from ...text.lists import Listed
from ...units import factor
from ..containers.hdf5 import frames_of, pixel_mask, read_layout, saturation_value, with_exposure, written
from ..contents import UNKNOWN, Contents, Request, between_views, square_pixel
from .nxdata import Axis, signals_in, state_energies

SUFFIXES = (".nxs", ".nx")
# image_key_control has the same keys, and -1 for the frames that only check the alignment.
PROJECTION, FLAT, DARK, INVALID = 0, 1, 2, 3
# A source so far away that it magnifies less than this is a parallel beam.
LEAST_MAGNIFICATION = 1.002
# What half a turn of the detector about X, Y and Z flips. Before version 2 the ESRF had X along the beam and Z up.
FLIPS = {"McStas": ({"y"}, {"x"}, {"x", "y"}), "ESRF": ({"x", "y"}, {"y"}, {"x"})}


def read(request: Request) -> Contents | None:
    return read_layout(request, _describe)


def _describe(file: h5py.File, contents: Contents, dataset: str | None) -> bool:
    name = _frames_name(file, dataset)
    if name is None:
        return False
    data, detector = file[name], file[name.removesuffix("/data")]
    entry = file[(name.partition("instrument/")[0] if "instrument/" in name else name.partition("/")[0]) or "/"]
    named = [axes for signal, axes in signals_in(entry) if signal == data]
    axes = named[0] if named else [Axis(UNKNOWN)] * data.ndim
    contents.format, contents.assumed["quantity"] = "NeXus", "counts"

    stack = frames_of(data, contents, may_lack_frames=True)
    keys = np.where(written(stack, contents), _keys(detector, len(data), contents), INVALID)
    stack = with_exposure(replace(stack, axes=_frame_axes(axes)), detector, "count_time")
    contents.masked = pixel_mask(detector, "pixel_mask", stack)
    contents.saturation = saturation_value(detector, "saturation_value")
    for axis in (index for index, name in enumerate(stack.axes or ()) if name in _flipped(entry, detector)):
        stack = stack.picked(np.arange(stack.shape[axis])[::-1], axis)
        contents.masked = None if contents.masked is None else np.flip(contents.masked, axis - data.ndim)
        contents.notes.append(f"The frames were flipped along {(stack.axes or ())[axis]}, as the file asks.")

    is_view, is_flat, is_dark = (keys == key for key in (PROJECTION, FLAT, DARK))
    contents.data = stack.picked(np.flatnonzero(is_view))
    if is_flat.any():
        contents.flats = [replace(stack.picked(np.flatnonzero(is_flat)), taken_at=between_views(is_view, is_flat))]
    if is_dark.any():
        contents.darks = [stack.picked(np.flatnonzero(is_dark))]
    if angles := _angles(entry, axes[0], len(data), contents):
        contents.stated["angles"] = Listed(angles.values[is_view], angles.unit)
    state_energies(contents, axes, data.shape)
    _geometry(entry, detector, contents)
    return True


def _frames_name(file: h5py.File, dataset: str | None) -> str | None:
    """The `data` that has an image key beside it. None if there is none, or several for the user to choose from."""
    everything = all_datasets(file)
    folders = {name.rpartition("/")[0] for name in everything if name.endswith(("/image_key", "/image_key_control"))}
    stacks = {name: everything[name] for folder in sorted(folders) if (name := f"{folder}/data") in everything}
    for folder in () if stacks or dataset else folders:
        check_link(file[folder], "data")
    stacks = {name: item for name, item in stacks.items() if item.ndim in (3, 4)}
    names = [name for name, item in stacks.items() if dataset is None or item == everything.get(dataset)]
    # A proper NXtomo entry comes first, since beamlines often keep it beside a looser copy.
    names.sort(key=lambda name: "instrument/detector/" not in name)
    return names[0] if len({stacks[name] for name in names}) == 1 else None


def _keys(detector: h5py.Group, frames: int, contents: Contents) -> np.ndarray:
    keys = first_of(detector, "image_key_control", "image_key")
    if keys is None or keys.shape != (frames,) or PROJECTION not in keys[()]:
        raise InputError(f"{contents.path.name} has {frames} frames, and its image_key does not mark their views.")
    return keys[()]


def _frame_axes(axes: list[Axis]) -> tuple[str, ...]:
    """Frames come first, and rows before columns unless NXdata says otherwise. A fourth axis is the channels."""
    named = tuple(axis.name for axis in axes[1:])
    usual = ("energy", "y", "x")[-len(named) :]
    return ("theta", *(named if sorted(named) == sorted(usual) else usual))


def _flipped(entry: h5py.Group, detector: h5py.Group) -> set[str]:
    """The axes of a frame that are stored in reverse: by flags up to version 1.2, and since by transformations."""
    flags = {axis: first_of(detector, f"{axis}_flipped") for axis in "xy"}
    flipped = {axis for axis, flag in flags.items() if flag is not None and text(flag).casefold() in ("true", "1")}
    transformations = detector.get("transformations")
    if flipped or not isinstance(transformations, h5py.Group):
        return flipped
    is_old = text(entry.attrs.get("version", "2")).startswith("1")
    system = text(entry.attrs.get("NeXus_Coordinate_System", "ESRF" if is_old else "McStas"))
    for step in all_datasets(transformations).values():
        vector = np.abs(np.ravel(step.attrs.get("vector", ())))
        if text(step.attrs.get("transformation_type", "")) == "rotation" and sorted(vector) == [0, 0, 1]:
            degrees = float(step[(0,) * step.ndim]) * (factor(units(step), "angle") or 1.0)
            if np.isclose(degrees % 360, 180):
                flipped ^= FLIPS.get(system, FLIPS["McStas"])[int(np.argmax(vector))]
    return flipped


def _angles(entry: h5py.Group, named: Axis, frames: int, contents: Contents) -> Listed | None:
    """NXtomo's own, or else those that NXdata names, or else any that are called angles and agree."""
    standard = dataset_at(entry, "sample/rotation_angle")
    if standard is not None and standard.shape == (frames,):
        return contents.listed(f"{entry.name}/sample/rotation_angle")
    fitting = [f"{entry.name}/{name}" for name, item in all_datasets(entry).items() if item.shape == (frames,)]
    by_word = ([name for name in fitting if word in name.lower()] for word in ("rotation_angle", "theta", "angle"))
    names = [named.values] if named.name == "theta" and named.values in fitting else next(filter(None, by_word), [])
    lists = [listed for name in names if name and (listed := contents.listed(name))]
    if not lists or not all(np.allclose(lists[0].values, other.values, atol=0.01, equal_nan=True) for other in lists):
        return None
    contents.notes.append(f"The angles were taken from {(names[0] or '').lstrip('/')}.")
    return lists[0]


def _geometry(entry: h5py.Group, detector: h5py.Group, contents: Contents) -> None:
    def length(group: h5py.Group, name: str) -> float | None:
        return measured(group, name, "length", contents.notes)

    # Behind a scintillator's optics, the camera's own pitch says nothing of the sample.
    if first_of(entry, "sample/x_pixel_size") is not None:
        contents.pixel_at_axis_mm = square_pixel(*(length(entry, f"sample/{axis}_pixel_size") for axis in "xy"))
    elif pixel_mm := square_pixel(*(length(detector, f"{axis}_pixel_size") for axis in "xy")):
        contents.stated["pixel_mm"] = pixel_mm
    source, behind = length(entry, "instrument/source/distance"), length(detector, "distance")
    if source and behind and 1 + abs(behind / source) > LEAST_MAGNIFICATION:
        contents.stated |= {"source_axis_mm": abs(source), "axis_detector_mm": abs(behind)}
    elif source is not None or "instrument/source/distance" not in entry:
        contents.assumed["beam"] = "parallel"
        contents.notes.append("The file places no source nearby, so the beam was taken as parallel.")
