"""What holds for a file once the user's description overrides it, with the files and lists that it names opened."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...data import Equipment, Exposure, Scan
from ...description import Description, overridden
from ...errors import InputError
from ...physics.sensor import sensor_named
from ...physics.tube import parse_filters
from ..inputs import read_text, reading
from ..text.cells import number
from ..text.lists import Listed, parse_list
from ..units import Dimension
from .contents import Contents, Frames, Request
from .readers import read_contents

# The settings of a Description, in which each list is a Listed.
Facts = dict[str, Any]
LISTS: dict[str, Dimension | None] = {
    "angles": "angle",
    "energies": "energy",
    "bin_edges": "energy",
    "step_positions": None,
}
LIST_CONTAINERS = (".mat", ".npy", ".npz", ".h5", ".hdf5")
# Given as the angles, this takes them from the files' names.
FROM_NAMES = "names"
# The model of a tube holds between these kV.
LOWEST_KV, HIGHEST_KV = 15, 450


def given_facts(contents: Contents, description: Description) -> Facts:
    """What the user says. The flats and darks that are named replace the contents' own, and their files are added."""
    facts = description.given()
    if description.flat:
        contents.flats = _references(contents, description.flat, "flat")
    if description.dark:
        contents.darks = _references(contents, description.dark, "dark")
    for name, dimension in LISTS.items():
        if isinstance(facts.get(name), str):
            facts[name] = _list(contents, facts[name], dimension)
        elif name in facts:
            facts[name] = Listed(np.array(facts[name], float))
    return facts


def merged_facts(contents: Contents, given: Facts) -> Facts:
    facts = overridden(overridden(contents.assumed, contents.stated), given)
    if given.get("beam") == "parallel":
        facts = {name: value for name, value in facts.items() if name not in ("source_axis_mm", "axis_detector_mm")}
    if contents.pixel_at_axis_mm and "pixel_mm" not in given:
        magnification = 1 + facts.get("axis_detector_mm", 0) / facts.get("source_axis_mm", np.inf)
        facts["pixel_mm"] = contents.pixel_at_axis_mm * magnification
    return facts


def with_equipment(scan: Scan, facts: Facts) -> Scan:
    return replace(scan, equipment=stated_equipment(facts, len(scan.channels), scan.equipment))


def stated_equipment(facts: Facts, channels: int, known: Equipment) -> Equipment:
    """What the facts say of the tube and the sensor, in place of what was `known`."""
    voltages = (
        _voltages(facts["voltage_kv"]) if "voltage_kv" in facts else [each.voltage_kv for each in known.exposures]
    )
    filters = (
        facts["tube_filters"].split(";") if "tube_filters" in facts else [each.filters for each in known.exposures]
    )
    count = max(len(voltages), len(filters))
    if not {len(voltages), len(filters)} <= {1, channels}:
        raise InputError(f"Give one tube voltage and one set of filters, or one for each of {channels} channels.")
    if "tube_filters" in facts:
        parse_filters(",".join(facts["tube_filters"].split(";")))
    exposures = tuple(Exposure(voltages[k % len(voltages)], filters[k % len(filters)]) for k in range(count))
    sensor = sensor_named(facts["sensor"]).name if "sensor" in facts else known.sensor
    return Equipment(exposures, sensor, facts.get("sensor_mm", known.sensor_mm))


def _voltages(given: str | float | tuple[float, ...]) -> list[Any]:
    is_text = isinstance(given, str)
    listed = parse_list(re.sub(r"(?i)kvp?", "", str(given)), None, "the tube voltage").values if is_text else given
    voltages = np.ravel(listed).astype(float)
    if not (len(voltages) and np.all((voltages >= LOWEST_KV) & (voltages <= HIGHEST_KV))):
        raise InputError(f"The tube voltage {given} is not between {LOWEST_KV} and {HIGHEST_KV} kV. Give it in kV.")
    return voltages.tolist()


def named_file(beside: Path, name: str) -> Path | None:
    """A file named relative to the data's folder, or else to the working folder."""
    if not 0 < len(name) <= 1000 or "\0" in name or any(len(part) > 200 for part in Path(name).parts):
        return None
    return next((path for path in (beside.parent / name, Path(name)) if path.exists()), None)


def _opened(contents: Contents, request: Request) -> Contents:
    other = read_contents(request)
    contents.files |= {*request.paths, *other.files}
    return other


def _references(contents: Contents, source: str, wanted: Literal["flat", "dark"]) -> list[Frames]:
    """From a dataset of the scan's file, or from a file or folder of their own."""
    with reading(contents.path):
        if frames := contents.member(source):
            return [frames]
    other = _opened(contents, Request((named_file(contents.path, source) or Path(source),), None, wanted))
    if other.data is None and not (other.flats or other.darks):
        raise InputError(f"{source} holds several arrays. Save the flat or dark field in a file of its own.")
    return [other.data] if other.data else other.flats or other.darks


def _list(contents: Contents, source: str, dimension: Dimension | None) -> Listed:
    """From a dataset of the scan's file, a file of its own, the files' names, or the text itself."""
    with reading(contents.path):
        if listed := contents.listed(source):
            return listed
    if dimension == "angle" and source.casefold() == FROM_NAMES and contents.angles_in_names is not None:
        return Listed(contents.angles_in_names, "deg")
    path = named_file(contents.path, source)
    if path is None:
        first_word = source.strip("[ ").replace(",", " ").replace(";", " ").partition(" ")[0]
        if not number(first_word):
            raise InputError(f"{source!r} is no file, dataset or list of numbers. Check the name.")
        return parse_list(source, dimension, "the list")
    if path.suffix.lower() not in LIST_CONTAINERS:
        contents.files.add(path)
        return parse_list(read_text(path), dimension, path.name)
    other = _opened(contents, Request((path,), wanted="list"))
    with reading(path):
        if len(other.datasets) == 1 and (listed := other.listed(next(iter(other.datasets)))):
            return listed
    raise InputError(f"{path.name} holds {len(other.datasets)} arrays. Save the list in a file of its own.")
