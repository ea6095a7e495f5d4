"""Reading files so that a fault gives one message, which names its cause."""

import errno
import hashlib
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..data import Array, LazyArray
from ..data.arrays import Box
from ..errors import InputError, out_of_memory

MOST_TEXT_BYTES = 2**24
MOST_VALUES = 2**39
# Smaller arrays are read once, so that they no longer depend on their file.
MOST_BYTES_READ_AT_ONCE = 2**29
# How HDF5 says that another program has the file, and Windows' numbers for the same.
LOCKED = re.compile(r"unable to lock|locking.* don't match|already open for|SWMR.* not the same")
WINDOWS_LOCKED = (32, 33)
# How tifffile, Zarr and pydicom say that they lack a decoder.
NO_CODEC = re.compile(r"requires the '\w+' package|codec not available|unknown codec|plugins? ", re.I)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Libraries raise errors of every type on a file that they cannot read. Turn them into one that says why."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} {_why_unreadable(error)}") from error


def _why_unreadable(error: Exception) -> str:
    said = f"{error}"[:200] or type(error).__name__
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "does not exist, or part of it is gone. Check the name and the folder."
    if is_locked(error):
        return "is locked by a program that has it open or was killed while writing it. Close that, or use a copy."
    if isinstance(error, PermissionError):
        return "may not be read. Check its permissions."
    if isinstance(error, IsADirectoryError):
        return "is a folder. Give a file's name."
    if out_of_memory(error):
        return "does not fit in the free memory. Close other programs, or save it as HDF5, which is read in parts."
    if isinstance(error, ImportError) or NO_CODEC.search(str(error)):
        return f"needs a codec or package that is not installed ({said}). Install it, or save the file uncompressed."
    # Libraries also give EINVAL for a seek to where a damaged file points.
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        return f"cannot be read ({os.strerror(error.errno)}). Check the disk or the network, and try again."
    return f"cannot be read ({said}). It may be cut short or damaged: copy it again."


def is_locked(error: Exception) -> bool:
    return getattr(error, "winerror", None) in WINDOWS_LOCKED or bool(LOCKED.search(str(error)))


def read_text(path: Path) -> str:
    with reading(path):
        if path.stat().st_size > MOST_TEXT_BYTES:
            raise InputError(f"{path} is over {MOST_TEXT_BYTES >> 20} MB, too large for a list. Check the file's name.")
        try:
            return path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8, in Excel as 'CSV UTF-8'.") from None


def check_claim(shape: tuple[int, ...]) -> None:
    if not 0 < math.prod(shape) <= MOST_VALUES:
        raise InputError(
            f"The file claims an array of shape {shape}, empty or over {MOST_VALUES:.1e} values. Check it."
        )


def file_array(path: Path, shape: tuple[int, ...], read: Callable[[Box], np.ndarray], dtype: np.dtype) -> LazyArray:
    """An array that stays in its file. Should the file change, its new values do not pass for the old ones."""
    path, opened_as = path.absolute(), _state(path)

    def checked_read(box: Box) -> np.ndarray:
        with reading(path):
            if opened_as and _state(path, must_exist=True) != opened_as:
                raise InputError(f"{path} has changed since it was opened. Open it again.")
            return read(box)

    return LazyArray(shape, checked_read, dtype)


def _state(path: Path, must_exist: bool = False) -> tuple[int, int] | None:
    """A file's size and time. A Zarr folder goes by its metadata, and any other has no state."""
    file = path / "zarr.json" if path.is_dir() else path
    if not (must_exist or file.is_file()):
        return None
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def loaded_if_small(array: Array) -> Array:
    return array[:] if array.size * array.dtype.itemsize <= MOST_BYTES_READ_AT_ONCE else array


def fingerprint(path: Path) -> str:
    """Tells one scan from another whatever they are called, from a few samples of a file or of a folder's files."""
    files = sorted(file for file in path.rglob("[!.]*") if file.is_file()) if path.is_dir() else [path]
    digest = hashlib.sha256()
    for file in files[:: 1 + len(files) // 8]:
        size = file.stat().st_size
        with file.open("rb") as stream:
            for start in range(0, size, 1 + size // 16):
                stream.seek(start)
                digest.update(stream.read(4096))
    return digest.hexdigest()[:16]
