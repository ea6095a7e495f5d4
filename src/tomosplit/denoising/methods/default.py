"""The default method: decompose, split, train, infer, refine."""

import math
from dataclasses import asdict

import numpy as np

from ...data import FactoredArray
from ...execution.compiled import one_thread_each
from ...recipe import Recipe
from ..first_look import first_look
from ..job import Job, Outcome, Size
from ..learning import learn
from ..networks.inference import infer
from ..noise2inverse import model_of, training_seconds
from ..presets import PRESETS, orientations
from ..refinement.refining import refine
from ..schedule import FIRST_STEPS, LAST_STEPS
from ..spectral.decomposition import decompose
from ..spectral.whitening import Components

__all__ = ["denoise", "first_look", "seconds"]


@one_thread_each()
def denoise(job: Job) -> Outcome:
    basis, sinogram, leftover = decompose(job)
    components = Components.of(job, basis, sinogram)
    learned = learn(job, components)
    turns = orientations(job.recipe.preset, math.prod(job.A.shape))
    denoised = infer(job, learned.denoiser, components.splits, turns, job.device)
    refined = refine(job, denoised, components, learned.residual, learned.share, leftover)

    basis = components.basis
    error, fbp_error = learned.errors.overall(refined.values, basis, job.noise)
    diagnostics = {
        "error": error.tolist(),
        "gain_db": (20 * np.log10((fbp_error + 1e-30) / (error + 1e-30))).tolist(),
        "network_share": (1 - learned.share).tolist(),
        "restored": refined.places,
        "history": asdict(learned.history),
    }
    fitted = job.fitted_splits(len(components.splits)) | {"steps": learned.history.done}
    return Outcome(
        FactoredArray(basis, refined.values, refined.inclusions),
        fitted | ({"components": len(basis.T)} if leftover else {}),
        diagnostics,
        refined.notes,
        model_of(job, learned.denoiser, basis),
        (*learned.sentences, *refined.sentences),
        fits_counts=bool(leftover),
        stopped_after=learned.history.stopped_after,
        uncertainty=learned.errors.everywhere(refined.values, basis),
    )


def seconds(size: Size, recipe: Recipe) -> float:
    budget = PRESETS[recipe.preset]
    training = training_seconds(round((sum(FIRST_STEPS) + sum(LAST_STEPS) / 2) * budget.steps), recipe)
    return training + size.fbp_seconds + size.voxels * (1 + orientations(recipe.preset, size.voxels)) * 5e-7
