"""Noise2Inverse (Hendriksen et al. 2020, doi:10.1109/TCI.2020.3019647), one channel at a time."""

from dataclasses import asdict, replace

import numpy as np

from ...data import FactoredArray
from ...recipe import Recipe
from ..job import Job, Outcome, Size
from ..networks.inference import infer, mixed
from ..noise2inverse import Splitting, model_of, split_covariance, trained, training_seconds, unit_noise
from ..presets import PRESETS


def denoise(job: Job) -> Outcome:
    splitting = Splitting.of(job)
    unscaled = job.reconstruct_splits(replace(job.A, oversampling=2), job.sinogram.values, splitting.views)
    noise, _ = split_covariance(unscaled)
    scaling = unit_noise(job, np.eye(len(noise)), noise) if job.model else np.diag((np.diag(noise) + 1e-40) ** -0.5)
    splits, basis = mixed(unscaled, scaling.astype(np.float32)), np.linalg.inv(scaling).astype(np.float32)

    network, steps, history = trained(job, splits, basis, splitting, channels=1)
    orientations, whole = PRESETS[job.recipe.preset].orientations, np.ones(len(basis), np.float32)
    denoised = infer(job, network, splits, splitting.inputs, orientations, whole)
    return Outcome(
        FactoredArray(basis, denoised),
        job.fitted_splits(len(splitting.views)) | {"steps": steps},
        {"history": asdict(history)},
        model=model_of(job, network, basis, splitting),
        steps=(splitting.describe(),),
        stopped_after=history.stopped_after,
    )


def seconds(size: Size, recipe: Recipe) -> float:
    inference = size.voxels * size.channels * PRESETS[recipe.preset].orientations * 1e-6
    return training_seconds(size, recipe) + size.fbp_seconds + inference
