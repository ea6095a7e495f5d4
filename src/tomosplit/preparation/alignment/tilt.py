"""Find the detector's roll and the axis's tilt.

A ray and its opposite measure the same line only once the roll is undone. If they also rise with slope s, through the
axis's tilt or a cone's slant, they cross at the axis, and by John's equation (1938) their difference D follows

    dD/du = -2 s d2p/dv dtheta

to first order, with u along the columns and v along the rows. Roll, axis and slope are fitted to that.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from scipy import ndimage

from ...data import Sinogram
from ...execution.compiled import in_parallel
from ...reconstruction.weights import arc_start
from ..noise import sample_rows
from ..overview import Overview
from .axis import symmetry
from .lines import pooled_lines

LEAST_ROWS = 6
RAYS = 30_000
# A fitted angle is used if it is this many standard errors and moves some ray by this many pixels.
SIGMAS, LEAST_PIXELS = 5.0, 0.3
# Rays fall into this many blocks along the angles, rows and columns, whose scatter gives the standard errors.
BLOCKS = (6, 3, 3)
# The share of the misfit that a fit must remove. Interpolating the noise at other places removes less.
LEAST_GAIN = 0.01


class Tilt(NamedTuple):
    axis_offset: float
    roll_deg: float
    tilt_deg: float


def find_tilt(sinogram: Sinogram, overview: Overview) -> Tilt:
    """Either angle is zero unless the data clearly show it, and the axis moves only with a roll."""
    geometry = sinogram.geometry
    level = Tilt(geometry.axis_offset or 0.0, 0.0, 0.0)
    if min(overview.thumbnail.shape) < LEAST_ROWS or len(geometry) < 16:
        return level
    if geometry.span_deg < 200:
        found, errors = _from_rows_axes(sinogram)
    else:
        found, errors = _OppositeSlopes(sinogram, overview).fit()
        # A short scan's few pairs all look one way, so one flat face can pass for a roll, and any slope for a tilt.
        errors *= (1, 1, 1) if geometry.span_deg > 330 else (1, 2, np.inf)
    lever = np.array([0, max(geometry.columns, geometry.rows) / 2, geometry.columns / 3])
    least = LEAST_PIXELS * max(1, overview.bins[1] / 4)
    _, rolled, tilted = (np.abs(found) > SIGMAS * errors) & (np.abs(found) * lever > least) & (np.abs(found) < 0.2)
    roll_deg, tilt_deg = np.rad2deg(found[1:]).round(3) * (rolled, tilted) + 0.0
    return Tilt(round(float(found[0]), 3) if rolled else level.axis_offset, float(roll_deg), float(tilt_deg))


def _from_rows_axes(sinogram: Sinogram) -> tuple[np.ndarray, np.ndarray]:
    """A half turn has no opposite rays, but the axis of each row lies on a line whose slope is the roll."""
    geometry, rows = sinogram.geometry, sample_rows(sinogram.geometry.rows, 12)
    heights, error = np.array(rows) - geometry.source_row, np.inf
    for _ in range(4):
        lines = pooled_lines(replace(sinogram, geometry=geometry), rows)
        offsets = [symmetry(line[None], geometry, sinogram.differential).best_offset() for line in lines]
        slope, offset, low, high = scipy.stats.theilslopes(offsets, heights, alpha=0.68, method="joint")
        error = (high - low) / 2
        if not (abs(slope) < 0.2 and abs(offset) < geometry.columns / 2):
            return np.zeros(3), np.full(3, np.inf)
        geometry = replace(geometry, axis_offset=offset, roll_deg=geometry.roll_deg + np.rad2deg(slope))
        if (
            abs(slope) * max(geometry.columns, geometry.rows) < LEAST_PIXELS
            or abs(np.deg2rad(geometry.roll_deg)) < 2 * error
        ):
            break
    return np.array([geometry.axis_offset, np.deg2rad(geometry.roll_deg), 0.0]), np.array([0, error, np.inf])


def _jackknifed(normals: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The step of (n, n, block) normal equations with (n, block) scores, and its scatter as each block is left out."""
    normal, score = normals.sum(axis=2), scores.sum(axis=1)
    without = np.linalg.pinv(normal - normals.T, hermitian=True) @ (score - scores.T)[:, :, None]
    return -np.linalg.pinv(normal, hermitian=True) @ score, without[:, :, 0].std(axis=0) * np.sqrt(len(without) - 1)


class _OppositeSlopes:
    """The smoothed derivatives of the thumbnail, and a random set of rays at which to compare them."""

    def __init__(self, sinogram: Sinogram, overview: Overview):
        self.geometry = geometry = sinogram.geometry
        self.bins, self.start = np.array(overview.bins), arc_start(geometry)
        self.position, order = np.unique((overview.thumbnail_deg - self.start) % 360, return_index=True)
        lines = overview.line_integrals(overview.thumbnail, 1 / len(order))[order]
        if geometry.span_deg == 360:
            self.position = np.concatenate([self.position[-4:] - 360, self.position, self.position[:4] + 360])
            lines = np.concatenate([lines[-4:], lines, lines[:4]])
        step = np.deg2rad(np.median(np.diff(self.position)))
        # In pixels. A feature at the rim must move by less than this from view to view.
        width = max(1.5 * self.bins[1], step * geometry.columns / 3)
        height = max(self.bins[0], min(width, geometry.rows / 10))
        smooth = ndimage.gaussian_filter(lines, (1.0, *(height, width) / self.bins), mode="nearest", truncate=3)

        def derivative(values: np.ndarray, axis: int) -> np.ndarray:
            spacing = np.deg2rad(self.position) if axis == 0 else self.bins[axis - 1]
            return np.gradient(values, spacing, axis=axis).astype(np.float32)

        if sinogram.differential:
            self.fields = [smooth, np.zeros_like(smooth), np.zeros_like(smooth)]
        else:
            turning = derivative(smooth, 0)
            # Along a row of parallel rays, the fan's angle changes with the column.
            along = derivative(smooth, 2) + np.float32(geometry.convergence) * turning
            self.fields = [along, derivative(smooth, 1), derivative(turning, 1)]

        # Rays stay clear of the edges, where smoothing is one-sided, and of heights where the slant is not small.
        rng = np.random.default_rng(0)
        half_width = geometry.columns / 2 - abs(geometry.axis_offset or 0) - 2 * width
        self.small_slope = 1.2 * height / geometry.columns
        slanted = 3 * self.small_slope / (geometry.convergence + 1e-30)
        low = max(1.5 * height - geometry.source_row, -slanted)
        high = min(geometry.rows - 1 - 1.5 * height - geometry.source_row, slanted)
        self.usable = half_width > width and high > low
        unit = rng.random((3, RAYS))
        self.angle = unit[0] * geometry.span_deg
        self.v, self.u = low + unit[1] * (high - low), unit[2] * half_width
        self.opposite_angle = (self.angle + 180 - 2 * np.rad2deg(np.arctan(self.u * geometry.convergence))) % 360
        self.paired = self._measured(self.angle) & self._measured(self.opposite_angle)
        block = np.ravel_multi_index(tuple((unit * np.array(BLOCKS)[:, None]).astype(int)), BLOCKS)
        self.blocks = np.eye(int(np.prod(BLOCKS)), dtype=np.float32)[block]

    def _measured(self, angle: np.ndarray) -> np.ndarray:
        """Whether there are views close by on both sides."""
        after = np.clip(np.searchsorted(self.position, angle), 3, len(self.position) - 3)
        span = self.position[after + 2] - self.position[after - 3]
        within = (angle > self.position[2]) & (angle < self.position[-3])
        return within & (span < 10 * np.median(np.diff(self.position)))

    def _sample(self, angle: np.ndarray, u: np.ndarray, offset: float, roll: float) -> tuple[np.ndarray, np.ndarray]:
        """dp/du and d2p/dv dtheta on a level detector, with zero for rays that miss the real one."""
        geometry, cos, sin = self.geometry, np.cos(roll), np.sin(roll)
        column = cos * u + sin * self.v + (geometry.columns - 1) / 2 + offset
        row = cos * self.v - sin * u + geometry.source_row
        view = np.interp(angle, self.position, np.arange(len(self.position)))
        place = [view, (row + 0.5) / self.bins[0] - 0.5, (column + 0.5) / self.bins[1] - 0.5]
        along, up, mixed = in_parallel(
            lambda field: ndimage.map_coordinates(field, place, order=1, mode="nearest"), self.fields
        )
        return cos * along - sin * up, mixed

    def _terms(self, offset: float, roll: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """dD/du, and the mixed derivative as each of the two rays shows it."""
        own, own_mixed = self._sample(self.angle, self.u, offset, roll)
        opposite, opposite_mixed = self._sample(self.opposite_angle, -self.u, offset, roll)
        return own + opposite, own_mixed, opposite_mixed

    def fit(self) -> tuple[np.ndarray, np.ndarray]:
        """The axis offset, and the roll and the tilt in radians, by Gauss-Newton steps, with their standard errors."""
        found, errors = np.array([self.geometry.axis_offset or 0.0, 0.0, 0.0]), np.full(3, np.inf)
        if not self.usable or self.paired.sum() < RAYS / 20:
            return found, errors
        nudges = np.array([0.25, 0.5 / self.geometry.columns]) * self.bins[1]
        for _ in range(10):
            difference, own, opposite = self._terms(*found[:2])
            slope = self.v * self.geometry.convergence - found[2]
            residual = difference + slope * (own + opposite)
            by_offset, by_roll = (
                (self._terms(*(found[:2] + nudge))[0] - self._terms(*(found[:2] - nudge))[0]) / (2 * nudge.sum())
                for nudge in np.diag(nudges)
            )
            # The equation holds to first order, so the rays that slant least count most.
            slant = (slope / self.small_slope) ** 2
            weights = self._inside(found[1]) * np.exp(slant.min() - slant)
            jacobian = np.stack([by_offset, by_roll, -(own + opposite)])
            # Noise in the mixed derivative would pull the tilt to zero. The two rays' product is free of it.
            noise = (own - opposite) ** 2 * weights
            scores = jacobian * residual * weights
            scores[2] += slope * noise
            products = jacobian[:, None] * jacobian * weights
            products[2, 2] -= noise * min(1, 0.95 * products[2, 2].sum() / (noise.sum() + 1e-30))
            step, errors = _jackknifed(products @ self.blocks, scores @ self.blocks)
            found += step
            if not np.abs(found[1:]).max() < 0.2 or abs(found[0]) > self.geometry.columns / 2 - 1:
                return np.zeros(3), np.full(3, np.inf)
            if np.all(np.abs(step[1:]) < np.maximum(errors[1:], 0.03 / self.geometry.columns)):
                break
        return found, errors if self._fits_better(found, weights) else np.full(3, np.inf)

    def _fits_better(self, found: np.ndarray, weights: np.ndarray) -> bool:
        """Whether it beats a level geometry throughout. Where noise is all there is, the steps drift and it does not.

        Each block's gain counts as a share of its own misfit, or a few blocks with strong edges would decide alone.
        """
        costs = []
        for roll, tilt in (found[1:], (0.0, 0.0)):
            difference, own, opposite = self._terms(found[0], roll)
            slope = self.v * self.geometry.convergence - tilt
            squares = (difference + slope * (own + opposite)) ** 2 - (slope * (own - opposite)) ** 2
            costs.append((squares * weights) @ self.blocks)
        fitted, level = np.array(costs)[:, weights @ self.blocks > 0]
        gains = (level - fitted) / (np.abs(level) + np.abs(fitted) + 1e-30)
        consistent = gains.mean() > SIGMAS * gains.std() / np.sqrt(len(gains))
        return bool(consistent and fitted.sum() < (1 - LEAST_GAIN) * level.sum())

    def _inside(self, roll: float) -> np.ndarray:
        """Which pairs were measured, and lie on the detector at this roll."""
        rows = self.v + self.geometry.source_row
        room = np.minimum(rows, self.geometry.rows - 1 - rows) - self.bins[0]
        return self.paired & (abs(np.sin(roll)) * self.u < room)
