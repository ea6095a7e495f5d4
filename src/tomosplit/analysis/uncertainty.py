"""The standard error of an ROI's mean. Reconstructed voxels are correlated, so SD / sqrt(N) is wrong."""

import numpy as np

from ..data import Volume
from ..data.arrays import Box, moved, widen

AXES = (0, 1, 2)
# How far along (z, y, x) the ROI is moved about. Further gives more samples, but from where the noise may differ.
MARGIN = (2, 8, 8)
# More channels steady the estimate, and take longer.
MOST_CHANNELS = 12
# A taller ROI is judged by this many slices through its middle, and its slices are taken as independent.
MOST_SLICES = 16


def mean_error(difference: Volume, box: Box, weights: np.ndarray) -> np.ndarray:
    """Each channel's standard error of a weighted mean, from a sample of the reconstruction's noise.

    The ROI is moved about in the sample, and its mean scatters there as it would between repeated scans. How that
    relates to the voxels' own scatter is the same in all channels, so a few channels are pooled for it.
    """
    total = float(weights.sum())
    box, weights = _middle_slices(box, weights)
    wide = tuple(widen(part, margin, n)[0] for part, margin, n in zip(box, MARGIN, difference.shape[1:]))
    shape = [part.stop - part.start for part in wide]
    _, voxel_noise = difference.statistics(wide, np.ones(shape, bool))
    # A circular convolution, cut to where the ROI does not wrap round. scipy.signal's takes two seconds to import.
    kernel = np.fft.rfftn((weights / weights.sum())[::-1, ::-1, ::-1].astype(np.float32), shape, AXES)
    unwrapped = tuple(slice(length - 1, None) for length in weights.shape)
    noisy, variances = np.flatnonzero(voxel_noise > 0), []
    spaced = np.unique(np.linspace(0, len(noisy) - 1, MOST_CHANNELS + 2)[1:-1].round().astype(int))
    for channel in noisy[spaced] if len(noisy) else ():
        unit_noise = difference[(channel, *wide)] / np.float32(voxel_noise[channel])
        means = np.fft.irfftn(np.fft.rfftn(unit_noise) * kernel, shape, AXES)[unwrapped]
        variances.append(float(np.mean(means**2)))
    return voxel_noise * np.sqrt(np.mean(variances or [0]) * weights.sum() / total)


def _middle_slices(box: Box, weights: np.ndarray) -> tuple[Box, np.ndarray]:
    """The run of at most MOST_SLICES that holds most of the ROI."""
    if len(weights) <= MOST_SLICES:
        return box, weights
    held = np.convolve(weights.sum(axis=(1, 2)), np.ones(MOST_SLICES), "valid")
    fullest = np.flatnonzero(held == held.max())
    first = int(fullest[len(fullest) // 2])
    part = slice(first, first + MOST_SLICES)
    return (moved(part, box[0].start), *box[1:]), weights[part]
