"""Statistical iterative reconstruction: minimise (A x - y)' W (A x - y) / 2 + alpha Huber(grad x)."""

from ..iterative.solving import Penalty, seconds, solved
from ..job import Job, Outcome

__all__ = ["denoise", "seconds"]

# Gradients under this share of the noise are penalised as squares. Larger values give fewer steps and softer edges.
HUBER = 0.1


def denoise(job: Job) -> Outcome:
    return solved(job, job.sinogram, job.noise, Penalty(weighted=True, huber=HUBER))
