"""Results as HDF5: one float32 (energy, z, y, x) dataset for each contrast at the root.

A compact file has no FBP and no difference, and keeps a factored volume as a group under `factors` instead.
"""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from ...data import FactoredArray, Result, Volume
from ...execution.progress import Progress
from ..hdf5 import StoredArray, new_file, open_file, text
from .factors import read_factors, small_arrays
from .header import RESULT_FORMAT, RESULT_VERSION, Header, from_header, to_header
from .volumes import chunk_shape, each_slab, each_volume

ENDINGS = (".h5", ".hdf5")
# Deflate at level 0 packs nothing, but gives each chunk a checksum that every HDF5 reader tests. Unlike Fletcher-32,
# it also fails on a chunk that is all zeros.
CHECKED = {"compression": "gzip", "compression_opts": 0}


def write(path: Path, result: Result, progress: Progress, compact: bool = False) -> None:
    if compact:
        result = replace(result, plain={}, difference={})
    with new_file(path) as file:
        file.attrs.update(format=RESULT_FORMAT, version=RESULT_VERSION)
        file["header"] = to_header(result)
        if result.model:
            file.create_dataset("model", data=np.frombuffer(result.model, np.uint8), **CHECKED)
        for name, volume, report in each_volume(result, progress):
            if compact and isinstance(volume.data, FactoredArray):
                stored = file.create_group(f"factors/{name}")
                for part, values in small_arrays(volume.data).items():
                    stored.create_dataset(part, data=values, **CHECKED)
                _write_array(stored, "components", replace(volume, data=volume.data.components), report)
            else:
                stored = _write_array(file, name, volume, report)
            stored.attrs.update(axes="energy:z:y:x", units=volume.unit)
            if volume.voxel_mm:
                # The second is where Fiji and ilastik look.
                stored.attrs.update(voxel_size_mm=volume.voxel_mm, element_size_um=[1e3 * volume.voxel_mm] * 3)
            if volume.channels.energies_kev is not None and "energy" not in file:
                file.create_dataset("energy", data=volume.channels.energies_kev).attrs["units"] = "keV"


def _write_array(group: h5py.Group, name: str, volume: Volume, progress: Progress) -> h5py.Dataset:
    dataset = group.create_dataset(name, volume.shape, np.float32, chunks=chunk_shape(volume), **CHECKED)
    for slab, values in each_slab(volume, progress):
        dataset[:, slab] = values
    return dataset


def is_result(file: h5py.File) -> bool:
    return text(file.attrs.get("format", "")) == RESULT_FORMAT


def header_text(path: Path) -> str | None:
    if not (path.is_file() and h5py.is_hdf5(path)):
        return None
    with open_file(path) as file:
        return text(file["header"]) if is_result(file) else None


def read(path: Path, header: Header) -> Result:
    with open_file(path) as file:
        model = file["model"][()].tobytes() if "model" in file else None
        return from_header(header, path, lambda name, entry: _open_volume(file, name, path), model)


def _open_volume(file: h5py.File, name: str, path: Path) -> FactoredArray | StoredArray:
    factors = file.get(f"factors/{name}")
    return StoredArray(file[name]) if factors is None else read_factors(factors, path)
