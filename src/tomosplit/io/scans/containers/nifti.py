"""NIfTI volumes, as they are stored: their orientation in a patient's frame is not applied."""

from pathlib import Path
from typing import Any

import numpy as np

from ....data import LazyArray
from ...units import factor
from ..contents import UNKNOWN, Contents, Frames, Request
from ..series import read_series

SUFFIXES = (".nii", ".nii.gz")


def read(request: Request) -> Contents | None:
    files = [file for file in request.files if file.name.lower().endswith(SUFFIXES)]
    if contents := read_series(request, "NIfTI", files, _frames):
        contents.is_reconstructed = True
    return contents


def _frames(path: Path) -> Frames:
    """NIfTI's order is (x, y, z, time), the reverse of ours. nibabel applies the file's slope and intercept."""
    import nibabel

    image: Any = nibabel.load(path.absolute())
    stored, shape = image.dataobj, image.shape[::-1]
    values = LazyArray(shape, lambda box: np.asarray(stored[box[::-1]], np.float32).T)
    to_mm = factor(image.header.get_xyzt_units()[0], "length")
    spacing_mm = tuple(float(size) * to_mm for size in image.header.get_zooms()[2::-1]) if to_mm else None
    axes = (*[UNKNOWN] * len(shape), "z", "y", "x")[-len(shape) :]
    return Frames(values, axes, spacing_mm=spacing_mm)
