"""Keep the mean of an even region where the plain reconstruction has it.

A network trained on squared errors may shift a whole region by a small fraction of the noise, which costs its loss
next to nothing but is the very number that an ROI reports. So what the network removed is averaged within even
regions, and where that average is more than noise can explain, it is put back.
"""

import numpy as np
from scipy import ndimage

from ...data import Array
from ...data.arrays import widen
from ...execution.progress import Progress, track
from ...execution.workspace import slabs
from ..job import Job
from ..splits import mean_and_noise

STAGE = "Checking the means"
# In voxels: the reach of the average, and the slices that a slab needs beyond its own.
REACH, HALO = 3.0, 12
# A region is even where it changes by less than this share of the noise per voxel.
EVEN = 0.2
SIGMAS = 1.25


def levelled(job: Job, denoised: Array, splits: Array) -> Array:
    """`denoised` (channel, z, y, x) components, with their splits, in units of their noise."""

    def compute(slab: slice, report: Progress) -> np.ndarray:
        wide, inner = widen(slab, HALO, denoised.shape[1])
        values, (plain, noise) = np.array(denoised[:, wide]), mean_and_noise(splits[:, :, wide])
        for channel in track(range(len(values)), STAGE, report):
            values[channel] += _shift(values[channel], plain[channel] - values[channel], noise[channel])
        return values[:, inner]

    return job.workspace.fill(
        "levelled", denoised.shape, slabs((4, *splits.shape), 4 * HALO), compute, STAGE, job.progress
    )


def _shift(denoised: np.ndarray, removed: np.ndarray, noise: np.ndarray) -> np.ndarray:
    even = 1 / (1 + np.minimum(ndimage.gaussian_gradient_magnitude(denoised, 1, truncate=3) / EVEN, 1e4) ** 4)
    total, mean, chance = (
        ndimage.gaussian_filter(even * values, REACH, truncate=2.5) for values in (1, removed, noise)
    )
    mean, chance = mean / (total + 1e-3), chance / (total + 1e-3)
    chance = ndimage.uniform_filter(even * chance**2, 17) / (ndimage.uniform_filter(even, 17).clip(min=0) + 1e-6)
    return np.minimum(1, 2 * even) * mean * np.clip(1 - SIGMAS**2 * chance / (mean**2 + 1e-20), 0, 1)
