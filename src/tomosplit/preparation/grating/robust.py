"""Statistics that a minority of rays, such as those through an edge or a foam, does not move."""

from collections.abc import Sequence

import numpy as np

# The median absolute value of a normal deviate, in standard deviations.
MEDIAN_DEVIATE = 0.6745
# Tukey's biweight with this reach keeps 95% of the efficiency of least squares. A smaller one rejects more.
REACH_SIGMAS = 4.7
# A sample of this many values gives a median to 1%.
ENOUGH = 20_000
# Reweighting has settled after this many rounds, unless outliers are nearly half of the values.
ROUNDS = 8


def thinned(values: np.ndarray, most: int = ENOUGH) -> np.ndarray:
    """At most so many of the values, and the same ones from any array of this size."""
    if values.size <= most:
        return values.ravel()
    return values.ravel()[np.random.default_rng(0).integers(values.size, size=most)]


def spread(residuals: np.ndarray) -> float:
    """The standard deviation about zero, from the median absolute value."""
    return float(np.median(np.abs(thinned(residuals)))) / MEDIAN_DEVIATE


def biweight(residuals: np.ndarray, sigma: float) -> np.ndarray:
    """Tukey's weights (1 - (r / reach)^2)^2, which are zero beyond the reach."""
    return np.clip(1 - (residuals / np.float32(REACH_SIGMAS * sigma + 1e-12)) ** 2, 0, None) ** 2


def parabola(x: np.ndarray, y: np.ndarray, others: Sequence[np.ndarray] = ()) -> np.ndarray:
    """The coefficients, lowest first, of the parabola that most points follow, apart from multiples of `others`."""
    design = np.column_stack([np.vander(thinned(x).astype(float), 3, increasing=True), *map(thinned, others)])
    y, coefficients = thinned(y), np.zeros(design.shape[1])
    coefficients[0] = np.median(y)
    for _ in range(ROUNDS):
        residuals = y - design @ coefficients
        weighted = design.T * biweight(residuals, spread(residuals))
        coefficients = np.linalg.lstsq(weighted @ design, weighted @ y, rcond=1e-10)[0]
    return coefficients[:3]
