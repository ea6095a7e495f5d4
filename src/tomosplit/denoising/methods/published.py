"""The networks of the two papers, trained as they describe, for as long as the preset or the recipe says."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from ...data import Array, LazyArray
from ...data.arrays import Box, joined
from ...preparation.noise import sample_rows
from ..devices import seeded, torch_device
from ..job import Job, Outcome
from ..networks.block_unet import BLOCK, BlockUNet
from ..networks.inference import apply, infer, mixed, read_inputs
from ..networks.msd import MixedScaleDense
from ..networks.network import Network
from ..splits import pairing, split_views
from ..training.budget import PRESETS
from ..training.loop import History, remembered, train
from ..training.optimiser import Optimiser
from ..training.patches import Patches

# A 3D block has sixteen times the voxels.
VOLUMETRIC_SHARE = 0.1


class Plan(NamedTuple):
    """`strides` are those of the blocks along (channel, z, y, x), and `merged` feeds the network the inputs' mean."""

    network: Callable[[], Network]
    patch: int
    strides: tuple[int, int, int, int]
    batch_size: int
    rate: float
    steps: float
    merged: bool


def _block_plan(job: Job) -> Plan:
    """Blocks overlap by 75% in energy, and in space by 75% in 2D and 50% in 3D."""
    channels, slices = job.plain.shape[:2]
    volumetric = slices >= BLOCK
    steps = PRESETS[job.recipe.preset].published_steps * (VOLUMETRIC_SHARE if volumetric else 1)
    strides = (1, 8, 8, 8) if volumetric else (1, 1, 4, 4)
    return Plan(lambda: BlockUNet(min(channels, 4), volumetric), BLOCK, strides, 32, 1e-4, steps, merged=True)


def block_unet(job: Job) -> Outcome:
    return _on_splits(job, _block_plan(job), job.splits or (4 if job.plain.shape[1] == 1 else 2))


def msd(job: Job) -> Outcome:
    layers = PRESETS[job.recipe.preset].msd_layers
    plan = Plan(
        lambda: MixedScaleDense(layers),
        64,
        (1, 1, 16, 16),
        2,
        1e-3,
        PRESETS[job.recipe.preset].published_steps,
        merged=False,
    )
    return _on_splits(job, plan, job.splits or (2 if job.sinogram.differential else 4))


def low2high(job: Job) -> Outcome:
    """Predict the Ram-Lak reconstruction from one with a Hann filter cut off at 0.2."""
    low = job.reconstruct_splits(
        job.sinogram, replace(job.reconstruct, filter="hann", cutoff=0.2), [np.arange(len(job.sinogram.geometry))]
    )
    pick = np.eye(2, dtype=np.float32)
    high = LazyArray(low.shape, lambda box: job.plain[box[1:]][None])
    return _fit(job, _block_plan(job), joined([low, high]), (pick[:1], pick[1:]))


def _on_splits(job: Job, plan: Plan, count: int) -> Outcome:
    splits = job.reconstruct_splits(job.sinogram, job.reconstruct, split_views(job.sinogram.geometry, count))
    outcome = _fit(job, plan, splits, pairing(count, job.recipe.strategy))
    return replace(outcome, chosen=outcome.chosen | job.chose_splits(count))


def _fit(job: Job, plan: Plan, unscaled: Array, weights: tuple[np.ndarray, np.ndarray]) -> Outcome:
    recipe, device = job.recipe, torch_device(job.recipe.device)
    picked = sample_rows(unscaled.shape[2], 4)
    scales = np.sqrt(np.mean([job.plain[:, z] ** 2 for z in picked], axis=(0, 2, 3))) + np.float32(1e-30)
    splits, inputs = mixed(unscaled, np.diag(1 / scales)), weights[0].mean(axis=0)[None] if plan.merged else weights[0]
    with seeded(recipe.seed):
        network = plan.network().to(device)
    patches = Patches(splits, weights, network, plan.patch, device, np.random.default_rng(recipe.seed))
    steps = round(plan.steps) if recipe.steps is None else recipe.steps
    if recipe.epochs:
        steps = math.ceil(recipe.epochs * patches.per_epoch(plan.strides) / plan.batch_size)

    def against_reference() -> float:
        assert job.reference is not None
        slabs = [slice(z, z + 1) for z in picked]
        found = [
            np.mean([apply(network, volume) for volume in read_inputs(splits, inputs, slab, 0)], axis=0)
            for slab in slabs
        ]
        return float(
            np.mean([(a - job.reference[:, slab] / scales[:, None, None, None]) ** 2 for a, slab in zip(found, slabs)])
        )

    def training() -> History:
        optimiser = Optimiser(list(network.parameters()), plan.rate)
        return train(
            network,
            patches,
            optimiser,
            steps,
            lambda: patches.on_lattice(plan.batch_size, plan.strides),
            job.training_stage,
            job.progress,
            schedule=lambda step, steps: 1.0,
            judge=against_reference if job.reference else None,
        )

    history = remembered(job.workspace, network, training)
    scaled = infer(job, network, splits, inputs, 1, np.ones(len(scales), np.float32))

    def read(box: Box) -> np.ndarray:
        return scaled[box] * scales[box[0], None, None, None]

    return Outcome(LazyArray(scaled.shape, read), {"steps": steps}, {"history": asdict(history)})
