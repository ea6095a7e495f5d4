"""Everything about a result but its arrays, as JSON that every format stores in the same way."""

import json
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ...data import Channels, Result, Volume
from ...errors import check_version
from ...execution.progress import Progress, part_of, track
from ...execution.workspace import slabs
from ...recipe import Recipe
from ..scans.axes import arranged
from ..scans.contents import Frames
from ..text.rois import from_records, to_records

RESULT_FORMAT, RESULT_VERSION = "tomosplit result", 2
ROLES = ("denoised", "plain", "difference")


def stored_volumes(result: Result) -> dict[str, tuple[str, str, Volume]]:
    """Each volume's role and contrast, by its name in the file. What `result[contrast]` gives has the bare name."""
    main = "denoised" if result.denoised else "plain"
    return {
        contrast if role == main else f"{role}/{contrast}": (role, contrast, volume)
        for role in ROLES
        for contrast, volume in getattr(result, role).items()
    }


def each_volume(result: Result, progress: Progress) -> Iterator[tuple[str, Volume, Progress]]:
    volumes = stored_volumes(result)
    for index, (name, (_, _, volume)) in enumerate(volumes.items()):
        yield name, volume, part_of("Writing", index, len(volumes), progress)


def copy_volume(volume: Volume, target: Any, progress: Progress) -> None:
    for slab in track(slabs((4, *volume.shape)), "Writing", progress):
        target[:, slab] = volume[:, slab]


def to_header(result: Result) -> str:
    """Of the sources only the names are kept, since a path can tell more than its owner means to publish."""
    volumes = {
        name: {
            "role": role,
            "contrast": contrast,
            "shape": volume.shape,
            "unit": volume.unit,
            "voxel_mm": volume.voxel_mm,
            "source_offset": volume.source_offset,
            "binning": volume.binning,
        }
        | vars(volume.channels)
        for name, (role, contrast, volume) in stored_volumes(result).items()
    }
    header = {
        "format": RESULT_FORMAT,
        "version": RESULT_VERSION,
        "tomosplit": version("tomosplit"),
        "name": result.name,
        "sources": [path.name for path in result.sources],
        "recipe": json.loads(result.recipe.to_json()),
        "description": result.description,
        "notes": result.notes,
        "diagnostics": result.diagnostics,
        "rois": to_records(result.rois),
        "volumes": volumes,
    }
    return json.dumps(header, default=lambda array: array.tolist())


def parse_header(text: str, path: Path) -> dict[str, Any]:
    header = json.loads(text)
    check_version(path.name, header["version"], RESULT_VERSION)
    return header


def from_header(
    text: str, path: Path, array: Callable[[str, tuple[int, ...]], Any], model: bytes | None = None
) -> Result:
    """`array` opens a stored volume, given its name and shape."""
    header = parse_header(text, path)
    volumes: dict[str, dict[str, Volume]] = {role: {} for role in ROLES}
    for name, facts in header["volumes"].items():
        lists = [facts.get(key) for key in ("energies_kev", "edges_kev", "open_beam")]
        data = arranged(Frames(array(name, tuple(facts["shape"]))), ("energy", "theta", "y", "x"), path)
        channels = Channels(tuple(facts["labels"]), *(None if values is None else np.array(values) for values in lists))
        place = facts.get("source_offset", 0.0), facts.get("binning", 1)
        volumes[facts["role"]][facts["contrast"]] = Volume(data, channels, facts["voxel_mm"], facts["unit"], *place)
    return Result(
        plain=volumes["plain"],
        denoised=volumes["denoised"],
        difference=volumes["difference"],
        recipe=Recipe.from_json(json.dumps(header["recipe"])),
        diagnostics=header["diagnostics"],
        model=model,
        name=header["name"],
        sources=(path,),
        notes=tuple(header["notes"]),
        description=header["description"],
        rois=from_records(header["rois"]),
    )
