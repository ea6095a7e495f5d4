"""Total variation on each channel: minimise |A x - y|^2 / 2 + alpha TV(x)."""

from ..iterative.solving import Penalty, seconds, solved
from ..job import Job, Outcome

__all__ = ["denoise", "seconds"]


def denoise(job: Job) -> Outcome:
    return solved(job, job.sinogram, job.noise, Penalty())
