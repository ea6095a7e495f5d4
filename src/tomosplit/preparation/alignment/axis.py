"""Find the rotation axis and the direction of rotation from rays that were measured twice."""

from dataclasses import replace

import numpy as np
from scipy import fft, ndimage, optimize

from ...data import Geometry, Sinogram
from ...reconstruction.weights import arc_start, check_coverage, opposite_angles
from ..noise import sample_rows, view_noise

SMOOTHING_COLUMNS = 1.5
# The fraction of the detector's width, next to either edge, in which the axis is not sought.
EDGE = 0.06
# The file's direction stands unless the other one's misfit is smaller by this factor and by more than chance.
CLEARLY_BETTER = 0.95


def align(sinogram: Sinogram, axis_offset: float | None, reverse: bool | None) -> tuple[float, bool]:
    """The axis offset, and whether the angles must be negated. What is given is kept."""
    geometry = sinogram.geometry
    check_coverage(geometry)
    if geometry.beam == "parallel":
        reverse = bool(reverse)
    if axis_offset is not None and reverse is not None:
        return axis_offset, reverse
    lines = _lines(sinogram)
    sign = -1 if sinogram.differential else 1
    if geometry.beam == "parallel" and geometry.span_deg < 200:
        return round(_half_turn_offset(lines, geometry, sign), 3), bool(reverse)

    found = {}
    for negate in (False, True) if reverse is None else (reverse,):
        misfit = _Misfit(lines, replace(geometry, angles_deg=geometry.angles_deg * (-1 if negate else 1)), sign)
        offset = misfit.best_offset() if axis_offset is None else axis_offset
        found[negate] = (offset, *misfit.with_count(offset))
    if reverse is None:
        (_, kept, count), (_, negated, _) = found[False], found[True]
        reverse = bool(negated < kept * min(CLEARLY_BETTER, 1 - 12 / np.sqrt(count)))
    return round(found[reverse][0], 3), reverse


def _lines(sinogram: Sinogram) -> np.ndarray:
    """(line, view, column): a few smoothed sinograms, each a noise-weighted mean of all channels."""
    geometry = sinogram.geometry
    middle, rows = np.clip(geometry.source_row, 0, geometry.rows - 1), sample_rows(geometry.rows, 8)
    if geometry.beam == "cone":
        # Opposite rays coincide only near the source's plane: keep the rows where they part by under a row or so.
        reach = min(middle, geometry.rows - 1 - middle, max(1.0, 1 / (geometry.columns * geometry.convergence)))
        rows = np.unique(np.round(middle + np.linspace(-reach, reach, 8)).astype(int)).tolist()
    lines = []
    for row in rows:
        values = sinogram.values[:, :, row : row + 1]
        weights = 1 / (np.mean(view_noise(values, geometry, 2) ** 2, axis=(1, 2, 3)) + 1e-12)
        lines.append(np.tensordot(weights / weights.sum(), values[:, :, 0], 1))
    return ndimage.gaussian_filter1d(np.array(lines, np.float32), SMOOTHING_COLUMNS, axis=2, mode="nearest")


class _Misfit:
    """How much rays differ from their opposites for a trial axis, relative to how much they vary."""

    def __init__(self, lines: np.ndarray, geometry: Geometry, sign: int):
        self.start, self.closed = arc_start(geometry), geometry.span_deg == 360
        position, first = np.unique((geometry.angles_deg - self.start + 1e-9) % 360, return_index=True)
        self.geometry, self.sign = geometry[first], sign
        self.position, lines = position, lines[:, first]
        if self.closed:
            self.position, lines = np.append(position, 360), np.concatenate([lines, lines[:, :1]], axis=1)
        # Smoothing along views as well makes the noise the same wherever it is interpolated.
        self.lines = ndimage.gaussian_filter1d(lines, 1.0 if self.closed else 0.5, axis=1, mode="nearest")
        self.splines = ndimage.spline_filter1d(self.lines, 3, axis=2, mode="mirror", output=np.float32)

    def with_count(self, offset: float, stride: int = 1) -> tuple[float, int]:
        geometry = replace(self.geometry[::stride], axis_offset=offset)
        mirrored = 2 * geometry.axis_column - np.arange(geometry.columns)
        seen = np.flatnonzero((mirrored >= 1) & (mirrored < geometry.columns - 2))
        at = (opposite_angles(geometry)[:, seen] - self.start) % 360
        view, column = np.nonzero(at <= self.position[-1])
        if len(view) < 8:
            return np.inf, 1
        index = np.interp(at[view, column], self.position, np.arange(len(self.position)))
        below = np.minimum(index.astype(int), len(self.position) - 2)
        left, t = mirrored[seen[column]].astype(int), mirrored[0] % 1
        cubic = np.array([(1 - t) ** 3, 3 * t**3 - 6 * t**2 + 4, 3 * t * (1 + t - t**2) + 1, t**3]) / 6
        lower, upper = (
            sum(weight * self.splines[:, below + step, left + tap - 1] for tap, weight in enumerate(cubic))
            for step in (0, 1)
        )
        own, opposite = self.lines[:, view * stride, seen[column]], lower + (index - below) * (upper - lower)
        spread = own.var(axis=1).sum() + opposite.var(axis=1).sum() + 1e-30
        return float(np.mean((own - self.sign * opposite) ** 2, axis=1).sum() / spread), own.size

    def best_offset(self) -> float:
        """Scan the whole range coarsely, then refine."""
        reach = (0.5 - EDGE) * self.geometry.columns - 1
        trials = np.linspace(-reach, reach, 2 * int(np.clip(reach / 2, 4, 48)) + 1)
        stride = max(1, len(self.position) // 24) if self.closed else 1
        # The small penalty settles a featureless scan on the middle.
        costs = [self.with_count(offset, stride)[0] + 1e-6 * abs(offset) / reach for offset in trials]
        best, step = trials[np.argmin(costs)], trials[1] - trials[0]
        stride = max(1, self.lines.size // 400_000) if self.closed else 1
        bounds = max(best - step, -reach), min(best + step, reach)
        fit = optimize.minimize_scalar(
            lambda offset: self.with_count(offset, stride)[0], bounds=bounds, method="bounded", options={"xatol": 2e-3}
        )
        return float(fit.x)


def _half_turn_offset(lines: np.ndarray, geometry: Geometry, sign: int) -> float:
    """The axis of a parallel half turn (Vo et al. 2014, doi:10.1364/OE.22.019078).

    The half turn and its mirror image join into a full sinogram. With the right axis there is no step at the joins,
    and so no energy at the angular frequencies that a sample within the field of view cannot reach.
    """
    columns, position = geometry.columns, (geometry.angles_deg - arc_start(geometry) + 1e-9) % 360
    position, first = np.unique(position, return_index=True)
    views = round(180 / np.median(np.diff(position)))
    index = np.interp(np.arange(views) * 180 / views, position, np.arange(len(position)))
    below = np.minimum(index.astype(int), len(position) - 2)
    lines = lines[:, first]
    lines = lines[:, below] + (index - below)[:, None] * (lines[:, below + 1] - lines[:, below])
    edges = (lines[..., :1] + lines[..., -1:]) / 2
    taper = np.clip(np.minimum(np.arange(columns), np.arange(columns)[::-1]) / (0.03 * columns), 0, 1)
    length = fft.next_fast_len(2 * columns)
    spectrum = fft.fft(fft.rfft((lines - edges) * taper, length, axis=2), 2 * views, axis=1)
    k, omega = fft.fftfreq(2 * views, 1 / (2 * views))[:, None], 2 * np.pi * fft.rfftfreq(length)
    empty = (np.abs(k) > 0.55 * columns * omega + 3) * np.where(k % 2, -1.0, 1.0)
    cross = sign * (empty * spectrum * np.roll(spectrum[:, ::-1], 1, axis=1)).sum(axis=(0, 1))
    # Differential data have had their high frequencies raised already.
    cross *= omega if sign > 0 else 1
    # energy[s] is the part of that energy which depends on the axis, for an axis at column s / (2 * fine).
    fine = 64
    energy = fft.irfft(cross, length * fine)[: 2 * fine * columns]
    offsets = np.arange(len(energy)) / (2 * fine) - (columns - 1) / 2
    allowed = np.abs(offsets) < (0.5 - EDGE) * columns
    return float(offsets[allowed][np.argmin(energy[allowed])]) if np.ptp(energy) else 0.0
