"""NXtomo, and NeXus files that keep the same datasets in other places."""

import h5py
import numpy as np

from ...data import LazyArray
from ...data.arrays import Box
from ...errors import InputError
from ..hdf5 import StoredArray, all_datasets, measured
from ..text.lists import Listed
from .contents import Contents, Frames

PROJECTION, FLAT, DARK = 0, 1, 2
# A source so far away that it magnifies less than this is a parallel beam.
LEAST_MAGNIFICATION = 1.002


def describe(file: h5py.File, contents: Contents, dataset: str | None) -> bool:
    everything = all_datasets(file)
    stacks = {
        name: item
        for name, item in everything.items()
        if item.ndim == 3 and name.endswith("/data") and name.removesuffix("data") + "image_key" in everything
    }
    stacks = {name: item for name, item in stacks.items() if dataset is None or item == everything.get(dataset)}
    # A proper NXtomo entry comes first, since beamlines often keep it beside a looser copy.
    names = sorted(stacks, key=lambda name: "instrument/detector/" not in name)
    if not names or any(stacks[name] != stacks[names[0]] for name in names):
        return False
    data, detector = stacks[names[0]], names[0].removesuffix("data")
    entry = detector.partition("instrument/")[0] if "instrument/" in detector else detector.partition("/")[0] + "/"
    keys = contents.listed(detector + "image_key")
    assert keys is not None
    if len(keys.values) != len(data) or PROJECTION not in keys.values:
        raise InputError(f"{contents.path.name} has {len(data)} frames, and its image_key does not mark their views.")
    contents.format, contents.facts["quantity"] = "NeXus", "counts"
    kinds = (np.flatnonzero(keys.values == key) for key in (PROJECTION, FLAT, DARK))
    contents.data, contents.flat, contents.dark = (_picked(StoredArray(data), frames) for frames in kinds)
    if angles := _angles(contents, entry, len(data)):
        contents.facts["angles"] = Listed(angles.values[keys.values == PROJECTION], angles.unit)
    _geometry(file, contents, entry, detector)
    return True


def _picked(stack: StoredArray, frames: np.ndarray) -> Frames | None:
    def read(box: Box) -> np.ndarray:
        wanted = frames[box[0]]
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1)
        return np.concatenate([stack[(slice(run[0], run[-1] + 1), *box[1:])] for run in runs])

    values = LazyArray((len(frames), *stack.shape[1:]), read, stack.dtype, stack.chunks)
    return Frames(values, ("theta", "y", "x")) if len(frames) else None


def _angles(contents: Contents, entry: str, frames: int) -> Listed | None:
    fitting = [name for name, shape in contents.datasets.items() if shape == (frames,) and name.startswith(entry)]
    for word in ("sample/rotation_angle", "rotation_angle", "theta", "angle"):
        lists = {name: listed for name in fitting if word in name.lower() and (listed := contents.listed(name))}
        if lists:
            (name, first), *others = lists.items()
            if not all(np.allclose(first.values, other.values, atol=0.01, equal_nan=True) for _, other in others):
                return None
            if not name.endswith("sample/rotation_angle"):
                contents.notes.append(f"The angles were taken from {name}.")
            return first
    return None


def _geometry(file: h5py.File, contents: Contents, entry: str, detector: str) -> None:
    names = (
        f"{detector}x_pixel_size",
        f"{detector}y_pixel_size",
        f"{detector}distance",
        f"{entry}instrument/source/distance",
    )
    width, height, behind, source = (measured(file, name, "length", contents.notes) for name in names)
    if width and height and not np.isclose(width, height, rtol=1e-3):
        raise InputError(
            f"The pixels are {width:g} by {height:g} mm, and only square ones are supported. Resample them."
        )
    if width:
        contents.facts["pixel_mm"] = width
    if source and behind and 1 + abs(behind / source) > LEAST_MAGNIFICATION:
        contents.facts |= {"source_axis_mm": abs(source), "axis_detector_mm": abs(behind)}
    elif source is not None or names[3] not in file:
        contents.facts["beam"] = "parallel"
        contents.notes.append("The file places no source nearby, so the beam was taken as parallel.")
