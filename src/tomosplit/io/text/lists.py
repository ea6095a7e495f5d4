"""Lists of angles, energies and step positions, from wherever the user keeps them."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ..units import Dimension, factor
from .tables import numeric_table

MOST_ENTRIES = 10**6
MOST_KEV = 1000.0
TITLES = {"angle": r"angle|theta|rot|phi|omega|deg|\brad|°|θ", "energy": r"energ|edge|thresh|[^a-z]k?ev|^k?ev|^e\b"}


class Listed(NamedTuple):
    values: np.ndarray
    unit: str = ""


def parse_list(text: str, kind: Dimension | None, name: str) -> Listed:
    """One row, one column, or the column of a table whose title says `kind`."""
    titles, rows = numeric_table(text, name)
    if len(rows) == 1:
        cells, title = rows[0], " ".join(titles)
    else:
        columns = [list(column) for column in zip(*rows)]
        named = [k for k, title in enumerate(titles) if re.search(TITLES.get(kind or "", "posi"), title.casefold())]
        chosen = named or range(len(columns))
        if len(chosen) > 1:
            chosen = [k for k in chosen if not _is_index([value for value, _ in columns[k]])]
        if len(chosen) != 1:
            raise InputError(
                f"{name} has {len(columns)} columns. Keep one, or title only the right one {kind or 'position'}."
            )
        cells, title = columns[chosen[0]], titles[chosen[0]]
        if re.fullmatch(r"(view|index|frame|channel|bin|no\.?|#)\W*", title.casefold()):
            raise InputError(f"{name} has only the column {title!r}. Add one with the {kind or 'position'}s.")
    units = {unit.casefold() for _, unit in cells if unit}
    units = units or {word for word in re.findall(r"[^\W\d_]+|°", title.casefold()) if kind and factor(word, kind)}
    if len({factor(unit, kind) for unit in units if kind}) > 1:
        raise InputError(f"{name} mixes the units {' and '.join(sorted(units))}. Use one.")
    return Listed(np.array([value for value, _ in cells]), min(units, default=""))


def _is_index(values: list[float]) -> bool:
    return values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))


def stored_list(array: np.ndarray, unit: str, name: Path | str) -> Listed:
    """A list from an array that may be on disk, and may claim any size."""
    if array.size > MOST_ENTRIES or max(array.shape, default=1) != array.size or array.dtype.kind not in "fiu":
        raise InputError(f"{name} should be a list of numbers, but has shape {array.shape}. Name another.")
    return Listed(np.asarray(array[()], float).ravel(), unit)


def _converted(listed: Listed, kind: Dimension) -> np.ndarray:
    scale = factor(listed.unit, kind)
    if scale is None:
        raise InputError(f"{listed.unit!r} is no known unit of {kind}. Give the values in degrees or keV instead.")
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
    if (top := np.nanmax(values, initial=0)) > MOST_KEV or top < 0.1:
        raise InputError(
            f"The energies reach {top:g} keV, which is no X-ray scan's. State their unit, as in 'energy (eV)'."
        )
    return values
