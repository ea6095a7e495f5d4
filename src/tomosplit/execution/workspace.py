"""Work through a volume slab by slab: in memory, through files, or on a cluster."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..data.arrays import Array, Box, LazyArray, blocks, joined
from ..errors import InputError
from .progress import Progress, part_of

# The values that a stage reads or makes at once.
SLAB_VALUES = 2**24
# Larger arrays live in files.
MOST_BYTES_IN_MEMORY = 2**29

Arrays = dict[str, np.ndarray]
Task = Callable[[slice, Progress], Arrays]
# Runs a task on each part, and yields the results in order.
Runner = Callable[[Task, Sequence[slice], str, Progress], Iterator[Arrays]]


def slabs(shape: tuple[int, ...], least: int = 1) -> list[slice]:
    """Ranges of slices for working through an array whose last axes are (z, y, x)."""
    return blocks(shape[-3], max(least, 4 * SLAB_VALUES * shape[-3] / math.prod(shape)))


def run_here(task: Task, parts: Sequence[slice], stage: str, progress: Progress) -> Iterator[Arrays]:
    for index, part in enumerate(parts):
        yield task(part, part_of(stage, index, len(parts), progress))


class Scratch:
    """A temporary folder that goes when the last array in it does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="tomosplit-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True)
class Workspace:
    """With a `folder`, every finished slab is kept there, and a run that finds it there does not compute it again."""

    folder: Path | None = None
    run: Runner = field(default=run_here)

    def within(self, name: str) -> "Workspace":
        return replace(self, folder=self.folder and self.folder / name)

    def remember(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        """A few small arrays, computed in this process."""
        here = replace(self, run=run_here)
        return next(here.map(name, [slice(0, 1)], lambda part, progress: compute(), name, lambda update: None))

    def map(self, name: str, parts: Sequence[slice], task: Task, stage: str, progress: Progress) -> Iterator[Arrays]:
        """Each part's arrays."""
        if self.folder is None:
            yield from self.run(task, parts, stage, progress)
            return
        for place in self._store(self.folder / name, parts, task, stage, progress):
            yield {file.stem: np.load(file) for file in place.iterdir()}

    def fill(
        self,
        name: str,
        shape: tuple[int, ...],
        parts: Sequence[slice],
        compute: Callable[[slice, Progress], np.ndarray],
        stage: str,
        progress: Progress,
        axis: int = -3,
        dtype: DTypeLike = np.float32,
    ) -> Array:
        """The array whose `parts` along `axis` come from `compute`."""
        axis %= len(shape)

        def task(part: slice, report: Progress) -> Arrays:
            return {"values": compute(part, report).astype(dtype, copy=False)}

        if self.folder is None and np.dtype(dtype).itemsize * math.prod(shape) <= MOST_BYTES_IN_MEMORY:
            whole = np.empty(shape, dtype)
            for part, arrays in zip(parts, self.run(task, parts, stage, progress)):
                if len(parts) == 1:
                    return arrays["values"]
                whole[(*[slice(None)] * axis, part)] = arrays["values"]
            return whole
        scratch = None if self.folder else Scratch()
        folder = scratch.path if scratch else Path(self.folder or "", name)
        places = self._store(folder, parts, task, stage, progress)
        return joined([mapped(place / "values.npy", scratch) for place in places], axis)

    def _store(self, folder: Path, parts: Sequence[slice], task: Task, stage: str, progress: Progress) -> list[Path]:
        places = [folder / f"{part.start}-{part.stop}" for part in parts]
        left = [(part, place) for part, place in zip(parts, places) if not place.exists()]
        for (_, place), arrays in zip(left, self.run(task, [part for part, _ in left], stage, progress)):
            draft = place.with_suffix(".partial")
            try:
                draft.mkdir(parents=True, exist_ok=True)
                for key, values in arrays.items():
                    np.save(draft / f"{key}.npy", values)
                draft.rename(place)
            except OSError as error:
                raise InputError(
                    f"Working files could not be written in {folder} ({error}). Free some space."
                ) from error
        return places


def mapped(path: Path, owner: object = None) -> LazyArray:
    """A .npy file, mapped anew for each read so that what was read does not stay in memory. It keeps `owner` alive."""
    path, array = path.absolute(), np.load(path, mmap_mode="r")

    def read(box: Box, kept: object = owner) -> np.ndarray:
        return np.array(np.load(path, mmap_mode="r")[box])

    return LazyArray(array.shape, read, array.dtype)
