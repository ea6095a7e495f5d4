"""Patchwise phase retrieval: one stepping curve is fitted to a patch of pixels, and the result reconstructed."""

from ...data import Scan
from ...data.arrays import item
from ...errors import InputError
from ...preparation.prepared import prepared
from ...recipe import Recipe
from ..job import Job, Outcome, Size


def check(scan: Scan, recipe: Recipe) -> None:
    if not scan.stepping:
        raise InputError("The method ppr needs a grating scan's phase steps. Choose another method.")


def denoise(job: Job) -> Outcome:
    patch, found = job.recipe.patch or 3, job.prepared
    recipe = found.recipe.pinned(found.fitted).changed(patch=patch, checks=False)
    sinogram = prepared(found.recorded, recipe, job.progress, job.workspace).sinograms[job.sinogram.contrast]
    step = f"One stepping curve was fitted to each patch of {patch} x {patch} pixels."
    return Outcome(
        item(job.reconstruct_splits(job.A, sinogram.values, [job.A.views]), 0), {"patch": patch}, steps=(step,)
    )


def seconds(size: Size, recipe: Recipe) -> float:
    return 2 * size.fbp_seconds
