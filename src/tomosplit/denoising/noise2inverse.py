"""Noise2Inverse's steps: split the views, and train a U-Net to predict some splits' FBP from the others'."""

import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch

from ..data import Array, FactoredArray, Volume
from ..preparation.noise import sample_rows
from ..recipe import Recipe
from ..reconstruction.engines.choice import torch_device
from .job import Job, Size
from .networks.inference import apply, read_inputs
from .networks.model import Model, refuse
from .networks.network import seeded
from .networks.unet import UNet
from .presets import PRESETS, training_steps
from .splits import choose_splits, pairing, split_views
from .training.loop import History, remembered, train
from .training.optimiser import Optimiser
from .training.patches import Patches

# A saved model is applied as it is only to noise within this factor of what it learned on.
SIMILAR_NOISE = 1.5


class Splitting(NamedTuple):
    """Each split's views, and the (pair, split) weights that mix the splits into inputs and into targets."""

    views: list[np.ndarray]
    inputs: np.ndarray
    targets: np.ndarray

    @classmethod
    def of(cls, job: Job) -> Self:
        if job.model:
            job.model.check_fits(job.sinogram, job.A.grid, job.recipe.method)
        count = job.splits or (job.model.splits if job.model else choose_splits(job.A.geometry, job.A.grid))
        return cls(split_views(job.A.geometry, count), *pairing(count, job.recipe.strategy))

    def describe(self) -> str:
        return f"A U-Net was trained by Noise2Inverse on {len(self.views)} interleaved subsets of the views."


def split_covariance(splits: Array) -> tuple[np.ndarray, np.ndarray]:
    """From a few slices: the covariance between channels of the noise of the splits' mean, and that mean."""
    sample = np.stack([splits[:, :, z] for z in sample_rows(splits.shape[2], 8)], axis=2)
    mean = sample.mean(axis=0)
    deviations = (sample - mean).reshape(*sample.shape[:2], -1).astype(float)
    return (deviations @ deviations.mT).mean(axis=0) / deviations.shape[2] / (len(sample) - 1), mean


def unit_noise(job: Job, basis: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The mixing of components with this `basis` and `noise` that gives those of the job's saved model."""
    assert job.model is not None
    mixing = np.linalg.pinv(job.model.basis) @ basis
    level = float(np.sqrt(np.median(np.diag(mixing @ noise @ mixing.T))))
    if job.recipe.steps:
        return mixing / level
    if not 1 / SIMILAR_NOISE < level < SIMILAR_NOISE:
        refuse(f"the scan has {level:.2g} times the noise that it learned on", "Fine-tune it by giving steps, say 300")
    return mixing


def trained(
    job: Job, splits: Array, basis: np.ndarray, splitting: Splitting, channels: int
) -> tuple[UNet, int, History]:
    """The network for `channels` at a time, its steps of training, and how they went."""
    device, budget, grid = torch_device(job.recipe.device), PRESETS[job.recipe.preset], job.A.grid
    steps = job.recipe.steps
    if job.model:
        network, steps = copy.deepcopy(job.model.network), steps or 0
    else:
        width = budget.width * (1 if channels <= 4 else 2)
        with seeded(job.recipe.seed):
            network = UNet(channels, min(grid.slices // 2, 2 if channels <= 8 else 1), (width, *[width + 16] * 3))
        if steps is None:
            steps = training_steps(job.recipe.preset, float(np.prod(grid.shape, dtype=float)), job.contrasts)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def preview() -> Volume:
        middle = slice(splits.shape[2] // 2, splits.shape[2] // 2 + 1)
        outputs = [apply(network, volume) for volume in read_inputs(splits, splitting.inputs, middle, network.context)]
        return replace(job.plain, data=FactoredArray(basis, np.mean(outputs, axis=0)))

    def training() -> History:
        if not steps:
            return History()
        pairs, rng = (splitting.inputs, splitting.targets), np.random.default_rng(job.recipe.seed)
        patches = Patches(splits, pairs, network, 32, device, rng)
        if not job.model:
            network.fit_range(patches.volumes.mean(dim=0))
        hidden = [weight for weight in network.parameters() if weight.ndim == 4 and weight is not network.last.weight]
        rate = 0.3 if job.model else 1.0
        optimiser = Optimiser(list(network.parameters()), 3e-3 * rate, hidden, 0.02 * rate)
        # A contrast that shows next to nothing, as dark field often does, is soon learned.
        empty = job.recipe.steps is None and patches.volumes.mean(dim=0).var(dim=(1, 2, 3)).max() < 1.1
        draw, stage = partial(patches.random, budget.batch_size), job.training_stage
        return train(
            network, patches, optimiser, -(-steps // 8) if empty else steps, draw, stage, job.progress, preview
        )

    return network, steps, remembered(job.workspace, network, training)


def model_of(job: Job, network: UNet, basis: np.ndarray, splitting: Splitting) -> Model:
    energies = job.sinogram.channels.energies_kev
    listed = None if energies is None else energies.tolist()
    return Model(network.cpu(), basis, job.recipe.method, len(splitting.views), listed, job.A.grid.voxel_mm)


def training_seconds(size: Size, recipe: Recipe) -> float:
    budget, steps = PRESETS[recipe.preset], recipe.steps
    if steps is None:
        steps = 0 if recipe.model else training_steps(recipe.preset, size.voxels, size.contrasts)
    return steps * 0.016 * (budget.width / 16) ** 1.5 * budget.batch_size / 8
