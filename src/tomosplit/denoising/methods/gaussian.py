"""A Gaussian blur of each slice."""

from scipy.ndimage import gaussian_filter

from ...recipe import Recipe
from ..job import Job, Outcome, Size
from ..slicewise import each_slice


def denoise(job: Job) -> Outcome:
    sigma = job.recipe.blur or 1.0
    step = f"Each slice was smoothed with a Gaussian of {sigma:g} voxels."
    return Outcome(each_slice(job, lambda image, _: gaussian_filter(image, sigma)), {"blur": sigma}, steps=(step,))


def seconds(size: Size, recipe: Recipe) -> float:
    return size.voxels * size.channels * 2e-8
