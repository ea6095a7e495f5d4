"""Exact line integrals and voxel averages of samples made of ellipsoids.

No voxel projector is involved, so a reconstruction cannot agree with a simulation by sharing its errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data import Geometry, Grid
from ..execution.compiled import compiled, in_parallel

ROD_MM = 1e5


@dataclass(frozen=True)
class Ellipsoid:
    """Adds `amount` of one material. Lengths are (x, y, z) in mm, and `turn` is in radians about z.

    The amount is modulated by 1 + ripple * sin(wave . position), with `wave` in radians per mm.
    """

    material: int
    amount: float
    centre: tuple[float, ...]
    radii: tuple[float, ...]
    turn: float = 0.0
    ripple: float = 0.0
    wave: tuple[float, ...] = (0.0, 0.0, 0.0)

    @property
    def to_ball(self) -> np.ndarray:
        """The matrix that maps offsets from the centre into the unit ball."""
        cos, sin = np.cos(self.turn), np.sin(self.turn)
        return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) / np.array(self.radii)[:, None]


def _subsamples(count: int, each: int, centre: float) -> np.ndarray:
    return (np.arange(count * each) + 0.5) / each - 0.5 - centre


def path_lengths(
    shapes: Sequence[Ellipsoid], materials: int, geometry: Geometry, rays: int = 3, shift: float = 0.0
) -> np.ndarray:
    """(material, view, row, column): amount times path length in mm, averaged over `rays` rays across each pixel.

    `shift` moves the rays along the columns, in pixels.
    """
    pitch, tall = geometry.pitch_mm or 1.0, min(geometry.rows, 2)
    us = _subsamples(geometry.columns, rays, geometry.axis_column - shift) * pitch
    vs = _subsamples(geometry.rows, tall, (geometry.rows - 1) / 2) * pitch
    beam = geometry.convergence / pitch, np.deg2rad(geometry.roll_deg), geometry.lean
    arrays = [
        (s, np.array(s.centre, float), s.to_ball, np.array(s.radii, float), np.array(s.wave, float)) for s in shapes
    ]

    def view(angle: float) -> np.ndarray:
        sums = np.zeros((materials, len(vs), len(us)))
        for shape, *form in arrays:
            _add_chords(*form, shape.amount, shape.ripple, angle, *beam, us, vs, sums[shape.material])
        return sums.reshape(materials, geometry.rows, tall, geometry.columns, rays).mean(axis=(2, 4), dtype=np.float32)

    return np.stack(in_parallel(view, np.deg2rad(geometry.angles_deg)), axis=1)


@compiled
def _add_chords(
    centre: np.ndarray, to_ball: np.ndarray, radii: np.ndarray, wave: np.ndarray, amount: float, ripple: float,
    angle: float, convergence: float, roll: float, lean: float, us: np.ndarray, vs: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """Rays pass through (u, v) on a virtual detector at the axis, and fan out by `convergence` per mm.

    The detector is turned by `roll` radians in its plane, and all rays sink by `lean` per mm.
    """
    cos, sin, across = np.cos(angle), np.sin(angle), max(radii[0], radii[1])
    depth = 1 + convergence * (centre[1] * cos - centre[0] * sin)
    leeway = abs(np.sin(roll)) * np.abs(us).max() * 2 + abs(lean) * (across + np.hypot(centre[0], centre[1]))
    for row, detector_v in enumerate(vs):
        if abs(detector_v * depth - centre[2]) > radii[2] + abs(detector_v) * convergence * across + leeway:
            continue
        for column, detector_u in enumerate(us):
            u = np.cos(roll) * detector_u - np.sin(roll) * detector_v
            v = np.sin(roll) * detector_u + np.cos(roll) * detector_v
            if abs(u * depth - centre[0] * cos - centre[1] * sin) > across * (1 + abs(u) * convergence):
                continue
            point, rise = (u * cos, u * sin, v), convergence * v - lean
            norm = np.sqrt(1 + (u * convergence) ** 2 + rise**2)
            ray = ((convergence * u * cos - sin) / norm, (convergence * u * sin + cos) / norm, rise / norm)
            a, b, c, phase, slope = 0.0, 0.0, -1.0, 0.0, 0.0
            for axis in range(3):
                p, d = 0.0, 0.0
                for other in range(3):
                    p += to_ball[axis, other] * (point[other] - centre[other])
                    d += to_ball[axis, other] * ray[other]
                a, b, c = a + d * d, b + p * d, c + p * p
                phase, slope = phase + wave[axis] * point[axis], slope + wave[axis] * ray[axis]
            if b * b > a * c:
                chord = 2 * np.sqrt(b * b - a * c) / a
                if ripple:
                    chord *= 1 + ripple * np.sin(phase - slope * b / a) * np.sinc(slope * chord / (2 * np.pi))
                sums[row, column] += amount * chord


def voxel_amounts(shapes: Sequence[Ellipsoid], materials: int, grid: Grid) -> np.ndarray:
    """(material, z, y, x): the mean amount in each voxel."""
    each = (1, 8, 8) if grid.slices == 1 else (4, 4, 4)
    axes = [_subsamples(n, k, (n - 1) / 2).reshape(n, k) * (grid.voxel_mm or 1.0) for n, k in zip(grid.shape, each)]
    amounts = np.zeros((materials, *grid.shape), np.float32)
    for shape in shapes:
        reach = (shape.radii[2], *[max(shape.radii[:2])] * 2)
        near = [np.abs(axis - middle).min(axis=1) <= r for axis, middle, r in zip(axes, shape.centre[::-1], reach)]
        z, y, x = np.ix_(*(axis[within].ravel().astype(np.float32) for axis, within in zip(axes, near)))
        dx, dy, dz = (position - middle for position, middle in zip((x, y, z), shape.centre))
        m = shape.to_ball.astype(np.float32)
        values = (m[0, 0] * dx + m[0, 1] * dy) ** 2 + (m[1, 0] * dx + m[1, 1] * dy) ** 2 <= 1 - (m[2, 2] * dz) ** 2
        if shape.ripple:
            values = values * (1 + shape.ripple * np.sin(shape.wave[0] * x + shape.wave[1] * y + shape.wave[2] * z))
        cells = values.reshape([count for within, k in zip(near, each) for count in (within.sum(), k)])
        amounts[shape.material][np.ix_(*near)] += shape.amount * cells.mean(axis=(1, 3, 5))
    return amounts
