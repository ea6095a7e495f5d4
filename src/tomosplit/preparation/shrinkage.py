"""Keep what stands out of the noise."""

import numpy as np


def garrote(estimate: np.ndarray, variance: np.ndarray | float, sigmas: float) -> np.ndarray:
    """Non-negative garrote (Breiman 1995): x max(0, 1 - sigmas^2 variance / x^2). Larger `sigmas` keep less."""
    return estimate * np.clip(1 - sigmas**2 * variance / (estimate**2 + 1e-20), 0, 1)
