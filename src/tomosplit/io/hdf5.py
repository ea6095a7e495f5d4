"""HDF5 files, which are read only where they are sliced."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (registers the compression filters that detectors use)
import numpy as np

from ..errors import InputError
from .scans.contents import Contents, check_claim
from .units import Kind, factor


def open_file(path: Path) -> h5py.File:
    """For reading, without a lock. By default HDF5 reads 64 kB for each run of values, which makes rows slow."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(2048)
    access.set_file_locking(False, False)
    return h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access))


class StoredArray:
    """A dataset that can be sent to another process, which opens the file again."""

    def __init__(self, dataset: h5py.Dataset):
        self.path, self.name = Path(dataset.file.filename).absolute(), dataset.name
        self.shape, self.dtype, self.size = dataset.shape or (), dataset.dtype, dataset.size or 0
        # A virtual dataset hides its sources' chunks, which are usually whole frames.
        self.chunks = (1, *self.shape[1:]) if dataset.is_virtual else dataset.chunks
        check_claim(self.shape)
        _check_stored(dataset, self.path)
        self.__dict__["_dataset"] = dataset

    @cached_property
    def _dataset(self) -> h5py.Dataset:
        return open_file(self.path)[self.name]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_dataset"}

    def __getitem__(self, key: Any) -> np.ndarray:
        return self._dataset[key]


class _PatientFile(io.FileIO):
    """HDF5 cannot close a file after a failed write, and may crash later. So it is told of none until it has closed."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        left = view = memoryview(content).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


@contextmanager
def new_file(path: Path) -> Iterator[h5py.File]:
    with _PatientFile(path, "w+") as raw:
        try:
            with h5py.File(raw, "w") as file:
                yield file
        finally:
            if raw.failure:
                raise raw.failure


def _check_stored(dataset: h5py.Dataset, path: Path) -> None:
    """HDF5 reads what was never written, or lies in a file that is gone, as zeros."""
    if dataset.is_virtual:
        for source in dataset.virtual_sources():
            if source.file_name != "." and not (path.parent / source.file_name).exists():
                raise InputError(f"{path.name} keeps its data in {source.file_name}, which is not there. Copy it too.")
    elif not dataset.external and not dataset.id.get_storage_size():
        raise InputError(f"{dataset.name} claims the shape {dataset.shape} but holds no data. Check {path.name}.")


def text(value: Any) -> str:
    """An attribute or a string dataset as text."""
    value = value[()] if isinstance(value, h5py.Dataset) and value.size == 1 else value
    first = np.ravel(value)[0] if np.size(value) else ""
    return (first.decode(errors="replace") if isinstance(first, bytes) else str(first)).strip()


def units(dataset: h5py.Dataset) -> str:
    return text(dataset.attrs.get("units", dataset.attrs.get("unit", "")))


def dataset_at(group: h5py.Group, name: str) -> h5py.Dataset | None:
    """None also for a link that dangles."""
    found = group.get(name)
    return found if isinstance(found, h5py.Dataset) else None


def all_datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    names: list[str] = []
    group.visit_links(names.append)
    return {name: found for name in names if (found := dataset_at(group, name)) is not None}


def contents_of(file: h5py.File, path: Path, name: str) -> Contents:
    def member(name: str) -> tuple[StoredArray, str] | None:
        dataset = dataset_at(file, name) if len(name) < 1000 else None
        return None if dataset is None else (StoredArray(dataset), units(dataset))

    shapes = {name: item.shape for name, item in all_datasets(file).items() if item.shape and item.dtype.kind in "fiu"}
    return Contents(path, name, datasets=shapes, member=member)


def measured(group: h5py.Group, name: str, kind: Kind, notes: list[str]) -> float | None:
    """A single value in mm or keV. Without a unit it is left out, since a guess would give wrong numbers."""
    dataset = dataset_at(group, name)
    if dataset is None or not dataset.size:
        return None
    scale = factor(units(dataset), kind)
    if scale is None:
        notes.append(f"{dataset.name} has no known unit and was not used.")
        return None
    return float(dataset[(0,) * dataset.ndim]) * scale
