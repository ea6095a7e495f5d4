"""What attenuation and delta say together: the effective atomic number, and voxels chosen by both values."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data import LazyArray, Result, Roi, Volume
from ..data.arrays import Box
from ..data.grating import electrons_per_delta
from ..errors import InputError
from ..execution.progress import Progress, silent, track
from ..physics.materials import Material
from .derived import energy_of
from .measuring import marked_channels

# Electrons per nm3, about a third of water's. In what is thinner, such as air, the ratio that gives Z is only noise.
LEAST_DENSITY = 100.0
# The slices that a cloud of points is taken from.
CLOUD_SLICES = 8
# A lasso's outline is drawn into this many cells along each axis.
LASSO_CELLS = 512
# An ROI lists its voxels, so a larger one would take gigabytes.
MOST_VOXELS = 2**24


class Composition(NamedTuple):
    """An ROI's means in the plain reconstruction, in 1/cm and electrons per nm3. `unreliable` names any marks."""

    attenuation: float
    electron_density: float
    effective_z: float
    unreliable: str

    def __str__(self) -> str:
        z = f"effective Z {self.effective_z:.2f}" if np.isfinite(self.effective_z) else "no effective Z"
        return f"{self.electron_density:.1f} electrons/nm³, {z}" + f" (unreliable: {self.unreliable})" * bool(
            self.unreliable
        )


def effective_z(attenuation: ArrayLike, electron_density: ArrayLike, energy_kev: float) -> np.ndarray:
    """The Z of the element that attenuates as much for each electron: mu / rho_e, interpolated in Z.

    Values are absolute, in 1/cm and electrons per nm3. It is NaN where there is too little matter, or no such element.
    """
    density, per_element = np.asarray(electron_density, float), _per_electron(energy_kev)
    per_electron = np.asarray(attenuation) / np.where(density > LEAST_DENSITY, density, np.nan)
    return np.interp(per_electron, per_element, np.arange(1, len(per_element) + 1), np.nan, np.nan)


@lru_cache(maxsize=4)
def _per_electron(energy_kev: float) -> np.ndarray:
    """Attenuation over electron density from hydrogen on. It rises until an element's K edge lies above the energy."""
    import xraydb

    values: list[float] = []
    for z in range(1, 93):
        element = Material(xraydb.atomic_symbol(z))
        value = float(element.attenuation(energy_kev)) / element.electron_density()
        if values and value <= values[-1]:
            break
        values.append(value)
    return np.array(values)


def why_no_z(result: Result) -> str:
    """Empty if the result allows an effective Z."""
    if "attenuation" not in result or "delta" not in result:
        return "Effective Z needs both attenuation and delta, from a grating scan."
    if result["attenuation"].unit != "1/cm":
        return "Effective Z needs the attenuation in 1/cm. Give the pixel size."
    if "electron_density" not in result:
        return "Effective Z needs the electron density. Calibrate delta on a known material."
    return "" if energy_of(result) else "Effective Z needs the effective energy. Give it, and run again."


def _energy_for_z(result: Result) -> float:
    if reason := why_no_z(result):
        raise InputError(reason)
    return energy_of(result) or 0.0


def roi_composition(result: Result, roi: Roi) -> Composition:
    energy = _energy_for_z(result)
    volumes = [(result.plain or result)[name] for name in ("attenuation", "electron_density")]
    box, mask = roi.mask_in(volumes[0])
    attenuation, density = (float(volume.statistics(box, mask)[0][0]) for volume in volumes)
    causes = dict.fromkeys(marked_channels(volume, box, mask)[0] for volume in volumes)
    z = float(effective_z(attenuation, density, energy))
    return Composition(attenuation, density, z, ", ".join(filter(None, causes)))


def effective_z_map(result: Result) -> Volume:
    """It is 0 where there is no effective Z, as in air."""
    energy, attenuation, density = _energy_for_z(result), result["attenuation"], result["electron_density"]

    def read(box: Box) -> np.ndarray:
        return np.nan_to_num(effective_z(attenuation[box], density[box], energy)).astype(np.float32)

    return attenuation.mapped(LazyArray(attenuation.shape, read), ("effective Z",), "1")


def tabulated_points(result: Result, materials: Sequence[str]) -> dict[str, tuple[float, float]]:
    """Each material's attenuation and delta. There are none for a result that is not calibrated."""
    if why_no_z(result) or not (energy := energy_of(result)):
        return {}
    parsed = {name: Material.parse(name) for name in materials}
    return {
        name: (float(material.attenuation(energy)), material.electron_density() / electrons_per_delta(energy))
        for name, material in parsed.items()
    }


def cloud(result: Result, roi: Roi | None = None, most: int = 500) -> np.ndarray:
    """(voxel, 2): attenuation and delta of at most so many voxels, spread over an ROI or over the volume."""
    attenuation, delta = _pair(result)
    shape = attenuation.shape[1:]
    box, mask = roi.mask_in(attenuation) if roi else (tuple(slice(0, n) for n in shape), np.broadcast_to(True, shape))
    slices = np.flatnonzero(mask.any(axis=(1, 2)))
    planes = [
        np.stack([volume[0, box[0].start + z, box[1], box[2]][mask[z]] for volume in (attenuation, delta)], axis=1)
        for z in slices[len(slices) // CLOUD_SLICES // 2 :: 1 + len(slices) // CLOUD_SLICES]
    ]
    points = np.concatenate([np.zeros((0, 2), np.float32), *planes])
    return points[np.random.default_rng(0).choice(len(points), min(most, len(points)), replace=False)]


def lasso(result: Result, outline: ArrayLike, name: str = "lasso", progress: Progress = silent) -> Roi:
    """The voxels whose attenuation and delta lie within a polygon of (attenuation, delta) corners."""
    from skimage.draw import polygon2mask

    volumes, corners = _pair(result), np.asarray(outline, float).reshape(-1, 2)
    if len(corners) < 3 or not (np.ptp(corners, axis=0) > 0).all():
        raise InputError("The lasso encloses nothing. Draw a loop around some points.")
    # A border of empty cells stands for all that lies outside.
    cell = np.ptp(corners, axis=0) / (LASSO_CELLS - 5)
    origin = corners.min(axis=0) - 2 * cell
    inside = polygon2mask((LASSO_CELLS, LASSO_CELLS), (corners - origin) / cell)
    found, count = [], 0
    for z in track(range(volumes[0].shape[1]), "Selecting voxels", progress):
        places = (np.nan_to_num((volume[0, z] - start) / size) for volume, start, size in zip(volumes, origin, cell))
        chosen = inside[tuple(np.rint(place.clip(0, LASSO_CELLS - 1)).astype(int) for place in places)]
        found.append(np.insert(np.argwhere(chosen), 0, z, axis=1))
        if (count := count + len(found[-1])) > MOST_VOXELS:
            raise InputError(f"The lasso holds over {MOST_VOXELS:,} voxels. Draw a smaller loop, or run fewer rows.")
    if not count:
        raise InputError("No voxel has values within the lasso. Draw a loop around some points.")
    return Roi(name, "labels", np.concatenate(found), placement=volumes[0].placement)


def _pair(result: Result) -> tuple[Volume, Volume]:
    if "attenuation" not in result or "delta" not in result:
        raise InputError("This needs both attenuation and delta, from a grating scan.")
    return result["attenuation"], result["delta"]
