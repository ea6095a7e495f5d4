"""FITS files, series and folders, as neutron and X-ray cameras write them."""

from pathlib import Path

import numpy as np

from ....data import LazyArray
from ....data.arrays import Box
from ....errors import InputError
from ..contents import UNKNOWN, Contents, Frames, Request
from ..series import read_series

SUFFIXES = (".fits", ".fit", ".fts")


def read(request: Request) -> Contents | None:
    return read_series(request, "FITS", [file for file in request.files if file.suffix.lower() in SUFFIXES], _frames)


def _frames(path: Path) -> Frames:
    """astropy applies BSCALE and BZERO, by which FITS stores unsigned counts."""
    from astropy.io import fits

    path = path.absolute()
    with fits.open(path, memmap=False) as file:
        images = [index for index, unit in enumerate(file) if unit.is_image and len(unit.shape) >= 2]
        if len(images) != 1:
            raise InputError(f"{path.name} holds {len(images)} images. Save each in a file of its own.")
        image = file[images[0]]
        shape, exposure_s = image.shape, image.header.get("EXPTIME", image.header.get("EXPOSURE"))
        # Reading the last value also shows that the file is whole.
        dtype = image.section[tuple(slice(length - 1, length) for length in shape)].dtype.newbyteorder("=")

    def read(box: Box) -> np.ndarray:
        with fits.open(path, memmap=False) as file:
            # A section reads each part of a row on its own, so whole frames are far quicker.
            return file[images[0]].section[box[:-2] or ...][(..., *box[-2:])].astype(dtype)

    outer_axes = len(shape) - 2
    return Frames(
        LazyArray(shape, read, dtype, (1,) * outer_axes + shape[-2:]),
        (UNKNOWN,) * outer_axes + ("y", "x"),
        exposure_s=float(exposure_s) if isinstance(exposure_s, int | float) else None,
    )
