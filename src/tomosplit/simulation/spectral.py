"""Photon-counting scans with known answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..data import Channels, Equipment, Exposure, FactoredArray, Geometry, Grid, Scan, Volume
from ..errors import InputError
from ..physics.materials import Material
from .detector import Detector
from .ellipsoids import ROD_MM, Ellipsoid, path_lengths, voxel_amounts

WATER = Material("H2O")
LIQUIDS = (WATER, Material("C57H104O6", 0.91), Material("CH3NO2", 1.137), Material("C3H6O", 0.784))
WITH_ALUMINIUM = (Material("CH4O", 0.792), Material("C2H8N2", 0.899), Material("Al", 2.699), Material("C6H5NO2", 1.2))

# A spectroscopic CdTe detector that sees the specimen.
CDTE = Detector(
    Equipment((Exposure(50, "Al:1"),), "CdTe", 1.0),
    {"resolution_kev": 1.0, "tail": 0.2, "escape": 0.12, "tube_tilt": 0.05},
    threshold_spread_kev=0.05,
)


def tube_spectrum(energies_kev: np.ndarray, kvp: float, aluminium_mm: float, photons: float) -> np.ndarray:
    """Photons per channel from Kramers' law behind aluminium, without the anode's lines."""
    shape = np.maximum(kvp / energies_kev - 1, 1e-3)
    shape = shape * np.exp(-Material("Al", 2.699).attenuation(energies_kev) * aluminium_mm / 10)
    return shape * photons / shape.sum()


def spekpy_spectrum(
    energies_kev: np.ndarray, kvp: float, filters_mm: Mapping[str, float], photons: float
) -> np.ndarray:
    """Photons per channel from a tungsten anode at 12 degrees, with its lines."""
    try:
        import spekpy
    except ImportError:
        raise InputError(
            "Tube spectra with lines need SpekPy, an extra of 200 MB. Get it with: pip install spekpy"
        ) from None
    tube = spekpy.Spek(kvp=kvp, th=12, dk=0.5)
    tube.multi_filter(list(filters_mm.items()))
    low, high = Channels.from_energies(energies_kev).bounds_kev().T[:, :, None]
    known, flux = tube.get_spectrum()
    shape = np.interp(low + (high - low) * (np.arange(10) + 0.5) / 10, known, flux, right=0).mean(axis=1)
    return shape * photons / shape.sum()


@dataclass(frozen=True, eq=False)
class SpectralPhantom:
    """A sample and the scanner that sees it. `open_beam` is the photons per pixel in each channel.

    Without a `detector`, each channel counts the photons of its energy alone. A real one shares out their total itself.
    """

    name: str
    shapes: Sequence[Ellipsoid]
    materials: Sequence[Material]
    geometry: Geometry
    grid: Grid
    energies_kev: np.ndarray
    open_beam: np.ndarray
    detector: Detector | None = None

    @property
    def channels(self) -> Channels:
        return Channels.from_energies(self.energies_kev)

    @cached_property
    def coefficients(self) -> np.ndarray:
        """(channel, material) in 1/cm. For a real detector, they are each bin's mean."""
        if self.detector:
            return np.stack([each.mean_attenuation(self.channels.bounds_kev()) for each in self.materials], axis=1)
        return np.stack([each.attenuation(self.energies_kev) for each in self.materials], axis=1)

    @cached_property
    def line_integrals(self) -> np.ndarray:
        return np.tensordot(self.coefficients.astype(np.float32), self._paths_cm(), 1)

    def _paths_cm(self) -> np.ndarray:
        return path_lengths(self.shapes, len(self.materials), self.geometry) / 10

    def scan(self, dose: float = 1.0, seed: int = 0) -> Scan:
        """Poisson counts at `dose` times the open beam."""
        rng, beam, geometry = np.random.default_rng(seed), self.open_beam * dose, self.geometry
        expected: Iterable[np.ndarray]
        if self.detector:
            expected, flat = self.detector.expected_counts(self.channels, self.materials, self._paths_cm(), beam.sum())
        else:
            expected = (photons * np.exp(-own) for photons, own in zip(beam, self.line_integrals))
            flat = np.broadcast_to(beam[:, None, None], (len(beam), geometry.rows, geometry.columns))
        kind = np.min_scalar_type(int(1.2 * flat.max()) + 256)
        counts = np.stack([np.asarray(rng.poisson(channel), kind) for channel in expected])
        equipment = self.detector.equipment if self.detector else Equipment()
        flats = flat[:, None].astype(np.float32)
        return Scan(counts, geometry, self.channels, flat=flats, name=self.name, equipment=equipment)

    def truth(self) -> Volume:
        data = FactoredArray(self.coefficients, voxel_amounts(self.shapes, len(self.materials), self.grid))
        return Volume(data, self.channels, self.grid.voxel_mm, "1/cm")

    def core(self, index: int, scale: float = 0.7) -> np.ndarray:
        """The (z, y, x) voxels wholly inside one shape, shrunk by `scale`."""
        shape = self.shapes[index]
        inner = Ellipsoid(0, 1.0, shape.centre, tuple(scale * radius for radius in shape.radii), shape.turn)
        return voxel_amounts([inner], 1, self.grid)[0] > 0.99


def rods(
    materials: Sequence[Material] = LIQUIDS, channels: int = 131, columns: int = 256, views: int = 360, seed: int = 0
) -> SpectralPhantom:
    """Rods of rippled density in a fan beam, 20-150 keV. Shape i is material i."""
    rng = np.random.default_rng(seed)
    geometry = Geometry(np.arange(views) * 360 / views, 1, columns, 204.8 / columns, 575.0, 580.5, 0.0)
    widest = min(17.0, 26 * np.sin(np.pi / max(len(materials), 2)))
    shapes = []
    for index in range(len(materials)):
        bearing, turn = 2 * np.pi * (index + 0.5) / len(materials), rng.uniform(0, np.pi)
        centre, wave = (29 * np.cos(bearing), 29 * np.sin(bearing), 0.0), (0.3 * np.cos(turn), 0.3 * np.sin(turn), 0.0)
        shapes.append(Ellipsoid(index, 1.0, centre, (*rng.uniform(0.6, 1, 2) * widest, ROD_MM), turn, 0.1, wave))
    energies = np.linspace(20, 150, channels) if channels > 8 else np.linspace(30, 100, channels)
    size = round(100 * columns / 256)
    beam = tube_spectrum(energies, 151, 4.0, 6e4)
    return SpectralPhantom("rods", shapes, materials, geometry, geometry.grid(size, 100 / size), energies, beam)


def paper_phantom(number: int, seed: int = 0) -> SpectralPhantom:
    """Phantom 1 or 2 of Kumrular and Blumensath 2024: their materials, scanner and source, with shapes of our own."""
    phantom = rods((LIQUIDS, WITH_ALUMINIUM)[number - 1], seed=seed)
    beam = spekpy_spectrum(phantom.energies_kev, 150, {"Al": 4, "Be": 1, "Air": 1000}, 6e4)
    return replace(phantom, name=f"phantom-{number}", open_beam=beam)


def specimen(
    tracers: Sequence[str] = ("Ba",),
    tracer_radius_mm: float = 0.45,
    channels: int = 64,
    size: int = 64,
    rows: int | None = None,
    views: int = 120,
    seed: int = 0,
    detector: Detector | None = None,
) -> SpectralPhantom:
    """An iodine-stained specimen with bones in a cone beam, 18-44 keV, and one speck for each tracer element.

    Shape 0 is the body, 1 a strongly stained lens, and the specks follow. They and the lens cross the middle slice.
    """
    rng = np.random.default_rng(seed)
    geometry = Geometry(np.arange(views) * 360 / views, rows or size, size, 20 / size, 332.0, 270.0, 0.0)
    elements = list(dict.fromkeys(tracers))
    materials = [WATER, Material("I"), Material("Ca10P6O26H2"), *map(Material, elements)]
    body = Ellipsoid(0, 1.0, (0.0, 0.0, 0.0), (4.6, 3.9, 4.8), 0.2, 0.04, (1.2, 0.9, 1.0))
    shapes = [body, Ellipsoid(1, 0.05, (2.9, 0.6, 0.0), (0.85, 0.85, 0.85))]
    for index, element in enumerate(tracers):
        bearing = 1.0 + 4.6 * (index + rng.uniform(0.3, 0.7)) / len(tracers)
        centre = (2.5 * np.cos(bearing), 2.3 * np.sin(bearing), 0.0)
        shapes.append(Ellipsoid(3 + elements.index(element), 0.04, centre, (tracer_radius_mm,) * 3))
    marked = shapes[1:]
    shapes.append(replace(body, material=1, amount=0.004, ripple=0.4, wave=(-1.0, 1.6, 0.7)))
    for _ in range(220):
        place, radii = rng.uniform(-1, 1, 3), np.exp(rng.uniform(np.log(0.12), np.log(0.9), 3))
        middle = place * (3.4, 2.8, 3.7)
        if place @ place < 1 and all(
            np.linalg.norm(middle - m.centre) > radii.max() + m.radii[0] + 0.2 for m in marked
        ):
            material, amount = (2, rng.uniform(0.2, 0.7)) if rng.uniform() < 0.3 else (1, rng.uniform(0.004, 0.03))
            shapes.append(Ellipsoid(material, amount, tuple(middle), tuple(radii), rng.uniform(0, np.pi)))
    energies = np.linspace(18, 44, channels)
    beam = tube_spectrum(energies, 50, 1.0, 1e4)
    return SpectralPhantom("specimen", shapes, materials, geometry, geometry.grid(), energies, beam, detector)
