"""One module for each format that scans come in."""

from collections.abc import Sequence
from pathlib import Path

import h5py

from ...errors import InputError
from ..hdf5 import StoredArray, all_datasets, dataset_at, open_file, text, units
from ..inputs import reading
from ..results.header import RESULT_FORMAT
from . import dectris, exchange, hexitec, matlab, nexus, numpy_files, tiff, zarr_arrays
from .contents import Contents
from .series import files_in, template


def is_series(paths: Sequence[Path]) -> bool:
    """Whether several files are numbered frames of one array, and not scans of their own."""
    suffixes = {path.suffix.lower() for path in paths}
    numbered = len({template(path.name) for path in paths if tiff.role(Path(path.name)) == "data"}) == 1
    return numbered and (suffixes <= tiff.SUFFIXES or suffixes == hexitec.SUFFIXES)


def read_contents(paths: Sequence[Path], dataset: str | None, references: bool = True, choose: bool = True) -> Contents:
    """Without `references`, frames count as data even if they are named like flats or darks."""
    path, suffix = paths[0], paths[0].suffix.lower()
    with reading(path):
        path.stat()
        if len(paths) > 1 and not is_series(paths):
            raise InputError("These files are not one numbered series. Give files that differ only in their numbers.")
        if zarr_arrays.is_zarr(path):
            contents = zarr_arrays.read(path)
        elif path.is_dir():
            if found := files_in(path, hexitec.SUFFIXES):
                return hexitec.read(path, found)
            return tiff.read(path, files_in(path, tiff.SUFFIXES), references)
        elif suffix in tiff.SUFFIXES:
            return tiff.read(path, paths, references and len(paths) > 1)
        elif suffix in hexitec.SUFFIXES:
            return hexitec.read(path, paths)
        elif suffix in (".npy", ".npz"):
            contents = numpy_files.read(path)
        elif suffix == ".mat":
            contents = matlab.read(path, dataset)
        elif h5py.is_hdf5(path):
            contents = _read_hdf5(path, dataset)
        else:
            raise InputError(
                f"{path.name} is damaged or in no known format. Use HDF5, NeXus, MAT, TIFF, NumPy, Zarr or hxt."
            )
        if contents.data is None and choose:
            contents.choose(dataset)
        return contents


def _read_hdf5(path: Path, dataset: str | None) -> Contents:
    file = open_file(path)
    if text(file.attrs.get("format", "")) == RESULT_FORMAT and not dataset:
        raise InputError(f"{path.name} is a result, not a scan. Open it in napari, or use tomosplit measure.")

    def member(name: str) -> tuple[StoredArray, str] | None:
        found = dataset_at(file, name) if len(name) < 1000 else None
        return None if found is None else (StoredArray(found), units(found))

    shapes = {name: item.shape for name, item in all_datasets(file).items() if item.shape and item.dtype.kind in "fiu"}
    contents = Contents(path, "HDF5", datasets=shapes, member=member)
    for module in (exchange, dectris, nexus):
        if module.describe(file, contents, dataset and dataset.strip("/")):
            break
    return contents
