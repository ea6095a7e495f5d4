"""HEXITEC .hxt files of version 3, one for each view."""

import math
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...data.arrays import Box
from ...errors import InputError
from .contents import Contents
from .series import stacked
from .tiff import role

SUFFIXES = {".hxt"}
HEADER = struct.Struct("<8sQ156x3I")


def read(path: Path, files: Sequence[Path]) -> Contents:
    """The files' own bin axis has no unit, so the channels stay uncalibrated until the user gives energies."""
    contents = Contents(path, "HEXITEC", facts={"quantity": "counts"})
    contents.notes.append(
        "Programs disagree on an hxt file's rows and columns. To swap them, give the axes theta,x,y,energy."
    )
    for name in ("data", "flat", "dark"):
        if chosen := [file for file in files if len(files) == 1 or role(Path(file.name)) == name]:
            setattr(contents, name, stacked(chosen, _form, _read, ("y", "x", "energy")))
            if len(files) == 1:
                break
    if contents.data is None:
        raise InputError(f"{path} holds only flat and dark fields. Choose the folder with the projections.")
    return contents


def _form(path: Path) -> tuple[tuple[int, ...], np.dtype]:
    with path.open("rb") as file:
        label, version, *shape = HEADER.unpack(file.read(HEADER.size))
    if (label, version) != (b"HEXITECH", 3):
        raise InputError(f"{path.name} is not a HEXITEC file of version 3. Export it again in that version.")
    if path.stat().st_size < HEADER.size + 8 * (shape[2] + math.prod(shape)):
        raise InputError(f"{path.name} claims the shape {tuple(shape)}, which it is too short for. Copy it again.")
    return tuple(shape), np.dtype(np.float32)


def _read(path: Path, box: Box) -> np.ndarray:
    shape, _ = _form(path)
    return np.memmap(path, "<f8", "r", HEADER.size + 8 * shape[2], shape)[box].astype(np.float32)
