"""Train the default method's network, first by Noise2Inverse and then on rescans, and let held-out views choose."""

from typing import NamedTuple

import numpy as np

from ..execution.progress import Update
from .first_estimate import FirstEstimate, by_joint_tv, by_network, has_few_views
from .held_out import HeldOutViews, Score
from .job import Job
from .networks.inference import Denoiser
from .noise2inverse import Trainer
from .presets import PRESETS, training_steps
from .refinement.residual import Residual
from .rescans.error import ErrorTable, steepness
from .rescans.scanning import Rescanner, Rescans
from .spectral.whitening import Components
from .training.loop import History

import os
# Steps of Noise2Inverse in the standard preset, and their largest share of steps that the user gives. More of them
# sharpen the first estimate, which the rescans then sharpen anyway.
FIRST_STEPS, FIRST_SHARE = int(os.environ.get("FS",120)), 1 / 3
# Steps on rescans in the standard preset, for a sample of even regions and for one with texture all over.
LEAST_STEPS, MOST_STEPS = 250, 1500
# The squared gradient, in units of the noise, from which a voxel counts as having detail.
DETAIL = 0.02
# Rescanned voxels for each step of training. With fewer, the network learns their noise by heart.
VOXELS_PER_STEP = 1200


class Learned(NamedTuple):
    """The `denoiser` that held-out views chose, and the `share` of its `residual` that they ask back."""

    denoiser: Denoiser
    residual: Residual
    share: np.ndarray
    errors: ErrorTable
    history: History
    steps: int
    sentences: list[str]


def learn(job: Job, components: Components) -> Learned:
    recipe, splits, splitting = job.recipe, components.splits, components.splitting
    rng, trainer = np.random.default_rng(recipe.seed), Trainer(job, splits, components.basis, components.weights)
    network = trainer.first_network(len(components.weights))
    of_splits, of_all = Denoiser(network, splitting.inputs), Denoiser(network, splitting.inputs.mean(axis=0)[None])
    rescanner = Rescanner.of(components.A, components.values, rng)
    trial = HeldOutViews(components.A, components.values, components.weights)
    few_views = has_few_views(components, rescanner)

    history, sentences, first_steps = History(), [], 0
    if job.model and job.model.rescanned:
        first = by_network(of_all, splits, rng)
    elif few_views and recipe.rescans and not job.model:
        first = by_joint_tv(components, rescanner, trial, job.progress)
        sentences.append("A first estimate was made by joint total variation, since the scan has few views.")
    else:
        first_steps = _first_steps(job)
        history = trainer.noise2inverse(network, splitting, first_steps, (0, FIRST_SHARE if recipe.rescans else 1))
        first = by_network(of_splits, splits, rng)
        sentences.append(splitting.describe())

    job.progress(Update("Simulating rescans", 0))
    steps = 0 if history.stopped else _rescan_steps(job, first, first_steps)
    rescans = rescanner(first.pieces, VOXELS_PER_STEP * steps, rng)
    residual = Residual(components.A, None if few_views else rescans.blur())
    denoiser = first.denoiser or of_all
    score = _score(denoiser, components, trial, first, residual)
    if steps:
        volumes, pairs = np.stack([rescans.clean + rescans.noise, rescans.truth]), np.eye(2, dtype=np.float32)[:, None]
        part = FIRST_SHARE * bool(first_steps), 1
        history = history.then(trainer.train("rescans", of_all, volumes, tuple(pairs), steps, part, rescans.slabs))
        retrained = _score(of_all, components, trial, first, residual)
        if os.environ.get("V"): print("judge",few_views,steps,residual.blur,retrained.share,score.share,(retrained.misfits-score.misfits).mean()/score.misfits.mean(),retrained.loses_to(score))
        if not retrained.loses_to(score):
            denoiser, score = of_all, retrained
            sentences.append("The U-Net was trained to recover turned and shrunk copies of that estimate from simulated scans with the measured noise, and applied to the reconstruction of all views.")  # fmt: skip
    share = score.share * recipe.shrinkage
    return Learned(denoiser, residual, share, _errors(denoiser, rescans, share), history, first_steps + steps, sentences)


def _first_steps(job: Job) -> int:
    recipe = job.recipe
    if recipe.steps is not None:
        return round(recipe.steps * (FIRST_SHARE if recipe.rescans else 1))
    if job.model:
        return 0
    if not recipe.rescans:
        return training_steps(recipe.preset, np.prod(job.A.shape, dtype=float), job.contrasts)
    return round(FIRST_STEPS * PRESETS[recipe.preset].steps**0.5)


def _rescan_steps(job: Job, first: FirstEstimate, done: int) -> int:
    """A sample with detail in more of its voxels has more to teach."""
    recipe = job.recipe
    if not recipe.rescans or (job.model and not recipe.steps):
        return 0
    if recipe.steps is not None:
        return recipe.steps - done
    slopes = np.concatenate([steepness(piece[:, ::4]).ravel() for piece in first.pieces])
    if os.environ.get("V"): print("detail",[(t,round(np.mean(slopes>t),3)) for t in (.01,.03,.1,.3,1,3)])
    return int(os.environ.get("ST",300))


def _score(denoiser: Denoiser, components: Components, trial: HeldOutViews, first: FirstEstimate, residual: Residual) -> Score:
    splits, inner = trial.splits(components.splits, components.splitting.views, denoiser.network.context, first.guess)
    estimate = denoiser(splits, inner)
    return trial.score(estimate, residual(estimate, splits[:, :, inner].mean(axis=0), trial.slab))


def _errors(denoiser: Denoiser, rescans: Rescans, share: np.ndarray) -> ErrorTable:
    """On the rescans with their noise negated and mirrored, which the network has not seen."""
    count, outputs, truths = denoiser.inputs.shape[1], [], []
    for slab in rescans.slabs[:: -(-len(rescans.slabs) * rescans.thickness // 36)]:
        clean, noise = rescans.clean[:, slab], rescans.noise[:, slab]
        draws = np.stack([-np.rot90(noise[..., ::-1], turn, (2, 3)) for turn in range(count)]) * np.float32(count**0.5)
        middle = slice(rescans.thickness // 4, rescans.thickness - rescans.thickness // 4)
        passed = share[:, None, None, None] * draws.mean(axis=0)[:, middle]
        output, truth = denoiser(clean + draws, middle), rescans.truth[:, slab][:, middle]
        outputs.append(output + passed + share[:, None, None, None] * (truth - output))
        truths.append(truth)
    return ErrorTable.of(np.concatenate(outputs, axis=1), np.concatenate(truths, axis=1))
