"""TIFF files, series and folders, with the axes and calibration that ImageJ and OME give them."""

import re
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from ....data import LazyArray
from ....data.arrays import Box
from ....errors import InputError
from ...inputs import check_claim
from ...tiff import SUFFIXES, whole_tiff
from ...units import factor
from ..contents import UNKNOWN, Contents, Frames, Request
from ..series import read_series

LETTERS = {"C": "energy", "Z": "z", "T": "time"}
# How Pilatus cameras and OME put it in the description.
EXPOSURE = re.compile(r'Exposure_?time[ ="]+(\d*\.?\d+(?:e-?\d+)?)', re.I)
# The strongest compression in use packs a blank frame by no more than this.
MOST_PACKING = 50_000


def read(request: Request) -> Contents | None:
    if not request.is_file(*SUFFIXES):
        files = [file for file in request.files if file.suffix.lower() in SUFFIXES]
        return read_series(request, "TIFF", files, frames_in)
    with whole_tiff(request.path) as file:
        shapes = {f"image {index}": series.shape for index, series in enumerate(_images(file))}
    open_image = partial(frames_in, request.path)
    if len(shapes) == 1:
        return Contents(request.path, "TIFF", open_image(0))

    def member(name: str) -> Frames | None:
        return open_image(list(shapes).index(name)) if name in shapes else None

    return Contents(request.path, "TIFF", datasets=shapes, member=member)


def frames_in(path: Path, image: int | None = None) -> Frames:
    """One image of a file. Without a number it is a file of a series, which stands for its own pages alone."""
    path, with_companions = path.absolute(), image is not None
    with whole_tiff(path, _multifile=with_companions) as file:
        images = _images(file)
        if image is None and len(images) > 1:
            raise InputError(f"{path.name} holds {len(images)} different images. Save each in a file of its own.")
        series = images[image or 0]
        _check_series(series, path)
        shape, offset, dtype = series.shape, series.dataoffset, np.dtype(series.dtype)
        stored_as = dtype.newbyteorder(file.byteorder)
        letters = series.axes if file.is_ome or file.is_imagej or series.kind == "shaped" else ""
        exposure_s, spacing_mm = _exposure_s(file, series), _spacing_mm(file, image or 0)

    def read(box: Box) -> np.ndarray:
        if offset is not None:
            return np.memmap(path, stored_as, "r", offset, shape)[box].astype(dtype)
        with tifffile.TiffFile(path, _multifile=with_companions) as file:
            series = _images(file)[image or 0]
            outer = len(shape) - len(series.keyframe.shape)
            pages = np.arange(len(series)).reshape(shape[:outer])[box[:outer]]
            values = [file.asarray(int(page), series=series)[box[outer:]] for page in np.ravel(pages)]
        return np.reshape(values, [part.stop - part.start for part in box])

    outer_axes = len(shape) - 2
    return Frames(
        LazyArray(shape, read, dtype, None if offset else (1,) * outer_axes + shape[-2:]),
        (UNKNOWN,) * outer_axes + ("y", "x"),
        tuple(LETTERS.get(letter, UNKNOWN) for letter in letters) or None,
        exposure_s=exposure_s,
        spacing_mm=spacing_mm,
    )


def _images(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """Without thumbnails. Pages that were appended one by one each call themselves a series, and are one image."""
    images = [series for series in file.series if not series.keyframe.is_reduced] or file.series[:1]
    first = images[0]
    if len(images) > 1 and not file.is_ome and all(series.shape == file.pages.first.shape for series in images):
        pages = [series.keyframe for series in images]
        return [tifffile.TiffPageSeries(pages, (len(pages), *first.shape), first.dtype, f"I{first.axes}")]
    return images


def _check_series(series: tifffile.TiffPageSeries, path: Path) -> None:
    check_claim(series.shape)
    if series.axes.endswith("S"):
        raise InputError(f"{path.name} is a colour image. Save the projections as grey values.")
    page = series.keyframe
    packing = (
        MOST_PACKING if page.compression != 1 or series.is_multifile else 8 * series.dtype.itemsize / page.bitspersample
    )
    if series.size * series.dtype.itemsize > path.stat().st_size * packing:
        raise InputError(f"{path.name} claims the shape {series.shape}, which it is too short for. Copy it again.")


def _exposure_s(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> float | None:
    """Only of a single frame, since the pages of a stack may each have their own."""
    if len(series.shape) > 2:
        return None
    page = file.pages.first
    exif = page.tags.valueof("ExifTag", {})
    fraction = page.tags.valueof("ExposureTime") or (exif.get("ExposureTime") if isinstance(exif, dict) else None)
    if isinstance(fraction, tuple) and len(fraction) == 2 and fraction[1]:
        return fraction[0] / fraction[1]
    match = EXPOSURE.search(page.description)
    return float(match[1]) if match else None


def _spacing_mm(file: tifffile.TiffFile, image: int) -> tuple[float, ...] | None:
    """Only from ImageJ and OME. Other programs fill in a resolution for printing."""
    if file.is_ome:
        pixels = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image/{*}Pixels")[image].attrib
        sizes: list[tuple[Any, str]] = [
            (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um")) for axis in "ZYX"
        ]
    elif file.is_imagej:
        said, per_unit = file.imagej_metadata or {}, file.pages.first.resolution
        unit = str(said.get("unit", "")).replace(r"\u00B5", "u")
        sizes = [(said.get("spacing"), said.get("zunit", unit)), *((n and 1 / n, unit) for n in per_unit[::-1])]
    else:
        return None
    depth, height, width = (float(size or 0) * (factor(unit, "length") or 0) for size, unit in sizes)
    if not (height and width):
        return None
    return (depth, height, width) if depth else (height, width)
