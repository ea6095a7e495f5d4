"""Phase-stepping scans with known answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..data import Channels, Geometry, Grid, Interferometer, Scan, Stepping, Volume
from ..data.grating import electrons_per_delta
from ..physics.materials import Material
from .ellipsoids import ROD_MM, Ellipsoid, path_lengths, voxel_amounts

INTERFEROMETER = Interferometer(g2_period_um=4.8, g1_g2_mm=518.0, g1_sample_mm=85.0, g0_g1_mm=1080.0, energy_kev=27.0)


def optical_constants(material: Material, energy_kev: float, dark_field: float = 0.0) -> np.ndarray:
    """Attenuation in 1/cm, delta, and the loss of visibility in 1/cm."""
    delta = material.electron_density() / electrons_per_delta(energy_kev)
    return np.array([float(material.attenuation(energy_kev)), delta, dark_field])


@dataclass(frozen=True, eq=False)
class GratingPhantom:
    """A sample in an interferometer. `constants` is (material, 3): attenuation, delta and dark field."""

    shapes: Sequence[Ellipsoid]
    constants: np.ndarray
    geometry: Geometry
    grid: Grid
    interferometer: Interferometer = INTERFEROMETER
    stepping: Stepping = field(default_factory=lambda: Stepping.regular(5))
    visibility: float = 0.115
    photons: float = 1850.0

    def signals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Transmission, differential phase and visibility ratio, each (view, row, column)."""
        count = len(self.constants)
        attenuation, _, dark = np.tensordot(self.constants.T, path_lengths(self.shapes, count, self.geometry) / 10, 1)
        right, left = (path_lengths(self.shapes, count, self.geometry, 1, side) for side in (0.5, -0.5))
        width_mm = (self.geometry.pitch_mm or 1.0) * np.cos(self.geometry.fan_angles) ** 3
        # In a fan beam, neighbouring rays also differ in direction; the same ray of a neighbouring view undoes that.
        refraction = np.tensordot(self.constants[:, 1], right - left, 1) / width_mm
        if self.geometry.beam != "parallel":
            step = self.geometry.convergence
            after, before = (
                path_lengths(self.shapes, count, replace(self.geometry, angles_deg=self.geometry.angles_deg + turn), 1)
                for turn in np.rad2deg([step / 2, -step / 2])
            )
            refraction += (
                np.tensordot(self.constants[:, 1], after - before, 1) * np.cos(self.geometry.fan_angles) ** 2 / width_mm
            )
        return np.exp(-attenuation), refraction / self.interferometer.refraction_per_radian, np.exp(-dark)

    def scan(self, dose: float = 1.0, seed: int = 0, drift: np.ndarray | float = 0.0) -> Scan:
        """Poisson counts at each step, with a noise-free reference. `drift` is added to the sample's phase."""
        transmission, phase, ratio = self.signals()
        rows, columns = np.indices(phase.shape[1:])
        moire = 2 * np.pi * self.stepping.positions[:, None, None, None] + 0.09 * columns + 0.04 * rows
        flat = dose * self.photons * (1 + self.visibility * np.cos(moire))
        expected = dose * self.photons * transmission * (1 + self.visibility * ratio * np.cos(moire + phase + drift))
        counts = np.random.default_rng(seed).poisson(expected).astype(np.uint32)
        return Scan(
            counts,
            self.geometry,
            Channels.uncalibrated(1),
            flat=flat.astype(np.float32),
            stepping=self.stepping,
            interferometer=self.interferometer,
            name="grating",
        )

    def truth(self) -> dict[str, Volume]:
        values = np.tensordot(self.constants.T, voxel_amounts(self.shapes, len(self.constants), self.grid), 1)
        return {
            contrast: Volume(volume[None].astype(np.float32), Channels.uncalibrated(1), self.grid.voxel_mm, unit)
            for (contrast, unit), volume in zip(
                {"attenuation": "1/cm", "delta": "1", "dark_field": "1/cm"}.items(), values
            )
        }


def meat(size: int = 96, rows: int = 24, views: int = 302, seed: int = 0) -> GratingPhantom:
    """Marbled meat in a water bath, relative to the water. Shape 1 is a PMMA rod, and 2 scatters without absorbing."""
    rng = np.random.default_rng(seed)
    geometry = Geometry(np.arange(views) * 360 / views, rows, size, 36 / size, axis_offset=0.0)
    muscle = Material("C1.19H10.12N0.24O4.44S0.01K0.01", 1.06)
    materials = (Material("H2O"), muscle, Material("C57H104O6", 0.92), Material("C5H8O2", 1.18))
    water, lean, fat, pmma = (optical_constants(material, 27.0) for material in materials)
    constants = np.array([lean - water, pmma - water, [0.0, 0.0, 1.0], fat - lean])
    shapes = [
        Ellipsoid(0, 1.0, (-2.0, 0.0, 0.0), (11.5, 10.5, ROD_MM), 0.3),
        Ellipsoid(1, 1.0, (12.5, 4.5, 0.0), (2.5, 2.5, ROD_MM)),
        Ellipsoid(2, 1.0, (11.5, -6.5, 0.0), (2.2, 2.2, ROD_MM)),
    ]
    height = rows * 18 / size + 2
    for _ in range(round(16 * height)):
        distance, bearing = 7.5 * np.sqrt(rng.uniform()), rng.uniform(0, 2 * np.pi)
        centre = (distance * np.cos(bearing) - 2, distance * np.sin(bearing), rng.uniform(-height, height))
        radii = (rng.uniform(0.6, 2.8), rng.uniform(0.2, 1.0), rng.uniform(1, 4))
        shapes.append(Ellipsoid(3, rng.uniform(0.2, 0.7), centre, radii, rng.uniform(0, np.pi)))
    return GratingPhantom(shapes, constants, geometry, geometry.grid())
