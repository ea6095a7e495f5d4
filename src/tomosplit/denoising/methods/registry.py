"""The methods by name."""

import numpy as np

from ...data.arrays import item
from ..job import Job, Method, Outcome
from .iterative import iterative
from .noise2inverse import noise2inverse
from .published import block_unet, low2high, msd
from .slicewise import block_matching, gaussian


def patchwise(job: Job) -> Outcome:
    """Patchwise phase retrieval has changed the job's sinogram, which only needs reconstructing."""
    every_view = [np.arange(len(job.sinogram.geometry))]
    return Outcome(item(job.reconstruct_splits(job.sinogram, job.reconstruct, every_view), 0))


METHODS: dict[str, Method] = {
    "auto": noise2inverse,
    "n2i": noise2inverse,
    "block-unet": block_unet,
    "low2high": low2high,
    "msd": msd,
    "tv": iterative,
    "sir": iterative,
    "bm3d": block_matching,
    "ppr": patchwise,
    "gaussian": gaussian,
}
