"""Tables of mass attenuation coefficients that users have measured on their own detector."""

import re
from pathlib import Path

import numpy as np

from ...analysis.decomposition import Decomposition
from ...data import Channels
from ...errors import InputError
from ..inputs import read_text
from ..units import factor
from .cells import REMARKS, number_range, plain, words_of
from .lists import in_kev, is_index, with_unit
from .tables import Column, parse_table

# A column says which channel a row is for if its title has only such words. Any other is a material.
INDEX_WORDS = {"bin", "bins", "channel", "channels", "index", "no", "nr", "number", "id"}
ENERGY_WORDS = {"energy", "energies", "e", "photon", "centre", "center", "mean", "effective", "range"}
EDGE_WORDS = {"edge", "threshold", "low", "lower", "high", "upper", "min", "max", "from", "to"}
BRACKETED = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*/[^()\[\]]*|[^()\[\]]*-1)[)\]]")
# Factors to cm2/g.
UNITS = {"cm2/g": 1.0, "cm2g-1": 1.0, "m2/kg": 10.0, "mm2/g": 0.01}
# How far a row's energy may lie from its bin's centre, as a share of the bin's width. It allows for rounding, and
# for a mean weighted by the spectrum. Larger would accept the table of other thresholds.
MOST_OFF_CENTRE = 0.15


def load_coefficients(path: Path, channels: Channels) -> Decomposition:
    """A table in cm2/g with a titled column for each material. Its rows are matched to `channels` by their energy."""
    columns = parse_table(read_text(path), path.name)
    columns = [column for column in columns if column.numbers or column.title.casefold() not in REMARKS.split()]
    # Data frames write their row numbers without a title.
    if not columns[0].title and columns[0].numbers and is_index(columns[0]) and columns[-1].title:
        columns = columns[1:]
    if not all(column.title for column in columns):
        raise InputError(f"{path.name} needs a header that names the material in each column. Add one.")
    keys = [column for column in columns if _says_channel(column.title)]
    materials = dict(_material(column, path.name) for column in columns if not _says_channel(column.title))
    if not materials or len(materials) < len(columns) - len(keys):
        raise InputError(f"{path.name} needs one column for each material, each with a name of its own. Correct it.")
    table = np.stack(list(materials.values()), axis=1)

    energies = _energies(keys, path.name)
    if energies is not None and channels.energies_kev is not None:
        return Decomposition(tuple(materials), _by_energy(table, energies, channels, path.name))
    return Decomposition(tuple(materials), table[_order(keys, energies, len(table), path.name)])


def _says_channel(title: str) -> bool:
    words = [word.casefold() for word in words_of(re.sub(r"(?i)\b[km]?ev\b", "", title))]
    # NO is nitric oxide, and No a row's number.
    return title != "NO" and (words[:1] == ["energy"] or set(words) <= INDEX_WORDS | ENERGY_WORDS | EDGE_WORDS)


def _says_energy(column: Column) -> bool:
    words = words_of(f"{column.title} {column.cells[0]}")
    return any(word.casefold() in ENERGY_WORDS | EDGE_WORDS or factor(word, "energy") for word in words)


def _material(column: Column, file: str) -> tuple[str, np.ndarray]:
    if not column.numbers:
        raise InputError(f"The column {column.title!r} of {file} holds no coefficients. Fill it, or remove it.")
    match = BRACKETED.fullmatch(plain(column.title))
    name, unit = match.groups() if match else (column.title, "cm2/g")
    if not (scale := UNITS.get(re.sub(r"[\s^*]", "", unit.casefold()))):
        raise InputError(f"The column {column.title!r} of {file} is in {unit}. Give coefficients in cm2/g.")
    return name, column.values * scale


def _energies(keys: list[Column], file: str) -> np.ndarray | None:
    """Each row's energy in keV, from a column of centres, one of ranges, or two of edges."""
    ranges = [column for column in keys if all(map(number_range, column.cells))]
    if ranges:
        ends = [end for cell in ranges[0].cells for end in number_range(cell) or ()]
        return in_kev(with_unit(ends, ranges[0].title, "energy", file)).reshape(-1, 2).mean(axis=1)
    centres: list[np.ndarray] = []
    edges: list[np.ndarray] = []
    for column in filter(_says_energy, keys):
        if not column.numbers:
            raise InputError(f"The column {column.title!r} of {file} holds no energies. Fill it, or remove it.")
        is_edge = EDGE_WORDS & {word.casefold() for word in words_of(column.title)}
        (edges if is_edge else centres).append(in_kev(with_unit(column.numbers, column.title, "energy", file)))
    if len(centres) > 1 or (not centres and len(edges) not in (0, 2)):
        raise InputError(f"{file} needs one column of energies, or two of lower and upper edges. Correct its header.")
    return np.mean(centres or edges, axis=0) if centres or edges else None


def _by_energy(table: np.ndarray, energies: np.ndarray, channels: Channels, file: str) -> np.ndarray:
    """For each channel the mean of the rows within its bin, so a table also serves a cropped or binned result."""
    if len(np.unique(energies)) < len(energies):
        raise InputError(f"{file} has two rows for one energy. Remove one.")
    rows = []
    for label, centre, (low, high) in zip(channels.labels, channels.positions, channels.bounds_kev()):
        allowed = MOST_OFF_CENTRE * (high - low) + 1e-3 * centre
        inside = ((energies > low) & (energies < high)) | (np.abs(energies - centre) < allowed)
        if not inside.any() or abs(energies[inside].mean() - centre) > allowed:
            raise InputError(
                f"{file} has no row for the channel at {label}: its energies run from {energies.min():g} to "
                f"{energies.max():g} keV. Use a table of these bins or, to take its rows in order, remove its energies."
            )
        rows.append(table[inside].mean(axis=0))
    return np.array(rows)


def _order(keys: list[Column], energies: np.ndarray | None, count: int, file: str) -> np.ndarray:
    """Where energies cannot be compared, rows go by their bin's number, or else as they stand."""
    for column in keys:
        digits = [re.findall(r"\d+", cell) for cell in column.cells]
        if not _says_energy(column) and all(len(found) == 1 for found in digits):
            numbers = np.array(digits, float).ravel()
            if np.any(np.diff(np.sort(numbers)) != 1):
                raise InputError(f"The column {column.title!r} of {file} skips or repeats a number. Correct it.")
            return np.argsort(numbers)
    if energies is not None and np.any(np.diff(energies) <= 0):
        raise InputError(
            f"The energies in {file} do not rise, and the data are uncalibrated, so its rows cannot be matched. "
            "Give the data's energies, or sort the table."
        )
    return np.arange(count)
