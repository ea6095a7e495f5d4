"""Absolute values for a sample in a bath, and the electron density that follows from delta."""

from collections.abc import Mapping
from dataclasses import replace

from ..data import Result, Scan, Volume
from ..data.grating import electrons_per_delta
from ..errors import InputError
from ..materials import Material
from ..recipe import Recipe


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
    energy, offsets = _energy_kev(scan, result.recipe), {}
    calibrated = "delta" in result.plain and scan.interferometer is not None
    if result.recipe.bath and energy:
        bath = Material.parse(result.recipe.bath)
        if calibrated:
            offsets["delta"] = bath.electron_density() / electrons_per_delta(energy)
        if scan.geometry.pixel_mm:
            offsets["attenuation"] = float(bath.attenuation(energy))

    def derived(volumes: Mapping[str, Volume], offsets: Mapping[str, float]) -> dict[str, Volume]:
        found = {name: v.rescaled(offset=offsets[name]) if name in offsets else v for name, v in volumes.items()}
        if calibrated and energy and volumes:
            found["electron_density"] = found["delta"].rescaled(electrons_per_delta(energy), unit="1/nm^3")
        return found

    plain, denoised = derived(result.plain, offsets), derived(result.denoised, offsets)
    diagnostics = {name: {**found, "bath": offsets.get(name, 0.0)} for name, found in result.diagnostics.items()}
    return replace(
        result, plain=plain, denoised=denoised, difference=derived(result.difference, {}), diagnostics=diagnostics
    )
