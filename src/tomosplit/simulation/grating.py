"""Phase-stepping scans with known answers."""

import math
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


@dataclass(frozen=True)
class GratingFaults:
    """What a laboratory's interferometer does wrong, in the reference as in the views.

    Each frame misses its position by `step_error` periods and its flux by the share `flicker`, both rms. The fringe
    moves by `drift` periods over the scan. A harder beam lowers the visibility by exp(-`hardening` x line integral).
    """

    step_error: float = 0.0
    flicker: float = 0.0
    drift: float = 0.0
    hardening: float = 0.0


@dataclass(frozen=True, eq=False)
class GratingPhantom:
    """A sample in an interferometer. `constants` is (material, 3): attenuation, delta and dark field.

    With several `fringes_per_pixel`, each strip of a pixel is shifted by its own refraction, so that an edge lowers
    the visibility and a steep one loses the phase.
    """

    shapes: Sequence[Ellipsoid]
    constants: np.ndarray
    geometry: Geometry
    grid: Grid
    interferometer: Interferometer = INTERFEROMETER
    stepping: Stepping = field(default_factory=lambda: Stepping.regular(5))
    visibility: float = 0.115
    photons: float = 1850.0
    faults: GratingFaults = field(default_factory=GratingFaults)
    fringes_per_pixel: int = 1

    def signals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The true transmission, differential phase and visibility ratio, each (view, row, column)."""
        transmission, ratio = self._survival()
        return transmission, self._phases(1)[0], ratio

    def frames(self, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's true position and flux, as (step, 1 + view) with the reference first."""
        rng, shape = np.random.default_rng([seed, 1]), (len(self.stepping), 1 + len(self.geometry))
        drift = np.linspace(0, self.faults.drift, shape[1])
        misses, flux = rng.normal(0, self.faults.step_error, shape), rng.normal(1, self.faults.flicker, shape)
        # The reference defines what a phase of zero and the full flux are.
        misses[:, 0] -= misses[:, 0].mean()
        flux[:, 0] /= flux[:, 0].mean()
        return self.stepping.positions[:, None] + drift + misses, flux

    def scan(self, dose: float = 1.0, seed: int = 0, drift: np.ndarray | float = 0.0) -> Scan:
        """Poisson counts at each step, with a noise-free reference. `drift` is added to the sample's phase."""
        transmission, ratio = self._survival()
        refracted = np.mean([np.exp(1j * phase) for phase in self._phases(self.fringes_per_pixel)], axis=0)
        wave = refracted * ratio * transmission**self.faults.hardening * np.exp(1j * drift)
        positions, flux = (values[:, :, None, None] for values in self.frames(seed))
        rows, columns = np.indices(wave.shape[1:])
        fringe = self.visibility * np.exp(2j * np.pi * positions) * np.exp(1j * (0.09 * columns + 0.04 * rows))
        photons = dose * self.photons * flux
        flat = photons[:, :1] * (1 + fringe[:, :1].real)
        expected = photons[:, 1:] * transmission * (1 + (fringe[:, 1:] * wave).real)
        return Scan(
            np.random.default_rng(seed).poisson(expected).astype(np.uint32),
            self.geometry,
            Channels.uncalibrated(1),
            flat=flat.astype(np.float32),
            stepping=self.stepping,
            interferometer=self.interferometer,
            name="grating",
        )

    def _survival(self) -> np.ndarray:
        """What passes of the beam, and of its visibility."""
        paths_cm = path_lengths(self.shapes, len(self.constants), self.geometry) / 10
        return np.exp(-np.tensordot(self.constants.T[[0, 2]], paths_cm, 1))

    def _phases(self, strips: int) -> np.ndarray:
        """(strip, view, row, column): the mean shift of the fringe in each strip of a pixel."""
        geometry, borders = self.geometry, np.linspace(-0.5, 0.5, strips + 1)

        def projected_delta(shift: float, turn: float = 0.0) -> np.ndarray:
            turned = replace(geometry, angles_deg=geometry.angles_deg + np.rad2deg(turn))
            return np.tensordot(
                self.constants[:, 1], path_lengths(self.shapes, len(self.constants), turned, 1, shift), 1
            )

        rises = np.diff([projected_delta(border) for border in borders], axis=0)
        if geometry.beam != "parallel":
            # Neighbouring rays of a fan also differ in direction. The same ray of a neighbouring view undoes that.
            turn, middles = geometry.convergence / strips / 2, borders[:-1] + 0.5 / strips
            turning = [projected_delta(middle, turn) - projected_delta(middle, -turn) for middle in middles]
            rises += np.array(turning) * np.cos(geometry.fan_angles) ** 2
        width_mm = (geometry.pitch_mm or 1.0) * np.cos(geometry.fan_angles) ** 3 / strips
        return rises / width_mm / self.interferometer.refraction_per_radian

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


def meat_in_a_lab(size: int = 96, rows: int = 24, views: int = 302, seed: int = 0) -> GratingPhantom:
    """`meat` with an air bubble, whose rim loses the phase, in an interferometer with a laboratory's faults."""
    phantom = meat(size, rows, views, seed)
    bubble = Ellipsoid(4, 1.0, (-8.5, -4.0, 0.0), (2.4, 2.4, 2.4))
    air_less_lean = -phantom.constants[0] - optical_constants(Material("H2O"), 27.0)

    def is_clear(fat: Ellipsoid) -> bool:
        return math.dist(fat.centre[:2], bubble.centre[:2]) > fat.radii[0] + bubble.radii[0]

    return replace(
        phantom,
        shapes=[*phantom.shapes[:3], bubble, *filter(is_clear, phantom.shapes[3:])],
        constants=np.vstack([phantom.constants, air_less_lean]),
        interferometer=replace(INTERFEROMETER, g2_period_um=3.0),
        faults=GratingFaults(step_error=0.03, flicker=0.015, drift=0.2),
        fringes_per_pixel=3,
    )
