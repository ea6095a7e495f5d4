"""Data Exchange HDF5, with a leading axis for energies, phase steps or contrasts."""

from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...data import Scan, blocks
from ...errors import check_version
from ...execution.workspace import SLAB_VALUES
from ..hdf5 import StoredArray, dataset_at, measured, new_file, text
from ..outputs import writing
from ..units import Dimension
from .axes import parse_axes
from .contents import Contents, Frames

SCAN_VERSION = 1
# Fact: dataset, kind, and the unit in which the fact is held.
VALUES: dict[str, tuple[str, Dimension, str]] = {
    "pixel_mm": ("geometry/pixel_size", "length", "mm"),
    "source_axis_mm": ("geometry/source_object_distance", "length", "mm"),
    "axis_detector_mm": ("geometry/object_detector_distance", "length", "mm"),
    "energy_kev": ("interferometer/energy", "energy", "keV"),
    "g2_period_um": ("interferometer/g2_period", "length", "um"),
    "g0_g1_mm": ("interferometer/g0_g1_distance", "length", "mm"),
    "g1_g2_mm": ("interferometer/g1_g2_distance", "length", "mm"),
    "g1_sample_mm": ("interferometer/g1_sample_distance", "length", "mm"),
}
LISTS = {"angles": "theta", "energies": "energy", "bin_edges": "energy_edges", "step_positions": "step_positions"}


def describe(file: h5py.File, contents: Contents, dataset: str | None) -> bool:
    data = dataset_at(file, "exchange/data")
    if data is None or dataset not in (None, "exchange/data"):
        return False
    check_version(contents.path.name, file.attrs.get("tomosplit_scan_version", SCAN_VERSION), SCAN_VERSION)
    contents.format, facts = "Data Exchange", contents.facts
    contents.data, contents.flat, contents.dark = (_frames(file, name) for name in ("data", "data_white", "data_dark"))
    quantity = text(data.attrs.get("quantity", "counts")).casefold()
    facts["contrasts" if contents.data and "contrast" in (contents.data.axes or ()) else "quantity"] = quantity
    facts |= {name: listed for name, stored in LISTS.items() if (listed := contents.listed(f"exchange/{stored}"))}
    for name, (stored, kind, unit) in VALUES.items():
        if (value := measured(file, stored, kind, contents.notes)) is not None:
            facts[name] = value * (1e3 if unit == "um" else 1)
    if VALUES["source_axis_mm"][0] not in file:
        facts["beam"] = "parallel"
    if listed := contents.listed("geometry/axis_offset"):
        facts["axis_offset"] = float(listed.values[0])
    if listed := contents.listed("exchange/data_white_views"):
        facts["flat_views"] = listed.values
    return True


def _frames(file: h5py.File, name: str) -> Frames | None:
    dataset = dataset_at(file, f"exchange/{name}")
    if dataset is None:
        return None
    axes = text(dataset.attrs.get("axes", "theta:y:x" if name == "data" and dataset.ndim == 3 else ""))
    return Frames(StoredArray(dataset), parse_axes(axes, dataset.shape) if axes else None)


def save_scan(path: str | PathLike, scan: Scan, overwrite: bool = False) -> None:
    """Write a scan as one file that says everything about it."""
    first = "step" if scan.stepping else "contrast" if isinstance(scan.quantity, tuple) else "energy"
    with writing(Path(path), overwrite, scan.sources) as draft, new_file(draft) as file:
        file.attrs["tomosplit_scan_version"] = SCAN_VERSION

        def put(name: str, value: Any, unit: str) -> None:
            if value is not None:
                file.create_dataset(name, data=value).attrs["units"] = unit

        for name, frames in {"data": scan.data, "data_white": scan.flat, "data_dark": scan.dark}.items():
            if frames is not None:
                stored = file.create_dataset(f"exchange/{name}", frames.shape, frames.dtype)
                stored.attrs["axes"] = f"{first}:theta:y:x"
                for views in blocks(frames.shape[1], SLAB_VALUES * frames.shape[1] / frames.size):
                    stored[:, views] = frames[:, views]
        file["exchange/data"].attrs["quantity"] = ":".join(np.atleast_1d(scan.quantity))
        put("exchange/theta", scan.geometry.angles_deg, "deg")
        put("exchange/energy", scan.channels.energies_kev, "keV")
        put("exchange/energy_edges", scan.channels.edges_kev, "keV")
        put("exchange/step_positions", scan.stepping.positions if scan.stepping else None, "periods")
        put("exchange/data_white_views", scan.flat_views, "views")
        put("geometry/axis_offset", scan.geometry.axis_offset, "pixel")
        known = vars(scan.geometry) | (vars(scan.interferometer) if scan.interferometer else {})
        for name, (stored, _, unit) in VALUES.items():
            put(stored, known.get(name), unit)
