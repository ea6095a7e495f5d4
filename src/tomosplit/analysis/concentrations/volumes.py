"""Volumes that follow from each voxel's concentrations c_m.

    monoenergetic     mu(E) = sum of c_m (mu / rho)_m(E),  HU = 1000 (mu / mu_water - 1)
    non-contrast      the same without the contrast agents
    electron density  n = sum of c_m x electrons per gram
    effective Z       (sum of each element's share of the electrons x Z^2.94)^(1 / 2.94)   (Mayneord 1937)

They use concentrations that may be negative. Clipping noise at zero would bias them, and fat is water less mineral.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...data import Channels, LazyArray, Result, Volume
from ...errors import InputError
from ...execution.progress import Progress, silent
from ...physics.materials import Material
from ..decomposition import Decomposition, computed_maps
from .choosing import decomposition_for
from .noise import spectral_volume, weighted_for

Z_POWER = 2.94
# A material is a contrast agent if it has an element heavier than zinc.
HEAVIEST_NATIVE = 30
# With under this share of water's electrons a voxel is air, and its effective Z is given as zero.
LEAST_ELECTRONS = 0.2
LOWEST_KEV, HIGHEST_KEV = 5.0, 500.0
WATER = Material("H2O")


def with_volumes(
    result: Result,
    materials: Sequence[str] | Decomposition = (),
    energies_kev: Sequence[float] | None = None,
    progress: Progress = silent,
) -> Result:
    """The result with the material maps and the derived volumes among its `maps`."""
    model = materials if isinstance(materials, Decomposition) else decomposition_for(result, materials)
    derived = derived_volumes(result, model, energies_kev, progress)
    return replace(result, maps={**result.maps, **material_maps(result, model, progress), **derived})


def material_maps(result: Result, decomposition: Decomposition, progress: Progress = silent) -> dict[str, Volume]:
    volume = spectral_volume(result)
    return computed_maps(weighted_for(decomposition, result).maps(volume), len(volume.channels), progress).by_channel()


def usual_kev(result: Result) -> float:
    """A round energy in the middle of the measured ones."""
    channels = spectral_volume(result).channels
    energies = result.fitted.get("detector", {}).get("effective_kev") or channels.energies_kev
    return 70.0 if energies is None else max(5 * round(float(np.mean(energies)) / 5), LOWEST_KEV)


def derived_volumes(
    result: Result,
    decomposition: Decomposition,
    energies_kev: Sequence[float] | None = None,
    progress: Progress = silent,
) -> dict[str, Volume]:
    """By name: images at each energy in 1/cm, in HU and without contrast agents, effective Z and electron density."""
    energies_kev = energies_kev or [usual_kev(result)]
    if not all(LOWEST_KEV <= kev <= HIGHEST_KEV for kev in energies_kev):
        raise InputError(
            f"A monoenergetic image needs an energy from {LOWEST_KEV:g} to {HIGHEST_KEV:g} keV. Give it in keV."
        )
    materials = [Material.parse(name, density_needed=False) for name in decomposition.names]
    volume = spectral_volume(result)
    signed = weighted_for(decomposition, result).maps(volume, signed=True)
    amounts = computed_maps(signed, len(volume.channels), progress)

    def summed(
        name: str, per_g_per_ml: np.ndarray, unit: str, finish: Callable[..., np.ndarray] = np.positive
    ) -> Volume:
        weights = np.atleast_2d(per_g_per_ml).astype(np.float32) / 1000
        data = LazyArray(
            (1, *amounts.shape[1:]),
            lambda box: finish(*np.tensordot(weights, amounts[(slice(None), *box[1:])], 1))[None],
        )
        return amounts.mapped(data, (name,), unit)

    volumes: dict[str, Volume] = {}
    is_native = np.array([max(each.electrons_by_number()) <= HEAVIEST_NATIVE for each in materials])
    for kev in energies_kev:
        attenuation = np.array([each.attenuation(kev) for each in materials])
        in_hu = 1000 * attenuation / WATER.attenuation(kev)
        own = [summed(f"{kev:g} keV", attenuation, "1/cm"), summed(f"CT number at {kev:g} keV", in_hu, "HU", _from_air)]
        own += [summed(f"non-contrast at {kev:g} keV", in_hu * is_native, "HU", _from_air)] * (not is_native.all())
        volumes |= {
            each.channels.labels[0]: replace(each, channels=Channels(each.channels.labels, np.array([kev])))
            for each in own
        }

    electrons = np.array([each.electron_density() for each in materials])
    powers = np.array([sum(n * z**Z_POWER for z, n in each.electrons_by_number().items()) for each in materials])
    volumes["effective Z"] = summed("effective Z", np.array([powers, electrons]), "1", _effective_z)
    volumes["electron density"] = summed("electron density", electrons, "1/nm^3")
    return volumes


def _from_air(per_mille_of_water: np.ndarray) -> np.ndarray:
    return per_mille_of_water - 1000


def _effective_z(powers: np.ndarray, electrons: np.ndarray) -> np.ndarray:
    is_air = electrons < LEAST_ELECTRONS * WATER.electron_density()
    return np.where(is_air, 0, np.maximum(powers / np.where(is_air, 1, electrons), 1) ** (1 / Z_POWER))
