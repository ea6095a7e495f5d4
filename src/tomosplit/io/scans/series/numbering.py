"""The numbers in files' names as the axes of a grid of files."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path

import numpy as np

from ....errors import InputError

# A minus is a sign only after a separator.
DIGITS = r"(?:(?<=[_ /(=])-)?\d+(?:\.\d+)?"
LEVELS = {"low": 0, "mid": 1, "middle": 1, "medium": 1, "high": 2}
NUMBER = re.compile(DIGITS)
NUMBER_OR_LEVEL = re.compile(rf"{DIGITS}|(?<![a-z])(?:{'|'.join(LEVELS)})(?![a-z])", re.I)
THRESHOLD_WORD = r"th|thr|thl|thresh|threshold"
CHANNEL_PREFIX = re.compile(rf"(?<![a-z])(({THRESHOLD_WORD})|bin|ch|channel|energy|e)[_ -]?$", re.I)
ENERGY_UNIT = re.compile(r"[_ ]?(kev|kvp?)(?![a-z])", re.I)
ANGLE_UNIT = re.compile(r"[_ ]?(deg|°)", re.I)
# Numbers that span half a turn to two turns may be angles.
LEAST_SPAN_DEG, MOST_SPAN_DEG = 170, 725
MOST_AXES = 4


@dataclass(frozen=True, eq=False)
class NameNumber:
    """The number at one place in every name. `labels` are each file's text for it, where that is worth showing."""

    values: np.ndarray
    is_channel: bool = False
    is_energy: bool = False
    is_angle: bool = False
    labels: Sequence[str] = ()

    @property
    def distinct(self) -> np.ndarray:
        return np.unique(self.values)

    @property
    def sparseness(self) -> float:
        """0 for the best number to order by: an energy, or a counter that skips nothing."""
        if self.is_channel:
            return 0.0 if self.is_energy else 0.5
        if self.is_angle or np.any(self.values % 1):
            return 1e9
        return float(np.ptp(self.values) + 1) / len(self.distinct) - 1


@dataclass(frozen=True, eq=False)
class Numbering:
    """`files` is an array of paths, and `numbers` has the numbers along each of its axes."""

    files: np.ndarray
    numbers: Sequence[np.ndarray] = ()
    channel_axis: int | None = None
    labels: tuple[str, ...] = ()
    angles: np.ndarray | None = None
    angles_have_unit: bool = False


def template(name: str, with_levels: bool) -> str:
    """With levels, the words low, mid and high count as numbers."""
    return (NUMBER_OR_LEVEL if with_levels else NUMBER).sub("#", name).casefold()


def number_files(names: Mapping[Path, str], with_levels: bool) -> Numbering:
    """The names must share one template. Numbers that only follow others, such as an angle or a time, are no axes."""
    paths, first = list(names), next(iter(names.values()))
    if len(paths) == 1:
        return Numbering(np.array(paths[0], object))
    matches = [list((NUMBER_OR_LEVEL if with_levels else NUMBER).finditer(name)) for name in names.values()]
    columns = [column for place in zip(*matches) if np.ptp((column := _column(place)).values)]
    axes = _axes(columns, len(paths), first)
    order = np.lexsort([axis.values for axis in reversed(axes)]).reshape([len(axis.distinct) for axis in axes])
    numbering = Numbering(np.array(paths, object)[order], [axis.distinct for axis in axes])

    for index, axis in enumerate(axes):
        along = np.moveaxis(order, index, 0).reshape(len(axis.distinct), -1)
        companions = [column for column in columns if not np.ptp(column.values[along], axis=1).any()]
        if axis.is_channel and numbering.channel_axis is None:
            words = [[column.labels[file] for column in companions if column.labels] for file in along[:, 0]]
            numbering = replace(numbering, channel_axis=index, labels=tuple(" ".join(own) for own in words if own))
        elif angles := next((column for column in companions if _may_be_angles(column, axis)), None):
            numbering = replace(numbering, angles=angles.values[along[:, 0]], angles_have_unit=angles.is_angle)
    return numbering


def _column(matches: Sequence[re.Match]) -> NameNumber:
    values = np.array([LEVELS.get(match[0].casefold(), match[0]) for match in matches], float)
    if all(match[0].startswith("-") for match in matches):
        values = -values
    before, after = matches[0].string[: matches[0].start()], matches[0].string[matches[0].end() :]
    prefix, unit = CHANNEL_PREFIX.search(before), ENERGY_UNIT.match(after)
    is_level, is_threshold = matches[0][0].isalpha(), prefix and prefix[2]
    labels = []
    if is_level or is_threshold or unit:
        labels = [f"{prefix[0] if prefix else ''}{match[0]}{unit[0] if unit else ''}" for match in matches]
    return NameNumber(values, bool(prefix or unit or is_level), bool(unit), bool(ANGLE_UNIT.match(after)), labels)


def _axes(columns: list[NameNumber], count: int, name: str) -> Sequence[NameNumber]:
    """The most columns that place each file once on a full grid."""
    channels = [column for column in columns if column.is_channel and len(column.distinct) < count]
    candidates = list(columns)
    # A counter may run on from one channel's folder into the next.
    for index, column in enumerate(columns):
        if channels and len(column.distinct) == count:
            candidates[index] = replace(column, values=_restarted(column.values, channels[0].values))
    for size in range(MOST_AXES, 0, -1):
        grids = [axes for axes in combinations(candidates, size) if _fill_grid(axes, count)]
        grids = [axes for axes in grids if not channels or any(axis.is_channel for axis in axes)]
        if grids:
            # Between equals the last wins, since a frame's number usually ends its name.
            return min(reversed(grids), key=lambda axes: sum(axis.sparseness for axis in axes))
    raise InputError(_why_no_grid(candidates, count, name))


def _restarted(counter: np.ndarray, channel: np.ndarray) -> np.ndarray:
    _, groups = np.unique(channel, return_inverse=True)
    starts = np.array([counter[groups == group].min() for group in range(groups.max() + 1)])
    return counter - starts[groups]


def _keys(columns: Sequence[NameNumber]) -> set[tuple[float, ...]]:
    return set(zip(*(column.values.tolist() for column in columns)))


def _fill_grid(axes: Sequence[NameNumber], count: int) -> bool:
    return math.prod(len(axis.distinct) for axis in axes) == count == len(_keys(axes))


def _why_no_grid(columns: list[NameNumber], count: int, name: str) -> str:
    axes: list[NameNumber] = []
    for column in columns:
        if len(_keys([*axes, column])) > len(_keys(axes)):
            axes.append(column)
    present = _keys(axes)
    absent = next((key for key in product(*(axis.distinct for axis in axes)) if key not in present), None)
    if len(present) < count or absent is None:
        return f"Two files like {name} have the same numbers. Move one of them out of the folder."
    return f"The series of {name} lacks the file numbered {', '.join(f'{n:g}' for n in absent)}. Restore it."


def _may_be_angles(column: NameNumber, axis: NameNumber) -> bool:
    is_counter = column.sparseness == 0 and np.array_equal(np.argsort(column.values), np.argsort(axis.values))
    return column.is_angle or (not is_counter and LEAST_SPAN_DEG <= np.ptp(column.values) <= MOST_SPAN_DEG)


def among_views(flats: np.ndarray, views: np.ndarray) -> np.ndarray | None:
    """Where flats were taken, if their files' numbers say so."""
    span, step = np.ptp(views), np.diff(views).min()
    # One counter that runs through flats and views alike.
    if not np.isin(flats, views).any():
        return np.searchsorted(views, flats) - 0.5
    # A few flats that carry the numbers of views spread over the scan.
    if np.ptp(flats) >= span / 2 and 2 * step * (len(flats) - 1) <= np.ptp(flats):
        return (flats - views[0]) / np.diff(views).mean()
    return None
