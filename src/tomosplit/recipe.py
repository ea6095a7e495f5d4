"""Every setting of a run, written once. Command options, dock forms and the settings page derive from it."""

import json
import types
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .errors import InputError, check_version
from .methods import METHODS

RECIPE_VERSION = 1
RANGE = r"^ *\d{0,9} *: *\d{0,9} *$"

Filter = Literal["ram-lak", "shepp-logan", "cosine", "hann"]
if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[tuple(METHODS)]
Strategy = Literal["X:1", "1:X"]
Preset = Literal["quick", "standard", "thorough"]


def setting(default: Any, group: str, title: str, description: str, option: str | None = None, **bounds: Any) -> Any:
    """A field with its label and help text. `option` is its name on the command line, where that differs."""
    extra: dict[str, Any] = {"group": group, "option": option}
    return Field(default, title=title, description=description, json_schema_extra=extra, **bounds)


@dataclass(frozen=True)
class Setting:
    """One field as a front end needs it. `kind` is bool, int, float, str, or tuple for a list of numbers."""

    name: str
    option: str
    group: str
    title: str
    description: str
    default: Any
    kind: type
    choices: tuple[str, ...]
    optional: bool


class Settings(BaseModel):
    """Frozen, validated settings that can list themselves."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def changed(self, **changes: Any) -> Self:
        """A validated copy."""
        try:
            return self.model_validate(dict(self) | changes)
        except ValidationError as error:
            problems = [f"{item['loc'][0]} = {item['input']!r:.60}: {item['msg']}" for item in error.errors()]
            raise InputError(f"Invalid setting {'; '.join(problems[:3])}. Correct it or leave it out.") from None

    @classmethod
    def settings(cls, *groups: str) -> list[Setting]:
        """The fields of some groups, or all of them."""
        found = []
        for name, field in cls.model_fields.items():
            extra = typing.cast(dict[str, Any], field.json_schema_extra)
            union = typing.get_origin(field.annotation) in (typing.Union, types.UnionType)
            annotation: Any = typing.get_args(field.annotation)[0] if union else field.annotation
            choices = typing.get_args(annotation) if typing.get_origin(annotation) is Literal else ()
            kind = str if choices else typing.get_origin(annotation) or annotation
            option = extra["option"] or name.replace("_", "-")
            texts = extra["group"], field.title or name, field.description or ""
            found.append(Setting(name, option, *texts, field.default, kind, choices, field.default is None))
        return [item for item in found if not groups or item.group in groups]


class Recipe(Settings):
    """What the user asks for. None means "choose from the data", and what was chosen is in a result's `fitted`."""

    channel_range: str | None = setting(
        None, "selection", "Channels", "start:stop, counted from 0 and without the stop.", "channels", pattern=RANGE
    )
    channel_binning: int = setting(1, "selection", "Bin channels", "Channels per bin.", "bin-channels", ge=1, le=8192)
    row_range: str | None = setting(None, "selection", "Rows", "start:stop, in detector rows.", "rows", pattern=RANGE)
    column_range: str | None = setting(
        None, "selection", "Columns", "start:stop, in detector columns.", "columns", pattern=RANGE
    )
    pixel_binning: int = setting(1, "selection", "Bin pixels", "Pixels a side in each bin.", "bin-pixels", ge=1, le=64)

    size: int | None = setting(
        None, "grid", "Size", "Voxels across x and y. Default: all that the detector saw.", ge=1, le=16384
    )
    voxel_size_mm: float | None = setting(
        None, "grid", "Voxel size", "Voxel edge in mm. Default: the pixel pitch at the axis.", "voxel-size", gt=0
    )
    filter: Filter = setting("ram-lak", "grid", "Filter", "Reconstruction filter, from sharpest to smoothest.")
    cutoff: float = setting(1.0, "grid", "Cut-off", "The filter's cut-off as a fraction of Nyquist.", gt=0, le=1)

    axis_offset: float | None = setting(
        None, "axis", "Axis offset", "Columns from the detector's middle to the axis. Default: the file's, or found."
    )
    reverse_rotation: bool | None = setting(
        None, "axis", "Reverse rotation", "Negate the angles. Default: found from the data for fan and cone beams."
    )
    corrections: bool = setting(True, "corrections", "Corrections", "Correct detector faults where the data show them.")
    bad_pixels: bool | None = setting(None, "corrections", "Bad pixels", "Fill dead, hot and erratic pixels, and gaps.")
    blank_views: bool | None = setting(None, "corrections", "Blank views", "Leave out views without beam or sample.")
    wide_pixels: bool | None = setting(None, "corrections", "Wide pixels", "Spread the wide pixels at chip edges.")
    zingers: bool | None = setting(None, "corrections", "Zingers", "Remove bright spots that last one frame.")
    flat_noise: bool | None = setting(None, "corrections", "Flat noise", "Take photon noise out of a spectral flat.")
    beam_drift: bool | None = setting(
        None, "corrections", "Beam level", "Scale each view by the free beam beside the sample."
    )
    flat_drift: bool | None = setting(None, "corrections", "Flat drift", "Interpolate flats taken before and after.")
    response: bool | None = setting(
        None, "corrections", "Detector response", "Undo tails, escape peaks, uneven thresholds and beam hardening."
    )
    lag: bool | None = setting(None, "corrections", "Lag", "Undo what each frame keeps of the one before.")
    rings: bool | None = setting(None, "corrections", "Rings", "Subtract each pixel's constant or drifting error.")
    wide_sample: bool | None = setting(
        None, "corrections", "Wide sample", "Continue a sample that is wider than the detector as a round one."
    )
    roll_deg: float | None = setting(
        None, "corrections", "Detector roll", "Degrees, from the columns towards the rows. Default: found.", "roll",
        ge=-20, le=20,
    )  # fmt: skip
    tilt_deg: float | None = setting(
        None, "corrections", "Axis tilt", "Degrees that the axis's top leans towards the source. Default: found.",
        "tilt", ge=-10, le=10,
    )  # fmt: skip
    checks: bool | None = setting(
        None, "corrections", "Checks", "Look for dead channels, starved rays and angles that the data contradict."
    )

    edge_elements: str | None = setting(
        None, "response", "Edge elements", "Those that the response's fit allows for, such as I,Gd. Default: found."
    )
    calibration: str | None = setting(
        None, "response", "Calibration", "A saved calibration, or a table of the measured response. Default: fitted."
    )

    phase_sign: Literal["positive", "negative"] | None = setting(
        None, "grating", "Phase sign", "Whether the phase rises with the derivative of projected delta. Default: found."
    )
    step_errors: bool | None = setting(None, "grating", "Step errors", "Fit each frame's true position and flux.")
    phase_drift: bool | None = setting(None, "grating", "Phase drift", "Remove each view's phase offset and ramp.")
    lost_phase: bool | None = setting(
        None, "grating", "Lost phase", "Unwrap the phase, and fill the rays that lost it at edges or by scattering."
    )
    edge_visibility: bool | None = setting(
        None, "grating", "Edges in dark field", "Interpolate the dark field where refraction takes visibility."
    )
    hardening_visibility: bool | None = setting(
        None, "grating", "Hardening in dark field", "Remove a weak dark field that only follows the attenuation."
    )
    patch: int | None = setting(
        None, "grating", "PPR patch", "Retrieve over an odd number of pixels a side. Default: 1, or 3 for ppr.",
        ge=1, le=31,
    )  # fmt: skip
    bath: str | None = setting(
        None, "grating", "Bath", "Add the bath's own values to get absolute ones: 'water', or 'formula@g/cm3'."
    )
    density_scale: float | None = setting(
        None, "grating", "Density scale", "Electrons per nm3 for each unit of a delta that is uncalibrated.",
        gt=0,
    )  # fmt: skip
    energy_kev: float | None = setting(
        None, "grating", "Energy", "Effective energy in keV. Default: the interferometer's.", "energy", gt=0
    )

    method: MethodName = setting("auto", "denoise", "Method", "auto is Noise2Inverse and rescans on a spectral basis.")
    preset: Preset = setting("standard", "denoise", "Preset", "How long to train.")
    device: str = setting(
        "auto", "device", "Device", "auto, cpu, or a torch GPU such as cuda, cuda:1 or mps.",
        pattern=r"^(auto|cpu|mps|(cuda|xpu)(:\d+)?)$",
    )  # fmt: skip
    seed: int = setting(0, "device", "Seed", "The same seed gives the same result on one machine.", ge=0, lt=2**31)

    splits: int | None = setting(
        None, "splits", "Splits", "Interleaved subsets of the views (K). Default: from the sampling.", ge=2, le=64
    )
    phase_splits: int | None = setting(
        None, "splits", "Phase splits", "K for delta, where it should differ from the other contrasts'.", ge=2, le=64
    )
    strategy: Strategy = setting("X:1", "splits", "Strategy", "X:1 predicts one split from the rest; 1:X the reverse.")

    components: int | None = setting(
        None, "training", "Components", "Spectral components. Default: as many as stand out from the noise.",
        ge=1, le=64,
    )  # fmt: skip
    rescans: bool = setting(
        True, "training", "Rescans", "After Noise2Inverse, train on simulated scans of its estimate, to undo blur too."
    )
    shrinkage: bool = setting(
        True, "training", "Shrinkage", "Take back as much of the network's change as held-out views ask for."
    )
    bias_correction: bool = setting(True, "training", "Bias correction", "Keep even regions' means at the FBP's.")
    inclusions: bool = setting(True, "training", "Inclusions", "Put back small inclusions that denoising lost.")
    steps: int | None = setting(
        None, "training", "Steps", "Training steps in all. Default: from the preset and the scan.", ge=0, le=10**8
    )
    epochs: float | None = setting(
        None, "training", "Epochs", "For block-unet, low2high and msd: passes over the data, instead of steps.",
        gt=0, le=10**4,
    )  # fmt: skip
    weight: float | None = setting(
        None, "classical", "Penalty weight", "For tv, joint-tv and sir, in units of the noise. Default: fitted.",
        gt=0, le=10**4,
    )  # fmt: skip
    iterations: int | None = setting(
        None, "classical", "Iterations", "For tv, joint-tv and sir. Default: from the preset.", ge=1, le=10**5
    )
    blur: float | None = setting(None, "classical", "Blur", "For gaussian: sigma in voxels. Default: 1.", gt=0, le=100)
    background: str | None = setting(
        None, "classical", "Background", "For bm3d: an even region as x,y,radius in voxels. Default: the splits.",
        pattern=r"^ *\d{1,6} *, *\d{1,6} *, *\d{1,6} *$",
    )  # fmt: skip
    model: str | None = setting(
        None, "model", "Model", "A saved model to apply instead of training. With steps above 0 it is fine-tuned."
    )

    def splits_for(self, differential: bool) -> int | None:
        return (differential and self.phase_splits) or self.splits

    def without(self, names: Iterable[str]) -> Self:
        """With these settings back at their defaults."""
        return self.changed(**{name: type(self).model_fields[name].default for name in names})

    def pinned(self, fitted: Mapping[str, Any]) -> Self:
        """With what a run chose for one scan as fixed settings, for another run on that same scan."""
        return self.changed(**{name: value for name, value in fitted.items() if name in type(self).model_fields})

    def for_another_scan(self) -> Self:
        """Without the axis, which is never in quite the same place twice."""
        return self.without(["axis_offset"])

    def with_corrections(self, on: bool) -> Self:
        """Each correction automatic or off, whatever a run chose before."""
        switches = self.settings("corrections") + [item for item in self.settings("grating") if item.kind is bool]
        return self.changed(**{item.name: None for item in switches} | {"corrections": on})

    def to_json(self) -> str:
        return json.dumps({"format": "tomosplit recipe", "version": RECIPE_VERSION, **self.model_dump()}, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            fields = dict(json.loads(text))
        except (ValueError, TypeError) as error:
            raise InputError(f"The recipe is not a JSON object ({error}). Save one from a run, and edit it.") from None
        fields.pop("format", None)
        check_version("The recipe", fields.pop("version", RECIPE_VERSION), RECIPE_VERSION)
        return cls().changed(**fields)
