"""Absolute values for a sample in a bath, and the electron density that follows from delta."""

from collections.abc import Mapping
from dataclasses import replace

from ..data import Result, Scan, Volume
from ..data.grating import electrons_per_delta
from ..errors import InputError
from ..physics.materials import Material
from ..recipe import Recipe

# The only settings that act after denoising.
DERIVING = {"bath", "energy_kev", "density_scale"}
RELATIVE = "Values are relative to what surrounds the sample. If that is not air, set the bath."
BATH_NEEDS_ENERGY = "The bath's values depend on the effective energy, which is unknown. Give the energy."


def _energy_kev(scan: Scan, recipe: Recipe) -> float | None:
    return recipe.energy_kev or (scan.interferometer.energy_kev if scan.interferometer else None)


def check_bath(scan: Scan, recipe: Recipe) -> None:
    if not recipe.bath:
        return
    Material.parse(recipe.bath)
    if len(scan.channels) > 1:
        raise InputError("A bath's values are added at one energy, and this scan has several. Leave the bath out.")
    if not _energy_kev(scan, recipe):
        raise InputError(BATH_NEEDS_ENERGY)


def with_derived(result: Result, scan: Scan) -> Result:
    """By the result's recipe. What an earlier call derived is replaced."""
    return derived_at(result, _energy_kev(scan, result.recipe), scan.interferometer is not None)


def derived_at(result: Result, energy_kev: float | None, has_constants: bool) -> Result:
    """Each contrast becomes `factor` times what was reconstructed plus `bath`, as its diagnostics then say.

    Without the interferometer's constants, the recipe's `density_scale` gives the electron density, and with an
    energy also delta.
    """
    recipe, has_delta = result.recipe, "delta" in result.plain
    scale = None if has_constants else recipe.density_scale
    per_delta = electrons_per_delta(energy_kev) if energy_kev and (has_constants or scale) else scale
    factors, offsets = dict.fromkeys(result.diagnostics, 1.0), dict.fromkeys(result.diagnostics, 0.0)
    if has_delta and scale and per_delta:
        factors["delta"] = scale / per_delta
    if recipe.bath and energy_kev:
        bath = Material.parse(recipe.bath)
        if has_delta and per_delta:
            offsets["delta"] = bath.electron_density() / per_delta
        if "attenuation" in offsets and result.plain["attenuation"].voxel_mm:
            offsets["attenuation"] = float(bath.attenuation(energy_kev))
    gains = {name: factor / result.diagnostics[name].get("factor", 1.0) for name, factor in factors.items()}
    shifts = {name: offsets[name] - gain * result.diagnostics[name].get("bath", 0.0) for name, gain in gains.items()}

    def derived(volumes: Mapping[str, Volume], shifts: Mapping[str, float]) -> dict[str, Volume]:
        found = {name: volumes[name] for name in offsets if name in volumes}
        for name, volume in found.items():
            if gains[name] != 1 or shifts.get(name):
                found[name] = volume.rescaled(gains[name], shifts.get(name, 0.0))
        if "delta" in found:
            found["delta"] = replace(
                found["delta"], unit="1" if has_constants or (scale and energy_kev) else "uncalibrated"
            )
            if per_delta:
                found["electron_density"] = found["delta"].rescaled(per_delta, unit="1/nm^3")
        return found

    diagnostics = {}
    for name, own in result.diagnostics.items():
        sizes = {key: [gains[name] * size for size in own[key]] for key in ("noise", "error") if key in own}
        diagnostics[name] = {**own, **sizes, "bath": offsets[name]}
    if has_delta:
        diagnostics["delta"] |= {"factor": factors["delta"], "has_constants": has_constants, "energy_kev": energy_kev}
    is_relative = has_delta and bool(has_constants or scale) and not offsets["delta"]
    return replace(
        result,
        plain=derived(result.plain, shifts),
        denoised=derived(result.denoised, shifts),
        difference=derived(result.difference, {}),
        uncertainty=derived(result.uncertainty, {}),
        diagnostics=diagnostics,
        notes=(*(note for note in result.notes if note != RELATIVE), *[RELATIVE] * is_relative),
    )


def has_constants(result: Result) -> bool:
    """Whether its delta was calibrated by the interferometer's constants, and not by a known material."""
    return "delta" in result and result.diagnostics.get("delta", {}).get("has_constants", result["delta"].unit == "1")


def energy_of(result: Result) -> float | None:
    """The effective energy in keV that a grating result's values were derived at."""
    return result.recipe.energy_kev or result.diagnostics.get("delta", {}).get("energy_kev")
