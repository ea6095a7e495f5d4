"""Absolute values for a sample in a bath, and the electron density that follows from delta."""

from collections.abc import Mapping
from dataclasses import replace

from ..data import Result, Scan, Volume
from ..data.grating import electrons_per_delta
from ..errors import InputError
from ..physics.materials import Material
from ..recipe import Recipe

# The only settings that act after denoising.
DERIVING = {"bath", "energy_kev"}
RELATIVE = "Values are relative to what surrounds the sample. If that is not air, set the bath."


def _energy_kev(scan: Scan, recipe: Recipe) -> float | None:
    return recipe.energy_kev or (scan.interferometer.energy_kev if scan.interferometer else None)


def check_bath(scan: Scan, recipe: Recipe) -> None:
    if not recipe.bath:
        return
    Material.parse(recipe.bath)
    if len(scan.channels) > 1:
        raise InputError("A bath's values are added at one energy, and this scan has several. Leave the bath out.")
    if not _energy_kev(scan, recipe):
        raise InputError("The bath's values depend on the effective energy, which is unknown. Give the energy.")


def with_derived(result: Result, scan: Scan) -> Result:
    """By the result's recipe. What an earlier call derived is replaced."""
    energy, offsets = _energy_kev(scan, result.recipe), dict.fromkeys(result.diagnostics, 0.0)
    calibrated = "delta" in result.plain and scan.interferometer is not None
    if result.recipe.bath and energy:
        bath = Material.parse(result.recipe.bath)
        if calibrated:
            offsets["delta"] = bath.electron_density() / electrons_per_delta(energy)
        if scan.geometry.pixel_mm and "attenuation" in offsets:
            offsets["attenuation"] = float(bath.attenuation(energy))
    shifts = {name: offset - result.diagnostics[name].get("bath", 0.0) for name, offset in offsets.items()}

    def derived(volumes: Mapping[str, Volume], shifts: Mapping[str, float]) -> dict[str, Volume]:
        found = {name: volumes[name] for name in offsets if name in volumes}
        found |= {name: found[name].rescaled(offset=shifts[name]) for name in found if shifts.get(name)}
        if calibrated and energy and volumes:
            found["electron_density"] = found["delta"].rescaled(electrons_per_delta(energy), unit="1/nm^3")
        return found

    notes = [note for note in result.notes if note != RELATIVE] + [RELATIVE] * (calibrated and not offsets["delta"])
    return replace(
        result,
        plain=derived(result.plain, shifts),
        denoised=derived(result.denoised, shifts),
        difference=derived(result.difference, {}),
        diagnostics={name: {**found, "bath": offsets[name]} for name, found in result.diagnostics.items()},
        notes=tuple(notes),
    )
