"""What a user says about a file that cannot say it itself. It can be kept in a TOML file beside the data."""

import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from .errors import InputError, check_version
from .recipe import Settings, setting

DESCRIPTION_VERSION = 1
SUFFIX = ".tomosplit.toml"
# A list of numbers, the same as typed text, or the name of a file or dataset that holds it.
Numbers = str | tuple[float, ...] | None
ENERGY_SETTINGS = {"energies", "bin_edges", "energy_start_kev", "energy_step_kev"}
ANGLE_SETTINGS = {"angles", "angle_step_deg", "total_rotation_deg"}
STEP_SETTINGS = {"periods", "end_included", "step_positions"}
CHANNEL_SETTINGS = {"channel_order", "channel_names"}
# Saying one of these replaces whichever of them was said before.
ALTERNATIVES = (ENERGY_SETTINGS, ANGLE_SETTINGS, STEP_SETTINGS, {"quantity", "contrasts"})


def overridden(older: dict, newer: dict) -> dict:
    replaced = {name for group in ALTERNATIVES if group & set(newer) for name in group}
    return {name: value for name, value in older.items() if name not in replaced} | newer


class Description(Settings):
    """None means "as the file says". Anything else overrides the file."""

    dataset: str | None = setting(None, "layout", "Dataset", "The HDF5 dataset, MATLAB variable or Zarr array to read.")
    axes: str | None = setting(
        None, "layout", "Axes", "The array's axes in order, from energy, step, contrast, theta, y and x."
    )
    quantity: (
        Literal["counts", "transmission", "line_integral", "differential_phase", "visibility_ratio", "dark_field"]
        | None
    ) = setting(
        None, "layout", "Values", "What the values are. line_integral and dark_field are -log of the two ratios."
    )
    contrasts: str | None = setting(
        None,
        "layout",
        "Contrasts",
        "What each file, or each entry of a contrast axis, is: transmission,differential_phase.",
    )
    flat: str | None = setting(None, "layout", "Flat field", "A file, folder or dataset with the open beam.")
    dark: str | None = setting(None, "layout", "Dark field", "A file, folder or dataset with the dark frames.")
    cumulative: bool | None = setting(
        None,
        "layout",
        "Counts above each threshold",
        "Each channel counts all photons above its threshold, so subtract the next.",
    )

    energies: Numbers = setting(None, "energy", "Energies", "Bin centres in keV: a list, or a file or dataset.")
    bin_edges: Numbers = setting(None, "energy", "Bin edges", "Edges in keV, one more than there are channels.")
    energy_start_kev: float | None = setting(
        None, "energy", "First energy", "The first bin's centre in keV, for equal bins.", "energy-start", ge=0
    )
    energy_step_kev: float | None = setting(
        None, "energy", "Energy step", "The width of equal bins in keV.", "energy-step", gt=0
    )
    channel_order: str | None = setting(
        None, "channels", "Channel order", "The channels to keep in their new order, such as 2,0,1. Energies follow it."
    )
    channel_names: str | tuple[str, ...] | None = setting(
        None, "channels", "Channel names", "A name for each channel in that order, such as low,high."
    )

    angles: Numbers = setting(
        None, "geometry", "Angles", "One angle per view in degrees: a list, a file, a dataset, or the word names."
    )
    angle_step_deg: float | None = setting(
        None, "geometry", "Angle step", "Degrees between equally spaced views, starting at 0.", "angle-step"
    )
    total_rotation_deg: float | None = setting(
        None, "geometry", "Total rotation", "Degrees that equally spaced views cover, such as 360.", "total-rotation"
    )
    last_angle_included: bool | None = setting(
        None,
        "geometry",
        "Last angle included",
        "The last view is at the total rotation. Default: if the step is round.",
    )
    beam: Literal["parallel", "divergent"] | None = setting(
        None, "geometry", "Beam", "parallel needs no distances. Giving the distances implies a fan or cone."
    )
    pixel_mm: float | None = setting(None, "geometry", "Pixel size", "The detector's pitch in mm.", "pixel-size", gt=0)
    source_axis_mm: float | None = setting(
        None, "geometry", "Source to axis", "From the source to the rotation axis in mm.", "source-axis", gt=0
    )
    axis_detector_mm: float | None = setting(
        None, "geometry", "Axis to detector", "From the rotation axis to the detector in mm.", "axis-detector", ge=0
    )

    voltage_kv: str | float | tuple[float, ...] | None = setting(
        None,
        "equipment",
        "Tube voltage",
        "In kV. A list, such as 50,80, if each channel is a scan of its own.",
        "voltage",
    )
    tube_filters: str | None = setting(
        None,
        "equipment",
        "Tube filters",
        "Materials and mm, such as Al:2,Cu:0.1, or none. Semicolons part the voltages.",
    )
    sensor: str | None = setting(None, "equipment", "Sensor", "CdTe, CZT, GaAs or Si, or the scintillator CsI or GOS.")
    sensor_mm: float | None = setting(
        None, "equipment", "Sensor thickness", "In mm.", "sensor-thickness", ge=0.001, le=100
    )

    periods: float | None = setting(
        None, "stepping", "Periods", "Grating periods that the steps cover. Default: 1.", gt=0
    )
    end_included: bool | None = setting(
        None, "stepping", "End included", "The last step repeats the first one's phase. Default: no."
    )
    step_positions: Numbers = setting(None, "stepping", "Step positions", "Unequal steps, in grating periods.")
    g2_period_um: float | None = setting(None, "stepping", "G2 period", "In micrometres.", "g2-period", gt=0)
    g1_g2_mm: float | None = setting(None, "stepping", "G1 to G2", "The distance in mm.", "g1-g2", gt=0)
    g1_sample_mm: float | None = setting(
        None, "stepping", "G1 to sample", "In mm, negative for a sample in front of G1.", "g1-sample"
    )
    g0_g1_mm: float | None = setting(
        None, "stepping", "G0 to G1", "In mm, needed for a sample in front of G1.", "g0-g1", gt=0
    )

    reconstructed: bool | None = setting(
        None, "stack", "Reconstructed", "The data are slices that were reconstructed elsewhere, not projections."
    )
    factor: float | None = setting(
        None, "stack", "Factor to 1/cm", "For slices: what their values are multiplied by to give 1/cm.", gt=0
    )
    voxel_mm: float | None = setting(
        None, "stack", "Voxel size", "For slices: the voxel's edge in mm, if not the file's.", "voxel-size", gt=0
    )

    def given(self) -> dict:
        return self.model_dump(exclude_none=True)

    def overridden(self, newer: Self) -> Self:
        return type(self)().changed(**overridden(self.given(), newer.given()))

    def to_toml(self) -> str:
        import tomli_w

        return tomli_w.dumps({"version": DESCRIPTION_VERSION, **self.given()})

    @classmethod
    def from_toml(cls, text: str, name: str) -> Self:
        try:
            fields = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"{name} is not valid TOML ({error}). Put text in quotes, and use decimal points."
            ) from None
        check_version(name, fields.pop("version", DESCRIPTION_VERSION), DESCRIPTION_VERSION)
        settings = {key.lower().replace("-", "_"): value for key, value in fields.items()}
        if len(settings) < len(fields):
            raise InputError(f"{name} has one setting twice, in different spellings. Remove one.")
        for item in cls.settings():
            value = settings.get(item.name)
            if item.choices and isinstance(value, str):
                settings[item.name] = value.strip().lower()
            elif isinstance(value, bool) and item.kind is not bool:
                raise InputError(f"{item.name} in {name} is {str(value).lower()}, and needs a value. Correct it.")
        return cls().changed(**settings)


def sidecar_path(paths: Sequence[Path]) -> Path:
    """Where the description of these files is kept: beside the first, under its whole name."""
    first = Path(os.path.abspath(paths[0]))  # noqa: PTH100  (it resolves .. but no links)
    return first.with_name(first.name + SUFFIX)
