"""Calibrations that are kept for later scans, and tables of a detector's measured response."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ...analysis.concentrations.choosing import STACK
from ...analysis.concentrations.vials import VialCalibration
from ...data import Channels, Equipment, Result
from ...errors import InputError, check_version
from ...physics.calibration import Calibration
from ...physics.counters import MeasuredResponse
from ..inputs import read_text
from ..outputs import write_bytes
from .cells import number_range
from .lists import in_kev, with_unit
from .tables import parse_table

FORMAT, VERSION = "tomosplit calibration", 1
# What a file may hold, under the names that a result's fitted values have.
PARTS: dict[str, Any] = {"detector": Calibration, STACK: Calibration, "vials": VialCalibration}


def save_calibration(path: str | PathLike, result: Result, overwrite: bool = False) -> None:
    """Write the detector that was fitted to a result, and its vials."""
    parts = {name: result.fitted[name] for name in PARTS if result.fitted.get(name)}
    if not parts:
        why = "Its detector was found ideal" if result.fitted.get("ideal_detector") else "No detector could be fitted"
        raise InputError(f"{result.name} has no calibration to save. {why}. Calibrate it on vials.")
    content = json.dumps({"format": FORMAT, "version": VERSION, "scan": result.name} | parts, indent=1)
    write_bytes(Path(path), content.encode(), overwrite, result.sources)


def load_calibration(path: str | PathLike) -> dict[str, Any]:
    """The parts of a saved calibration, in the form of a result's fitted values."""
    path, remedy = Path(path), "Save one with tomosplit calibrate."
    try:
        stored = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError):
        stored = None
    if not (isinstance(stored, dict) and stored.get("format") == FORMAT and stored.keys() & PARTS.keys()):
        raise InputError(f"{path.name} is not a calibration, or is damaged. {remedy}")
    check_version(path.name, stored.get("version"), VERSION)
    try:
        return {
            name: kind.model_validate(stored[name]).model_dump(mode="json")
            for name, kind in PARTS.items()
            if name in stored
        }
    except ValidationError as error:
        raise InputError(f"{path.name} is damaged: {error.errors()[0]['msg']}. {remedy}") from None


def with_calibration(result: Result, path: str | PathLike) -> Result:
    """A result or a stack whose concentrations will follow a saved calibration. Its volumes stay as they are."""
    path, parts = Path(path), load_calibration(path)
    if "vials" in parts:
        VialCalibration.model_validate(parts["vials"]).check_fits(result)
    kept = {name: parts[name] for name in parts if name == "vials"}
    if "detector" in result.fitted:
        if not kept and parts.get("detector", {}).get("values") != result.fitted["detector"]["values"]:
            raise InputError(f"{result.name} was corrected with another detector. Run it again with {path.name}.")
    elif detector := parts.get(STACK) or parts.get("detector"):
        Calibration.model_validate(detector).check_fits(next(iter(result.values())).channels, Equipment())
        kept[STACK] = detector
    return replace(result, fitted={**result.fitted, **kept}, sources=(*result.sources, path))


def load_for_scan(path: Path, channels: Channels) -> tuple[Calibration | MeasuredResponse | None, Mapping[str, Any]]:
    """The detector to correct a scan with, if the file has one, and what else its result is to keep."""
    if path.suffix.lower() != ".json":
        return load_response(path, channels), {}
    parts = load_calibration(path)
    return Calibration.of(parts), {name: parts[name] for name in parts if name != "detector"}


def load_response(path: Path, channels: Channels) -> MeasuredResponse:
    """A row for each photon energy, and a column of counts per photon for each range of readings.

    Columns are titled with their ranges in keV, such as 20-27, or else are the scan's channels in order.
    """
    table = [column for column in parse_table(read_text(path), path.name) if column.numbers]
    energy = next((column for column in table if re.match(r"(?i)(photon )?(energ|k?ev\b|e\b)", column.title)), table[0])
    if number_range(energy.title):
        raise InputError(f"{path.name} has no column of the photons' energies. Add one, titled energy.")
    columns = [column for column in table if column is not energy]
    energies = in_kev(with_unit(energy.numbers or (), energy.title, "energy", path.name))
    ranges = [number_range(column.title) for column in columns]
    if columns and all(ranges):
        ends = [end for both in ranges for end in both or ()]
        readings = np.sort(in_kev(with_unit(ends, "", "energy", path.name)).reshape(-1, 2))
    elif len(columns) == len(channels):
        readings = channels.bounds_kev()
    else:
        raise InputError(
            f"{path.name} has {len(columns)} columns after the energy, for {len(channels)} channels. "
            "Give one for each channel, or title each with its range of keV, such as 20-27."
        )
    counts, order = np.array([column.values for column in columns]), np.argsort(energies)
    if len(np.unique(energies)) < max(len(energies), 2) or counts.min() < 0 or not np.diff(readings).all():
        raise InputError(f"{path.name} needs one row for each of several energies, and no negative counts. Correct it.")
    response = MeasuredResponse(
        tuple(energies[order]), tuple(map(tuple, readings)), tuple(map(tuple, counts[:, order]))
    )
    if channels.energies_kev is not None and not response.in_bins(channels.bounds_kev(), energies).any(axis=1).all():
        raise InputError(f"{path.name} has no counts for some of the scan's bins. Extend it, or crop the channels.")
    return response
