"""Name an array's axes, and bring them into the order of a scan or of a stack."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...data import LazyArray
from ...data.arrays import Box
from ...errors import InputError
from ..inputs import file_array
from .contents import UNKNOWN, Frames

# Any one of these is a scan's first axis.
FIRST_AXES = ("energy", "step", "contrast")
SCAN_AXES, STACK_AXES = ("energy", "theta", "y", "x"), ("energy", "z", "y", "x")
SYNONYMS = {
    "energy": "e energies channel channels c bin bins threshold",
    "step": "steps phase",
    "contrast": "contrasts",
    "theta": "angle angles view views projection frame theta_white theta_dark",
    "y": "row rows vertical z slice",
    "x": "column columns col horizontal",
}
SCAN_SPELLINGS = {word: name for name, words in SYNONYMS.items() for word in (name, *words.split())}
# In a scan a slice is a detector row, and in a stack it has an axis of its own.
STACK_SPELLINGS = {word: name for word, name in SCAN_SPELLINGS.items() if name in STACK_AXES} | dict.fromkeys(
    ("z", "slice", "slices", "theta"), "z"
)
LIMITS = {"channels": 8192, "views": 100_000, "rows": 16384, "columns": 16384}
# A detector row's sinogram, and a frame of all channels, must each fit in memory.
MOST_AT_ONCE = 2**29
# Some programs label any third axis as channels. One longer than this, where no other is left, is the views.
MOST_LABELLED_CHANNELS = 16


def parse_axes(text: str, shape: tuple[int, ...], spellings: Mapping[str, str] = SCAN_SPELLINGS) -> tuple[str, ...]:
    """Names such as 'y, theta, x, energy'. Axes of length 1 may be left out."""
    names = [spellings.get(word) for word in re.findall(r"\w+", text.casefold())]
    valid = None not in names and len(set(names)) == len(names) and len(set(names) & set(FIRST_AXES)) <= 1
    if len(names) == sum(length > 1 for length in shape):
        given = iter(names)
        names = [next(given) if length > 1 else UNKNOWN for length in shape]
    if len(names) != len(shape) or not valid:
        choices = "energy, z, y and x" if spellings is STACK_SPELLINGS else "theta, y, x and energy, step or contrast"
        raise InputError(
            f"The axes {text!r} do not describe an array of shape {shape}. Name each axis once, from {choices}."
        )
    return tuple(name or UNKNOWN for name in names)


def unnamed(axes: list[str], shape: tuple[int, ...]) -> list[int]:
    """The axes that still need a name. One of length 1 needs none."""
    return [index for index, name in enumerate(axes) if name == UNKNOWN and shape[index] > 1]


def labelled(frames: Frames, axes: list[str], label: str) -> int | None:
    """The first axis without a name that the file or its name labels so."""
    likely = frames.likely_axes or [UNKNOWN] * len(axes)
    return next((index for index in unnamed(axes, frames.shape) if likely[index] == label), None)


def infer_axes(frames: Frames, lengths: Mapping[str, int], first: str | None) -> tuple[str, ...] | None:
    """Fill in the axes that only one reading fits, given the lengths of lists and which first axis is implied."""
    shape = frames.shape
    axes = list(frames.axes or [UNKNOWN] * len(shape))
    for name, length in lengths.items():
        fitting = [index for index in unnamed(axes, shape) if shape[index] == length]
        if name not in axes and len(fitting) == 1:
            axes[fitting[0]] = name
    channels = labelled(frames, axes, "energy")
    if channels is not None and not set(axes) & set(FIRST_AXES):
        room_for_views = "theta" in axes or len(unnamed(axes, shape)) > 1
        if room_for_views or shape[channels] <= MOST_LABELLED_CHANNELS:
            axes[channels] = first or "energy"
    left, lacking = unnamed(axes, shape), [name for name in ("theta", "x", first) if name and name not in axes]
    if len(left) == len(lacking) == 1:
        axes[left[0]] = lacking[0]
    return None if unnamed(axes, shape) else tuple(axes)


def reference_axes(frames: Frames, axes: tuple[str, ...], shape: tuple[int, ...]) -> tuple[str, ...]:
    """A flat or dark field's axes. Unless it says otherwise they are the data's, perhaps without views or channels."""
    own = list(frames.axes or [UNKNOWN] * len(frames.shape))
    if UNKNOWN not in own:
        # Frames are flat fields of whatever the data's last two axes are said to be, as long as those are a frame.
        return tuple(axes[-len(own) :]) if sorted(axes[-len(own) :]) == sorted(own) else tuple(own)
    first = [(name, length) for name, length in zip(axes, shape) if name in FIRST_AXES]
    channels = labelled(frames, own, "energy")
    if first and channels is not None and frames.shape[channels] == first[0][1] and own[-2:] == list(axes[-2:]):
        own[channels] = first[0][0]
        if len(left := unnamed(own, frames.shape)) <= 1:
            return tuple("theta" if index in left else name for index, name in enumerate(own))
    lengths = [length for length in frames.shape if length > 1]
    for dropped in ((), ("theta",), FIRST_AXES, ("theta", *FIRST_AXES)):
        kept = [(name, length) for name, length in zip(axes, shape) if name not in dropped and length > 1]
        if len(kept) == len(lengths) and all(name == "theta" or a == b for (name, a), b in zip(kept, lengths)):
            return parse_axes(" ".join(name for name, _ in kept), frames.shape)
    raise InputError(
        f"A flat or dark field of shape {frames.shape} does not match the data's {shape} ({', '.join(axes)}). "
        "Use one with the same channels or steps, rows and columns."
    )


def arranged(frames: Frames, axes: tuple[str, ...], path: Path, order: tuple[str, ...] = SCAN_AXES) -> LazyArray:
    """The frames with four axes in this `order`, without reading them."""
    values = frames.values
    roles = ["energy" if name in FIRST_AXES else name for name in axes]
    places = [roles.index(role) if role in roles else None for role in order]
    shape = tuple(1 if place is None else frames.shape[place] for place in places)
    check_limits(shape)
    transposition = [place for place in places if place is not None]
    transposition += [index for index in range(len(axes)) if index not in transposition]
    dtype = np.dtype(values.dtype).newbyteorder("=")

    def read(box: Box) -> np.ndarray:
        key = tuple(box[places.index(index)] if index in places else slice(0, 1) for index in range(len(axes)))
        native = np.asarray(values[key]).transpose(transposition)
        return np.require(native, dtype, ["C", "W", "E"]).reshape([part.stop - part.start for part in box])

    return file_array(path, shape, read, dtype)


def views_per_chunk(frames: Frames, axes: tuple[str, ...]) -> int:
    """How many views the file's chunks span, or 0 where it gives a few rows as cheaply as a few views."""
    chunks = getattr(frames.values, "chunks", None)
    if not chunks or "y" not in axes:
        return 0
    # Dask lists every chunk's length.
    views, rows = (int(np.max(chunks[axes.index(name)])) for name in ("theta", "y"))
    values_per_view = math.prod(frames.shape) / frames.shape[axes.index("theta")]
    return views if rows > 4 and views * values_per_view <= MOST_AT_ONCE / 2 else 0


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
