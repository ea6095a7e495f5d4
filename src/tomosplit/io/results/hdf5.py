"""Results as HDF5: one float32 (energy, z, y, x) dataset for each contrast at the root."""

from pathlib import Path

import h5py
import numpy as np

from ...data import Result
from ...execution.progress import Progress
from ..hdf5 import StoredArray, new_file, open_file, text
from .header import RESULT_FORMAT, RESULT_VERSION, copy_volume, each_volume, from_header, to_header


def write(path: Path, result: Result, progress: Progress) -> None:
    with new_file(path) as file:
        file.attrs.update(format=RESULT_FORMAT, version=RESULT_VERSION)
        file["header"] = to_header(result)
        if result.model:
            file["model"] = np.frombuffer(result.model, np.uint8)
        for name, volume, report in each_volume(result, progress):
            dataset = file.create_dataset(name, volume.shape, np.float32)
            dataset.attrs.update(axes="energy:z:y:x", units=volume.unit)
            if volume.voxel_mm:
                # The second is where Fiji and ilastik look.
                dataset.attrs.update(voxel_size_mm=volume.voxel_mm, element_size_um=[1e3 * volume.voxel_mm] * 3)
            if volume.channels.energies_kev is not None and "energy" not in file:
                file.create_dataset("energy", data=volume.channels.energies_kev).attrs["units"] = "keV"
            copy_volume(volume, dataset, report)


def header(path: Path) -> str | None:
    if not h5py.is_hdf5(path):
        return None
    with open_file(path) as file:
        return text(file["header"]) if text(file.attrs.get("format", "")) == RESULT_FORMAT else None


def read(path: Path, header: str) -> Result:
    file = open_file(path)
    model = file["model"][()].tobytes() if "model" in file else None
    return from_header(header, path, lambda name, shape: StoredArray(file[name]), model)
