"""Arrays that are read or computed only where they are sliced."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Box = tuple[slice, ...]


class LazyArray:
    """Slices like an array. `read` gets one slice per axis, each with a start, a stop and no step.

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
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        keys = list(key) if isinstance(key, tuple) else [key]
        gap = next((index for index, item in enumerate(keys) if item is Ellipsis), len(keys))
        keys[gap : gap + 1] = [slice(None)] * (self.ndim - sum(item is not Ellipsis for item in keys))
        box, within = zip(*(_bound(item, length) for item, length in zip(keys, self.shape, strict=True)))
        if any(part.start == part.stop for part in box):
            return np.empty([part.stop - part.start for part in box], self.dtype)[within]
        return self._read(box)[within]


Array = np.ndarray | LazyArray


def _bound(key: Any, length: int) -> tuple[slice, Any]:
    """The range that an index touches on one axis, and the same index within that range."""
    if isinstance(key, slice):
        picked = range(length)[key]
        low, high = sorted((picked[0], picked[-1])) if picked else (0, -1)
        return slice(low, high + 1), slice(None, None, picked.step)
    indices = np.arange(length)[key]
    return slice(int(indices.min()), int(indices.max()) + 1), indices - indices.min()


def blocks(length: int, most: float) -> list[slice]:
    """Cut `length` into the fewest near-equal ranges of at most `most`, and at least one, each."""
    count = math.ceil(length / max(1, int(most)))
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, length) for length in shape)


def widen(part: slice, margin: int, length: int) -> tuple[slice, slice]:
    """`part` with a margin that stays within `length`, and where `part` lies within that."""
    start = max(0, part.start - margin)
    return slice(start, min(length, part.stop + margin)), slice(part.start - start, part.stop - start)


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

    def read(box: Box) -> np.ndarray:
        parts = []
        for array, start, stop in zip(arrays, [0, *ends], ends):
            part = slice(max(box[axis].start, start) - start, min(box[axis].stop, stop) - start)
            if part.start < part.stop:
                parts.append(array[(*box[:axis], part, *box[axis + 1 :])])
        return np.concatenate(parts, axis)

    return LazyArray((*before, ends[-1], *after), read, np.result_type(*(array.dtype for array in arrays)))
