"""Energies from materials that are known to be in the sample."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..data import Channels, Result, Roi
from ..data.grating import electrons_per_delta
from ..errors import InputError
from ..physics.elements import edge_lines
from ..physics.materials import Material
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


def effective_energy(delta: float, material: str, bath: str | None = None) -> float:
    """The energy in keV at which `material` has this delta. With a `bath`, delta is relative to the bath's."""
    electrons = Material.parse(material).electron_density() - (Material.parse(bath).electron_density() if bath else 0)
    if not electrons * delta > 0:
        raise InputError(f"A delta of {delta:.3g} cannot be {material}'s. Check the ROI, the bath and the phase sign.")
    return float(np.sqrt(electrons / (delta * electrons_per_delta(1.0))))


def energy_from_roi(result: Result, roi: Roi, material: str, bath: str | None = None) -> float:
    """The effective energy at which an ROI of a known material has its plain reconstruction's delta."""
    volume = result.plain.get("delta", result.get("delta"))
    if volume is None or volume.unit != "1":
        raise InputError("Calibrating the energy needs delta from a grating scan with its interferometer's constants.")
    box, mask = roi.mask_in(volume)
    if cause := marked_channels(volume, box, mask)[0]:
        raise InputError(f"Delta is unreliable in {roi.name} ({cause}). Calibrate on an ROI elsewhere.")
    delta = float(volume.statistics(box, mask)[0][0])
    return effective_energy(
        delta - result.diagnostics.get("delta", {}).get("bath", 0), material, result.recipe.bath or bath
    )
