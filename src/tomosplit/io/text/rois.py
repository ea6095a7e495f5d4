"""ROIs as our own JSON, and as tables that people type."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...data import Placement, Roi
from ...data.geometry import MOST_VOXELS_ACROSS
from ...data.roi import COLOURS
from ...errors import InputError, check_version
from ..inputs import read_text
from ..outputs import write_bytes
from .tables import TOTAL, Row, number, split_rows

# Version 2 added the grid that an ROI was drawn on, and stores painted voxels in runs.
ROI_VERSION = 2
TITLES = {
    "name": "name roi label",
    "x": "x column col",
    "y": "y row",
    "z": "z slice",
    "radius": "radius r",
    "width": "width w",
    "height": "height h",
    "background": "background bg",
}
COLUMNS = {word: name for name, words in TITLES.items() for word in words.split()}
YES, NO = {"yes", "y", "true", "1", "x"}, {"", "no", "n", "false", "0"}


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
    content = {"format": "tomosplit ROIs", "version": ROI_VERSION, "rois": to_records(rois)}
    write_bytes(Path(path), json.dumps(content).encode(), overwrite, inputs)


def load_rois(path: str | PathLike) -> tuple[Roi, ...]:
    """From our JSON, or a table with the columns name, x, y, radius (or width and height), z and background."""
    file = Path(path)
    text = read_text(file).lstrip("\ufeff")
    if not text.lstrip().startswith("{"):
        return _from_table(text, file.name)
    try:
        content = json.loads(text)
        check_version(file.name, content["version"], ROI_VERSION)
        return from_records(content["rois"])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file.name} is not a file of ROIs ({error}). Save them again from the dock.") from None


def _column(title: str) -> str | None:
    words = [
        word
        for word in re.findall(r"[a-z]+", title.casefold())
        if word not in ("px", "pixels", "voxels", "centre", "center")
    ]
    if set(words) & {"mm", "um", "cm"}:
        raise InputError(f"The column {title!r} is a length. Give ROIs in voxels, counted from 0.")
    names = {COLUMNS.get(word) for word in words}
    return names.pop() if len(names) == 1 else None


def _from_table(text: str, name: str) -> tuple[Roi, ...]:
    lines = text.splitlines(keepends=True)
    for index, line in enumerate(lines[:100]):
        for separator in ",;\t| ":
            cells = next((row.cells for row in split_rows(line.lstrip("#"), separator)), [])
            if len(cells) < 3 or not {"x", "y"} <= set(titles := [_column(cell) for cell in cells]):
                continue
            if len(set(filter(None, titles))) < len(list(filter(None, titles))):
                raise InputError(f"{name} has two columns for the same thing. Remove one.")
            rows = [Row(row.line + index + 1, row.cells) for row in split_rows("".join(lines[index + 1 :]), separator)]
            rows = [row for row in rows if row.cells != cells and sum(map(bool, row.cells)) > 1]
            rows = [row for row in rows if not TOTAL.fullmatch(row.cells[0])]
            if rois := [_from_row(row, titles, name) for row in rows]:
                return tuple(replace(roi, colour=COLOURS[k % len(COLOURS)]) for k, roi in enumerate(rois))
    raise InputError(f"{name} holds no ROIs. It needs a header such as name,x,y,z,radius and a row for each.")


def _from_row(row: Row, titles: list[str | None], file: str) -> Roi:
    if any(row.cells[len(titles) :]):
        raise InputError(f"Line {row.line} of {file} has more cells than the header. Use decimal points or semicolons.")
    cells = {title: cell for title, cell in zip(titles, row.cells) if title and cell}

    def value(title: str) -> float:
        found = number(cells.get(title, ""))
        if found is None or found[1].casefold() not in ("", "px") or (title not in "xyz" and found[0] <= 0):
            raise InputError(f"Line {row.line} of {file} needs {title} in voxels, but has {cells.get(title, '')!r}.")
        return found[0]

    name, flag = cells.get("name", f"line {row.line}"), cells.get("background", "").casefold()
    if flag not in YES | NO:
        raise InputError(f"Line {row.line} of {file} has {flag!r} for background. Write yes or no.")
    extent = None
    if span := re.fullmatch(r"(\d+) *(?:-|–|to|\.\.) *(\d+)", cells.get("z", "")):  # noqa: RUF001
        extent = min(int(span[1]), int(span[2])), max(int(span[1]), int(span[2]))
    elif cells.get("z", "all").casefold() != "all":
        extent = (round(np.clip(value("z"), -1e9, 1e9)),) * 2
    is_round = "radius" in cells or "width" not in cells
    half = np.array([value("radius")] * 2 if is_round else [value("height") / 2, value("width") / 2])
    points = np.array([value("y"), value("x")]) + half * [[-1, -1], [-1, 1], [1, 1], [1, -1]]
    background = flag in YES or ("background" not in titles and name.casefold() == "background")
    return Roi(name, "ellipse" if is_round else "rectangle", points, extent, background=background)
