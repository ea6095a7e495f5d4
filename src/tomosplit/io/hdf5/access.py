"""Opening HDF5 files. None stays open between reads, so that other programs and h5py can have it meanwhile."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (registers the compression filters that detectors use)

from ..inputs import is_locked


def open_file(path: Path) -> h5py.File:
    """For reading. Within one process, HDF5 opens a file a second time only with the first's locking."""
    *first, last = _access(None), _access(False), _access(True)
    name = os.fsencode(path.absolute())
    for access in first:
        try:
            return h5py.File(h5py.h5f.open(name, h5py.h5f.ACC_RDONLY, access))
        except OSError as error:
            if not is_locked(error):
                raise
    return h5py.File(h5py.h5f.open(name, h5py.h5f.ACC_RDONLY, last))


def _access(locking: bool | None) -> h5py.h5p.PropFAID:
    """As h5py's `locking`. By default HDF5 reads 64 kB for each run of values, which makes rows slow."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(2048)
    if locking is not None:
        access.set_file_locking(locking, False)
    return access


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
