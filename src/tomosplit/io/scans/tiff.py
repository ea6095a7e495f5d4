"""TIFF stacks and folders, with the flats and darks among them."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile

from ...data.arrays import Box
from ...errors import InputError
from .contents import Contents, check_claim
from .series import stacked

SUFFIXES = {".tif", ".tiff"}
ROLES = {
    "dark": r"darks?(field|frame)?s?|dc|di|dk",
    "flat": r"flats?(field)?s?|whites?(field)?|refs?|references?|open(beam)?|ob|ff|bright|air|io",
}
# Damage is reported as an error of ours, once.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def role(relative: Path) -> str:
    words = re.findall(r"[a-z]+", relative.with_suffix("").as_posix().casefold())
    return next((name for name, pattern in ROLES.items() if any(re.fullmatch(pattern, word) for word in words)), "data")


def read(path: Path, files: Sequence[Path], references: bool) -> Contents:
    roles = [
        role(file.relative_to(path) if path.is_dir() else Path(file.name)) if references else "data" for file in files
    ]
    if not files:
        raise InputError(f"{path} holds no TIFF or hxt files. Choose the folder with the projections, or a file.")
    if "data" not in roles:
        roles = ["data"] * len(files)
    contents = Contents(path, "TIFF")
    for name in ("data", "flat", "dark"):
        if chosen := [file for file, found in zip(files, roles) if found == name]:
            setattr(contents, name, stacked(chosen, _form, _read, ("y", "x")))
            if name != "data":
                contents.notes.append(f"{len(chosen)} files like {chosen[0].name} were taken as {name} fields.")
    return contents


def _series(file: tifffile.TiffFile) -> tifffile.TiffPageSeries:
    """The file's images. Pages that were appended one by one each call themselves a series."""
    first = file.series[0]
    if (
        len(file.series) > 1
        and not file.is_ome
        and all(series.shape == file.pages.first.shape for series in file.series)
    ):
        pages = [series.keyframe for series in file.series]
        return tifffile.TiffPageSeries(pages, (len(pages), *first.shape), first.dtype, f"I{first.axes}")
    return first


def _form(path: Path) -> tuple[tuple[int, ...], np.dtype]:
    with tifffile.TiffFile(path) as file:
        series = _series(file)
        check_claim(series.shape)
        if series.axes.endswith("S"):
            raise InputError(f"{path.name} is a colour image. Save the projections as grey values.")
        # Deflate, the strongest compression in use, packs no more than about a thousand to one.
        if series.size * series.dtype.itemsize > path.stat().st_size * (
            1 if series.keyframe.compression == 1 else 2000
        ):
            raise InputError(f"{path.name} claims the shape {series.shape}, which it is too short for. Copy it again.")
        return series.shape, np.dtype(series.dtype)


def _read(path: Path, box: Box) -> np.ndarray:
    with tifffile.TiffFile(path) as file:
        series = _series(file)
        if series.dataoffset is not None:
            dtype = np.dtype(series.dtype).newbyteorder(file.byteorder)
            return np.array(np.memmap(path, dtype, "r", series.dataoffset, series.shape)[box])
        outer = len(series.shape) - len(series.keyframe.shape)
        pages = np.arange(len(series)).reshape(series.shape[:outer])[box[:outer]]
        values = [file.asarray(int(page), series=series)[box[outer:]] for page in np.ravel(pages)]
        return np.reshape(values, [part.stop - part.start for part in box])
