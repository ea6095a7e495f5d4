"""MATLAB files of version 5 and 7.3, in MATLAB's order of axes, and Helsinki's CtData among them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...data import LazyArray
from ..hdf5 import StoredArray, all_datasets, open_file, text
from ..text.lists import Listed, stored_list
from .contents import UNKNOWN, Contents, Frames, check_claim


def read(path: Path, dataset: str | None) -> Contents:
    variables = dict(_version_73(path) if h5py.is_hdf5(path) else _version_5(path))
    arrays = {name: value for name, value in variables.items() if not isinstance(value, str)}

    def member(name: str) -> tuple[Any, str] | None:
        found = arrays.get(name.replace("/", "."))
        return None if found is None else (found, "")

    contents = Contents(path, "MATLAB", datasets={name: value.shape for name, value in arrays.items()}, member=member)
    for name in arrays:
        struct = name.removesuffix("sinogram")
        if name.endswith(".sinogram") and f"{struct}parameters.angles" in arrays and dataset in (None, name):
            prefix = f"{struct}parameters."
            _helsinki(
                contents,
                arrays[name],
                {k.removeprefix(prefix): v for k, v in variables.items() if k.startswith(prefix)},
            )
            break
    return contents


def _version_5(path: Path) -> Iterator[tuple[str, Any]]:
    from scipy.io import loadmat, whosmat

    def fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            for field in value.dtype.names:
                yield from fields(f"{name}.{field}", value[field].item())
        elif isinstance(value, np.ndarray) and value.size and value.dtype.kind in "fiuU":
            yield name, str(value.flat[0]) if value.dtype.kind == "U" else value

    for _, shape, _ in whosmat(path):
        check_claim(tuple(max(length, 1) for length in shape))
    for name, value in loadmat(path).items():
        yield from fields(name, value)


def _version_73(path: Path) -> Iterator[tuple[str, Any]]:
    for name, dataset in all_datasets(open_file(path)).items():
        if name.startswith("#") or dataset.dtype.kind not in "fiu" or "MATLAB_empty" in dataset.attrs:
            continue
        if text(dataset.attrs.get("MATLAB_class", "")) != "char":
            yield name.replace("/", "."), _reversed(StoredArray(dataset))
        elif dataset.size < 1000:
            yield name.replace("/", "."), "".join(map(chr, dataset[()].ravel()))


def _reversed(stored: StoredArray) -> LazyArray:
    return LazyArray(
        stored.shape[::-1], lambda box: stored[box[::-1]].T, stored.dtype, stored.chunks and stored.chunks[::-1]
    )


def _helsinki(contents: Contents, sinogram: Any, parameters: dict[str, Any]) -> None:
    """Lengths are in mm. A 2D sinogram is (view, column); of a 3D one only the middle axis is certain."""

    def value(*names: str) -> float | None:
        found = next((parameters[name] for name in names if name in parameters), None)
        return None if found is None or isinstance(found, str) else float(stored_list(found, "", names[0]).values[0])

    angles = stored_list(parameters["angles"], "deg", "angles")
    contents.format = "Helsinki CtData"
    contents.data = Frames(
        sinogram, ("theta", "x") if sinogram.shape[:-1] == angles.values.shape else (UNKNOWN,) * len(sinogram.shape)
    )
    contents.facts |= {"quantity": "line_integral", "angles": Listed(angles.values, "deg")}
    source, detector = value("distanceSourceOrigin"), value("distanceSourceDetector")
    if source and detector:
        contents.facts |= {"source_axis_mm": source, "axis_detector_mm": detector - source}
        # The effective size is the one field that always includes the binning done after the scan.
        effective = value("effectivePixelSizePost", "effectivePixelSize")
        if pixel := (effective * detector / source if effective else value("pixelSizePost", "pixelSize")):
            contents.facts["pixel_mm"] = round(pixel, 9)
    voltage = parameters.get("voltage")
    if voltage is not None:
        contents.facts["labels"] = [f"{voltage if isinstance(voltage, str) else format(value('voltage'), 'g')} kV"]
