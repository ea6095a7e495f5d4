"""Everything about a result but its arrays, as JSON that every format stores in the same way."""

import base64
import json
import math
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ...data import Channels, FactoredArray, Mark, Result, Volume
from ...errors import InputError, check_version
from ...recipe import Recipe
from ..inputs import file_array, fingerprint, loaded_if_small
from ..text.rois import from_records, to_records
from .volumes import ROLES, stored_volumes

# Version 2 added marks, fitted values, steps, maps, the view, checksums and compact files.
RESULT_FORMAT, RESULT_VERSION = "tomosplit result", 2
VOLUME_FACTS = ("unit", "voxel_mm", "source_offset", "binning")
Header = dict[str, Any]
# Opens a stored volume, given its name and its entry in the header.
OpenVolume = Callable[[str, dict[str, Any]], Any]


def to_header(result: Result) -> str:
    """Of the sources only the names are kept, since a path can tell more than its owner means to publish."""
    volumes = {
        name: {"role": role, "contrast": contrast, "shape": volume.shape}
        | {fact: getattr(volume, fact) for fact in VOLUME_FACTS}
        | vars(volume.channels)
        for name, (role, contrast, volume) in stored_volumes(result).items()
    }
    header = {
        "format": RESULT_FORMAT,
        "version": RESULT_VERSION,
        "tomosplit": version("tomosplit"),
        "name": result.name,
        "sources": [path.name for path in result.sources],
        "fingerprint": _scan_fingerprint(result),
        "recipe": json.loads(result.recipe.to_json()),
        "description": result.description,
        "fitted": result.fitted,
        "steps": result.steps,
        "notes": result.notes,
        "diagnostics": result.diagnostics,
        "marks": [_mark_record(mark) for mark in result.marks],
        "rois": to_records(result.rois),
        "view": result.view,
        "volumes": volumes,
    }
    return json.dumps(header, default=lambda array: array.tolist())


def _scan_fingerprint(result: Result) -> str:
    """A result that was opened from a file knows its scan's. A new one still has the scan as its first source."""
    if result.fingerprint is not None:
        return result.fingerprint
    return fingerprint(result.sources[0]) if result.sources and result.sources[0].exists() else ""


def parse_header(text: str, path: Path) -> Header:
    header = json.loads(text)
    check_version(path.name, header["version"], RESULT_VERSION)
    return {"fingerprint": "", "fitted": {}, "steps": [], "marks": [], "view": {}} | header


def from_header(header: Header, path: Path, open_volume: OpenVolume, model: bytes | None = None) -> Result:
    volumes: dict[str, Any] = {role: {} for role in ROLES}
    for name, entry in header["volumes"].items():
        volumes[entry["role"]][entry["contrast"]] = _volume(open_volume(name, entry), entry, path)
    return Result(
        **volumes,
        recipe=recipe_of(header),
        diagnostics=header["diagnostics"],
        model=model,
        name=header["name"],
        sources=(path,),
        fingerprint=header["fingerprint"],
        notes=tuple(header["notes"]),
        description=header["description"],
        rois=from_records(header["rois"]),
        marks=tuple(_mark(record) for record in header["marks"]),
        fitted=header["fitted"],
        steps=tuple(header["steps"]),
        view=header["view"],
    )


def recipe_of(header: Header) -> Recipe:
    return Recipe.from_json(json.dumps(header["recipe"]))


def _volume(stored: Any, entry: dict[str, Any], path: Path) -> Volume:
    shape = tuple(entry["shape"])
    if tuple(stored.shape) != shape:
        raise InputError(f"{path.name} was changed after it was exported: a volume has another shape. Export it again.")
    data = file_array(path, shape, lambda box: np.asarray(stored[box], np.float32), np.dtype(np.float32))
    lists = {name: np.array(entry[name]) for name in vars(Channels(())) if entry.get(name) is not None}
    channels: dict[str, Any] = lists | {"labels": tuple(entry["labels"])}
    facts = {fact: entry[fact] for fact in VOLUME_FACTS if fact in entry}
    return Volume(stored if isinstance(stored, FactoredArray) else loaded_if_small(data), Channels(**channels), **facts)


def _mark_record(mark: Mark) -> dict[str, Any]:
    """The mask as one bit a cell, in base 64."""
    bits = base64.b64encode(np.packbits(mark.cells).tobytes()).decode()
    return vars(mark) | {"cells": {"shape": mark.cells.shape, "bits": bits}}


def _mark(record: dict[str, Any]) -> Mark:
    shape, bits = record["cells"]["shape"], np.frombuffer(base64.b64decode(record["cells"]["bits"]), np.uint8)
    cells = np.unpackbits(bits)[: math.prod(shape)].reshape(shape).astype(bool)
    fields: dict[str, Any] = record | {"channels": tuple(record["channels"]), "cells": cells}
    return Mark(**fields)
