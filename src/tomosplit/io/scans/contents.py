"""What a reader is asked for, and what it finds before the user's description is applied."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from ...data import LazyArray
from ...data.arrays import Box
from ...errors import InputError
from ..inputs import check_claim
from ..text.lists import Listed, stored_list

UNKNOWN = "?"
# Where flats were taken that precede or follow all views, however many those are.
BEFORE, AFTER = -math.inf, math.inf
# A message names this many datasets, and counts the rest.
MOST_NAMED = 12


@dataclass(frozen=True)
class Request:
    """A file, a folder or a series of files, and what the user gave it as. A stack is of reconstructed slices."""

    paths: tuple[Path, ...]
    dataset: str | None = None
    wanted: Literal["scan", "stack", "flat", "dark", "list"] = "scan"

    @property
    def path(self) -> Path:
        return self.paths[0]

    @property
    def is_folder(self) -> bool:
        return len(self.paths) == 1 and self.path.is_dir()

    def is_file(self, *endings: str) -> bool:
        """Whether it is a single file, with one of these endings if any are given."""
        return len(self.paths) == 1 and self.path.is_file() and self.path.name.lower().endswith(endings or "")

    @cached_property
    def files(self) -> list[Path]:
        """The files given, or those in a folder and three levels below it. Hidden ones are left out."""
        if not self.is_folder:
            return list(self.paths)
        found = (path for depth in range(1, 5) for path in self.path.glob("/".join(["[!.]*"] * depth)))
        return sorted(path for path in found if path.is_file())


@dataclass(frozen=True, eq=False)
class Frames:
    """An array in the file's own order, with what the file says of it.

    `axes` are certain, except where UNKNOWN. `likely_axes` are what names or labels suggest, among energy, z and time.
    `numbers` holds, for axes that run over files, the numbers in their names. `exposure_s` broadcasts against the
    values. `taken_at` places a flat's frames among the views: 2.5 is between views 2 and 3. `spacing_mm` is that of a
    reconstruction's last two or three axes.
    """

    values: Any
    axes: tuple[str, ...] | None = None
    likely_axes: tuple[str, ...] | None = None
    numbers: Mapping[int, np.ndarray] = field(default_factory=dict)
    exposure_s: np.ndarray | float | None = None
    taken_at: np.ndarray | float | None = None
    spacing_mm: tuple[float, ...] | None = None
    unit: str = ""

    def __post_init__(self) -> None:
        check_claim(self.shape)
        if np.dtype(self.values.dtype).kind not in "fiu":
            raise InputError(f"The data are of type {self.values.dtype}, not real numbers. Choose another dataset.")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    def picked(self, indices: np.ndarray, axis: int = 0) -> Self:
        """Some entries of one axis, in the order of `indices`."""
        exposure_s = self.exposure_s
        if isinstance(exposure_s, np.ndarray) and exposure_s.shape[axis] > 1:
            exposure_s = exposure_s.take(indices, axis)
        numbers = {index: found[indices] if index == axis else found for index, found in self.numbers.items()}
        return replace(self, values=picked(self.values, indices, axis), exposure_s=exposure_s, numbers=numbers)


def picked(array: Any, indices: np.ndarray, axis: int = 0) -> Any:
    """`array.take(indices, axis)` without reading it. Each run of neighbouring entries is read at once."""
    if np.array_equal(indices, np.arange(array.shape[axis])):
        return array

    def read(box: Box) -> np.ndarray:
        needed, places = np.unique(indices[box[axis]], return_inverse=True)
        runs = np.split(needed, np.flatnonzero(np.diff(needed) > 1) + 1)
        parts = [array[(*box[:axis], slice(run[0], run[-1] + 1), *box[axis + 1 :])] for run in runs]
        return np.concatenate(parts, axis).take(places, axis)

    shape = (*array.shape[:axis], len(indices), *array.shape[axis + 1 :])
    return LazyArray(shape, read, array.dtype, getattr(array, "chunks", None))


def between_views(is_view: np.ndarray, is_flat: np.ndarray) -> np.ndarray:
    """Where each flat lies among the views, from marks on all frames in the order in which they were taken."""
    return np.cumsum(is_view)[is_flat] - 0.5


@dataclass(eq=False)
class Contents:
    """`stated` is what the file says, and `assumed` what its format implies otherwise. Both have `Description`'s keys.

    `datasets` lists the shapes of the arrays to choose from, and `member` opens any array of the file by name. `files`
    are the others that hold part of it. The rest are named as in `Scan`, `Geometry` and `Interferometer`.
    """

    path: Path
    format: str
    data: Frames | None = None
    flats: list[Frames] = field(default_factory=list)
    darks: list[Frames] = field(default_factory=list)
    stated: dict[str, Any] = field(default_factory=dict)
    assumed: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    datasets: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    member: Callable[[str], Frames | None] = lambda name: None
    files: set[Path] = field(default_factory=set)
    is_reconstructed: bool = False
    labels: tuple[str, ...] = ()
    angles_in_names: np.ndarray | None = None
    masked: np.ndarray | None = None
    saturation: float | None = None
    pixel_at_axis_mm: float | None = None
    axis_offset: float | None = None
    energy_kev: float | None = None

    def choose(self, dataset: str | None) -> None:
        """Take the named array as the data, or the only one that could be a scan."""
        able = [name for name, shape in self.datasets.items() if sum(length > 1 for length in shape) >= 2]
        name = dataset or (able[0] if len(able) == 1 else None)
        self.data = self.member(name) if name else None
        if self.data is None and (name or not able):
            held = self.name_datasets() if able else "no array of two or more dimensions"
            raise InputError(f"{self.path.name} has no dataset {name or 'to read'}. It holds {held}.")

    def name_datasets(self) -> str:
        """The largest first, since a scan is among those."""
        names = sorted(self.datasets, key=lambda name: -math.prod(self.datasets[name]))
        named = ", ".join(f"{name} {self.datasets[name]}" for name in names[:MOST_NAMED])
        rest = len(names) - MOST_NAMED
        return f"{named} and {rest} more, which tomosplit info lists" if rest > 0 else named

    def listed(self, name: str) -> Listed | None:
        found = self.member(name)
        return stored_list(found.values, found.unit, name) if found else None


def square_pixel(width_mm: float | None, height_mm: float | None) -> float | None:
    if width_mm and height_mm and not math.isclose(width_mm, height_mm, rel_tol=1e-3):
        raise InputError(
            f"The pixels are {width_mm:g} by {height_mm:g} mm, and only square ones are supported. Resample them."
        )
    return width_mm or height_mm
