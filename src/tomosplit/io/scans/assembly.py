"""Join what a file holds and what the user says into a scan, or list what is still missing."""

from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from ...data import Geometry, Interferometer, Quantity, Scan, Stepping
from ...description import ANGLE_SETTINGS, CHANNEL_SETTINGS, ENERGY_SETTINGS, STEP_SETTINGS, Description
from ...errors import InputError
from ..text.lists import in_degrees
from .axes import FIRST_AXES, infer_axes, parse_axes, views_per_chunk
from .channels import arrange, labelled_channels, rearranged
from .contents import Contents, Frames
from .facts import FROM_NAMES, Facts, with_equipment
from .references import at_one_exposure, exposed, gathered
from .thresholds import ceiling

QUANTITIES = get_args(Quantity)
GRATING_CONSTANTS = ("g2_period_um", "g1_g2_mm", "g1_sample_mm")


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

    def requests(self) -> list[str]:
        """What is missing, with the command's option for each."""
        options = {item.name: f"--{item.option}" for item in Description.settings()}
        options["cumulative"] += " or --no-cumulative"
        return [f"{request} ({options[name]})." for name, request in self.missing.items()]

    def require(self) -> Scan:
        if self.scan is None:
            requests = " ".join(self.requests())
            if "angles" in self.missing and not self.contents.flats:
                requests += " Reconstructed slices need none of these: use measure, or denoise --reconstructed."
            raise InputError(self.conflict or f"{self.contents.path.name} does not say everything. {requests}")
        return self.scan


def assemble(contents: Contents, description: Description, facts: Facts) -> Survey:
    """The scan has the channels that its file states, and is not read yet."""
    survey, notes = Survey(contents, description), list(contents.notes)
    if contents.data is None:
        survey.missing["dataset"] = f"Choose a dataset from {contents.name_datasets()}"
        return survey
    if facts.get("reconstructed", contents.is_reconstructed and "theta" not in facts.get("axes", "")):
        survey.conflict = (
            f"{contents.path.name} holds reconstructed slices, not projections. "
            "Use tomosplit measure, or tomosplit denoise --reconstructed."
        )
        return survey
    if not {"quantity", "contrasts"} & set(facts) and (contents.flats or contents.data.values.dtype.kind in "iu"):
        facts = facts | {"quantity": "counts"}
        notes.append("The values were taken as counts.")
    survey.axes = _find_axes(contents.data, facts)
    survey.missing = _missing(contents, survey.axes or (), facts)
    if survey.axes and not survey.missing:
        survey.scan = _scan(contents, contents.data, survey.axes, facts, notes)
    return survey


def _missing(contents: Contents, axes: tuple[str, ...], facts: Facts) -> dict[str, str]:
    missing = {}
    if contents.data and not {"theta", "x"} <= set(axes):
        missing["axes"] = f"Name the axes of the array {contents.data.shape}, as in energy,theta,y,x"
    if "contrast" in axes and "contrasts" not in facts:
        missing["contrasts"] = "List the kinds of data along the contrast axis"
    elif not {"quantity", "contrasts"} & set(facts):
        missing["quantity"] = "Say whether the values are counts, transmission or line integrals"
    if not ANGLE_SETTINGS & set(facts):
        missing["angles"] = "Give the angles, the angle step or the total rotation"
        if contents.angles_in_names is not None:
            missing["angles"] += f". If the files' names hold them, give the word {FROM_NAMES}"
    if "source_axis_mm" not in facts and facts.get("beam") != "parallel":
        missing["beam"] = "Say that the beam is parallel, or give the pixel size and both distances"
    return missing


def _find_axes(frames: Frames, facts: Facts) -> tuple[str, ...] | None:
    if "axes" in facts:
        return parse_axes(facts["axes"], frames.shape)
    lists = {"angles": "theta", "bin_edges": "energy", "energies": "energy", "step_positions": "step"}
    lengths = {axis: len(facts[name].values) - (name == "bin_edges") for name, axis in lists.items() if name in facts}
    implying = {
        "contrast": {"contrasts"},
        "step": STEP_SETTINGS | set(GRATING_CONSTANTS),
        "energy": ENERGY_SETTINGS | CHANNEL_SETTINGS,
    }
    return infer_axes(frames, lengths, next((axis for axis, names in implying.items() if names & set(facts)), None))


def _scan(contents: Contents, frames: Frames, axes: tuple[str, ...], facts: Facts, notes: list[str]) -> Scan:
    first = next((name for name in axes if name in FIRST_AXES), "energy")
    views = exposed(frames, axes, contents.path)
    flat, dark = (gathered(sets, frames, axes, contents.path) for sets in (contents.flats, contents.darks))
    count, length, rows, columns = views.values.shape
    lengths: dict[str, Any] = {name: facts.get(name) for name in ("pixel_mm", "source_axis_mm", "axis_detector_mm")}
    angles = _angles(contents, frames.numbers.get(axes.index("theta")), length, facts, notes)
    stepping = _stepping(facts, count, notes) if first == "step" else None
    scan = Scan(
        views.values,
        Geometry(angles, rows, columns, axis_offset=contents.axis_offset, **lengths),
        labelled_channels(contents.labels, count if first == "energy" else 1),
        _quantity(facts, first),
        flat=flat and flat.values,
        dark=dark and dark.values,
        flat_views=flat and flat.taken_at,
        stepping=stepping,
        interferometer=_interferometer(facts, contents.energy_kev),
        name=contents.path.absolute().stem,
        notes=tuple(notes),
        views_per_chunk=views_per_chunk(frames, axes),
        masked=_mask(contents.masked, axes, (rows, columns)),
        # A cut-off that the type cannot hold is never met.
        saturation=contents.saturation if (contents.saturation or 0) <= ceiling(views.values, None) else None,
    )
    scan = at_one_exposure(scan, views, flat, dark)
    if first != "energy":
        return scan
    scan = _with_stated_equipment(scan, contents)
    # The user's energies come later, once the channels are in the order that they are meant for.
    stated = {name: facts[name] for name in ENERGY_SETTINGS & set(facts) if facts[name] is contents.stated.get(name)}
    if stated and len(contents.labels) == count:
        stated["channel_names"] = contents.labels
    return rearranged(scan, arrange(scan.channels, stated))


def _with_stated_equipment(scan: Scan, contents: Contents) -> Scan:
    """The scan can be reconstructed without any of it, so what is not understood is left out."""
    for name in ("voltage_kv", "tube_filters", "sensor", "sensor_mm"):
        try:
            scan = with_equipment(scan, {name: contents.stated[name]}) if name in contents.stated else scan
        except InputError as error:
            scan = replace(scan, notes=(*scan.notes, f"The file's {name} was not used. {error}"))
    return scan


def _mask(masked: np.ndarray | None, axes: tuple[str, ...], frame: tuple[int, int]) -> np.ndarray | None:
    """A file's mask lies along its last two axes, whatever they are said to be."""
    if masked is None or not masked.any():
        return None
    masked = masked.T if axes[-2:] == ("x", "y") else masked
    return masked if masked.shape == frame else None


def _quantity(facts: Facts, first: str) -> Any:
    if "contrasts" in facts and (first == "contrast" or "quantity" not in facts):
        contrasts = parse_contrasts(facts["contrasts"])
        if first != "contrast" and len(contrasts) > 1:
            raise InputError("Several contrasts need an axis for them, or a file each. Check the axes.")
        return contrasts if first == "contrast" else contrasts[0]
    if facts["quantity"] not in QUANTITIES:
        raise InputError(f"The kind of data {facts['quantity']!r} is unknown. Use one of {', '.join(QUANTITIES)}.")
    if first == "step" and facts["quantity"] != "counts":
        raise InputError("Phase steps must be counts. Check the kind of data and the axes.")
    return facts["quantity"]


def parse_contrasts(text: str) -> tuple[Any, ...]:
    names = tuple(text.casefold().replace(",", " ").replace(":", " ").split())
    if not names or not set(names) <= set(QUANTITIES[1:]) or len(set(names)) != len(names):
        raise InputError(
            f"The contrasts {text!r} are not understood. Name each once, from {', '.join(QUANTITIES[1:])}."
        )
    return names


def _angles(contents: Contents, numbers: np.ndarray | None, count: int, facts: Facts, notes: list[str]) -> np.ndarray:
    """`numbers` are those in the names of the views' files."""
    in_names = contents.angles_in_names
    if "angles" in facts:
        angles = in_degrees(facts["angles"], notes)
        # A list may go by angle while the files go by frame.
        if in_names is not None and len(angles) == len(in_names):
            is_same_set = np.allclose(np.sort(angles), np.sort(in_names), atol=0.01)
            return in_names if is_same_set and not np.allclose(angles, in_names, atol=0.01) else angles
        return angles
    if in_names is not None and np.any(np.diff(in_names) > 0) and np.sum(np.diff(in_names) < 0) > 1:
        raise InputError(
            "The files' names seem to hold angles that are not in order, so the views are not equally spaced. "
            f"Give each view's angle, or take them from the names (--angles {FROM_NAMES})."
        )
    if numbers is not None:
        _check_no_file_lacks(numbers, contents)
    if "angle_step_deg" in facts:
        return np.arange(count) * facts["angle_step_deg"]
    total, included = facts["total_rotation_deg"], facts.get("last_angle_included")
    if included is None:
        included = _is_round(total / max(count - 1, 1)) and not _is_round(total / count)
        notes.append(f"The last view was taken as {'at' if included else 'one step short of'} {total:g} degrees.")
    return np.linspace(0, total, count, endpoint=included)


def _is_round(step_deg: float) -> bool:
    """People set steps such as 0.25 degrees, so 721 views over 180 degrees include both ends."""
    return bool(np.isclose(step_deg, round(step_deg, 4), rtol=1e-9, atol=0))


def _check_no_file_lacks(numbers: np.ndarray, contents: Contents) -> None:
    """Flats and darks may have taken the numbers that the views skip."""
    others = [own for frames in (*contents.flats, *contents.darks) for own in frames.numbers.values()]
    shared = np.unique(np.concatenate([numbers, *(own for own in others if not np.isin(own, numbers).any())]))
    shared = shared[(shared >= numbers[0]) & (shared <= numbers[-1])]
    for steps in (np.diff(numbers), np.diff(shared)):
        if np.allclose(steps, steps.min()):
            return
    raise InputError(
        f"The files' numbers jump after {shared[np.argmax(steps)]:g}, so the views may not be equally spaced. "
        "Restore the missing file, or give each view's angle."
    )


def _stepping(facts: Facts, steps: int, notes: list[str]) -> Stepping:
    if "step_positions" in facts:
        return Stepping(facts["step_positions"].values)
    if not STEP_SETTINGS & set(facts):
        notes.append("The steps were taken to cover one period, end point excluded.")
    return Stepping.regular(steps, facts.get("periods", 1.0), facts.get("end_included", False))


def _interferometer(facts: Facts, energy_kev: float | None) -> Interferometer | None:
    if not set(GRATING_CONSTANTS) & set(facts):
        return None
    if lacking := [name for name in GRATING_CONSTANTS if name not in facts]:
        raise InputError(f"The interferometer lacks {' and '.join(lacking)}. Give all of its constants, or none.")
    period, g1_g2, g1_sample = (facts[name] for name in GRATING_CONSTANTS)
    return Interferometer(period, g1_g2, g1_sample, facts.get("g0_g1_mm"), energy_kev)
