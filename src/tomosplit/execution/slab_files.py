"""A slab's arrays as a folder of .npy files, with checksums by which a later run can trust them."""

import json
import os
import shutil
import zlib
from pathlib import Path

import numpy as np

from ..data.arrays import Box, LazyArray
from ..errors import InputError

Arrays = dict[str, np.ndarray]
CHECKSUMS = "checksums.json"


def write_slab(place: Path, arrays: Arrays) -> None:
    """The folder takes the name `place` only once it is whole."""
    draft = place.with_name(f"{place.name}.{os.getpid()}.partial")
    try:
        draft.mkdir(parents=True, exist_ok=True)
        for name, values in arrays.items():
            np.save(draft / f"{name}.npy", values)
        (draft / CHECKSUMS).write_text(json.dumps(_checksums(draft)))
        shutil.rmtree(place, ignore_errors=True)
        draft.rename(place)
    except OSError as error:
        shutil.rmtree(draft, ignore_errors=True)
        raise InputError(f"Working files could not be written in {place.parent} ({error}). Free some space.") from error


def is_intact(place: Path) -> bool:
    """False also for a slab that was never written."""
    try:
        return json.loads((place / CHECKSUMS).read_bytes()) == _checksums(place)
    except (OSError, ValueError):
        return False


def _checksums(place: Path) -> dict[str, int]:
    checksums = {}
    for path in place.glob("[!.]*.npy"):
        checksum = 0
        with path.open("rb") as file:
            while block := file.read(2**22):
                checksum = zlib.crc32(block, checksum)
        checksums[path.name] = checksum
    return checksums


def read_slab(place: Path) -> Arrays:
    return {path.stem: np.load(path) for path in place.glob("[!.]*.npy")}


def map_slab(place: Path, name: str, owner: object) -> LazyArray:
    """One array, mapped anew for each read so that what was read does not stay in memory. It keeps `owner` alive."""
    path = (place / f"{name}.npy").absolute()
    array = np.load(path, mmap_mode="r")

    def read(box: Box, kept: object = owner) -> np.ndarray:
        try:
            return np.array(np.load(path, mmap_mode="r")[box])
        except (FileNotFoundError, EOFError, ValueError) as error:
            raise InputError(f"The working file {path} was removed or changed while in use. Run again.") from error

    return LazyArray(array.shape, read, array.dtype)
