"""Fit an instrument's parameters to samples of unknown make-up, by variable projection (Golub and Pereyra 1973).

    cost = K log(chi^2 beyond noise) + flat's misfit + sum of (parameter - usual)^2 / spread^2

Each sample's amounts are solved inside. No model is exact, and its error is much the same in all samples, so averaging
does not shrink it. The logarithm is the likelihood of such an error in K patterns of unknown size. So where the model
fits badly, the parameters stay near their usual values, and their errors stay large.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..instrument import Instrument, Spectra
from ..materials import mass_attenuation
from .amounts import Explanation, explain
from .samples import Samples

# K: this many for each channel beyond the materials, up to a limit. More make the stated errors smaller.
PATTERNS_PER_CHANNEL, MOST_PATTERNS = 3, 30
# How well the model can be expected to give the flat's spectrum, in each of so many bands. Lower trusts the tube more.
FLAT_TOLERANCE, FLAT_BANDS = 0.02, 8
# Derivatives are taken over this share of a parameter's spread.
NUDGE = 1e-4
# A round that gains less cost than this ends the fit. A gain of 1 is one standard error.
SETTLED = 0.1


@dataclass(frozen=True, eq=False)
class Problem:
    instrument: Instrument
    samples: Samples
    materials: tuple[str, ...]
    present: np.ndarray | None = None

    @cached_property
    def attenuation(self) -> np.ndarray:
        """(energy, material) in cm2/g."""
        return mass_attenuation(self.materials, self.instrument.cells_kev)

    @property
    def spare_channels(self) -> int:
        return self.samples.values.shape[1] - len(self.materials)

    @cached_property
    def freedom(self) -> int:
        """The degrees of freedom that the amounts leave."""
        return max(int(np.maximum(np.count_nonzero(self.samples.weights, axis=1) - len(self.materials), 0).sum()), 1)

    @cached_property
    def priors(self) -> np.ndarray:
        """Each parameter's usual value, spread, and limits, as four rows."""
        return np.array([[p.usual, p.spread, p.low, p.high] for p in self.instrument.parameters]).reshape(-1, 4).T

    def values(self, scores: np.ndarray) -> dict[str, float]:
        """From each parameter's distance from its usual value, in spreads."""
        names = (parameter.name for parameter in self.instrument.parameters)
        return dict(zip(names, (self.priors[0] + self.priors[1] * scores).tolist()))

    def flat_residual(self, spectra: Spectra) -> np.ndarray:
        """In tolerances. Roots of the counts keep nearly empty channels from dominating."""
        flat = self.samples.flat
        if flat is None:
            return np.zeros(0)
        bands = min(len(flat), FLAT_BANDS)
        return 2 * np.sqrt(bands) * (np.sqrt(flat / flat.sum()) - np.sqrt(spectra.flat)) / FLAT_TOLERANCE


@dataclass(frozen=True, eq=False)
class Fit:
    """A problem at one setting of the parameters. `information` is the inverse of the `scores`' covariance."""

    problem: Problem
    scores: np.ndarray
    spectra: Spectra
    explanation: Explanation
    information: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))

    @cached_property
    def chi_square(self) -> float:
        return float(np.sum(self.explanation.residual**2))

    @cached_property
    def noise(self) -> float:
        """What noise alone adds to chi^2."""
        samples = self.problem.samples
        return float(np.sum(self.explanation.unexplained((samples.weights * samples.scatter)[:, :, None]) ** 2)) + 1

    @property
    def chance(self) -> float:
        """How far chi^2 and its noise differ by chance."""
        return self.noise * (2 / np.sqrt(self.problem.freedom) + 0.02)

    @property
    def excess(self) -> float:
        return max(self.chi_square - self.noise, 0)

    @property
    def misfit(self) -> float:
        """The root mean square of the residual beyond noise, as a share of the line integrals."""
        samples = self.problem.samples
        return float(np.sqrt(self.excess / np.sum((samples.weights * samples.values) ** 2)))

    def gain_over(self, other: "Fit") -> float:
        """How many times smaller the excess is than another fit's, counting only what chance cannot give."""
        return (other.excess + 2 * self.chance) / (self.excess + 2 * self.chance)


class Term(NamedTuple):
    """A part of the cost, and its derivative by the sum of squares that it is made from."""

    cost: float
    weight: float


def data_term(chi_square: float, reference: Fit) -> Term:
    patterns = min(PATTERNS_PER_CHANNEL * max(reference.problem.spare_channels, 1), MOST_PATTERNS)
    beyond = (chi_square - reference.noise) / reference.chance
    # Within the noise, the logarithm goes on as a straight line.
    return Term(
        patterns * (np.log1p(max(beyond, 0)) + min(beyond, 0)), patterns / reference.chance / (1 + max(beyond, 0))
    )


def flat_term(residual: np.ndarray) -> Term:
    """Student's t with 3 degrees of freedom, which lets go of a flat that the model cannot give."""
    count, squares = min(len(residual), FLAT_BANDS) + 3, float(residual @ residual)
    return Term(count * np.log1p(squares / 6), count / (6 + squares))


def cost(fit: Fit, reference: Fit) -> float:
    """The `reference` gives the noise, so that fits can be compared."""
    flat = flat_term(fit.problem.flat_residual(fit.spectra))
    return data_term(fit.chi_square, reference).cost + flat.cost + float(fit.scores @ fit.scores)


def evaluate(problem: Problem, scores: np.ndarray | None = None, amounts: np.ndarray | None = None) -> Fit:
    scores = np.zeros(len(problem.instrument.parameters)) if scores is None else scores
    spectra = problem.instrument.spectra(problem.values(scores))
    return Fit(
        problem, scores, spectra, explain(problem.samples, spectra, problem.attenuation, problem.present, amounts)
    )


def fitted(problem: Problem, start: np.ndarray | None = None, rounds: int = 20) -> Fit:
    """Levenberg-Marquardt steps from the `start` scores, or from the usual values."""
    fit, damping = evaluate(problem, start), 0.3
    for _ in range(rounds if len(fit.scores) else 0):
        linear, before = _Linearised(fit), fit
        for _ in range(6):
            step, information = linear.step(damping)
            trial = evaluate(problem, before.scores + step, before.explanation.amounts)
            if (gain := cost(before, before) - cost(trial, before)) > 0:
                fit, damping = trial, damping / 4
                break
            damping = 6 * damping + 1
        fit = Fit(problem, fit.scores, fit.spectra, fit.explanation, information)
        if gain < SETTLED:
            break
    return fit


def amount_errors(fit: Fit, information: np.ndarray) -> np.ndarray:
    """(sample, material) standard errors, from the noise and from scores of this `information`."""
    explanation = fit.explanation
    by_scores = explanation.root @ explanation.directions.mT @ _Linearised(fit).changes
    of_noise = np.sum(explanation.root**2, axis=2) * max(fit.chi_square / fit.problem.freedom, 1)
    return np.sqrt(of_noise + np.sum(by_scores @ np.linalg.inv(information) * by_scores, axis=2))


class _Linearised:
    """The residuals as linear functions of the scores, with the amounts' own changes projected out (Kaufman 1975)."""

    def __init__(self, fit: Fit):
        problem, explanation = fit.problem, fit.explanation
        nudged = [
            problem.instrument.spectra(problem.values(fit.scores + NUDGE * unit)) for unit in np.eye(len(fit.scores))
        ]
        before = fit.spectra.line_integrals(explanation.passing)
        changes = np.stack([spectra.line_integrals(explanation.passing) - before for spectra in nudged], axis=2)
        self.changes = changes * problem.samples.weights[:, :, None] / NUDGE
        jacobian = explanation.unexplained(self.changes).reshape(-1, len(nudged))
        self.fit, self.curvature, self.gradient = fit, jacobian.T @ jacobian, explanation.residual.ravel() @ jacobian
        self.flat = problem.flat_residual(fit.spectra)
        self.flat_jacobian = np.stack([self.flat - problem.flat_residual(each) for each in nudged], axis=1) / NUDGE

    def step(self, damping: float) -> tuple[np.ndarray, np.ndarray]:
        """The best step and the information there. The terms' weights depend on the step, so it is iterated."""
        fit, flat_jacobian = self.fit, self.flat_jacobian
        usual, spread, low, high = fit.problem.priors
        limits = (low - usual) / spread - fit.scores, (high - usual) / spread - fit.scores
        step, identity = np.zeros(len(fit.scores)), np.eye(len(fit.scores))
        for _ in range(6):
            data = data_term(fit.chi_square - 2 * step @ self.gradient + step @ self.curvature @ step, fit).weight
            flat = flat_term(self.flat - flat_jacobian @ step).weight
            information = data * self.curvature + flat * flat_jacobian.T @ flat_jacobian + identity
            descent = data * self.gradient + flat * self.flat @ flat_jacobian - fit.scores
            step = _solve_within(information + damping * identity, descent, *limits)
        return step, information


def _solve_within(matrix: np.ndarray, right: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Unknowns that leave their limits are held there, and the rest are solved again."""
    free, solution = np.ones(len(right), bool), np.zeros(len(right))
    while True:
        rest = right[free] - matrix[np.ix_(free, ~free)] @ solution[~free]
        solution[free] = np.linalg.solve(matrix[np.ix_(free, free)], rest)
        outside = (solution < low) | (solution > high)
        if not outside.any():
            return solution
        solution, free = np.clip(solution, low, high), free & ~outside
