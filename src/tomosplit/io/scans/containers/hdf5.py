"""Any HDF5 file, as its datasets to choose from. The layouts that are stored in HDF5 start from this."""

from collections.abc import Callable
from dataclasses import replace

import h5py
import numpy as np

from ....errors import InputError
from ...hdf5 import StoredArray, all_datasets, dataset_at, first_of, open_file, units
from ...results.hdf5 import is_result
from ...units import factor
from ..contents import Contents, Frames, Request

SUFFIXES = (".h5", ".hdf5", ".hdf")
# Fills in the contents, and says whether the file has its layout. It also gets the dataset that the user named.
LayoutReader = Callable[[h5py.File, Contents, str | None], bool]


def read(request: Request) -> Contents | None:
    return _read(request, None)


def read_layout(request: Request, layout: LayoutReader) -> Contents | None:
    return None if request.wanted in ("stack", "list") else _read(request, layout)


def _read(request: Request, layout: LayoutReader | None) -> Contents | None:
    if not (request.is_file() and h5py.is_hdf5(request.path)):
        return None
    contents, path = Contents(request.path, "HDF5"), request.path.absolute()

    def member(name: str) -> Frames | None:
        with open_file(path) as file:
            dataset = dataset_at(file, name) if len(name) < 1000 else None
            return None if dataset is None else frames_of(dataset, contents)

    contents.member = member
    with open_file(path) as file:
        if is_result(file) and not request.dataset:
            raise InputError(f"{path.name} is a result, not a scan. Open it in napari, or use tomosplit measure.")
        if layout and not layout(file, contents, request.dataset and request.dataset.strip("/")):
            return None
        datasets = all_datasets(file).items()
        contents.datasets = {name: item.shape for name, item in datasets if item.shape and item.dtype.kind in "fiu"}
    return contents


def frames_of(dataset: h5py.Dataset, contents: Contents, may_lack_frames: bool = False) -> Frames:
    """The files that hold the dataset are added to the contents."""
    values = StoredArray(dataset, may_lack_frames)
    contents.files |= values.files
    return Frames(values, unit=units(dataset))


def written(frames: Frames, contents: Contents) -> np.ndarray:
    """Which frames are there, of those opened with `may_lack_frames`. Cameras drop some, and scans get cut off."""
    if frames.values.written is None:
        return np.ones(frames.shape[0], bool)
    lacking = int((~frames.values.written).sum())
    contents.notes.append(f"{lacking} frames of {frames.values.name} were never written, and are left out.")
    return frames.values.written


def with_exposure(frames: Frames, group: h5py.Group, *names: str) -> Frames:
    """From the first of these datasets that holds one time, or one for each frame. Without a unit it is in seconds."""
    dataset = first_of(group, *names)
    if dataset is None or dataset.dtype.kind not in "fiu" or dataset.size not in (1, frames.shape[0]):
        return frames
    seconds = np.asarray(dataset[()], float) * (factor(units(dataset), "time") or 1.0)
    return replace(frames, exposure_s=seconds.reshape(-1, *[1] * (len(frames.shape) - 1)))


def pixel_mask(group: h5py.Group, name: str, frames: Frames) -> np.ndarray | None:
    """NeXus's: any of the lower 16 bits rules a pixel out. The upper ones only tag it, as an interpolated one."""
    dataset = first_of(group, name)
    if dataset is None or dataset.shape != frames.shape[-2:]:
        return None
    return (np.asarray(dataset[()]).astype(np.int64) & 0xFFFF) != 0


def saturation_value(group: h5py.Group, *names: str) -> float | None:
    dataset = first_of(group, *names)
    value = float(dataset[(0,) * dataset.ndim]) if dataset is not None and dataset.dtype.kind in "fiu" else 0.0
    return value if value > 0 else None
