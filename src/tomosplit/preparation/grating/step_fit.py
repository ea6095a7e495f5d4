"""Fit each frame's position and flux to a series of stepping curves.

Frame k reads f_k (a + Re(w exp(2 pi i p_k))) in a pixel of mean a and wave w. Wrong f and p show in two ways. The
curves leave a residual, if there are over three steps (Wang and Han, Opt. Lett. 29, 1671, 2004). And the visibility
|w| / a bears a moire of the fringe, which is all that shows of some errors at any number of steps. Gauss-Newton steps
reduce both, with each pixel's a and w eliminated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.grating import TrueSteps
from .robust import thinned

# What is expected of a frame before the data are seen: its flux to this share, and its position to so many periods.
# They only decide what the data leave open, as without fringes across the detector. Smaller values correct less.
FLUX_PRIOR, POSITION_PRIOR = 0.02, 0.05
# Errors of a twentieth of a period have converged to within the noise after so many steps.
ROUNDS = 5
# No position is off by more periods, and no flux by a larger logarithm. It keeps a fit to wrongly stated steps finite.
LARGEST_ERROR = 0.5
# One step moves a position by at most so many periods, over which the curve is nearly straight.
LONGEST_MOVE = 0.06


class CurveFits(NamedTuple):
    """For (series, step, cell) counts: the (series, 3, step) `solver`, and the (series, 3, cell) a, Re w and Im w."""

    solver: np.ndarray
    coefficients: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.coefficients[:, 0]

    @property
    def amplitude(self) -> np.ndarray:
        return np.hypot(self.coefficients[:, 1], self.coefficients[:, 2])

    @property
    def direction(self) -> np.ndarray:
        """(series, 2, cell): the cosine and sine of the phase."""
        return self.coefficients[:, 1:] / np.maximum(self.amplitude[:, None], np.float32(1e-20))

    @property
    def visibility(self) -> np.ndarray:
        return self.amplitude / np.maximum(self.mean, np.float32(1e-20))


class Expectation(NamedTuple):
    """The (series, cell) visibility without moire, and each cell's weight.

    `misfit` is typically left, as a share of the visibility. Of that, `lasting_misfit` stays from series to series.
    """

    visibility: np.ndarray
    weights: np.ndarray
    misfit: float
    lasting_misfit: float


class StepFit(NamedTuple):
    """`errors` is (series, 2 x step): the logarithms of the fluxes, then the positions less the stated ones.

    `information` is one over their covariance, from the data alone.
    """

    errors: np.ndarray
    information: np.ndarray
    expected: Expectation

    def evidence(self, errors: np.ndarray) -> float:
        """The chi-squared of these errors for each unknown. Noise alone gives up to 1."""
        return float(np.einsum("si,sij,sj->", errors, self.information, errors)) / errors.size


@dataclass(frozen=True, eq=False)
class StepProblem:
    """`counts` is (series, step, cell) and `equalised`. `expect` says what the curves' visibility should have been.

    Any sum of the (pattern, cell) `smooth` patterns may be added to that visibility at no cost.
    """

    counts: np.ndarray
    stated: np.ndarray
    expect: Callable[[CurveFits], Expectation]
    smooth: np.ndarray

    @property
    def start(self) -> np.ndarray:
        return np.zeros((len(self.counts), 2 * len(self.stated)))

    def steps(self, errors: np.ndarray) -> TrueSteps:
        log_flux, misses = np.split(errors, 2, axis=1)
        return TrueSteps(self.stated + misses, np.exp(log_flux))

    def solved(self, start: np.ndarray, moire: bool) -> StepFit:
        fit = self.improved(start, moire)
        for _ in range(ROUNDS - 1):
            fit = self.improved(fit.errors, moire)
        return fit

    def improved(self, errors: np.ndarray, moire: bool = True) -> StepFit:
        """One Gauss-Newton step.

        The curves cannot tell a common flux from transmission, or a common shift from phase. Both are kept at zero.
        """
        count, steps = len(self.stated), self.steps(errors)
        fits = fit_curves(self.counts, steps)
        expected = self.expect(fits)
        matrix, gradient = _residual_equations(self.counts, fits, steps)
        if moire:
            moire_matrix, moire_gradient = _moire_equations(fits, steps, expected, self.smooth)
            matrix, gradient = matrix + moire_matrix, gradient + moire_gradient

        # An amplitude's variance is 2 / steps times a count's.
        variance = (expected.misfit * np.median(thinned(fits.amplitude))) ** 2 * count / 2 + 1e-20
        prior = np.repeat([FLUX_PRIOR**-2, POSITION_PRIOR**-2], count)
        centring = np.kron(np.eye(2), np.eye(count) - 1 / count)
        information = centring @ matrix @ centring / variance
        pull = gradient @ centring / variance - prior * errors
        change = np.linalg.solve(information + np.diag(prior), pull[..., None])[..., 0]
        change /= np.maximum(np.abs(change[:, count:]).max(axis=1, keepdims=True) / LONGEST_MOVE, 1)
        return StepFit((errors + change).clip(-LARGEST_ERROR, LARGEST_ERROR) @ centring, information, expected)


def equalised(counts: np.ndarray) -> np.ndarray:
    """(series, step, cell) counts, each curve scaled so that photon noise is the same in all."""
    mean = counts.mean(axis=1, keepdims=True)
    return np.divide(counts, np.sqrt(mean.clip(min=0)), out=np.zeros_like(counts), where=mean > 0)


def fit_curves(counts: np.ndarray, steps: TrueSteps) -> CurveFits:
    solver = steps.solver
    return CurveFits(solver, solver @ counts)


def _residual_equations(counts: np.ndarray, fits: CurveFits, steps: TrueSteps) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations for the curves' residuals, which hold whatever the sample is."""
    coefficients, derivatives = fits.coefficients.astype(float), _derivatives(steps)
    design = steps.design
    outside_the_model = np.eye(design.shape[1]) - design @ np.linalg.pinv(design)
    moments = derivatives @ (coefficients @ coefficients.mT) @ derivatives.mT
    residual_moments = outside_the_model @ (counts @ coefficients.mT)
    gradient = np.sum(derivatives * np.tile(residual_moments, (1, 2, 1)), axis=2)
    return moments * np.tile(outside_the_model, (1, 2, 2)), gradient


def _moire_equations(
    fits: CurveFits, steps: TrueSteps, expectation: Expectation, smooth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations for the excess amplitude |w| - V a, where V is the expected visibility."""
    mean, amplitude = fits.mean[:, None], fits.amplitude[:, None]
    direction = fits.direction
    expected = expectation.visibility[:, None].astype(np.float32)
    # How the excess amplitude follows each frame's count, and how that count follows the frame's flux and position.
    by_count = fits.solver.mT @ np.concatenate([-expected, direction], axis=1)
    model = np.concatenate([mean, expected * mean * direction], axis=1)
    by_frame = (_derivatives(steps).astype(np.float32) @ model) * np.tile(by_count, (1, 2, 1))
    excess = amplitude - expected * mean

    terms = np.concatenate([by_frame, excess, mean * smooth], axis=1)
    noise_gain = np.sum(by_count**2, axis=1, keepdims=True) + np.float32(1e-20)
    moments = ((terms * (expectation.weights[:, None] / noise_gain)) @ terms.mT).astype(float)
    own, free = slice(None, -len(smooth)), slice(-len(smooth), None)
    explained = moments[:, own, free] @ np.linalg.pinv(moments[:, free, free], 1e-8) @ moments[:, free, own]
    moments = moments[:, own, own] - explained
    return moments[:, :-1, :-1], moments[:, :-1, -1]


def _derivatives(steps: TrueSteps) -> np.ndarray:
    """(series, 2 x step, 3): each row of the design, differentiated by its log flux and then by its position."""
    design = steps.design
    turned = np.stack([np.zeros(design.shape[:2]), design[..., 2], -design[..., 1]], axis=-1)
    return np.concatenate([design, 2 * np.pi * turned], axis=1)
