"""DICOM slices. They go by their position and not by their files' names, and each series is a channel."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....data import LazyArray
from ....data.arrays import Box, joined
from ....errors import InputError
from ...inputs import reading
from ..contents import Contents, Frames, Request

SUFFIXES = (".dcm", ".ima")
# Positions are rounded, but a slice that is missing doubles a step. In steps.
MOST_UNEVENNESS = 0.1


class Image(NamedTuple):
    path: Path
    header: Any


def read(request: Request) -> Contents | None:
    files = [file for file in request.files if _is_dicom(file)]
    if not files or (len(files) < len(request.paths)):
        return None
    import pydicom

    by_series = defaultdict(list)
    for path in files:
        with reading(path):
            header = pydicom.dcmread(path, stop_before_pixels=True)
        # Indexes, reports and scout views lie among the slices.
        if "Rows" in header and "LOCALIZER" not in header.get("ImageType", ()):
            by_series[header.get("SeriesInstanceUID")].append(Image(path.absolute(), header))
    if not by_series:
        raise InputError(f"{request.path.name} holds no DICOM slices. Choose the folder of a reconstructed series.")
    series = sorted(by_series.values(), key=lambda images: images[0].header.get("SeriesNumber") or 0)
    stacks, labels = [_stack(images) for images in series], tuple(_label(images[0].header) for images in series)
    for stack, label in zip(stacks, labels):
        if (stack.shape, stack.spacing_mm) != (stacks[0].shape, stacks[0].spacing_mm):
            raise InputError(f"The series {label} and {labels[0]} lie on different grids. Choose the files of one.")
    values = joined([stack.values for stack in stacks])
    data = Frames(values, stacks[0].axes, spacing_mm=stacks[0].spacing_mm, unit=stacks[0].unit)
    return Contents(request.path, "DICOM", data, labels=labels if len(labels) > 1 else (), is_reconstructed=True)


def _is_dicom(path: Path) -> bool:
    """Scanners name their files without an ending, or with the dots of a long number."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if not path.is_file() or any(map(str.isalpha, path.suffix)):
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def _label(header: Any) -> str:
    return str(header.get("SeriesDescription") or f"series {header.get('SeriesNumber')}")


def _every(header: Any, keyword: str) -> list[Any]:
    """The value of a single slice. A file of many frames keeps it in a group for all, or in one for each."""
    if keyword in header:
        return [header.get(keyword)]
    return [element.value for element in header.iterall() if element.keyword == keyword]


def _stack(images: list[Image]) -> Frames:
    """One series as (1, z, y, x)."""
    from pydicom.pixels import pixel_array

    first = images[0].header
    frames = [(image, index) for image in images for index in range(int(image.header.get("NumberOfFrames") or 1))]
    if any((image.header.Rows, image.header.Columns) != (first.Rows, first.Columns) for image in images):
        raise InputError(f"The slices of {_label(first)} differ in size. Choose the files of one reconstruction.")
    if first.get("SamplesPerPixel", 1) != 1:
        raise InputError(f"{images[0].path.name} is a colour image. Export the slices as grey values.")
    order, depth_mm = _order(images, len(frames))
    slopes, intercepts = _per_frame(images, "RescaleSlope", 1.0), _per_frame(images, "RescaleIntercept", 0.0)
    places = [(frames[index][0].path, frames[index][1], slopes[index], intercepts[index]) for index in order]

    def read(box: Box) -> np.ndarray:
        slices = []
        for path, index, slope, intercept in places[box[1]]:
            with reading(path):
                slices.append(pixel_array(path, index=index)[box[2:]] * slope + intercept)
        return np.array([slices], np.float32)

    in_plane = tuple(float(size) for size in next(iter(_every(first, "PixelSpacing")), None) or ())
    spacing_mm = ((depth_mm, *in_plane) if depth_mm else in_plane) if in_plane else None
    # For CT, the standard leaves the type out where it is HU.
    rescale_type = next(iter(_every(first, "RescaleType")), "HU" if first.get("Modality") == "CT" else "")
    values = LazyArray((1, len(frames), first.Rows, first.Columns), read)
    return Frames(values, ("energy", "z", "y", "x"), spacing_mm=spacing_mm, unit="HU" if rescale_type == "HU" else "")


def _per_frame(images: list[Image], keyword: str, default: float) -> list[float]:
    values: list[float] = []
    for image in images:
        found = [float(value) for value in _every(image.header, keyword) if value is not None] or [default]
        values += np.broadcast_to(found, int(image.header.get("NumberOfFrames") or 1)).tolist()
    return values


def _order(images: list[Image], count: int) -> tuple[np.ndarray, float | None]:
    """The frames from the lowest up, and the step between them in mm where their positions are known."""
    first = images[0].header
    positions = [position for image in images for position in _every(image.header, "ImagePositionPatient")]
    if len(positions) == count > 1:
        along_row, along_column = np.reshape(next(iter(_every(first, "ImageOrientationPatient")), np.eye(2, 3)), (2, 3))
        depths = np.array(positions, float) @ np.cross(along_row.astype(float), along_column.astype(float))
    elif len(images) == count > 1:
        positions, depths = [], np.array([image.header.get("InstanceNumber") or 0 for image in images], float)
    else:
        return np.arange(count), None
    steps = np.diff(np.sort(depths))
    if not steps.min() > 0 or np.ptp(steps) > MOST_UNEVENNESS * steps.min():
        raise InputError(
            f"The slices of {_label(first)} are not evenly spaced: some are missing, or lie at the same place. "
            "Copy the whole series again, and put each energy in a folder of its own."
        )
    return np.argsort(depths), round(float(steps.mean()), 6) if positions else None
