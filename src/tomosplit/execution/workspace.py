"""Work through a volume slab by slab: in memory, through files, or on a cluster."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product, takewhile
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..data.arrays import Array, Box, blocks, joined, uncut
from .progress import Progress, part_of
from .scratch import Scratch
from .slab_files import Arrays, is_intact, map_slab, read_slab, write_slab

# The values that a stage reads or makes at once.
SLAB_VALUES = 2**24
# The values of all the arrays that a stage may hold for one tile, where a thinner slab would waste work.
TILE_VALUES = 2**28
# Larger arrays live in files.
MOST_BYTES_IN_MEMORY = 500 * 10**6

# For each axis of an array, the ranges that cut it into tiles.
Cuts = Sequence[Sequence[slice]]
Task = Callable[[Box, Progress], Arrays]
# Runs a task on each part, and yields the results in order.
Runner = Callable[[Task, Sequence[Box], str, Progress], Iterator[Arrays]]


def slabs(shape: tuple[int, ...], least: int = 1) -> list[slice]:
    """Ranges of slices for working through an array whose last axes are (z, y, x)."""
    return blocks(shape[-3], max(least, 4 * SLAB_VALUES * shape[-3] / math.prod(shape)))


def tiles(arrays: int, shape: Sequence[int], least: int) -> Cuts:
    """Cuts of a (z, y, x) shape for work on so many arrays at once, which needs a halo around each tile.

    Tiles have whole rows. They are about as thick as they are high, which keeps the halo small, and `least` of either.
    """
    slices, height, width = shape
    area = TILE_VALUES / (arrays * width)
    along_z = blocks(slices, max(least, math.sqrt(area), area / height))
    return [along_z, blocks(height, max(least, area * len(along_z) / slices)), [slice(0, width)]]


def run_here(task: Task, parts: Sequence[Box], stage: str, progress: Progress) -> Iterator[Arrays]:
    for index, part in enumerate(parts):
        yield task(part, part_of(stage, index, len(parts), progress))


@dataclass
class Ledger:
    """What one run has done so far, which a workspace shares with those within it."""

    # Every stage in the order in which it began, with a digest of its values if they were remembered.
    digests: dict[Path, bytes] = field(default_factory=dict)
    # Remembered values that wait in memory until the run turns out to be large.
    unsaved: dict[Path, Arrays] = field(default_factory=dict)
    large: bool = False


@dataclass(frozen=True)
class Workspace:
    """With a `folder`, every finished slab is kept there, and a run that finds it intact does not compute it again.

    A stage's slabs are filed under the values that were remembered before it. So whatever is fitted, and may come out
    differently another time, must go through `remember`: then no slab can meet a fit other than its own.
    With `only_if_large`, nothing is written until an array is too large for memory.
    """

    folder: Path | None = None
    run: Runner = field(default=run_here)
    only_if_large: bool = False
    ledger: Ledger = field(default_factory=Ledger, repr=False)

    def within(self, name: str) -> "Workspace":
        return replace(self, folder=self.folder and self.folder / name)

    def remember(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        """A few small arrays, computed in this process."""
        if self.folder is None:
            return compute()
        place = self._place(name)
        if is_intact(place):
            arrays = read_slab(place)
        else:
            arrays = self.ledger.unsaved[place] = {key: np.array(values) for key, values in compute().items()}
            self._save_remembered()
        self.ledger.digests[self.folder / name] = _digest(arrays)
        return {key: values.copy() for key, values in arrays.items()}

    def map(self, name: str, parts: Sequence[Box], task: Task, stage: str, progress: Progress) -> Iterator[Arrays]:
        """Each part's arrays."""
        if not self._keeps_slabs:
            return self.run(task, parts, stage, progress)
        return (read_slab(place) for place in self._store(self._place(name), parts, task, stage, progress))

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
        cuts = uncut(shape, {axis: parts})
        return self.fill_tiles(name, cuts, lambda box, report: compute(box[axis], report), stage, progress, dtype)

    def fill_tiles(
        self, name: str, cuts: Cuts, compute: Callable[[Box, Progress], np.ndarray], stage: str, progress: Progress,
        dtype: DTypeLike = np.float32,
    ) -> Array:  # fmt: skip
        """The array whose tiles come from `compute`."""
        shape, parts = tuple(own[-1].stop for own in cuts), list(product(*cuts))

        def task(part: Box, report: Progress) -> Arrays:
            return {"values": compute(part, report).astype(dtype, copy=False)}

        large = np.dtype(dtype).itemsize * math.prod(shape) > MOST_BYTES_IN_MEMORY
        self.ledger.large |= large
        if not (large or self._keeps_slabs):
            whole = np.empty(shape, dtype)
            for part, arrays in zip(parts, self.run(task, parts, stage, progress)):
                if len(parts) == 1:
                    return arrays["values"]
                whole[part] = arrays["values"]
            return whole
        self._save_remembered()
        scratch = None if self.folder else Scratch()
        folder = scratch.path if scratch else self._place(name, shape)
        places = self._store(folder, parts, task, stage, progress)
        return _mosaic([map_slab(place, "values", scratch) for place in places], cuts)

    @property
    def _keeps_slabs(self) -> bool:
        return self.folder is not None and (self.ledger.large or not self.only_if_large)

    def _save_remembered(self) -> None:
        while self._keeps_slabs and self.ledger.unsaved:
            write_slab(*self.ledger.unsaved.popitem())

    def _place(self, name: str, shape: tuple[int, ...] = ()) -> Path:
        """A stage's folder. Its name changes with the stage's shape and with every value remembered before it."""
        assert self.folder is not None
        digests, own = self.ledger.digests, self.folder / name
        digests.setdefault(own, b"")
        earlier = b"".join(digests[stage] for stage in takewhile(own.__ne__, digests))
        key = hashlib.sha256(earlier + np.array(shape, np.int64).tobytes())
        return self.folder / f"{name}-{key.hexdigest()[:12]}"

    def _store(self, folder: Path, parts: Sequence[Box], task: Task, stage: str, progress: Progress) -> list[Path]:
        places = [folder / "_".join(f"{part.start}-{part.stop}" for part in box) for box in parts]
        left = [(part, place) for part, place in zip(parts, places) if not is_intact(place)]
        slabs_left = self.run(task, [part for part, _ in left], stage, progress)
        for _, place in left:
            # No name holds a slab, so that it is freed before the next one is computed.
            write_slab(place, next(slabs_left))
        return places


def _mosaic(pieces: Sequence[Array], cuts: Cuts) -> Array:
    """From tiles in the order of `product(*cuts)`."""
    for axis, parts in reversed(list(enumerate(cuts))):
        if len(parts) > 1:
            pieces = [joined(pieces[first : first + len(parts)], axis) for first in range(0, len(pieces), len(parts))]
    return pieces[0]


def _digest(arrays: Arrays) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.digest()
