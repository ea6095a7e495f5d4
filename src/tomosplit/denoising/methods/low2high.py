"""Low2High: predict the Ram-Lak FBP from one with a Hann filter (Kumrular and Blumensath 2024)."""

from dataclasses import replace

import numpy as np

from ...data import LazyArray
from ...data.arrays import joined
from ..job import Job, Outcome
from ..published import fit
from .block_unet import plan, seconds

__all__ = ["denoise", "seconds"]

# The paper's cut-off, as a fraction of Nyquist.
CUTOFF = 0.2


def denoise(job: Job) -> Outcome:
    low = job.reconstruct_splits(replace(job.A, filter="hann", cutoff=CUTOFF), job.sinogram.values, [job.A.views])
    high = LazyArray(low.shape, lambda box: job.plain[box[1:]][None])
    first, second = np.eye(2, dtype=np.float32)[:, None]
    return fit(job, plan(job), joined([low, high]), (first, second))
