"""The likeliest reading of data that do not say what they are. It is for a person to confirm, never to run on."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...description import Description
from ..inputs import reading
from .axes import FIRST_AXES, labelled
from .clues import THUMBNAIL, Candidate, is_one_picture, is_stepped, spectral_change, thumbnail_of
from .contents import UNKNOWN, Contents, Frames
from .loading import read_parts
from .stacks import stack_axes

Kind = Literal["spectral", "grating", "slices"]
# The imbalance of a sinogram. Noise alone gives 1 / sqrt(THUMBNAIL), and an object in a slice about 1.
MOST_IMBALANCE = 0.3
# Axes in an unusual order must look this many times more like a sinogram. Larger trusts convention more.
UNUSUAL = 1.6
# An axis is one of energies from this spectral change up, or from the second if it lies where rows usually do.
LEAST_CHANGE, LEAST_CHANGE_AMONG_ROWS = 0.1, 0.65
# Intensities above this are counts. A transmission in a bath exceeds 1 only a little.
MOST_TRANSMISSION = 5
AS_DARK_FIELD = {"transmission": "visibility_ratio", "line_integral": "dark_field"}
DARK_FIELD_NAME = re.compile(r"dark|vis|scat|(?<![a-z])dfi?(?![a-z])", re.I)


@dataclass(frozen=True)
class Proposal:
    """`settings` are keywords for `load` or, for slices, for `load_stack`."""

    kind: Kind
    settings: dict[str, Any] = field(default_factory=dict)


def propose(files: Sequence[Path], description: Description | None = None, kind: Kind | None = None) -> Proposal:
    """For these files. Of the description only the dataset counts. `kind` is given once the user has said it."""
    return propose_for(read_parts(files, Description(dataset=description.dataset if description else None)), kind)


def propose_for(parts: Sequence[Contents], kind: Kind | None = None) -> Proposal:
    """The same for files that are open, such as `[survey.contents]`."""
    if len(parts) not in (2, 3):
        return _propose(parts[0], kind)
    proposals = [_propose(contents, kind) for contents in parts]
    quantities = [proposal.settings.get("quantity", "transmission") for proposal in proposals]
    if kind != "grating" and "differential_phase" not in quantities:
        return proposals[0]
    settings = {name: value for name, value in proposals[0].settings.items() if name != "quantity"}
    return Proposal("grating", settings | {"contrasts": _contrasts(quantities, [part.path.stem for part in parts])})


def _propose(contents: Contents, kind: Kind | None) -> Proposal:
    frames = contents.data
    if frames is None:
        largest = max(contents.datasets, key=lambda name: math.prod(contents.datasets[name]))
        with reading(contents.path):
            chosen = _propose(replace(contents, data=contents.member(largest)), kind)
        return Proposal(chosen.kind, {"dataset": largest} | chosen.settings)
    long = [axis for axis, length in enumerate(frames.shape) if length > 1]
    if not 2 <= len(long) <= 4:
        return Proposal(kind or "spectral")
    with reading(contents.path):
        thumbnail = thumbnail_of(frames.values)
    candidates = [Candidate.of(thumbnail, views, columns) for views, columns in permutations(long, 2)]
    best = min(
        [candidate for candidate in candidates if _is_possible(candidate, frames)] or candidates,
        key=lambda candidate: (
            candidate.imbalance * UNUSUAL ** ((candidate.columns != long[-1]) + (candidate.views > candidate.columns))
        ),
    )

    settings: dict[str, Any]
    if kind == "slices" or (kind is None and _are_slices(contents, frames, candidates, best)):
        kind, axes, settings = "slices", _slice_axes(frames, thumbnail), {}
    else:
        axes, settings = _projections(contents, frames, thumbnail, best, kind)
    is_grating = {"step", "contrast"} & set(axes) or settings.get("quantity") == "differential_phase"
    named = ",".join(axes[axis] for axis in long)
    return Proposal(kind or ("grating" if is_grating else "spectral"), {"axes": named} | settings)


def _is_possible(candidate: Candidate, frames: Frames) -> bool:
    """A file that holds a single image calls its rows y, though they may be views."""
    named = frames.axes or (UNKNOWN,) * len(frames.shape)
    may_be_views = ("theta",) if "theta" in named else (UNKNOWN, "y")
    long_enough = min(frames.shape[candidate.views], frames.shape[candidate.columns]) >= THUMBNAIL // 2
    return named[candidate.views] in may_be_views and named[candidate.columns] in ("x", UNKNOWN) and long_enough


def _are_slices(contents: Contents, frames: Frames, candidates: list[Candidate], best: Candidate) -> bool:
    """Slices are square, as a rule, and show an object that ends on all four sides."""
    if contents.is_reconstructed or contents.flats or "theta" in (frames.axes or ()):
        return contents.is_reconstructed
    is_sinogram = best.imbalance < MOST_IMBALANCE
    if best.is_refraction or best.is_intensity:
        return not (is_sinogram or best.is_refraction) and frames.shape[-1] == frames.shape[-2]
    square = [candidate for candidate in candidates if frames.shape[candidate.views] == frames.shape[candidate.columns]]
    # So does a compact sample on a square detector, but that comes round again.
    if any(candidate.imbalance > MOST_IMBALANCE for candidate in square):
        return not (is_sinogram and best.comes_round)
    return not is_sinogram


def _slice_axes(frames: Frames, thumbnail: np.ndarray) -> Sequence[str]:
    planes = thumbnail.reshape(-1, math.prod(thumbnail.shape[-2:]))
    changes = len(planes) > 1 and spectral_change(planes, 0, 1, is_intensity=False) > LEAST_CHANGE
    return stack_axes(frames, None, calibrated=changes and is_one_picture(thumbnail))


def _projections(
    contents: Contents, frames: Frames, thumbnail: np.ndarray, best: Candidate, kind: Kind | None
) -> tuple[Sequence[str], dict[str, Any]]:
    axes = list(frames.axes or [UNKNOWN] * thumbnail.ndim)
    axes[best.views], axes[best.columns] = "theta", "x"
    is_counted = bool(contents.flats) or frames.values.dtype.kind in "iu" or thumbnail.max() > MOST_TRANSMISSION
    settings: dict[str, Any] = {"quantity": contents.stated.get("quantity") or _quantity(best, is_counted)}
    left = [axis for axis, name in enumerate(axes) if name == UNKNOWN and thumbnail.shape[axis] > 1]

    for axis in left if kind != "spectral" and not set(axes) & set(FIRST_AXES) else ():
        entries = np.split(thumbnail, thumbnail.shape[axis], axis)
        quantities = [_quantity(Candidate.of(entry, best.views, best.columns), False) for entry in entries[:4]]
        if len(entries) <= 3 and quantities.count("differential_phase") == 1:
            axes[axis], settings = "contrast", {"contrasts": _contrasts(quantities, [""] * len(entries))}
            break
        if is_counted and is_stepped(thumbnail, axis):
            axes[axis], settings = "step", {"quantity": "counts"}
            break
    if left and not set(axes) & set(FIRST_AXES):
        channels = labelled(frames, axes, "energy")
        channels = _spectral_axis(thumbnail, best, left, "y" in axes) if channels is None else channels
        if channels is not None:
            axes[channels] = "step" if kind == "grating" and is_counted else "energy"
    if "angles" not in contents.stated:
        settings["total_rotation_deg"] = 360.0 if best.is_full_turn else 180.0
    return ["y" if axis in left and name == UNKNOWN else name for axis, name in enumerate(axes)], settings


def _spectral_axis(thumbnail: np.ndarray, best: Candidate, left: list[int], has_rows: bool) -> int | None:
    """Of the axes that are left, the one that is not the rows."""

    def evidence(axis: int) -> float:
        least = LEAST_CHANGE_AMONG_ROWS if best.views < axis < best.columns else LEAST_CHANGE
        return spectral_change(thumbnail, axis, best.columns, best.is_intensity) / least

    likeliest = max(left, key=evidence)
    return likeliest if has_rows or len(left) > 1 or evidence(likeliest) > 1 else None


def _quantity(candidate: Candidate, is_counted: bool) -> str:
    if candidate.is_refraction and not is_counted:
        return "differential_phase"
    if candidate.is_intensity:
        return "counts" if is_counted else "transmission"
    return "line_integral"


def _contrasts(quantities: Sequence[str], names: Sequence[str]) -> str:
    """Dark field looks like attenuation, with or without the log. It is the one named so, or else the second."""
    contrasts: list[str] = []
    for quantity, name in zip(quantities, names):
        is_second = {"transmission", "line_integral"} & set(contrasts)
        is_dark_field = is_second or DARK_FIELD_NAME.search(name)
        contrasts.append(AS_DARK_FIELD.get(quantity, quantity) if is_dark_field else quantity)
    return ",".join(contrasts)
