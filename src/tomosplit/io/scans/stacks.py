"""Open stacks of slices that were reconstructed elsewhere."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...data import Equipment, Result, Volume
from ...data.arrays import joined
from ...description import ENERGY_SETTINGS, Description
from ...errors import InputError
from ...recipe import Recipe
from ..inputs import loaded_if_small
from ..text.descriptions import stored_description
from .axes import STACK_AXES, STACK_SPELLINGS, arranged, labelled, parse_axes, unnamed
from .channels import arrange, in_rising_order, labelled_channels, of_several_files
from .contents import UNKNOWN, Contents, Frames, Request, picked
from .facts import given_facts, stated_equipment
from .loading import Paths, as_paths, described
from .readers import read_contents, read_together

# Voxels whose edges agree to this share are cubes.
CUBIC = 0.01


def load_stack(paths: Paths, factor: float | None = None, voxel_mm: float | None = None, **description: Any) -> Volume:
    """Open slices reconstructed elsewhere, with axes from energy, z, y and x. `factor` turns their values into 1/cm."""
    return import_stack(paths, factor, voxel_mm, **description)["attenuation"]


def import_stack(paths: Paths, factor: float | None = None, voxel_mm: float | None = None, **settings: Any) -> Result:
    """The same as a result, which also has the stack's name, its files, and notes on what was assumed."""
    files = as_paths(paths)
    description = stored_description(files).overridden(described(factor=factor, voxel_mm=voxel_mm, **settings))
    return stack_of(read_stack_parts(files, description), description, files)


def read_stack_parts(files: Sequence[Path], description: Description) -> list[Contents]:
    """One for a file, a folder or a numbered series, and else one for each file."""
    if together := read_together(Request(tuple(files), description.dataset, "stack")):
        return [together]
    return [read_contents(Request((file,), description.dataset, "stack")) for file in files]


def stack_of(parts: Sequence[Contents], description: Description, files: Sequence[Path] = ()) -> Result:
    """Without `files`, the one part is an array in memory."""
    factor = description.factor
    given, notes = given_facts(parts[0], description), [note for contents in parts for note in contents.notes]

    calibrated = len(parts) == 1 and bool(ENERGY_SETTINGS & set(given))
    frames = [_frames(contents) for contents in parts]
    stacks = [
        arranged(own, stack_axes(own, description.axes, calibrated), contents.path, STACK_AXES)
        for own, contents in zip(frames, parts)
    ]
    if len({stack.shape[1:] for stack in stacks}) > 1:
        raise InputError("These files differ in size, so they are not the channels of one stack. Give like files.")
    data = joined(stacks) if len(stacks) > 1 else stacks[0]
    channels = [labelled_channels(contents.labels, len(stack)) for contents, stack in zip(parts, stacks)]
    if len(parts) > 1:
        ordered, is_ordered = of_several_files(channels, [file.stem for file in files])
        data, channels = picked(data, ordered.order), [ordered.channels]
        given = in_rising_order(given) if is_ordered else given
    final = arrange(channels[0], given)

    unit = "HU" if frames[0].unit == "HU" else "uncalibrated"
    voxel_mm = description.voxel_mm or _voxel_mm(frames[0], data.shape[1], notes)
    volume = Volume(loaded_if_small(picked(data, final.order)), final.channels, voxel_mm, unit)
    if factor and unit == "HU":
        notes.append(
            "The values are Hounsfield units, which are zero in water, so a factor alone gives no attenuation."
        )
    return Result(
        {"attenuation": volume.rescaled(factor, unit="1/cm") if factor else volume},
        Recipe(),
        name=_name([*files] or [parts[0].path]),
        sources=(*files, *sorted({path for contents in parts for path in contents.files})),
        notes=(*notes, *final.notes),
        fitted=stated_equipment(given, len(final.channels), Equipment()).record(),
        description=description.given() | {"reconstructed": True},
    )


def _name(files: Sequence[Path]) -> str:
    """Several files go by their folder, since the first one's name is that of one bin or slice."""
    first = files[0].absolute()
    return (first.parent.name if len(files) > 1 else "") or first.stem


def _frames(contents: Contents) -> Frames:
    if contents.data is None:
        raise InputError(
            f"{contents.path.name} holds several arrays. Choose a dataset from {contents.name_datasets()}."
        )
    return contents.data


def stack_axes(frames: Frames, text: str | None, calibrated: bool) -> tuple[str, ...]:
    """As the user or the file says, or else (energy, z, y, x). A lone third axis is energy if `calibrated`."""
    if text:
        return parse_axes(text, frames.shape, STACK_SPELLINGS)
    axes = [name if name in STACK_AXES else UNKNOWN for name in frames.axes or [UNKNOWN] * len(frames.shape)]

    def name(index: int | None, *choices: str) -> None:
        if index is not None:
            axes[index] = next((choice for choice in choices if choice not in axes), UNKNOWN)

    def last_unnamed() -> int | None:
        return max(unnamed(axes, frames.shape), default=None)

    name(last_unnamed(), "x")
    name(last_unnamed(), "y")
    # ImageJ calls the pages of any plain stack slices.
    if calibrated and len(unnamed(axes, frames.shape)) == 1:
        name(last_unnamed(), "energy")
    for label, choices in {"energy": ["energy"], "z": ["z"], "time": ["energy", "z"]}.items():
        name(labelled(frames, axes, label), *choices)
    for _ in range(2):
        name(last_unnamed(), "z", "energy")
    if unnamed(axes, frames.shape):
        raise InputError(f"An array of shape {frames.shape} has more axes than energy, z, y and x. Save a part of it.")
    return tuple(axes)


def _voxel_mm(frames: Frames, slices: int, notes: list[str]) -> float | None:
    """The file's own, if it is the same along every axis that the stack has."""
    if frames.spacing_mm is None:
        return None
    edges = frames.spacing_mm if slices > 1 else frames.spacing_mm[-2:]
    if len(edges) == (3 if slices > 1 else 2) and np.allclose(edges, edges[-1], rtol=CUBIC, atol=0):
        return float(f"{edges[-1]:.7g}")
    sizes = " x ".join(f"{edge:.4g}" for edge in edges)
    notes.append(f"The file's voxels, {sizes} mm, are not known to be cubes, so lengths are uncalibrated.")
    return None
