"""Bias correction: keep the mean of an even region where the FBP has it.

A network trained on squared errors may shift a whole region by a small fraction of the noise, which costs its loss
next to nothing but is the very number that an ROI reports. So the residual is averaged within even regions, and
where that average is more than noise can explain, it is put back.
"""

import numpy as np
from scipy import ndimage

from .filters import binomial, block_means, enlarged

# The edges of the cubes that are averaged at each scale, and the standard deviations that a mean must exceed there.
# At the coarse scale the FBP has so little noise that nearly all is put back.
SCALES = ((2, 1.5), (4, 0.5))
# In blocks: how often the average is smoothed, each time by one more block squared, and the window in which its
# noise is measured. A wider average sees smaller biases, but only in larger regions.
PASSES, NOISE_WINDOW = 2, 9
# Slices that a slab needs beyond its own.
HALO = 12
# A region is even where it changes by less than this share of the noise per voxel. Larger values spread edges.
EVEN = 0.2


def garrote(estimate: np.ndarray, variance: np.ndarray, sigmas: float) -> np.ndarray:
    """Non-negative garrote (Breiman 1995): x max(0, 1 - sigmas^2 variance / x^2). Larger `sigmas` keep less."""
    return estimate * np.clip(1 - sigmas**2 * variance / (estimate**2 + 1e-20), 0, 1)


def bias(denoised: np.ndarray, residual: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """What to add to (component, z, y, x) `denoised` values, from their residual and a sample of its noise."""
    total = np.zeros_like(denoised)
    for edge, sigmas in SCALES:
        kept, lost, chance = (block_means(values, edge) for values in (denoised, residual - total, noise))
        total += enlarged(_bias_of_blocks(kept, lost, chance, edge, sigmas), edge, denoised.shape[1:])
    return total


def _bias_of_blocks(
    denoised: np.ndarray, residual: np.ndarray, noise: np.ndarray, edge: int, sigmas: float
) -> np.ndarray:
    flatness = _flatness(denoised, edge)
    total = _spread(flatness) + 1e-3 * _spread(np.ones_like(flatness[:1]))
    mean_residual, mean_noise = _spread(flatness * residual) / total, _spread(flatness * noise) / total

    def nearby(values: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(values, NOISE_WINDOW, axes=(1, 2, 3)).clip(min=0)

    variance = nearby(flatness * mean_noise**2) / (nearby(flatness) + 1e-6)
    return np.minimum(1, 2 * flatness) * garrote(mean_residual, variance, sigmas)


def _flatness(blocks: np.ndarray, edge: int) -> np.ndarray:
    """1 in even regions, falling to 0 at edges."""
    axes = [axis for axis in (1, 2, 3) if blocks.shape[axis] > 1]
    slopes = sum((np.gradient(blocks, edge, axis=axis) ** 2 for axis in axes), np.zeros_like(blocks))
    return 1 / (1 + np.minimum(slopes / np.float32(EVEN**2), 1e8) ** 2)


def _spread(blocks: np.ndarray) -> np.ndarray:
    for _ in range(PASSES):
        blocks = binomial(blocks)
    return blocks
