"""The standard error of an ROI's mean. Reconstructed voxels are correlated, so SD / sqrt(N) is wrong."""

import numpy as np

from ..data import Volume
from ..data.arrays import Box, widen

AXES = (0, 1, 2)
MARGIN = (2, 8, 8)
MOST_CHANNELS = 12
# A taller ROI is judged by this many slices through its middle, and its slices are taken as independent.
MOST_SLICES = 16


def mean_error(difference: Volume, box: Box, mask: np.ndarray) -> np.ndarray:
    """Each channel's standard error, from a sample of the reconstruction's noise.

    The ROI is moved about in the sample, and its mean scatters there as it would between repeated scans. How that
    relates to the voxels' own scatter is the same in all channels, so a few channels are pooled for it.
    """
    total = int(mask.sum())
    if len(mask) > MOST_SLICES:
        counts = np.convolve(mask.sum(axis=(1, 2)), np.ones(MOST_SLICES), "valid")
        first = int(np.median(np.flatnonzero(counts == counts.max())))
        first = first if counts[first] else int(np.argmax(counts))
        mask = mask[first : first + MOST_SLICES]
        box = (slice(box[0].start + first, box[0].start + first + MOST_SLICES), *box[1:])
    wide = tuple(widen(part, margin, n)[0] for part, margin, n in zip(box, MARGIN, difference.shape[1:]))
    shape = [part.stop - part.start for part in wide]
    _, spread = difference.statistics(wide, np.ones(shape, bool))
    # A circular convolution, cut to where the ROI does not wrap round. scipy.signal's takes two seconds to import.
    kernel, ratios = np.fft.rfftn((mask / mask.sum())[::-1, ::-1, ::-1].astype(np.float32), shape, AXES), []
    valid = tuple(slice(length - 1, None) for length in mask.shape)
    for channel in np.unique(np.linspace(0, len(spread) - 1, MOST_CHANNELS + 2)[1:-1].round().astype(int)):
        if spread[channel] > 0:
            noise = difference[(channel, *wide)] / np.float32(spread[channel])
            ratios.append(float(np.mean(np.fft.irfftn(np.fft.rfftn(noise) * kernel, shape, AXES)[valid] ** 2)))
    return spread * np.sqrt(np.mean(ratios or [0]) * mask.sum() / total)
