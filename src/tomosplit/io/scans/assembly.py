"""Join what a file holds and what the user says into a scan, or list what is still missing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from ...data import Array, Channels, Geometry, Interferometer, LazyArray, Quantity, Scan, Stepping
from ...data.arrays import Box
from ...description import ALTERNATIVES, Description, overridden
from ...errors import InputError
from ..text.lists import Listed, in_degrees, in_kev
from ..units import Dimension
from .axes import FIRST_AXES, arranged, infer_axes, parse_axes, reference_axes, views_per_chunk
from .contents import Contents, Frames

LISTS: dict[str, Dimension | None] = {"angles": "angle", "energies": "energy", "bin_edges": "energy"}
LISTS["step_positions"] = None
QUANTITIES = get_args(Quantity)
CONSTANTS = ("g2_period_um", "g1_g2_mm", "g1_sample_mm")


@dataclass(eq=False)
class Survey:
    """What is known of a file. `scan` is None while something is `missing`, which maps settings to requests.

    `conflict` says why the file and its description do not make a scan, where nothing is missing.
    """

    contents: Contents
    description: Description
    axes: tuple[str, ...] | None = None
    missing: dict[str, str] = field(default_factory=dict)
    scan: Scan | None = None
    conflict: str = ""

    def require(self) -> Scan:
        if self.scan is None:
            options = {item.name: item.option for item in Description.settings()}
            requests = " ".join(f"{request} (--{options[name]})." for name, request in self.missing.items())
            raise InputError(f"{self.contents.path.name} does not say everything. {requests}")
        return self.scan


def merged_facts(
    contents: Contents, description: Description, resolve: Callable[[str, Dimension | None], Listed]
) -> dict:
    given = description.given()
    facts = overridden(contents.facts, given)
    if given.get("beam") == "parallel":
        facts = {name: value for name, value in facts.items() if name not in ("source_axis_mm", "axis_detector_mm")}
    for name, kind in LISTS.items():
        if isinstance(facts.get(name), str):
            facts[name] = resolve(facts[name], kind)
        elif name in facts and not isinstance(facts[name], Listed):
            facts[name] = Listed(np.array(facts[name], float))
    return facts


def assemble(contents: Contents, description: Description, facts: dict[str, Any]) -> Survey:
    survey, notes = Survey(contents, description), list(contents.notes)
    if contents.data is None:
        listing = ", ".join(f"{name} {shape}" for name, shape in list(contents.datasets.items())[:12])
        survey.missing["dataset"] = f"Choose a dataset from {listing}"
        return survey
    shape = contents.data.values.shape
    survey.axes = axes = find_axes(contents.data, facts)
    if axes is None or not {"theta", "x"} <= set(axes):
        survey.missing["axes"] = f"Name the axes of the array {shape}, as in energy,theta,y,x"
    if "quantity" not in facts and "contrasts" not in facts:
        if contents.flat or np.dtype(contents.data.values.dtype).kind in "iu":
            facts["quantity"] = "counts"
            notes.append("The values were taken as counts.")
        else:
            survey.missing["quantity"] = "Say whether the values are counts, transmission or line integrals"
    if axes and "contrast" in axes and "contrasts" not in facts:
        survey.missing["contrasts"] = "List the kinds of data along the contrast axis"
    if "angles" not in facts and "angle_step_deg" not in facts:
        survey.missing["angles"] = "Give the angles, or the angle step"
    if "source_axis_mm" not in facts and facts.get("beam") != "parallel":
        survey.missing["beam"] = "Say that the beam is parallel, or give the pixel size and both distances"
    if axes and not survey.missing:
        survey.scan = _scan(contents, axes, facts, notes, description)
    return survey


def find_axes(frames: Frames, facts: dict[str, Any]) -> tuple[str, ...] | None:
    if "axes" in facts:
        return parse_axes(facts["axes"], frames.values.shape)
    lists = {
        "theta": ("angles", 0),
        "energy": ("energies" if "energies" in facts else "bin_edges", "energies" not in facts),
    }
    lists["step"] = ("step_positions", 0)
    lengths = {axis: len(facts[name].values) - extra for axis, (name, extra) in lists.items() if name in facts}
    implied = {"energy": ALTERNATIVES[0], "step": ALTERNATIVES[2] | set(CONSTANTS), "contrast": {"contrasts"}}
    first = next((axis for axis in ("contrast", "step", "energy") if implied[axis] & set(facts)), None)
    return infer_axes(frames, lengths, first)


def _scan(contents: Contents, axes: tuple[str, ...], facts: dict, notes: list[str], description: Description) -> Scan:
    assert contents.data is not None
    shape, flat_views = contents.data.values.shape, facts.get("flat_views")
    views = contents.data.numbers.get(axes.index("theta"))
    angles = _angles(facts, shape[axes.index("theta")], views, notes)
    data, references = arranged(contents.data, axes, contents.path), []
    for frames in (contents.flat, contents.dark):
        own = reference_axes(frames, axes, shape) if frames else ()
        references.append(arranged(frames, own, contents.path) if frames else None)
        if frames and frames is contents.flat and "theta" in own and "step" in axes and flat_views is None:
            flat_views = _taken_at(frames.numbers.get(own.index("theta")), views, notes)
    (flat, dark), lazy = references, isinstance(data, LazyArray)
    if facts.get("cumulative"):
        if facts["quantity"] != "counts":
            raise InputError("Thresholds can be subtracted only from counts. Check the kind of data.")
        data, flat, dark = (
            _between_thresholds(data),
            *(None if a is None else _between_thresholds(a) for a in references),
        )
        notes.append("Each threshold's counts had the next one's subtracted.")
    lengths = {
        name: facts[name] for name in ("pixel_mm", "source_axis_mm", "axis_detector_mm", "axis_offset") if name in facts
    }
    geometry = Geometry(angles, data.shape[2], data.shape[3], **lengths)
    first = next((name for name in axes if name in FIRST_AXES), "energy")
    quantity = _contrasts(facts["contrasts"]) if first == "contrast" else facts.get("quantity", "counts")
    if not isinstance(quantity, tuple) and quantity not in QUANTITIES:
        raise InputError(f"The kind of data {quantity!r} is unknown. Use one of {', '.join(QUANTITIES)}.")
    if first == "step" and quantity != "counts":
        raise InputError("Phase steps must be counts. Check the kind of data and the axes.")
    return Scan(
        data,
        geometry,
        channels_from(facts, len(data)) if first == "energy" else Channels.uncalibrated(1),
        quantity,
        flat,
        dark,
        flat_views,
        _stepping(facts, len(data), notes) if first == "step" else None,
        _interferometer(facts),
        contents.path.absolute().stem,
        (contents.path,),
        tuple(notes),
        description.given(),
        views_per_chunk(contents.data, axes) if lazy else 0,
    )


def _angles(facts: dict, count: int, file_numbers: np.ndarray | None, notes: list[str]) -> np.ndarray:
    if "angles" in facts:
        return in_degrees(facts["angles"], notes)
    if file_numbers is not None and not np.allclose(steps := np.diff(file_numbers), steps.min()):
        raise InputError(
            f"The files' numbers jump after {file_numbers[np.argmax(steps)]:g}, so the views may not be equally "
            "spaced. Restore the missing file, or give each view's angle."
        )
    return np.arange(count) * facts["angle_step_deg"]


def _taken_at(flats: np.ndarray | None, views: np.ndarray | None, notes: list[str]) -> np.ndarray | None:
    """References whose file numbers are spread over the views' were taken at those views."""
    if (
        flats is None
        or views is None
        or np.ptp(flats) < np.ptp(views) / 2
        or np.diff(flats).min() <= np.diff(views).min()
    ):
        return None
    notes.append("The references were placed among the views by the numbers in their names.")
    return (flats - views[0]) / np.diff(views).mean()


def _between_thresholds(counts: Array) -> LazyArray:
    def read(box: Box) -> np.ndarray:
        above = counts[(slice(box[0].start, box[0].stop + 1), *box[1:])].astype(np.float32)
        above[:-1] -= above[1:].copy()
        return above[: box[0].stop - box[0].start]

    return LazyArray(counts.shape, read)


def channels_from(facts: dict, count: int) -> Channels:
    edges = in_kev(facts["bin_edges"]) if "bin_edges" in facts else None
    if edges is not None and len(edges) != count + 1:
        raise InputError(f"{count} channels need {count + 1} bin edges, but {len(edges)} are listed. Check the list.")
    if "energies" in facts:
        if len(facts["energies"].values) != count:
            raise InputError(f"The data have {count} channels but {len(facts['energies'].values)} energies are listed.")
        return Channels.from_energies(in_kev(facts["energies"]), edges)
    if edges is not None:
        return Channels.from_edges(edges)
    if "energy_start_kev" in facts or "energy_step_kev" in facts:
        if "energy_start_kev" not in facts or "energy_step_kev" not in facts:
            raise InputError("Equal bins need both the first energy and the energy step. Give the other too.")
        return Channels.from_energies(facts["energy_start_kev"] + facts["energy_step_kev"] * np.arange(count))
    labels = facts.get("labels", ())
    return Channels(tuple(labels)) if len(labels) == count else Channels.uncalibrated(count)


def _contrasts(text: str) -> Any:
    names = tuple(text.casefold().replace(",", " ").replace(":", " ").split())
    if not set(names) <= set(QUANTITIES[1:]) or len(set(names)) != len(names):
        raise InputError(
            f"The contrasts {text!r} are not understood. Name each once, from {', '.join(QUANTITIES[1:])}."
        )
    return names


def _stepping(facts: dict, steps: int, notes: list[str]) -> Stepping:
    if "step_positions" in facts:
        return Stepping(facts["step_positions"].values)
    if not ALTERNATIVES[2] & set(facts):
        notes.append("The steps were taken to cover one period, end point excluded.")
    return Stepping.regular(steps, facts.get("periods", 1.0), facts.get("end_included", False))


def _interferometer(facts: dict) -> Interferometer | None:
    if not set(CONSTANTS) & set(facts):
        return None
    if lacking := [name for name in CONSTANTS if name not in facts]:
        raise InputError(f"The interferometer lacks {' and '.join(lacking)}. Give all of its constants, or none.")
    period, g1_g2, g1_sample = (facts[name] for name in CONSTANTS)
    return Interferometer(period, g1_g2, g1_sample, facts.get("g0_g1_mm"), facts.get("energy_kev"))
