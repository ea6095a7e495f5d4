"""NumPy's .npy and .npz files, and folders of .npy frames. Pickled objects are never loaded."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ....data import LazyArray
from ..contents import UNKNOWN, Contents, Frames, Request
from ..series import read_series

SUFFIXES = (".npy", ".npz")


def read(request: Request) -> Contents | None:
    if request.is_file(".npy"):
        arrays = {request.path.stem: _mapped(request.path)}
    elif request.is_file(".npz"):
        with np.load(request.path) as archive:
            arrays = dict(archive)
    # Several files that are named one by one are the channels of a scan.
    elif request.is_folder or request.wanted == "stack":
        files = [file for file in request.files if file.suffix.lower() == ".npy"]
        # Lists of angles or energies may lie among the frames.
        return read_series(request, "NumPy", [file for file in files if _mapped(file).ndim > 1], _frames)
    else:
        return None

    def member(name: str) -> Frames | None:
        return Frames(arrays[name]) if name in arrays else None

    return Contents(request.path, "NumPy", datasets={name: each.shape for name, each in arrays.items()}, member=member)


def _mapped(path: Path) -> LazyArray:
    """Mapped anew for each read, so that what was read does not stay in memory."""
    path, array = path.absolute(), np.load(path, mmap_mode="r")
    return LazyArray(array.shape, lambda box: np.array(np.load(path, mmap_mode="r")[box]), array.dtype)


def _frames(path: Path) -> Frames:
    """An array of two axes is taken as a frame. Of more, any might be the channels."""
    frames = Frames(_mapped(path))
    return replace(frames, axes=("y", "x") if len(frames.shape) == 2 else (UNKNOWN,) * len(frames.shape))
