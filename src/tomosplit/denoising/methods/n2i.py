"""Noise2Inverse (Hendriksen et al. 2020, doi:10.1109/TCI.2020.3019647), one channel at a time."""

import math
from dataclasses import asdict, replace

import numpy as np

from ...data import FactoredArray
from ...recipe import Recipe
from ..job import Job, Outcome, Size
from ..networks.inference import Denoiser, infer, mixed
from ..noise2inverse import Splitting, Trainer, model_of, split_covariance, training_seconds, unit_noise
from ..presets import PRESETS, training_steps


def denoise(job: Job) -> Outcome:
    splitting = Splitting.of(job)
    unscaled = job.reconstruct_splits(replace(job.A, oversampling=2), job.sinogram.values, splitting.views)
    noise, _ = split_covariance(unscaled)
    scaling = unit_noise(job, np.eye(len(noise)), noise) if job.model else np.diag((np.diag(noise) + 1e-40) ** -0.5)
    splits, basis = mixed(unscaled, scaling.astype(np.float32)), np.linalg.inv(scaling).astype(np.float32)

    trainer, steps = Trainer(job, splits, basis), job.recipe.steps
    if steps is None:
        steps = 0 if job.model else training_steps(job.recipe.preset, math.prod(job.A.shape), job.contrasts)
    network = trainer.first_network(channels=1)
    history = trainer.noise2inverse(network, splitting, steps)
    denoiser = Denoiser(network, splitting.inputs)
    denoised = infer(job, denoiser, splits, PRESETS[job.recipe.preset].orientations)
    return Outcome(
        FactoredArray(basis, denoised),
        job.fitted_splits(len(splitting.views)) | {"steps": steps},
        {"history": asdict(history)},
        model=model_of(job, denoiser, basis),
        steps=(splitting.describe(),),
        stopped_after=history.stopped_after,
    )


def seconds(size: Size, recipe: Recipe) -> float:
    inference = size.voxels * size.channels * PRESETS[recipe.preset].orientations * 1e-6
    steps = training_steps(recipe.preset, size.voxels, size.contrasts)
    return training_seconds(steps, recipe) + size.fbp_seconds + inference
