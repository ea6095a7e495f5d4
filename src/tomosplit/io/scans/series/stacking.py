"""Many files as one array."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....data import LazyArray
from ....data.arrays import Box
from ....errors import InputError
from ...inputs import reading
from ...text.lists import Listed
from ..contents import AFTER, BEFORE, UNKNOWN, Contents, Frames, Request
from .numbering import Numbering, among_views, number_files
from .roles import Group, groups_of, named_as

OpenFile = Callable[[Path], Frames]


def read_series(request: Request, format: str, files: Sequence[Path], open_file: OpenFile) -> Contents | None:
    """`files` are those of the request that have this format. None if there are none, or each is a scan."""
    in_folder = request.is_folder
    if not files or (not in_folder and len(files) < len(request.paths)):
        return None
    root = request.path if in_folder else Path(os.path.commonpath([file.absolute().parent for file in files]))
    names = {file: _bare_name(file.absolute().relative_to(root.absolute())) for file in files}
    groups, contents = groups_of(names, in_folder), Contents(request.path, format)

    def numbered(group: Group) -> Numbering:
        return number_files({file: names[file] for file in group.files}, in_folder)

    if request.wanted in ("flat", "dark") and len(files) > 1:
        own = [group for group in groups if named_as(names[group.files[0]]) == request.wanted] or groups
        frames = [replace(stacked(numbered(group), open_file), taken_at=_taken_at(group, own)) for group in own]
        return replace(contents, flats=frames) if request.wanted == "flat" else replace(contents, darks=frames)

    data, *others = groups if request.wanted == "stack" else [group for group in groups if group.role == "data"]
    if others and not in_folder:
        return None
    if others:
        raise InputError(
            f"{data.files[0].name} and {others[0].files[0].name} are not of one numbered series. "
            "Move one of them out of the folder."
        )
    views = numbered(data)
    contents.data, contents.labels, contents.angles_in_names = stacked(views, open_file), views.labels, views.angles
    if views.angles is not None and views.angles_have_unit:
        contents.stated["angles"] = Listed(views.angles, "deg")
    for group in (group for group in groups if group is not data):
        frames = _references(numbered(group), views, _taken_at(group, groups), open_file)
        (contents.flats if group.role == "flat" else contents.darks).extend(frames)
        contents.notes.append(f"{len(group.files)} files like {group.files[0].name} were taken as {group.role} fields.")
    return contents


def _bare_name(relative: Path) -> str:
    """Without the ending, which may be .tif for one file and .TIFF for the next."""
    return relative.with_name(relative.name.removesuffix(".gz")).with_suffix("").as_posix()


def _taken_at(group: Group, groups: list[Group]) -> float | None:
    """Of two sets of flats, one that names no time is at the other end of the scan from the one that does."""
    others = [other.taken_at for other in groups if other.role == group.role and other is not group]
    if group.taken_at is None and others in ([BEFORE], [AFTER]):
        return AFTER if others == [BEFORE] else BEFORE
    return group.taken_at


def _references(own: Numbering, views: Numbering, taken_at: float | None, open_file: OpenFile) -> list[Frames]:
    """Flats may have one number more than the views, which counts the sets of them or names the view before each."""
    counters = [axis for axis in range(own.files.ndim) if axis != own.channel_axis]
    view_counters = [numbers for axis, numbers in enumerate(views.numbers) if axis != views.channel_axis]
    if not view_counters or len(counters) <= len(view_counters):
        return [replace(stacked(own, open_file), taken_at=taken_at)]
    axis = max(counters, key=lambda axis: np.diff(own.numbers[axis]).min())
    places = among_views(own.numbers[axis], max(view_counters, key=len))
    channel_axis = own.channel_axis and own.channel_axis - (own.channel_axis > axis)
    sets = []
    for index, files in enumerate(np.moveaxis(own.files, axis, 0)):
        frames = stacked(Numbering(files, channel_axis=channel_axis), open_file)
        sets.append(replace(frames, taken_at=taken_at if places is None else float(places[index])))
    return sets


def stacked(numbering: Numbering, open_file: OpenFile) -> Frames:
    """Each axis of the grid of files, and then those of a file."""
    grid, opened = numbering.files, []
    for path in grid.flat:
        with reading(path):
            opened.append(found := open_file(path))
        first = opened[0]
        if (found.shape, found.values.dtype) != (first.shape, first.values.dtype):
            raise InputError(
                f"{path.name} holds {found.shape} {found.values.dtype}, unlike {grid.flat[0].name}. Move it away."
            )
    if not grid.ndim:
        return first
    places = np.arange(grid.size).reshape(grid.shape)

    def read(box: Box) -> np.ndarray:
        values = np.empty([part.stop - part.start for part in box], first.values.dtype)
        for index, place in np.ndenumerate(places[box[: grid.ndim]]):
            with reading(grid.flat[place]):
                values[index] = opened[place].values[box[grid.ndim :]]
        return values

    unknown, within = (UNKNOWN,) * grid.ndim, (UNKNOWN,) * len(first.shape)
    likely = tuple("energy" if axis == numbering.channel_axis else UNKNOWN for axis in range(grid.ndim))
    exposures = [frames.exposure_s for frames in opened if isinstance(frames.exposure_s, float)]
    # Of many files, a row costs as much as a frame.
    chunks = (1,) * grid.ndim + (first.values.chunks or (1,) * (len(within) - 2) + first.shape[-2:])
    return replace(
        first,
        values=LazyArray(grid.shape + first.shape, read, first.values.dtype, chunks),
        axes=unknown + (first.axes or within),
        likely_axes=likely + (first.likely_axes or within),
        numbers=dict(enumerate(numbering.numbers)),
        exposure_s=np.reshape(exposures, grid.shape + (1,) * len(within)) if len(exposures) == grid.size else None,
    )
