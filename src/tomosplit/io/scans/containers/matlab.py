"""MATLAB files of version 5 and 7.3, in MATLAB's order of axes, and Helsinki's CtData among them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ....data import LazyArray
from ...hdf5 import StoredArray, all_datasets, is_written, open_file, text
from ...inputs import check_claim
from ...text.lists import stored_list
from ..contents import UNKNOWN, Contents, Frames, Request

SUFFIXES = (".mat",)


def read(request: Request) -> Contents | None:
    if not request.is_file(*SUFFIXES):
        return None
    path = request.path
    variables = dict(_version_73(path) if h5py.is_hdf5(path) else _version_5(path))
    arrays = {name: value for name, value in variables.items() if not isinstance(value, str)}

    def member(name: str) -> Frames | None:
        found = arrays.get(name.replace("/", "."))
        return None if found is None else Frames(found)

    contents = Contents(path, "MATLAB", datasets={name: value.shape for name, value in arrays.items()}, member=member)
    sinograms = [name for name in arrays if name.endswith(".sinogram") and request.dataset in (None, name)]
    prefixes = {name.removesuffix("sinogram") + "parameters.": name for name in sinograms}
    prefixes = {prefix: name for prefix, name in prefixes.items() if f"{prefix}angles" in arrays}
    # Of several scans, the user must choose one.
    if len(prefixes) == 1:
        ((prefix, name),) = prefixes.items()
        parameters = {key.removeprefix(prefix): value for key, value in variables.items() if key.startswith(prefix)}
        _helsinki(contents, arrays[name], parameters)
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
    with open_file(path) as file:
        for name, dataset in all_datasets(file).items():
            numeric = dataset.dtype.kind in "fiu" and is_written(dataset)
            if name.startswith("#") or not numeric or "MATLAB_empty" in dataset.attrs:
                continue
            if text(dataset.attrs.get("MATLAB_class", "")) != "char":
                yield name.replace("/", "."), _reversed(StoredArray(dataset))
            elif dataset.size < 1000:
                yield name.replace("/", "."), "".join(map(chr, dataset[()].ravel()))


def _reversed(stored: StoredArray) -> LazyArray:
    chunks = stored.chunks and stored.chunks[::-1]
    return LazyArray(stored.shape[::-1], lambda box: stored[box[::-1]].T, stored.dtype, chunks)


def _helsinki(contents: Contents, sinogram: Any, parameters: dict[str, Any]) -> None:
    """Lengths are in mm. A 2D sinogram is (view, column). The order of a 3D one's axes varies between data sets."""

    def value(*names: str) -> float | None:
        found = next((parameters[name] for name in names if name in parameters), None)
        return None if found is None or isinstance(found, str) else float(stored_list(found, "", names[0]).values[0])

    angles = stored_list(parameters["angles"], "deg", "angles")
    contents.format = "Helsinki CtData"
    is_2d = sinogram.shape[:-1] == angles.values.shape
    contents.data = Frames(sinogram, ("theta", "x") if is_2d else (UNKNOWN,) * len(sinogram.shape))
    contents.stated |= {"quantity": "line_integral", "angles": angles}
    source, detector = value("distanceSourceOrigin"), value("distanceSourceDetector")
    if source and detector:
        contents.stated |= {"source_axis_mm": source, "axis_detector_mm": detector - source}
        # The effective size is the one field that always includes the binning done after the scan.
        effective = value("effectivePixelSizePost", "effectivePixelSize")
        if pixel := (effective * detector / source if effective else value("pixelSizePost", "pixelSize")):
            contents.stated["pixel_mm"] = round(pixel, 9)
    voltage = parameters.get("voltage")
    if voltage is not None:
        contents.labels = (f"{voltage} kV" if isinstance(voltage, str) else f"{value('voltage'):g} kV",)
        contents.stated["voltage_kv"] = voltage if isinstance(voltage, str) else value("voltage")
    material, thickness = parameters.get("xRayFilter"), parameters.get("xRayFilterThickness")
    if isinstance(material, str) and thickness is not None:
        mm = thickness if isinstance(thickness, str) else value("xRayFilterThickness")
        contents.stated["tube_filters"] = "none" if material.casefold() == "none" else f"{material}:{mm}"
