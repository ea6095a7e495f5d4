"""Bias correction: keep the mean of an even region where the FBP has it.

A network trained on squared errors may shift a whole region by a small fraction of the noise, which costs its loss
next to nothing but is the very number that an ROI reports. So the residual is averaged within even regions, and
where that average is more than noise can explain, it is put back.
"""

from functools import partial

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ...execution.devices import zeros
from .filters import Separable, block_means, enlarged

# The edges of the cubes that are averaged at each scale, and the standard deviations that a mean must exceed there.
# At the coarse scale the FBP has so little noise that nearly all is put back.
SCALES = ((2, 1.5), (4, 0.5))
# In blocks: how often the average is smoothed, each time by one more block squared, and the window in which its
# noise is measured. A wider average sees smaller biases, but only in larger regions.
PASSES, NOISE_WINDOW = 2, 9
# A plain local mean is put back from this many standard deviations. Noise exceeds them in 0.3% of places.
LOCAL_SIGMAS = 3
# Voxels that a tile needs beyond its own.
HALO = 12
# A region is even where it changes by less than this share of the noise per voxel. Larger values spread edges.
EVEN = 0.2


def garrote(estimate: Tensor, variance: Tensor, sigmas: float) -> Tensor:
    """Non-negative garrote (Breiman 1995): x max(0, 1 - sigmas^2 variance / x^2). Larger `sigmas` keep less."""
    return estimate * (1 - sigmas**2 * variance / (estimate**2 + 1e-20)).clamp(0, 1)


def bias(denoised: Tensor, residual: Tensor, noise: Tensor) -> Tensor:
    """What to add to (component, z, y, x) `denoised` values, from their residual and a sample of its noise."""
    total = zeros(denoised.shape, denoised.device)
    for edge, sigmas in SCALES:
        kept, chance = block_means(denoised, edge), block_means(noise, edge)
        lost = block_means(residual, edge) - block_means(total, edge)
        total += enlarged(_bias_of_blocks(kept, lost, chance, edge, sigmas), edge, denoised.shape[1:])
    return total


def local_bias(residual: Tensor, noise: Tensor) -> Tensor:
    """What `bias` leaves in parts too small to be even and too large to be inclusions: the plain local mean."""
    edge = SCALES[0][0]
    lost, chance = block_means(residual, edge), block_means(noise, edge)
    spread, nearby = Separable(partial(_spread, passes=1), lost), Separable(_nearby, lost)
    mean, variance = spread(lost), nearby(spread(chance) ** 2)
    return enlarged(mean * (mean**2 > LOCAL_SIGMAS**2 * variance), edge, residual.shape[1:])


def _bias_of_blocks(denoised: Tensor, residual: Tensor, noise: Tensor, edge: int, sigmas: float) -> Tensor:
    spread, nearby, flatness = Separable(_spread, denoised), Separable(_nearby, denoised), _flatness(denoised, edge)
    total = spread(flatness + 1e-3)
    mean_residual, mean_noise = spread(flatness * residual) / total, spread(flatness * noise) / total
    variance = nearby(flatness * mean_noise**2) / (nearby(flatness) + 1e-6)
    return (2 * flatness).clamp(max=1) * garrote(mean_residual, variance, sigmas)


def _flatness(blocks: Tensor, edge: int) -> Tensor:
    """1 in even regions, falling to 0 at edges."""
    axes = [axis for axis in (1, 2, 3) if blocks.shape[axis] > 1]
    slopes = sum((torch.gradient(blocks, spacing=edge, dim=axis)[0] ** 2 for axis in axes), torch.zeros_like(blocks))
    return 1 / (1 + (slopes / EVEN**2).clamp(max=1e8) ** 2)


def _spread(columns: np.ndarray, passes: int = PASSES) -> np.ndarray:
    for _ in range(passes):
        columns = ndimage.convolve1d(columns, np.array([1, 4, 6, 4, 1]) / 16, axis=0, mode="constant")
    return columns


def _nearby(columns: np.ndarray) -> np.ndarray:
    return ndimage.convolve1d(columns, np.full(NOISE_WINDOW, 1 / NOISE_WINDOW), axis=0)
