"""Numbered files as one array. Each number that varies in their names is an axis."""

import math
import os
import re
from collections.abc import Callable, Collection, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from ...data import LazyArray
from ...data.arrays import Box
from ...errors import InputError
from ..inputs import reading
from .contents import UNKNOWN, Frames

NUMBERS = re.compile(r"\d+(?:\.\d+)?")


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files in a folder and the two levels below it. Hidden ones, such as macOS's companions, are left out."""
    found = (path for pattern in ("*", "*/*", "*/*/*") for path in folder.glob(pattern))
    visible = (path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))
    return sorted(path for path in visible if path.suffix.lower() in suffixes and path.is_file())


def template(name: str) -> str:
    return NUMBERS.sub("#", Path(name.casefold()).with_suffix("").as_posix())


def arrange(paths: Sequence[Path]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The files as an array of paths, and the numbers along each of its axes."""
    paths = [path.absolute() for path in paths]
    if len(paths) == 1:
        return np.array(paths[0], object), []
    root = os.path.commonpath(paths)
    names = [path.relative_to(root).as_posix() for path in paths]
    if odd := [name for name in names if template(name) != template(names[0])]:
        raise InputError(f"{names[0]} and {odd[0]} are not of one numbered series. Move one of them out of the folder.")
    numbers = np.array([[float(found) for found in NUMBERS.findall(name)] for name in names])
    varying = [column for column in numbers.T if np.ptp(column)]
    # A counter followed by an angle or a time is one axis.
    if varying and len(np.unique(varying[0])) == len(paths):
        varying = varying[:1]
    by_numbers = dict(zip(zip(*varying), paths))
    axes = [np.unique(column) for column in varying]
    if len(by_numbers) < len(paths):
        raise InputError(f"Two files like {names[0]} have the same numbers. Move one of them out of the folder.")
    if math.prod(map(len, axes)) > len(paths):
        gap = next(key for key in product(*axes) if key not in by_numbers)
        raise InputError(
            f"The series of {names[0]} lacks the file numbered {', '.join(f'{n:g}' for n in gap)}. Restore it."
        )
    return np.array([by_numbers[key] for key in product(*axes)], object).reshape([len(axis) for axis in axes]), axes


def stacked(
    paths: Sequence[Path],
    form: Callable[[Path], tuple[tuple[int, ...], np.dtype]],
    read: Callable[[Path, Box], np.ndarray],
    last_axes: tuple[str, ...],
) -> Frames:
    """`form` gives a file's shape and type, and `read` a box of it."""
    grid, numbers = arrange(paths)
    with reading(grid.flat[0]):
        shape, dtype = form(grid.flat[0])
    for path in grid.flat[1:]:
        with reading(path):
            if (other := form(path)) != (shape, dtype):
                raise InputError(f"{path.name} holds {other[0]} {other[1]}, unlike {grid.flat[0].name}. Move it away.")

    def read_box(box: Box) -> np.ndarray:
        values, files = (
            np.empty([part.stop - part.start for part in box], dtype),
            np.asarray(grid[box[: grid.ndim]], object),
        )
        for index, path in np.ndenumerate(files):
            with reading(path):
                values[index] = read(path, box[grid.ndim :])
        return values

    # One plain file can be read anywhere. Of many, or of a compressed one, a row costs as much as a frame.
    plain = len(paths) == 1 and grid.flat[0].stat().st_size >= math.prod(shape) * dtype.itemsize
    frame = (1,) * (grid.ndim + len(shape) - len(last_axes)) + shape[-len(last_axes) :]
    whole = LazyArray((*grid.shape, *shape), read_box, dtype, None if plain else frame)
    return Frames(whole, (UNKNOWN,) * (whole.ndim - len(last_axes)) + last_axes, dict(enumerate(numbers)))
