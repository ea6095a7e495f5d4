"""Apply a filter to each slice of the FBP."""

from collections.abc import Callable

import numpy as np

from ..data import Array
from ..execution.progress import Progress, track
from ..execution.workspace import slabs
from .job import Job


def each_slice(job: Job, function: Callable[[np.ndarray, int], np.ndarray]) -> Array:
    def compute(slab: slice, report: Progress) -> np.ndarray:
        values = np.array(job.plain[:, slab])
        for channel, z in track(list(np.ndindex(values.shape[:2])), "Filtering", report):
            values[channel, z] = function(values[channel, z], channel)
        return values

    return job.workspace.fill("denoised", job.plain.shape, slabs(job.plain.shape), compute, "Filtering", job.progress)
