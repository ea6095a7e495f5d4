"""ROIs as our own JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...data import Placement, Roi
from ...data.geometry import MOST_VOXELS_ACROSS
from ...errors import InputError, check_version
from ..inputs import read_text
from ..outputs import write_bytes
from .roi_tables import parse_rois

# Version 2 added the grid that an ROI was drawn on, and stores painted voxels in runs.
ROI_VERSION = 2
IMAGEJ_ENDINGS = (".zip", ".roi")


def to_records(rois: Sequence[Roi]) -> list[dict[str, Any]]:
    records = [asdict(roi) for roi in rois]
    for record in records:
        points = record.pop("points")
        record |= {"runs": _to_runs(points)} if record["shape"] == "labels" else {"points": points.tolist()}
    return records


def from_records(records: list[dict[str, Any]]) -> tuple[Roi, ...]:
    return tuple(_from_record(**record) for record in records)


def _from_record(extent: Any = None, placement: Any = None, runs: Any = None, **fields: Any) -> Roi:
    if runs is not None:
        fields["points"] = _from_runs(runs)
    if placement is not None:
        fields["placement"] = Placement(**placement | {"shape": tuple(placement["shape"])})
    return Roi(extent=extent and (int(extent[0]), int(extent[1])), **fields)


def _to_runs(points: np.ndarray) -> list[list[int]]:
    """The first (z, y, x) and the length of each run of voxels along x."""
    starts = np.flatnonzero((np.diff(points, axis=0, prepend=points[:1]) != (0, 0, 1)).any(axis=1))
    return np.column_stack([points[starts], np.diff(starts, append=len(points))]).tolist()


def _from_runs(runs: list[list[int]]) -> np.ndarray:
    table = np.array(runs, int).reshape(-1, 4)
    lengths = table[:, 3]
    if (lengths > MOST_VOXELS_ACROSS).any():
        raise ValueError("a run of voxels is longer than any grid")
    points = np.repeat(table[:, :3], lengths, axis=0)
    points[:, 2] += np.arange(len(points)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return points


def save_rois(path: str | PathLike, rois: Sequence[Roi], overwrite: bool = False, inputs: Sequence[Path] = ()) -> None:
    """As our JSON or, if the name ends in .zip or .roi, for ImageJ."""
    if Path(path).suffix.lower() in IMAGEJ_ENDINGS:
        from .. import imagej_rois

        imagej_rois.write(Path(path), rois, overwrite, inputs)
        return
    content = {"format": "tomosplit ROIs", "version": ROI_VERSION, "rois": to_records(rois)}
    write_bytes(Path(path), json.dumps(content).encode(), overwrite, inputs)


def load_rois(path: str | PathLike, slices: int | None = None) -> tuple[Roi, ...]:
    """From our JSON, ImageJ's .zip or .roi, or a table with the columns name, x, y, z, radius and so on.

    ImageJ's ROIs can only be placed for certain if the number of `slices` of their volume is known.
    """
    file = Path(path)
    if file.suffix.lower() in IMAGEJ_ENDINGS:
        from .. import imagej_rois

        return imagej_rois.read(file, slices)
    text = read_text(file).lstrip("\ufeff")
    if not text.lstrip().startswith("{"):
        return parse_rois(text, file.name)
    try:
        content = json.loads(text)
        check_version(file.name, content["version"], ROI_VERSION)
        return from_records(content["rois"])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file.name} is not a file of ROIs ({error}). Save them again from the dock.") from None
