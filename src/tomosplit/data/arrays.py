"""Arrays that are read or computed only where they are sliced."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Box = tuple[slice, ...]


class LazyArray:
    """Indexes like a NumPy array. `read` gets one slice per axis, each with a start, a stop and no step.

    `chunks` is the shape of the pieces in which a file stores it, if they can only be read whole.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        read: Callable[[Box], np.ndarray],
        dtype: DTypeLike = np.float32,
        chunks: tuple[int, ...] | None = None,
    ):
        self.shape = tuple(int(length) for length in shape)
        self.dtype, self.chunks = np.dtype(dtype), chunks
        self._read = read

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A lazy array cannot be read without a copy.")
        return np.array(self[...], dtype, copy=copy)

    def __getitem__(self, key: Any) -> np.ndarray:
        """Read the box that the key touches, and let NumPy apply the key within it."""
        # A stand-in without memory gives NumPy's own errors, and the shape of the answer.
        stand_in = np.broadcast_to(np.False_, self.shape)[key]
        if not stand_in.size:
            return np.empty(stand_in.shape, self.dtype)
        box, within = _bounded(key, self.shape)
        return self._read(box)[within]


Array = np.ndarray | LazyArray


def _bounded(key: Any, shape: tuple[int, ...]) -> tuple[Box, tuple[Any, ...]]:
    """The box that a valid key touches, and the key that picks the same values from that box."""
    entries = [part for entry in (key if isinstance(key, tuple) else (key,)) for part in _by_axis(entry)]
    indexed = sum(entry is not None and entry is not Ellipsis for entry in entries)
    box, within, axis = list(whole(shape)), [], 0
    for entry in entries:
        if entry is Ellipsis:
            axis += len(shape) - indexed
        elif entry is not None:
            box[axis], entry = _touched(entry, shape[axis])
            axis += 1
        within.append(entry)
    return tuple(box), tuple(within)


def _by_axis(entry: Any) -> Sequence[Any]:
    """A mask stands for the indices of its true values along each of its axes."""
    if entry is None or entry is Ellipsis or isinstance(entry, slice):
        return [entry]
    indices = np.asarray(entry)
    if indices.dtype != bool:
        return [indices]
    if not indices.ndim:
        raise IndexError("A lazy array cannot be indexed by one True or False.")
    return np.nonzero(indices)


def _touched(entry: slice | np.ndarray, length: int) -> tuple[slice, Any]:
    """The range that an index touches on one axis, and the same index within that range."""
    if isinstance(entry, slice):
        picked = range(length)[entry]
        low, high = sorted((picked[0], picked[-1]))
        return slice(low, high + 1), slice(None, None, picked.step)
    indices = entry.astype(np.intp) % length
    low, high = int(indices.min()), int(indices.max())
    return slice(low, high + 1), indices - low


def blocks(length: int, most: float) -> list[slice]:
    """Cut `length` into the fewest near-equal ranges of at most `most`, and at least one, each."""
    count = math.ceil(length / max(1, int(most)))
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, length) for length in shape)


def uncut(shape: Sequence[int], but: Mapping[int, Sequence[slice]]) -> list[Sequence[slice]]:
    """For each axis the ranges into which it is cut: one, `but` for the axes that are given."""
    return [but.get(axis, [slice(0, length)]) for axis, length in enumerate(shape)]


def widen(part: slice, margin: int, length: int) -> tuple[slice, slice]:
    """`part` with a margin that stays within `length`, and where `part` lies within that."""
    start = max(0, part.start - margin)
    return slice(start, min(length, part.stop + margin)), slice(part.start - start, part.stop - start)


def grown(box: Box, margin: int, shape: Sequence[int]) -> tuple[Box, Box]:
    """`widen` along every axis."""
    wide, within = zip(*(widen(part, margin, length) for part, length in zip(box, shape)))
    return wide, within


def on_grid(box: Box, margin: int, multiple: int, shape: Sequence[int]) -> tuple[Box, Box]:
    """`grown` further, until each range starts and ends on a multiple or at the array's end."""
    starts = (max(0, (part.start - margin) // multiple * multiple) for part in box)
    stops = (math.ceil((part.stop + margin) / multiple) * multiple for part in box)
    wide = tuple(slice(start, min(stop, length)) for start, stop, length in zip(starts, stops, shape))
    return wide, tuple(moved(part, -outer.start) for part, outer in zip(box, wide))


def moved(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)


def channel_range(array: Array, part: slice) -> LazyArray:
    """A range of the first axis, without reading it."""
    shape = (part.stop - part.start, *array.shape[1:])
    return LazyArray(shape, lambda box: array[(moved(box[0], part.start), *box[1:])], array.dtype)


def item(array: Array, index: int) -> Array:
    """One entry of the first axis, without reading it."""
    if isinstance(array, np.ndarray):
        return array[index]
    return LazyArray(array.shape[1:], lambda box: array[(index, *box)], array.dtype)


def joined(arrays: Sequence[Array], axis: int = 0) -> LazyArray:
    """A concatenation, without reading it."""
    ends = np.cumsum([array.shape[axis] for array in arrays]).tolist()
    before, after = arrays[0].shape[:axis], arrays[0].shape[axis + 1 :]
    dtype = np.result_type(*(array.dtype for array in arrays))
    # A read within one lazy array is passed on without a second copy.
    fresh = all(isinstance(array, LazyArray) and array.dtype == dtype for array in arrays)

    def read(box: Box) -> np.ndarray:
        parts = []
        for array, start, stop in zip(arrays, [0, *ends], ends):
            part = slice(max(box[axis].start, start) - start, min(box[axis].stop, stop) - start)
            if part.start < part.stop:
                parts.append(array[(*box[:axis], part, *box[axis + 1 :])])
        return parts[0] if len(parts) == 1 and fresh else np.concatenate(parts, axis)

    return LazyArray((*before, ends[-1], *after), read, dtype)
