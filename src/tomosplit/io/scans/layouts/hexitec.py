"""HEXITEC .hxt files of version 3, one for each view."""

import math
import struct
from pathlib import Path

import numpy as np

from ....data import LazyArray
from ....errors import InputError
from ..contents import Contents, Frames, Request
from ..series import read_series

SUFFIXES = (".hxt",)
HEADER = struct.Struct("<8sQ156x3I")


def read(request: Request) -> Contents | None:
    """The files' own bin axis has no unit, so the channels stay uncalibrated until the user gives energies."""
    files = [file for file in request.files if file.suffix.lower() in SUFFIXES]
    if contents := read_series(request, "HEXITEC", files, _frames):
        contents.assumed["quantity"] = "counts"
        contents.notes.append(
            "Programs disagree on an hxt file's rows and columns. To swap them, give the axes theta,x,y,energy."
        )
    return contents


def _frames(path: Path) -> Frames:
    path = path.absolute()
    with path.open("rb") as file:
        label, version, rows, columns, bins = HEADER.unpack(file.read(HEADER.size))
    if (label, version) != (b"HEXITECH", 3):
        raise InputError(f"{path.name} is not a HEXITEC file of version 3. Export it again in that version.")
    shape, start = (rows, columns, bins), HEADER.size + 8 * bins
    if path.stat().st_size < start + 8 * math.prod(shape):
        raise InputError(f"{path.name} claims the shape {shape}, which it is too short for. Copy it again.")
    values = LazyArray(
        shape, lambda box: np.memmap(path, "<f8", "r", start, shape)[box].astype(np.float32), chunks=shape
    )
    return Frames(values, ("y", "x", "energy"))
