"""The networks of the two papers, trained as they describe, for as long as the preset or the recipe says."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from ..data import Array, LazyArray
from ..data.arrays import Box
from ..preparation.noise import sample_rows
from .job import Job, Outcome
from .networks.inference import Denoiser, infer, mixed
from .networks.network import Network, seeded
from .splits import pairing, split_views
from .training.loop import History, one_cycle, remembered, train
from .training.optimiser import Optimiser
from .training.patches import Batch, Patches


class Plan(NamedTuple):
    """`strides` are those of the blocks along (channel, z, y, x), and `merged` feeds the network the inputs' mean.

    A `shortened` training learns in fewer steps: its rate falls to zero, so that the weights and the batch statistics
    settle, and its blocks are flipped, turned, and drawn more often where there is detail.
    """

    network: Callable[[], Network]
    patch: int
    strides: tuple[int, int, int, int]
    batch_size: int
    rate: float
    steps: float
    merged: bool
    shortened: bool = False


def on_splits(job: Job, plan: Plan, count: int) -> Outcome:
    splits = job.reconstruct_splits(job.A, job.sinogram.values, split_views(job.sinogram.geometry, count))
    outcome = fit(job, plan, splits, pairing(count, job.recipe.strategy))
    return replace(outcome, fitted=outcome.fitted | job.fitted_splits(count))


def fit(job: Job, plan: Plan, unscaled: Array, weights: tuple[np.ndarray, np.ndarray]) -> Outcome:
    recipe, device = job.recipe, job.device
    picked = sample_rows(unscaled.shape[2], 4)
    scales = np.sqrt(np.mean([job.plain[:, z] ** 2 for z in picked], axis=(0, 2, 3))) + np.float32(1e-30)
    splits, inputs = mixed(unscaled, np.diag(1 / scales)), weights[0].mean(axis=0)[None] if plan.merged else weights[0]
    with seeded(recipe.seed):
        network = plan.network().placed(device)
    patches = Patches(splits, weights, network, plan.patch, device, np.random.default_rng(recipe.seed))
    steps = round(plan.steps) if recipe.steps is None else recipe.steps
    if recipe.epochs:
        steps = math.ceil(recipe.epochs * patches.per_epoch(plan.strides) / plan.batch_size)

    def against_reference() -> float:
        assert job.reference is not None
        slabs = [slice(z, z + 1) for z in picked]
        found = [Denoiser(network, inputs)(splits, slab) for slab in slabs]
        return float(
            np.mean([(a - job.reference[:, slab] / scales[:, None, None, None]) ** 2 for a, slab in zip(found, slabs)])
        )

    def draw() -> Batch:
        return patches.random(plan.batch_size) if plan.shortened else patches.on_lattice(plan.batch_size, plan.strides)

    def training() -> History:
        optimiser = Optimiser(list(network.parameters()), plan.rate)
        return train(
            network,
            patches,
            optimiser,
            steps,
            draw,
            job.training_stage,
            job.progress,
            schedule=one_cycle if plan.shortened else lambda step, steps: 1.0,
            judge=against_reference if job.reference else None,
        )

    history = remembered(job.workspace, network, training)
    scaled = infer(job, Denoiser(network, inputs), splits, 1)

    def read(box: Box) -> np.ndarray:
        return scaled[box] * scales[box[0], None, None, None]

    return Outcome(
        LazyArray(scaled.shape, read),
        {"steps": steps},
        {"history": asdict(history)},
        stopped_after=history.stopped_after,
    )
