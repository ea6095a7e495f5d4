"""Energies, and the scale of an uncalibrated delta, from materials that are known to be in the sample."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..data import Channels, Result, Roi
from ..data.grating import electrons_per_delta
from ..errors import InputError
from ..physics.elements import edge_lines
from ..physics.materials import Material
from .derived import BATH_NEEDS_ENERGY, derived_at, energy_of, has_constants
from .edges import find_edges
from .measuring import marked_channels


def calibrate_channels(channels: Channels, spectra: Mapping[str, np.ndarray]) -> Channels:
    """Energies from the K edges of known elements. `spectra` has a spectrum with each one as its main edge.

    Two elements give equal bins from scratch. One can only shift a calibration that is already there.
    """
    known = channels.energies_kev is not None
    if len(spectra) < (1 if known else 2):
        raise InputError("Uncalibrated channels need the edges of two elements, each in an ROI of its own.")
    # An uncalibrated axis starts from a typical range, which only shapes the smooth background.
    guess = channels if known else replace(channels, energies_kev=np.linspace(20, 80, len(channels)))
    tabulated = {line.element.casefold(): line.energy_kev for line in edge_lines() if line.level == "K"}
    true, found = [], []
    for element, spectrum in spectra.items():
        if element.casefold() not in tabulated:
            raise InputError(f"{element!r} is no element's symbol. Name each ROI after its element, such as I or Ba.")
        if not (edges := find_edges(guess, spectrum)):
            raise InputError(f"The spectrum for {element} shows no edge. Choose an ROI with more of it.")
        true.append(tabulated[element.casefold()])
        found.append(max(edges, key=lambda edge: edge.jump).energy_kev)
    if len(true) > 1 and (np.diff(np.array(found)[np.argsort(true)]) < np.ptp(guess.bounds_kev(), axis=1).min()).any():
        raise InputError("The edges found are not in the order of these elements' edges. Check which ROI holds which.")
    gain, offset = np.polyfit(found, true, 1) if len(true) > 1 else (1.0, true[0] - found[0])
    edges_kev = None if guess.edges_kev is None else gain * guess.edges_kev + offset
    return replace(Channels.from_energies(gain * guess.positions + offset, edges_kev), open_beam=channels.open_beam)


def electrons_per_unit(delta: float, material: str, bath: str | None = None) -> float:
    """Electrons per nm3 for each unit of delta, if `material` reads this. With a `bath`, delta is relative to it."""
    electrons = Material.parse(material).electron_density() - (Material.parse(bath).electron_density() if bath else 0)
    if not electrons * delta > 0:
        raise InputError(f"A delta of {delta:.3g} cannot be {material}'s. Check the ROI, the bath and the phase sign.")
    return electrons / delta


def effective_energy(delta: float, material: str, bath: str | None = None) -> float:
    """The energy in keV at which `material` has this delta. With a `bath`, delta is relative to the bath's."""
    return float(np.sqrt(electrons_per_unit(delta, material, bath) / electrons_per_delta(1.0)))


def calibrating_setting(result: Result, roi: Roi, material: str, bath: str | None = None) -> dict[str, float]:
    """The setting with which an ROI of the plain reconstruction has the electron density of a known material.

    It is `energy_kev` if the interferometer's constants are known, and else `density_scale`.
    """
    result.require_fbp("Calibrations on a known material")
    volume, derived = result.plain.get("delta"), result.diagnostics.get("delta", {})
    if volume is None:
        raise InputError("Calibrating on a known material needs delta, from a grating scan.")
    box, mask = roi.mask_in(volume)
    if not mask.any():
        raise InputError(f"{roi.name} holds no voxel. Draw it inside the known material.")
    if cause := marked_channels(volume, box, mask)[0]:
        raise InputError(f"Delta is unreliable in {roi.name} ({cause}). Calibrate on an ROI elsewhere.")
    delta = (float(volume.statistics(box, mask)[0][0]) - derived.get("bath", 0)) / derived.get("factor", 1)
    if has_constants(result):
        return {"energy_kev": effective_energy(delta, material, result.recipe.bath or bath)}
    return {"density_scale": electrons_per_unit(delta, material, result.recipe.bath or bath)}


def calibrated_on(
    result: Result, roi: Roi, material: str, bath: str | None = None, energy_kev: float | None = None
) -> Result:
    """The result with the electron density that makes an ROI this material, and the bath's values added.

    Without the interferometer's constants, delta itself and the bath need the effective `energy_kev` too.
    """
    settings = {"energy_kev": energy_kev or energy_of(result)} | calibrating_setting(result, roi, material, bath)
    recipe = result.recipe.changed(**settings, bath=result.recipe.bath or bath)
    if recipe.bath and not recipe.energy_kev:
        raise InputError(BATH_NEEDS_ENERGY)
    return derived_at(replace(result, recipe=recipe), recipe.energy_kev, has_constants(result))
