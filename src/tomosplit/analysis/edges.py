"""Find and fit absorption edges in a spectrum.

The model is a polynomial in 1 / E, plus for each edge jump * (E / E0) ** -2.7 * Phi((E - E0) / width), averaged over
the bin.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from ..data import Channels
from .elements import Line, lines_between

# With fewer bins there is too little to fit, and an edge is a rise from one bin to the next.
LEAST_TO_FIT = 16
MOST_EDGES = 6
# In standard errors. Noise alone passes this somewhere in a spectrum well under once in a hundred.
SIGNIFICANCE = 4.5
# Smaller jumps, relative to the attenuation, are within the errors of the model or of a real detector.
LEAST_JUMP, LEAST_RISE = 0.02, 0.1
# Relative to the energy: neighbouring elements' K edges are further apart than this, and detectors sharper.
CLOSEST, WIDEST = 0.02, 0.05
# The rise from channels that are starved of photons to the others would pass for an edge.
LEAST_WEIGHT = 0.05


@dataclass(frozen=True)
class Edge:
    """Errors are standard errors. `width_kev` is the standard deviation of the blur beyond the bins' own width.

    With few bins, the energy is a bin boundary, the width is NaN and the jump is the measured rise, a lower bound.
    `lines` lists every tabulated edge that fits, the likeliest first.
    """

    energy_kev: float
    energy_error_kev: float
    width_kev: float
    width_error_kev: float
    jump: float
    jump_error: float
    lines: tuple[Line, ...]

    def __str__(self) -> str:
        names = " or ".join(map(str, self.lines)) or "no tabulated edge"
        jump = f"jump {self.jump:.3g}" + (f" ± {self.jump_error:.2g}" if np.isfinite(self.jump_error) else "")
        return f"{names} at {self.energy_kev:.2f} ± {max(self.energy_error_kev, 0.01):.2f} keV, {jump}"


def find_edges(channels: Channels, spectrum: np.ndarray, error: np.ndarray | None = None) -> tuple[Edge, ...]:
    """The edges in order of energy. Without each channel's standard `error`, the noise is taken from the misfit."""
    if channels.energies_kev is None or len(channels) < 2:
        return ()
    bounds = channels.bounds_kev()
    usable = np.isfinite(spectrum) & (channels.energies_kev > 0) & (True if error is None else error > 0)
    usable &= channels.weights > LEAST_WEIGHT
    order = np.flatnonzero(usable)[np.argsort(channels.energies_kev[usable])]
    if len(order) < 2 or not np.ptp(spectrum[order]):
        return ()
    arrays = (
        channels.energies_kev[order],
        bounds[order],
        spectrum[order].astype(float),
        None if error is None else error[order],
    )
    return _rises(*arrays) if len(order) < LEAST_TO_FIT else _Fit(*arrays).edges()


def smoothed(channels: Channels, spectrum: np.ndarray, noise: np.ndarray, extra: np.ndarray) -> np.ndarray | None:
    """The model's fit to a spectrum of either sign, with (channel, n) `extra` spectra added to its background.

    `noise` needs to be right only in proportion. It is None if the fit leaves more than white noise.
    """
    if len(channels) < 2 * LEAST_TO_FIT or not (noise > 0).all():
        return None
    if channels.energies_kev is None or channels.energies_kev.min() <= 0:
        channels = Channels.from_energies(np.linspace(20, 80, len(channels)))
    order, fits = np.argsort(channels.positions), []
    error = (noise * np.median(np.abs(np.diff(spectrum, 2)) / noise[1:-1]) / (0.6745 * np.sqrt(6)))[order] + 1e-30
    for sign in (1, -1):
        fit = _Fit(channels.positions[order], channels.bounds_kev()[order], sign * spectrum[order].astype(float), error)
        fit.background = np.hstack([fit.background, extra[order] / np.abs(extra).max(axis=0)])
        shapes = fit.grown(SIGNIFICANCE - 0.5)
        residual = fit.solve(shapes)[1]
        fits.append((residual @ residual + 12 * len(shapes.T), residual, sign * residual * fit.error))
    _, residual, left = min(fits, key=lambda found: found[0])
    alike = residual[1:] @ residual[:-1] / (residual @ residual + 1e-30)
    return (
        spectrum - left[np.argsort(order)] if alike < 2 / np.sqrt(len(order)) and np.abs(residual).max() < 6 else None
    )


def _rises(energies: np.ndarray, bounds: np.ndarray, values: np.ndarray, error: np.ndarray | None) -> tuple[Edge, ...]:
    """Attenuation falls with energy everywhere but at an edge."""
    steps, edges = np.diff(values), []
    rising = np.flatnonzero(steps > 0)
    for run in np.split(rising, np.flatnonzero(np.diff(rising) > 1) + 1) if len(rising) else ():
        low, high, at = run[0], run[-1] + 1, run[np.argmax(steps[run])]
        rise, noise = values[high] - values[low], np.nan if error is None else np.hypot(error[low], error[high])
        plausible = values.min() > 0 if error is None else rise > (SIGNIFICANCE - 1) * noise
        if plausible and rise > LEAST_RISE * abs(values[high]):
            boundary, span = float(bounds[at, 1]), energies[at + 1] - energies[at]
            lines = lines_between(energies[at], energies[at + 1], boundary)
            edges.append(Edge(boundary, float(span / np.sqrt(12)), np.nan, np.nan, float(rise), float(noise), lines))
    return tuple(edges)


class _Fit:
    """Adds the step that explains most until none stands out, then drops those that the joint fit does not need."""

    def __init__(self, energies: np.ndarray, bounds: np.ndarray, values: np.ndarray, error: np.ndarray | None):
        self.energies, self.bins, self.values, self.known = energies, np.diff(bounds)[:, 0], values, error is not None
        self.error = _scatter(values) if error is None else np.hypot(error, 0.002 * values)
        inverse = np.interp(1 / energies, [1 / energies[-1], 1 / energies[0]], [-1, 1])
        self.background = np.polynomial.legendre.legvander(inverse, 3 if energies[-1] < 3 * energies[0] else 5)

    def steps(self, positions: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """(channel, edge), for a jump of 1."""
        blur = np.sqrt(widths**2 + self.bins[:, None] ** 2 / 12)
        above = scipy.special.ndtr((self.energies[:, None] - positions) / blur)
        return above * (self.energies[:, None] / positions).clip(min=0.8) ** -2.7

    def design(self, shapes: np.ndarray) -> np.ndarray:
        return np.hstack([self.steps(*shapes.reshape(2, -1)), self.background]) / self.error[:, None]

    def solve(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The jumps and the background's coefficients, and the residual in standard errors."""
        design = self.design(shapes)
        amounts = np.linalg.lstsq(design, self.values / self.error)[0]
        return amounts, self.values / self.error - design @ amounts

    def scale(self, squares: float, edges: int) -> float:
        """How much the misfit exceeds the stated errors."""
        spread = np.sqrt(max(squares, 0) / max(len(self.values) - len(self.background.T) - 3 * edges, 1))
        return max(float(spread), 1.0 if self.known else 0.5)

    def candidate(self, shapes: np.ndarray, least: float) -> np.ndarray | None:
        middles = ((self.energies[1:] + self.energies[:-1]) / 2)[1:-1]
        middles = middles[(np.abs(middles[:, None] / shapes[0] - 1) > CLOSEST).all(axis=1)]
        positions, widths = np.tile(middles, 2), np.concatenate([0 * middles, 0.015 * middles])
        known = np.linalg.qr(self.design(shapes)).Q
        trials = self.steps(positions, widths) / self.error[:, None]
        trials -= known @ (known.T @ trials)
        residual = self.solve(shapes)[1]
        scores = residual @ trials / (np.linalg.norm(trials, axis=0) + 1e-300)
        best = int(np.argmax(scores)) if len(scores) else None
        if best is None or scores[best] < least * self.scale(
            residual @ residual - scores[best] ** 2, len(shapes.T) + 1
        ):
            return None
        return np.array([[positions[best]], [widths[best]]])

    def refine(self, shapes: np.ndarray) -> np.ndarray:
        local = np.interp(shapes[0], self.energies, self.bins)
        reach = np.maximum(2 * local, CLOSEST / 2 * shapes[0])
        low = np.concatenate([np.maximum(shapes[0] - reach, self.energies[1]), 0 * local])
        high = np.concatenate([np.minimum(shapes[0] + reach, self.energies[-2]), WIDEST * shapes[0]])
        start = np.clip(np.concatenate([shapes[0], np.maximum(shapes[1], 0.2 * local)]), low, high)
        fit = scipy.optimize.least_squares(
            lambda x: self.solve(x)[1], start, bounds=(low, high), x_scale=np.tile(local, 2), max_nfev=30
        )
        return fit.x.reshape(2, -1)

    def grown(self, least: float) -> np.ndarray:
        """(2, edge): positions and widths of the steps that stand out by `least` standard errors."""
        shapes = np.zeros((2, 0))
        while (
            len(shapes.T) < min(MOST_EDGES, len(self.values) // 8)
            and (found := self.candidate(shapes, least)) is not None
        ):
            shapes = self.refine(np.hstack([shapes, found]))
        return shapes

    def edges(self) -> tuple[Edge, ...]:
        shapes = self.grown(SIGNIFICANCE - 1.5)
        while count := len(shapes.T):
            amounts, residual = self.solve(shapes)
            scale, design = self.scale(residual @ residual, count), self.design(shapes)
            scores = amounts[:count] / (scale * _errors(design)[:count])
            level = np.abs(np.interp(shapes[0], self.energies, self.values))
            edges = self.described(shapes, amounts, scale)
            # A broad step can stand in for the background's curvature, and then its jump is ill determined.
            limits = np.maximum(LEAST_JUMP * level, [3 * edge.jump_error for edge in edges]) + 1e-300
            margins = np.minimum(scores / SIGNIFICANCE, amounts[:count] / limits)
            if margins.min() >= 1:
                return tuple(sorted(edges, key=lambda edge: edge.energy_kev))
            shapes = np.delete(shapes, np.argmin(margins), axis=1)
            shapes = self.refine(shapes) if count > 1 else shapes
        return ()

    def described(self, shapes: np.ndarray, amounts: np.ndarray, scale: float) -> list[Edge]:
        count, local = len(shapes.T), np.interp(shapes[0], self.energies, self.bins)
        slopes = []
        for nudge in (np.array([local, 0 * local]), np.array([0 * local, local])):
            change = self.steps(*(shapes + 0.3 * nudge)) - self.steps(*np.maximum(shapes - 0.3 * nudge, 0))
            slopes.append(change / (0.6 * local) * amounts[:count] / self.error[:, None])
        jumps, positions, widths = (
            scale * _errors(np.hstack([*slopes, self.design(shapes)]))[: 3 * count].reshape(3, -1)[[2, 0, 1]]
        )
        # Where within its bin a sharp edge lies depends on the bin's response, which is unknown.
        positions = np.hypot(positions, local / np.sqrt(12))
        edges = []
        for k, (energy, width) in enumerate(shapes.T):
            slack = max(2.5 * positions[k], 0.01 * energy)
            lines = lines_between(energy - slack, energy + slack, energy)
            edges.append(Edge(energy, positions[k], round(width, 4), widths[k], amounts[k], jumps[k], lines))
        return edges


def _errors(design: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(design, axis=0) + 1e-300
    return np.linalg.norm(np.linalg.pinv(design / norms), axis=1) / norms


def _scatter(values: np.ndarray) -> np.ndarray:
    """Each channel's noise, from how rough the spectrum is around it."""
    rough = np.pad(np.abs(np.diff(values, 2)), 1, "edge") / (0.6745 * np.sqrt(6))
    local = scipy.ndimage.median_filter(rough, max(15, len(values) // 5), mode="mirror")
    return np.hypot(
        np.maximum(local, np.median(rough)), 0.002 * np.maximum(np.abs(values), np.median(np.abs(values)))
    ) + 1e-9 * np.ptp(values)
