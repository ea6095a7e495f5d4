"""BM3D on each slice (Mäkinen et al. 2020), told that the noise is white."""

from importlib import import_module

import numpy as np

from ...data import Roi, Scan
from ...errors import InputError
from ...recipe import Recipe
from ..job import Job, Outcome, Size
from ..slicewise import each_slice

# Its thresholds assume values of the order of 1, so slices are scaled to this noise.
SIGMA = 1 / 20


def check(scan: Scan, recipe: Recipe) -> None:
    try:
        import_module("bm3d")
    except ImportError:
        raise InputError("BM3D is an extra with a non-commercial licence. Get it with: pip install bm3d") from None


def denoise(job: Job) -> Outcome:
    import bm3d

    if job.plain.shape[-1] < 16:
        raise InputError("BM3D needs slices of at least 16 voxels across. Choose another method.")
    sigmas = _background_noise(job, job.recipe.background) if job.recipe.background else job.noise
    scales = sigmas / SIGMA + 1e-30
    data = each_slice(job, lambda image, channel: bm3d.bm3d(image / scales[channel], SIGMA) * scales[channel])
    return Outcome(data, diagnostics={"sigma": sigmas.tolist()})


def _background_noise(job: Job, background: str) -> np.ndarray:
    x, y, radius = map(int, background.split(","))
    _, sigmas = job.plain.statistics(*Roi.circle("background", y, x, radius).mask(job.plain.shape[1:]))
    if not (sigmas > 0).any():
        raise InputError(f"The background {background} holds no noise. Give x,y,radius within the slice.")
    return sigmas


def seconds(size: Size, recipe: Recipe) -> float:
    return size.voxels * size.channels * 1e-4
