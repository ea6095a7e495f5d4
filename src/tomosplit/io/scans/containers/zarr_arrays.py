"""A Zarr array, or any array of a Zarr group."""

from typing import Any

import numpy as np

from ....errors import InputError
from ...inputs import check_claim
from ...zarr_chunks import stored_chunks
from ..contents import UNKNOWN, Contents, Frames, Request

SUFFIXES = (".zarr",)
# The names that OME-Zarr and tomosplit give to dimensions.
DIMENSIONS = {"c": "energy", "energy": "energy", "z": "z", "t": "time"}


def read(request: Request) -> Contents | None:
    path = request.path.absolute()
    if len(request.paths) > 1 or not any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
        return None
    import zarr

    root = zarr.open(path, mode="r")
    members = [(path.stem, root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)
    arrays = {name: item for name, item in members if isinstance(item, zarr.Array)}
    contents = Contents(request.path, "Zarr", datasets={name: array.shape for name, array in arrays.items()})

    def member(name: str) -> Frames | None:
        if (array := arrays.get(name.strip("/"))) is None:
            return None
        check_claim(array.shape)
        _check_chunks(array, stored_chunks(array, path / array.path), request, contents)
        names = getattr(array.metadata, "dimension_names", None) or [UNKNOWN] * array.ndim
        likely_axes = tuple(DIMENSIONS.get(str(name), UNKNOWN) for name in names)
        return Frames(array, likely_axes=likely_axes, unit=str(array.attrs.get("units", "")))

    contents.member = member
    return contents


def _check_chunks(array: Any, stored: np.ndarray, request: Request, contents: Contents) -> None:
    """Zarr stores no chunk of zeros, so an absent one was either blank or is lost.

    A reconstruction may be blank anywhere. In a measurement, only whole views or channels of counts can be, or a dark.
    """
    if stored.all() or not stored.any():
        return
    absent = f"{int((~stored).sum())} of the {stored.size} chunks of {array.path or request.path.name}"
    by_axis = (np.moveaxis(stored, axis, 0).reshape(length, -1) for axis, length in enumerate(stored.shape[:-1]))
    whole_entries = any((entries.any(axis=1) == entries.all(axis=1)).all() for entries in by_axis)
    if request.wanted not in ("stack", "dark") and not (whole_entries and array.dtype.kind in "iu"):
        raise InputError(f"{absent} are missing. Copy the whole folder again, or save it with write_empty_chunks.")
    contents.notes.append(f"{absent} are not stored, and read as {array.fill_value}.")
