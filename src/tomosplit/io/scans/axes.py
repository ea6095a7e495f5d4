"""Name an array's axes, and bring them into the order (channel, view, row, column)."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...data import Array, LazyArray
from ...data.arrays import Box
from ...errors import InputError
from ..inputs import loaded_if_small, reading
from .contents import UNKNOWN, Frames

FIRST_AXES = ("energy", "step", "contrast")
SPELLINGS = {
    "energy": "e energies channel channels c bin bins threshold",
    "step": "steps phase",
    "contrast": "contrasts",
    "theta": "angle angles view views projection frame theta_white theta_dark",
    "y": "row rows vertical z slice",
    "x": "column columns col horizontal",
}
NAMES = {word: name for name, words in SPELLINGS.items() for word in (name, *words.split())}
LIMITS = {"channels": 8192, "views": 100_000, "rows": 16384, "columns": 16384}
# A detector row's sinogram, and a frame of all channels, must each fit in memory.
MOST_AT_ONCE = 2**29


def parse_axes(text: str, shape: tuple[int, ...]) -> tuple[str, ...]:
    """Names such as 'y, theta, x, energy'. Axes of length 1 may be left out."""
    words = re.findall(r"\w+", text.casefold())
    names = [NAMES.get(word, word) for word in words]
    if len(names) == sum(length > 1 for length in shape):
        given = iter(names)
        names = [next(given) if length > 1 else UNKNOWN for length in shape]
    known = [name for name in names if name != UNKNOWN]
    valid = set(known) <= set(SPELLINGS) and len(set(known)) == len(known) and len(set(known) & set(FIRST_AXES)) <= 1
    if len(names) != len(shape) or not valid:
        raise InputError(
            f"The axes {text!r} do not describe an array of shape {shape}. "
            "Name each axis once, from theta, y, x and one of energy, step and contrast."
        )
    return tuple(names)


def infer_axes(frames: Frames, lengths: Mapping[str, int], first: str | None) -> tuple[str, ...] | None:
    """Fill in the axes that only one reading fits, given the lengths of lists and which first axis is implied."""
    shape = frames.values.shape
    axes = list(frames.axes or [UNKNOWN] * len(shape))

    def open_axes() -> list[int]:
        return [index for index, name in enumerate(axes) if name == UNKNOWN and shape[index] > 1]

    for name, length in lengths.items():
        fitting = [index for index in open_axes() if shape[index] == length]
        if name not in axes and len(fitting) == 1:
            axes[fitting[0]] = name
    lacking = [name for name in ("theta", "x", first) if name and name not in axes]
    if len(open_axes()) == len(lacking) == 1:
        axes[open_axes()[0]] = lacking[0]
    return None if open_axes() else tuple(axes)


def reference_axes(frames: Frames, axes: tuple[str, ...], shape: tuple[int, ...]) -> tuple[str, ...]:
    """A flat or dark field's axes: the data's in the same order, perhaps without the views or the channels."""
    if frames.axes and UNKNOWN not in frames.axes:
        return frames.axes
    own = [length for length in frames.values.shape if length > 1]
    for dropped in ((), ("theta",), FIRST_AXES, ("theta", *FIRST_AXES)):
        kept = [(name, length) for name, length in zip(axes, shape) if name not in dropped and length > 1]
        if len(kept) == len(own) and all(name == "theta" or n == length for (name, n), length in zip(kept, own)):
            return parse_axes(" ".join(name for name, _ in kept), frames.values.shape)
    raise InputError(
        f"A flat or dark field of shape {frames.values.shape} does not match the data's {shape} ({', '.join(axes)}). "
        "Use one with the same channels or steps, rows and columns."
    )


def arranged(frames: Frames, axes: tuple[str, ...], path: Path) -> Array:
    """The frames as (channel, view, row, column)."""
    values = frames.values
    roles = ["energy" if name in FIRST_AXES else name for name in axes]
    places = [roles.index(role) if role in roles else None for role in ("energy", "theta", "y", "x")]
    shape = tuple(1 if place is None else values.shape[place] for place in places)
    check_limits(shape)
    order = [place for place in places if place is not None]
    order += [index for index in range(len(axes)) if index not in order]
    dtype = np.dtype(values.dtype).newbyteorder("=")

    def read(box: Box) -> np.ndarray:
        key = tuple(box[places.index(index)] if index in places else slice(0, 1) for index in range(len(axes)))
        with reading(path):
            native = np.asarray(values[key]).transpose(order)
            return np.require(native, dtype, ["C", "W", "E"]).reshape([part.stop - part.start for part in box])

    lazy = LazyArray(shape, read, dtype)
    return loaded_if_small(lazy)


def views_per_chunk(frames: Frames, axes: tuple[str, ...]) -> int:
    """How many views the file's chunks span, or 0 where it gives a few rows as cheaply as a few views."""
    chunks, shape = getattr(frames.values, "chunks", None), frames.values.shape
    if not chunks or "y" not in axes:
        return 0
    # Dask lists every chunk's length.
    views, rows = (int(np.max(chunks[axes.index(name)])) for name in ("theta", "y"))
    return views * (rows > 4 and views * math.prod(shape) / shape[axes.index("theta")] <= MOST_AT_ONCE / 2)


def check_limits(shape: tuple[int, ...]) -> None:
    for (name, most), length in zip(LIMITS.items(), shape):
        if length > most:
            raise InputError(
                f"The data would have {length} {name}, and the limit is {most}. Check the order of the axes."
            )
    if math.prod(shape) // min(shape[1:3]) > MOST_AT_ONCE:
        raise InputError(
            f"In data of shape {shape}, one row's sinogram or one view exceeds {MOST_AT_ONCE:.1e} values. "
            "Split the file by channels."
        )
