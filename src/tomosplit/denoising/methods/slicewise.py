"""Filters of single reconstructed slices: a Gaussian blur, and BM3D."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter

from ...data import Array, Roi
from ...errors import InputError
from ...execution.progress import Progress, track
from ...execution.workspace import slabs
from ..job import Job, Outcome


def _each_slice(job: Job, function: Callable[[np.ndarray, int], np.ndarray]) -> Array:
    def compute(slab: slice, report: Progress) -> np.ndarray:
        values = np.array(job.plain[:, slab])
        for channel, z in track(list(np.ndindex(values.shape[:2])), "Filtering", report):
            values[channel, z] = function(values[channel, z], channel)
        return values

    return job.workspace.fill("denoised", job.plain.shape, slabs(job.plain.shape), compute, "Filtering", job.progress)


def gaussian(job: Job) -> Outcome:
    sigma = job.recipe.blur or 1.0
    return Outcome(_each_slice(job, lambda image, _: gaussian_filter(image, sigma)), {"blur": sigma})


def block_matching(job: Job) -> Outcome:
    """BM3D (Mäkinen et al. 2020), told that the noise is white with the standard deviation of a background region."""
    try:
        import bm3d
    except ImportError:
        raise InputError("BM3D is an extra with a non-commercial licence. Get it with: pip install bm3d") from None
    if job.plain.shape[-1] < 16:
        raise InputError("BM3D needs slices of at least 16 voxels across. Choose another method.")
    sigmas = job.noise
    if job.recipe.background:
        x, y, radius = map(int, job.recipe.background.split(","))
        sigmas = job.plain.statistics(*Roi.circle("background", y, x, radius).mask(job.plain.shape[1:]))[1]
        if not (sigmas > 0).any():
            raise InputError(
                f"The background {job.recipe.background} holds no noise. Give x,y,radius within the slice."
            )
    # Its thresholds assume values of the order of 1.
    scales = 20 * sigmas + 1e-30
    data = _each_slice(job, lambda image, channel: bm3d.bm3d(image / scales[channel], 1 / 20) * scales[channel])
    return Outcome(data, diagnostics={"sigma": np.asarray(sigmas).tolist()})
