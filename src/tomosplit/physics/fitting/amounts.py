"""The amounts of materials behind each sample, for one setting of an instrument."""

from dataclasses import dataclass

import numpy as np

from ..instrument import Spectra
from .samples import Samples

MOST_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Explanation:
    """(sample, material) `amounts` in g/cm2, the (sample, energy) share `passing`, and the weighted residual.

    `directions` is (sample, channel, material): an orthonormal basis of the changes that other amounts would make.
    `root` is (sample, material, material): the change of the amounts that goes with each of those.
    """

    amounts: np.ndarray
    passing: np.ndarray
    residual: np.ndarray
    directions: np.ndarray
    root: np.ndarray

    def unexplained(self, changes: np.ndarray) -> np.ndarray:
        """The part of weighted (sample, channel, any) changes that no amounts can mimic."""
        return changes - self.directions @ (self.directions.mT @ changes)


def passing_through(amounts: np.ndarray, attenuation: np.ndarray) -> np.ndarray:
    """(ray, energy), by Beer's law. An amount that noise made negative must not overflow at the softest energy."""
    return np.exp(np.clip(-amounts @ attenuation.T, -60, 3))


def explain(
    samples: Samples,
    spectra: Spectra,
    attenuation: np.ndarray,
    present: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> Explanation:
    """Weighted least squares by Gauss-Newton steps. `attenuation` is (energy, material) in cm2/g.

    `present` says which materials each sample may hold, if not all.
    """
    weights, count = samples.weights, attenuation.shape[1]
    amounts = np.zeros((len(weights), count)) if start is None else start
    present = np.ones(amounts.shape, bool) if present is None else present
    amounts = amounts * present
    for _ in range(MOST_ROUNDS):
        passing = passing_through(amounts, attenuation)
        residual = weights * (samples.values - spectra.line_integrals(passing))
        slopes = spectra.slopes(passing, attenuation) * present[:, None]
        design = weights[:, :, None] * slopes
        information = design.mT @ design
        information += np.eye(count) * (1e-10 * information + 1e-30)
        root = np.linalg.inv(np.linalg.cholesky(information)).mT
        directions = design @ root
        along = directions.mT @ residual[:, :, None]
        residual -= (directions @ along)[:, :, 0]
        step = root @ along
        # Longer steps overshoot, since the slopes fall as the beam hardens.
        amounts = amounts + (step / np.maximum(np.abs(slopes @ step).max(axis=1, keepdims=True), 1))[:, :, 0]
        if np.mean(along**2) < 0.01 * (1 + np.mean(residual**2)):
            break
    return Explanation(amounts, passing_through(amounts, attenuation), residual, directions, root)
