"""Bias correction: keep the mean of an even region where the FBP has it.

A network trained on squared errors may shift a whole region by a small fraction of the noise, which costs its loss
next to nothing but is the very number that an ROI reports. So the residual is averaged within even regions, and
where that average is more than noise can explain, it is put back.
"""

import numpy as np
from scipy import ndimage

from .filters import binomial, block_means, enlarged

# The work is done on cubes of this edge, which are still small beside the regions that are averaged.
BLOCK = 2
# In blocks: how often the average is smoothed, each time by one more block squared, and the window in which its
# noise is measured. A wider average sees smaller biases, but only in larger regions.
PASSES, NOISE_WINDOW = 2, 9
# Slices that a slab needs beyond its own.
HALO = 8
# A region is even where it changes by less than this share of the noise per voxel. Larger values spread edges.
EVEN = 0.2
# Larger values put back less bias and less noise.
SIGMAS = 1.25


def garrote(estimate: np.ndarray, variance: np.ndarray, sigmas: float) -> np.ndarray:
    """Non-negative garrote (Breiman 1995): x max(0, 1 - sigmas^2 variance / x^2). Larger `sigmas` keep less."""
    return estimate * np.clip(1 - sigmas**2 * variance / (estimate**2 + 1e-20), 0, 1)


def bias(denoised: np.ndarray, residual: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """What to add to (component, z, y, x) `denoised` values, from their residual and a sample of its noise."""
    shape = denoised.shape[1:]
    flatness = _flatness(block_means(denoised, BLOCK))
    total = _spread(flatness) + 1e-3 * _spread(np.ones_like(flatness[:1]))
    mean_residual = _spread(flatness * block_means(residual, BLOCK)) / total
    mean_noise = _spread(flatness * block_means(noise, BLOCK)) / total

    def nearby(values: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(values, NOISE_WINDOW, axes=(1, 2, 3)).clip(min=0)

    variance = nearby(flatness * mean_noise**2) / (nearby(flatness) + 1e-6)
    return enlarged(np.minimum(1, 2 * flatness) * garrote(mean_residual, variance, SIGMAS), BLOCK, shape)


def _flatness(blocks: np.ndarray) -> np.ndarray:
    """1 in even regions, falling to 0 at edges."""
    slopes = sum(np.gradient(blocks, BLOCK, axis=axis) ** 2 for axis in (1, 2, 3) if blocks.shape[axis] > 1)
    return 1 / (1 + np.minimum(slopes / np.float32(EVEN**2), 1e8) ** 2)


def _spread(blocks: np.ndarray) -> np.ndarray:
    for _ in range(PASSES):
        blocks = binomial(blocks)
    return blocks
