"""Vials in a water bath, on a six-bin counter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..data import Equipment, Exposure, Geometry, Roi
from ..physics.materials import Material
from .detector import Detector
from .ellipsoids import ROD_MM, Ellipsoid
from .spectral import SpectralPhantom

NAMES = ("water", "hydroxyapatite", "I", "Gd")
# What each vial adds to the water, in mg/ml.
CONTENTS: dict[str, dict[str, float]] = {
    "low": {"I": 5},
    "high": {"I": 20},
    "Gd": {"Gd": 15},
    "bone": {"hydroxyapatite": 400, "I": 14},
    "blank": {},
}
TRUTH = np.array([[({"water": 1000} | own).get(name, 0) for name in NAMES] for own in CONTENTS.values()], float)
EQUIPMENT = Equipment((Exposure(80, "Al:2"),), "CdTe", 1.0)
COUNTER = Detector(EQUIPMENT, {"resolution_kev": 4.0, "tail": 0.4, "tail_log_power": 0.5, "escape": 0.14}, 0.3)
SIZE, VOXEL_MM, RADIUS_MM = 64, 0.5, 3.4
PLACES = [8.5 * np.array([np.cos(turn), np.sin(turn)]) for turn in np.arange(5) * 2 * np.pi / 5]
ROIS = tuple(
    replace(Roi.circle(name, y, x, 0.65 * RADIUS_MM / VOXEL_MM), extent=None)
    for name, (x, y) in zip(CONTENTS, np.array(PLACES) / VOXEL_MM + (SIZE - 1) / 2)
)


def vials(
    detector: Detector | None = COUNTER,
    energies_kev: ArrayLike = (24, 30, 36, 44, 56, 68),
    contents: Mapping[str, Mapping[str, float]] = CONTENTS,
    names: Sequence[str] = NAMES,
) -> SpectralPhantom:
    """Up to five vials, where the `ROIS` are. `names` lists every material, with water first."""
    energies = np.asarray(energies_kev, float)
    geometry = Geometry(np.arange(90) * 2.0, 4, SIZE, VOXEL_MM, axis_offset=0.0)
    shapes = [Ellipsoid(0, 1.0, (0.0, 0.0, 0.0), (14.0, 14.0, ROD_MM))]
    for place, own in zip(PLACES, contents.values()):
        size = (place[0], place[1], 0.0), (RADIUS_MM, RADIUS_MM, ROD_MM)
        shapes += [Ellipsoid(names.index(name), amount / 1e3, *size) for name, amount in own.items()]
    materials = [Material.parse(name, density_needed=False) for name in names]
    beam = np.full(len(energies), 5e5 / len(energies))
    return SpectralPhantom("vials", shapes, materials, geometry, geometry.grid(), energies, beam, detector)
