from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tomosplit
from tomosplit import Channels, Geometry, Scan
from tomosplit.simulation import Ellipsoid
from tomosplit.simulation.ellipsoids import ROD_MM, path_lengths, voxel_amounts

DISCS = [
    Ellipsoid(0, 0.2, (1.0, -2.0, 0.0), (15.0, 12.0, ROD_MM), 0.4),
    Ellipsoid(0, 0.4, (7.0, 1.0, 0.0), (3.5, 3.5, ROD_MM)),
    Ellipsoid(0, 0.6, (-5.0, -7.0, 0.0), (1.5, 2.5, ROD_MM)),
]


def public(name):
    """A real file that the project does not carry."""
    path = Path(__file__).parents[2] / "shared" / "data" / name
    return path if path.exists() else pytest.skip(f"{name} is not here")


def turn(views, span=360):
    return np.arange(views) * span / views


def fan(angles, rows=1, columns=96, offset=0.0):
    return Geometry(angles, rows, columns, 0.8, 120.0, 72.0, offset)


def parallel(angles, rows=1, columns=96, offset=0.0):
    return Geometry(angles, rows, columns, 0.5, axis_offset=offset)


def line_integrals(geometry, shapes=DISCS):
    return path_lengths(shapes, 1, geometry) / 10


def exact_scan(geometry, shapes=DISCS):
    return Scan(line_integrals(geometry, shapes), geometry, Channels.uncalibrated(1), "line_integral")


def counted_scan(geometry, shapes=DISCS, photons=2e4, gain=1.0, seed=0):
    counts = np.random.default_rng(seed).poisson(photons * gain * np.exp(-line_integrals(geometry, shapes)))
    flat = np.full((1, 1, geometry.rows, geometry.columns), photons, np.float32)
    return Scan(counts.astype(np.float32), geometry, Channels.uncalibrated(1), flat=flat)


def truth(grid, shapes=DISCS):
    return voxel_amounts(shapes, 1, grid)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def values(result, contrast="attenuation"):
    return np.asarray(result[contrast])


def gain_db(result, true, contrast="attenuation"):
    """Each channel's squared error before denoising over that after."""
    before, after = (
        np.mean((np.asarray(v[contrast]) - np.asarray(true)) ** 2, axis=(1, 2, 3)) for v in (result.plain, result)
    )
    return 10 * np.log10(before / after)


def random_clean_scan(seed):
    """A faultless scan of a random sample, at a random dose, in a random geometry."""
    rng = np.random.default_rng(seed)
    columns, rows = int(rng.choice([48, 64, 97, 160])), int(rng.choice([1, 4, 16, 32]))
    span = rng.choice([180, 360, 360, 240])
    angles = turn(int(rng.choice([40, 90, 181, 300])), span) * rng.choice([1, 1, -1]) + rng.choice([0, 33.0])
    offset = float(rng.uniform(-0.03, 0.03) * columns)
    pitch = 48 / columns
    if span > 180 and rng.random() < 0.6:
        distance = float(rng.choice([100, 250, 800]))
        geometry = Geometry(angles, rows, columns, 1.5 * pitch, distance, distance / 2, offset)
    else:
        geometry = Geometry(angles, rows, columns, pitch, axis_offset=offset)

    def place(reach):
        return (*rng.uniform(-reach, reach, 2), rng.uniform(-0.5, 0.5) * rows * pitch)

    kind, wobble = seed % 6, place(rng.choice([0, 0.1, 0.4, 1.5]))
    radius, wall = rng.uniform(8, 19), rng.choice([0.2, 0.6, 2])
    shapes = {
        0: [Ellipsoid(0, 0.2, wobble, (radius, radius, ROD_MM))],
        1: [Ellipsoid(0, sign * 1.5, wobble, (r, r, ROD_MM)) for r, sign in ((radius, 1), (radius - wall, -1))],
        2: [Ellipsoid(0, 0.5, wobble, (19, wall, ROD_MM), 0.3)],
        3: [Ellipsoid(0, 4.0, place(rng.choice([0.5, 12])), (0.3, 0.3, rng.choice([0.3, ROD_MM]))) for _ in range(5)],
        4: [Ellipsoid(0, 0.3, wobble, (radius, 0.7 * radius, 0.45 * max(rows, 4) * pitch))],
        5: [Ellipsoid(0, 0.2, wobble, (19, 17, ROD_MM))],
    }[kind]
    for _ in range({0: rng.choice([0, 3]), 4: 6, 5: 80}.get(kind, 0)):
        size = np.exp(rng.uniform(np.log(0.3), np.log(3), 3))
        shapes.append(Ellipsoid(0, rng.uniform(0.05, 0.8), place(0.5 * radius), tuple(size), rng.uniform(0, 3)))

    mu = np.linspace(1.3, 0.6, rng.choice([1, 1, 3, 12]), dtype=np.float32)[:, None, None, None]
    photons, frames = 10 ** rng.uniform(1.7, 6), int(rng.choice([0, 0, 2000]))
    beam = photons * np.exp(-(np.linspace(-1, 1, columns) ** 2) * rng.choice([0, 0.5])) * np.ones((len(mu), 1, rows, 1))
    counts = rng.poisson(beam * np.exp(-mu * path_lengths(shapes, 1, geometry, rays=8) / 10)).astype(np.uint32)
    flat = rng.poisson(10 * frames * beam) / (10 * frames) if frames else beam
    stated = replace(geometry, axis_offset=offset if rng.random() < 0.5 else None)
    return Scan(counts, stated, Channels.uncalibrated(len(mu)), flat=flat.astype(np.float32)), offset


def harm(faulty, clean, **settings):
    """How far a fault moves the reconstruction, relative to the sample."""
    reference = values(tomosplit.reconstruct(clean, corrections=False, size=settings.get("size")))
    return rms(values(tomosplit.reconstruct(faulty, **settings)) - reference) / rms(reference)
