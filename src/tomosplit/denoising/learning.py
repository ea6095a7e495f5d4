"""Train the default method's network, first by Noise2Inverse and then on rescans, and let held-out views choose."""

from typing import NamedTuple

import numpy as np
import torch

from ..execution.progress import Update
from .first_estimate import by_joint_tv, by_network, has_few_views
from .held_out import HeldOutViews, Score
from .iterative.filtered import stable_step
from .job import Job
from .networks.inference import Denoiser
from .noise2inverse import Trainer
from .refinement.residual import Residual
from .rescans.error import ErrorTable
from .rescans.noise import in_one_plane
from .rescans.scanning import Rescanner, Rescans
from .schedule import Schedule
from .spectral.whitening import Components
from .training.loop import History

# Rescanned voxels for each step of training. With fewer, the network learns their noise by heart.
VOXELS_PER_STEP = 1500
# More steps fit few views more closely, until what the views see most often is overshot.
LANDWEBER_STEPS = 5
BY_TV = "A first estimate was made by joint total variation, since the scan has few views."
ON_RESCANS = (
    "The U-Net was trained to recover rotated and shrunk copies of the estimate from simulated scans with the measured "
    "noise, and was applied to the reconstruction of all views."
)


class Learned(NamedTuple):
    """The `denoiser` that held-out views chose, and the `share` of its `residual` that each component gets back."""

    denoiser: Denoiser
    residual: Residual
    share: np.ndarray
    errors: ErrorTable
    history: History
    sentences: list[str]


def learn(job: Job, components: Components) -> Learned:
    recipe, splits, splitting = job.recipe, components.splits, components.splitting
    job.progress(Update("Measuring the noise", 0))
    rng, schedule = np.random.default_rng(recipe.seed), Schedule.of(job, components)
    rescanner = Rescanner.of(components.A, components.values, rng)
    trial = HeldOutViews(components.A, components.values, components.weights)
    few_views = has_few_views(components, rescanner)
    trainer = Trainer(job, splits, components.basis, components.weights)
    network = trainer.first_network(len(components.weights), far_sighted=few_views or len(components.weights) == 1)
    of_splits, of_all = Denoiser(network, splitting.inputs), Denoiser(network, splitting.inputs.mean(axis=0)[None])

    history, sentences = History(), []
    if job.model and job.model.rescanned:
        first, sentences = by_network(of_all, splits, rng), [ON_RESCANS]
    elif few_views and schedule.rescans and not job.model:
        first, sentences = by_joint_tv(components, rescanner, job.progress), [BY_TV]
    else:
        history = trainer.noise2inverse(network, splitting, *schedule.noise2inverse())
        first, sentences = by_network(of_splits, splits, rng), [splitting.describe()]

    pieces, rescans = first.pieces, None
    for round_ in range(2 * schedule.rescans):
        if round_ and first.denoiser:
            pieces = by_network(of_all, splits, rng).pieces
        steps, part = schedule.on_rescans(round_, history, pieces, few_views)
        if steps and not history.stopped:
            rescans = rescanner(pieces, VOXELS_PER_STEP * steps, rng)
            history = history.then(_train_on(rescans, trainer, of_all, f"rescans{round_}", steps, part))

    job.progress(Update("Predicting held-out views", 0))
    retrained, rescans = rescans is not None, rescans or rescanner(pieces, 0, rng)
    residual = Residual(components.A, None if few_views else rescans.blur())
    denoiser = first.denoiser or of_all
    without = trial.splits(splits, splitting.views, network.context)
    score = _score(denoiser, *without, trial, residual)
    if retrained and first.denoiser:
        later = _score(of_all, *without, trial, residual)
        denoiser, score = (denoiser, score) if later.loses_to(score) else (of_all, later)
    share = _consistent_share(denoiser, components, trial.slab, residual, rescanner) if few_views else score.share
    share = share * recipe.shrinkage
    sentences += [ON_RESCANS] * (retrained and denoiser is of_all)
    return Learned(denoiser, residual, share, ErrorTable.of(denoiser, rescans, share), history, sentences)


def _train_on(
    rescans: Rescans, trainer: Trainer, denoiser: Denoiser, name: str, steps: int, part: tuple[float, float]
) -> History:
    """Minimise |network(FBP(A stand-in + noise)) - stand-in|^2."""
    volumes = np.stack([rescans.clean + rescans.noise, rescans.truth])
    inputs, targets = np.eye(2, dtype=np.float32)[:, None]
    return trainer.train(name, denoiser, volumes, (inputs, targets), steps, part, rescans.slabs)


def _score(denoiser: Denoiser, splits: np.ndarray, inner: slice, trial: HeldOutViews, residual: Residual) -> Score:
    """How well a denoiser predicts the held-out views from the `splits` of the others."""
    estimate = denoiser(splits, inner)
    return trial.score(estimate, _left(residual, estimate, splits[:, :, inner], trial.slab))


def _left(residual: Residual, estimate: np.ndarray, splits: np.ndarray, slab: slice) -> np.ndarray:
    return residual(torch.from_numpy(estimate), torch.from_numpy(splits.mean(axis=0)), slab).numpy()


def _consistent_share(
    denoiser: Denoiser, components: Components, slab: slice, residual: Residual, rescanner: Rescanner
) -> np.ndarray:
    """From few views, each view sees what no other does, so held-out ones cannot say how closely to fit the rest.

    The share is then Wiener's gain, 1 - noise / residual, times a few steps of Landweber's iteration in one.
    """
    found = _left(residual, denoiser(components.splits, slab), components.splits[:, :, slab], slab)
    gain = 1 - rescanner.noise.var(dim=(0, 2, 3, 4)).numpy() / (found.var(axis=(1, 2, 3)) + 1e-30)
    return gain.clip(min=0) * np.float32(min(1, LANDWEBER_STEPS * stable_step(in_one_plane(components.A))))
