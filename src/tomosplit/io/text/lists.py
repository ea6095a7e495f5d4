"""Lists of angles, energies and step positions, from wherever the user keeps them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ..inputs import read_text
from ..units import Dimension, factor
from .cells import Number, words_of
from .tables import Column, parse_table

MOST_ENTRIES = 10**6
LEAST_KEV, MOST_KEV = 0.1, 1000.0
# The titles of the column that holds a list. Step positions have no dimension.
TITLES: dict[Dimension | None, str] = {
    "angle": r"angle|theta|rot|phi|omega|deg|\brad|°|θ",
    "energy": r"energ|edge|thresh|[^a-z]k?ev|^k?ev|^e\b",
    None: r"posi",
}
INDEX_TITLE = re.compile(r"(view|index|frame|channel|bin|no\.?|#)\W*", re.I)
# Words that can only be units, so that one that is unknown is refused and not passed over.
UNIT_LIKE = re.compile(r"[kmμu]?(ev|rad)", re.I)


class Listed(NamedTuple):
    values: np.ndarray
    unit: str = ""


def parse_list(text: str, dimension: Dimension | None, name: str) -> Listed:
    """One row, one column, or the column of a table whose title says `dimension`."""
    columns = [column for column in parse_table(text, name) if column.numbers]
    if len(columns[0].cells) == 1:
        row = [cell for column in columns for cell in column.numbers or ()]
        return with_unit(row, " ".join(column.title for column in columns), dimension, name)
    what = dimension or "position"
    chosen = [column for column in columns if re.search(TITLES[dimension], column.title.casefold())] or columns
    if len(chosen) > 1:
        chosen = [column for column in chosen if not is_index(column)]
    if len(chosen) != 1:
        raise InputError(f"{name} has {len(columns)} columns. Keep one, or title only the right one {what}.")
    title, _, numbers = chosen[0]
    if INDEX_TITLE.fullmatch(title):
        raise InputError(f"{name} has only the column {title!r}. Add one with the {what}s.")
    return with_unit(numbers or (), title, dimension, name)


def with_unit(numbers: Sequence[Number], title: str, dimension: Dimension | None, name: str) -> Listed:
    """The unit is the one in the cells, or else the one in the title."""
    values = np.array([cell.value for cell in numbers])
    if dimension is None:
        return Listed(values)
    in_title = {word for word in words_of(title) if factor(word, dimension) or UNIT_LIKE.fullmatch(word)}
    units = {cell.unit for cell in numbers if cell.unit} or in_title
    if len({factor(unit, dimension) for unit in units}) > 1:
        raise InputError(f"{name} mixes the units {' and '.join(sorted(units))}. Use one.")
    return Listed(values, min(units, default=""))


def is_index(column: Column) -> bool:
    return column.values[0] in (0, 1) and bool(np.all(np.diff(column.values) == 1))


def stored_list(array: Any, unit: str, name: Path | str) -> Listed:
    """A list from an array that may be on disk, and may claim any size."""
    if array.size > MOST_ENTRIES or max(array.shape, default=1) != array.size or array.dtype.kind not in "fiu":
        raise InputError(f"{name} should be a list of numbers, but has shape {array.shape}. Name another.")
    return Listed(np.asarray(array[()], float).ravel(), unit)


def _converted(listed: Listed, dimension: Dimension) -> np.ndarray:
    scale = factor(listed.unit, dimension)
    if scale is None:
        raise InputError(f"{listed.unit!r} is no known unit of {dimension}. Give the values in degrees or keV instead.")
    return listed.values * scale


def in_degrees(listed: Listed, notes: list[str]) -> np.ndarray:
    """Without a unit, a whole scan within 2 pi can only be in radians."""
    if listed.unit:
        return _converted(listed, "angle")
    finite = listed.values[np.isfinite(listed.values)]
    radians = len(finite) > 0 and 2.9 < np.ptp(finite) < 2.05 * np.pi
    notes.append(f"The angles have no unit, and from their range are in {'radians' if radians else 'degrees'}.")
    return np.rad2deg(listed.values) if radians else listed.values


def in_kev(listed: Listed) -> np.ndarray:
    values = _converted(listed, "energy") if listed.unit else listed.values
    highest = np.nanmax(values, initial=0)
    if not LEAST_KEV <= highest <= MOST_KEV:
        remedy = f"Check their unit, {listed.unit}" if listed.unit else "State their unit, as in 'energy (eV)'"
        raise InputError(f"The energies reach {highest:g} keV, which is no X-ray scan's. {remedy}.")
    return values


def read_energy_table(path: Path) -> np.ndarray:
    """Rows of an energy in keV and a value. The energy comes first, unless only the second's title says energy."""
    columns = [column for column in parse_table(read_text(path), path.name) if column.numbers]
    if len(columns) != 2:
        raise InputError(f"{path.name} has {len(columns)} columns. It needs two: the energy, then the value.")
    energies, values = sorted(columns, key=lambda column: not re.search(TITLES["energy"], column.title.casefold()))
    listed = with_unit(energies.numbers or (), energies.title, "energy", path.name)
    return np.stack([in_kev(listed), values.values], axis=1)
