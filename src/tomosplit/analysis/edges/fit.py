"""Least squares of the step model, by variable projection (Golub and Pereyra 1973).

Jumps and the background are linear, and are solved for at each trial of the steps' positions and widths.
"""

from typing import NamedTuple

import numpy as np
import scipy

from .model import MODEL_ERROR, Bins, noise_from_roughness, smooth_curves, without

MOST_EDGES = 6
# Each step has three parameters, and needs this many channels to tell them from noise.
CHANNELS_PER_STEP = 8
# Relative to the energy: neighbouring elements' K edges are further apart than this, and detectors sharper.
CLOSEST, WIDEST = 0.02, 0.05
# Relative to the energy: a typical detector's blur, which is tried beside a sharp step.
TYPICAL_WIDTH = 0.015


class Steps(NamedTuple):
    positions_kev: np.ndarray
    widths_kev: np.ndarray

    @property
    def number(self) -> int:
        return len(self.positions_kev)


class Errors(NamedTuple):
    """The standard errors of each step's parameters."""

    positions_kev: np.ndarray
    widths_kev: np.ndarray
    jumps: np.ndarray


class EdgeFit:
    """Works in units of each channel's standard error."""

    def __init__(self, bins: Bins):
        self.bins, self.energies = bins, bins.energies_kev
        known = bins.error
        self.error = noise_from_roughness(bins.values) if known is None else np.hypot(known, MODEL_ERROR * bins.values)
        self.background = smooth_curves(self.energies)

    def design(self, steps: Steps) -> np.ndarray:
        return np.hstack([self.bins.steps(*steps), self.background]) / self.error[:, None]

    def solve(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        """The jumps, and the residual."""
        design, values = self.design(steps), self.bins.values / self.error
        coefficients = np.linalg.lstsq(design, values)[0]
        return coefficients[: steps.number], values - design @ coefficients

    def birge_ratio(self, chi_squared: float, steps: int) -> float:
        """How much the misfit exceeds the errors. Errors that were only estimated may also be too large."""
        freedom = len(self.bins) - self.background.shape[1] - 3 * steps
        ratio = np.sqrt(max(chi_squared, 0) / max(freedom, 1))
        return max(float(ratio), 0.5 if self.bins.error is None else 1.0)

    def forward_selection(self, significance: float) -> Steps:
        """Add the step that explains most, for as long as it stands out by `significance` standard errors."""
        steps = Steps(np.zeros(0), np.zeros(0))
        while steps.number < min(MOST_EDGES, len(self.bins) // CHANNELS_PER_STEP):
            found = self._next_step(steps, significance)
            if found is None:
                break
            steps = self.refined(Steps(*np.column_stack([steps, found])))
        return steps

    def _next_step(self, steps: Steps, significance: float) -> tuple[float, float] | None:
        between = ((self.energies[1:] + self.energies[:-1]) / 2)[1:-1]
        free = between[(np.abs(between[:, None] / steps.positions_kev - 1) > CLOSEST).all(axis=1)]
        if not len(free):
            return None
        positions, widths = np.tile(free, 2), np.concatenate([0 * free, TYPICAL_WIDTH * free])
        trials = without(self.design(steps), self.bins.steps(positions, widths) / self.error[:, None])
        _, residual = self.solve(steps)
        scores = residual @ trials / (np.linalg.norm(trials, axis=0) + 1e-300)
        best = int(np.argmax(scores))
        excess = self.birge_ratio(residual @ residual - scores[best] ** 2, steps.number + 1)
        return (positions[best], widths[best]) if scores[best] >= significance * excess else None

    def bin_widths_at(self, steps: Steps) -> np.ndarray:
        return np.interp(steps.positions_kev, self.energies, self.bins.widths_kev)

    def refined(self, steps: Steps) -> Steps:
        """The best positions and widths near these."""
        (positions, widths), bin_widths = steps, self.bin_widths_at(steps)
        reach = np.maximum(2 * bin_widths, CLOSEST / 2 * positions)
        low = np.concatenate([np.maximum(positions - reach, self.energies[1]), 0 * widths])
        high = np.concatenate([np.minimum(positions + reach, self.energies[-2]), WIDEST * positions])
        # At a width of zero the misfit has no slope to follow.
        start = np.clip(np.concatenate([positions, np.maximum(widths, 0.2 * bin_widths)]), low, high)

        def residual(parameters: np.ndarray) -> np.ndarray:
            return self.solve(Steps(*parameters.reshape(2, -1)))[1]

        scale = np.tile(bin_widths, 2)
        fit = scipy.optimize.least_squares(residual, start, bounds=(low, high), x_scale=scale, max_nfev=30)
        return Steps(*fit.x.reshape(2, -1))

    def scores(self, steps: Steps) -> np.ndarray:
        """Each jump in standard errors, with the positions and widths taken as known."""
        jumps, residual = self.solve(steps)
        excess = self.birge_ratio(residual @ residual, steps.number)
        return jumps / (excess * _standard_errors(self.design(steps))[: steps.number])

    def errors(self, steps: Steps) -> Errors:
        """From the Jacobian of all parameters, by central differences over most of a bin."""
        (jumps, residual), bin_widths = self.solve(steps), self.bin_widths_at(steps)
        nudge, still, slopes = 0.3 * bin_widths, 0 * bin_widths, []
        for change in (np.array([nudge, still]), np.array([still, nudge])):
            difference = self.bins.steps(*(steps + change)) - self.bins.steps(*np.maximum(steps - change, 0))
            slopes.append(difference / (2 * nudge) * jumps / self.error[:, None])
        errors = _standard_errors(np.hstack([*slopes, self.design(steps)]))[: 3 * steps.number]
        return Errors(*self.birge_ratio(residual @ residual, steps.number) * errors.reshape(3, -1))


def _standard_errors(design: np.ndarray) -> np.ndarray:
    """The square roots of the diagonal of (design' design)^-1."""
    norms = np.linalg.norm(design, axis=0) + 1e-300
    return np.linalg.norm(np.linalg.pinv(design / norms), axis=1) / norms
