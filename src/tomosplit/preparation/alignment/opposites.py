"""Find the axis from rays that were measured twice, from opposite sides."""

from dataclasses import replace

import numpy as np
from scipy import ndimage, optimize

from ...data import Geometry
from ...reconstruction.weights import arc_start, opposite_angles

# Less smoothing is sharper, but then the noise that interpolation removes draws the axis to half columns.
SMOOTHING_COLUMNS = 1.5
# The share of the detector's width, next to either edge, in which the axis is not sought: too few rays overlap there.
EDGE = 0.06


def smoothed(lines: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter1d(lines, SMOOTHING_COLUMNS, axis=2, mode="nearest")


def aliasing(lines: np.ndarray) -> float:
    """The variance by which detail finer than a pixel may differ between opposite rays, even after smoothing."""
    finest = np.mean(np.diff(lines, 4, axis=2) ** 2) / 70
    return float(0.25 * finest / (2 * np.sqrt(np.pi) * SMOOTHING_COLUMNS))


def farthest_offset(columns: int) -> float:
    return (0.5 - EDGE) * columns - 1


class OppositeRays:
    """Compares (line, view, column) values with their opposites, which `sign` -1 negates for differential data."""

    def __init__(self, lines: np.ndarray, geometry: Geometry, sign: int):
        given = lines[:, geometry.angle_order]
        self.start, self.closed = arc_start(geometry), geometry.span_deg == 360
        position, first = np.unique((geometry.angles_deg - self.start + 1e-9) % 360, return_index=True)
        self.geometry, self.sign = geometry[first], sign
        self.position, lines = position, smoothed(lines[:, first])
        if self.closed:
            self.position, lines = np.append(position, 360), np.concatenate([lines, lines[:, :1]], axis=1)
        # Smoothing along views as well makes the noise the same wherever it is interpolated.
        sigma = 1.0 if self.closed else 0.5
        self.lines = ndimage.gaussian_filter1d(lines, sigma, axis=1, mode="nearest")
        self.splines = ndimage.spline_filter1d(self.lines, 3, axis=2, mode="mirror", output=np.float32)
        passed = np.sum(ndimage.gaussian_filter1d(np.eye(9)[4], sigma) ** 2)
        # The median view, since views that are out of order also differ from their neighbours.
        roughness = np.median(np.mean(np.diff(smoothed(given), 2, axis=1) ** 2, axis=(0, 2))) / 6
        self.noise = float(roughness * passed) + aliasing(given)
        self.widest_step = np.inf if self.closed else 3 * geometry.step_deg

    def pairs(self, offset: float, stride: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For an axis at `offset`: the (line, ray) values and their opposites, and each ray's view and column."""
        geometry = replace(self.geometry[::stride], axis_offset=offset)
        mirrored = 2 * geometry.axis_column - np.arange(geometry.columns)
        seen = np.flatnonzero((mirrored >= 1) & (mirrored < geometry.columns - 2))
        angle = (opposite_angles(geometry)[:, seen] - self.start) % 360
        index = np.interp(angle, self.position, np.arange(len(self.position)))
        below = np.minimum(index.astype(int), len(self.position) - 2)
        view, column = np.nonzero((angle <= self.position[-1]) & (np.diff(self.position)[below] <= self.widest_step))
        index, below, column = index[view, column], below[view, column], seen[column]
        left, t = mirrored[column].astype(int), mirrored[0] % 1
        cubic = np.array([(1 - t) ** 3, 3 * t**3 - 6 * t**2 + 4, 3 * t * (1 + t - t**2) + 1, t**3]) / 6
        splines, first = self.splines.reshape(len(self.lines), -1), below * geometry.columns + left - 1
        lower, upper = (
            sum(weight * splines.take(first + step + tap, axis=1) for tap, weight in enumerate(cubic.tolist()))
            for step in (0, geometry.columns)
        )
        opposite = lower + (index - below).astype(np.float32) * (upper - lower)
        own = self.lines.reshape(splines.shape).take(view * stride * geometry.columns + column, axis=1)
        return own, self.sign * opposite, view, column

    def misfit(self, offset: float, stride: int = 1) -> tuple[float, int]:
        """The pairs' squared difference over their variance, which is 1 for unrelated rays, and how many there are."""
        own, opposite, view, _ = self.pairs(offset, stride)
        if len(view) < 8:
            return np.inf, 1
        variance = own.var(axis=1).sum() + opposite.var(axis=1).sum() + 1e-30
        return float(np.mean((own - opposite) ** 2, axis=1).sum() / variance), own.size

    def best_offset(self) -> float:
        """Scan the whole range coarsely, then refine."""
        reach = farthest_offset(self.geometry.columns)
        trials = np.linspace(-reach, reach, 2 * int(np.clip(reach / 2, 4, 48)) + 1)
        stride = max(1, len(self.position) // 24) if self.closed else 1
        # The small penalty settles a featureless scan on the middle.
        costs = [self.misfit(offset, stride)[0] + 1e-6 * abs(offset) / reach for offset in trials]
        best, step = trials[np.argmin(costs)], trials[1] - trials[0]
        bounds = max(best - step, -reach), min(best + step, reach)
        fit = optimize.minimize_scalar(
            lambda offset: self.misfit(offset, self._stride)[0],
            bounds=bounds,
            method="bounded",
            options={"xatol": 2e-3},
        )
        return float(fit.x)

    def contradiction(self, offset: float) -> float:
        """How much of what changes with the angle the opposite rays fail to repeat: 0 for none of it, 1 for all."""
        own, opposite, view, column = self.pairs(offset, self._stride)
        if len(view) < 64:
            return 0.0
        difference = own - opposite
        # A pixel's or a view's own error says nothing about the geometry.
        for index in (column, view) if self.closed else (view,):
            difference -= (
                np.stack([np.bincount(index, line) for line in difference])[:, index] / np.bincount(index)[index]
            )
        return unexplained_share(float(np.mean(difference**2)) / 2, self.noise, self.lines)

    @property
    def _stride(self) -> int:
        return max(1, self.lines.size // 400_000) if self.closed else 1


def unexplained_share(misfit: float, noise: float, lines: np.ndarray) -> float:
    """A variance beyond twice the noise's, over that by which (line, view, column) values change with the angle."""
    changes = lines - lines.mean(axis=1, keepdims=True)
    turning = float(np.var(changes, axis=2).mean())
    # A round sample on the axis hardly changes, and then its shape is the measure.
    return max(misfit - 2 * noise, 0) / (max(turning, 0.02 * float(lines.var(axis=2).mean())) + 1e-30)
