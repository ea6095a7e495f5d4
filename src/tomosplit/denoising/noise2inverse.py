"""Noise2Inverse's steps: split the views, and train a U-Net to predict some splits' FBP from the others'."""

import copy
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch

from ..data import Array, FactoredArray, Volume
from ..execution.progress import Update
from ..preparation.noise import sample_rows
from ..recipe import Recipe
from .job import Job
from .networks.inference import Denoiser
from .networks.model import Model, refuse
from .networks.network import seeded
from .networks.unet import UNet
from .presets import PRESETS
from .splits import choose_splits, pairing, split_views
from .training.loop import History, remembered, train
from .training.optimiser import Optimiser
from .training.patches import Patches

# A saved model is applied as it is only to noise within this factor of what it learned on.
SIMILAR_NOISE = 1.5
# A patch's edge for each of the U-Net's levels. Many small patches teach more than a few large ones.
PATCH_PER_LEVEL = 8
# Learning rates, and the share of them for a saved model. Higher ones learn faster, until the loss jumps.
ADAM_RATE, MUON_RATE, FINE_TUNING = 3e-3, 0.035, 0.3
# Voxels from which the levels of signal and noise are taken. This many give them to a tenth of a percent.
SAMPLED_VOXELS = 2**21
# One step of the standard preset on two cores.
STEP_SECONDS = 0.011


class Splitting(NamedTuple):
    """Each split's views, and the (pair, split) weights that mix the splits into inputs and into targets."""

    views: list[np.ndarray]
    inputs: np.ndarray
    targets: np.ndarray

    @classmethod
    def of(cls, job: Job) -> Self:
        count = job.splits or (job.model.splits if job.model else choose_splits(job.A.geometry, job.A.grid))
        return cls(split_views(job.A.geometry, count), *pairing(count, job.recipe.strategy))

    def describe(self) -> str:
        return f"A U-Net was trained by Noise2Inverse on {len(self.views)} interleaved subsets of the views."


def split_covariance(splits: Array) -> tuple[np.ndarray, np.ndarray]:
    """From a few slices: the covariance between channels of the noise of the splits' mean, and that mean."""
    sample = _sample(splits)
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


@dataclass(frozen=True, eq=False)
class Trainer:
    """Trains on `splits`, whose components have this `basis`, and whose squared errors count by `weights`."""

    job: Job
    splits: Array
    basis: np.ndarray
    weights: np.ndarray | float = 1.0

    def first_network(self, channels: int, far_sighted: bool = True) -> UNet:
        """The saved model's network, or an untrained one for `channels` at a time.

        A `far_sighted` one has a third level. That helps against streaks and where no other channel tells even
        regions apart, and is slower.
        """
        job, device = self.job, self.job.device
        if job.model:
            return copy.deepcopy(job.model.network).placed(device)
        # The first layer takes all channels of all context slices, and must not be much narrower than they are many.
        width = PRESETS[job.recipe.preset].network_width + 16 * (channels > 6)
        with seeded(job.recipe.seed):
            network = UNet(
                channels, min(job.A.grid.slices // 2, 2 if channels <= 8 else 1), [width] * (2 + far_sighted)
            )
        network.fit_range(sample := torch.from_numpy(_sample(self.splits).mean(axis=0)))
        if job.recipe.steps != 0:
            network.start_as_wiener(sample)
        return network.placed(device)

    def noise2inverse(
        self, network: UNet, splitting: Splitting, steps: int, part: tuple[float, float] = (0, 1)
    ) -> History:
        """Minimise |network(FBP of some splits) - FBP of the others|^2 (Hendriksen et al. 2020)."""
        pairs = splitting.inputs, splitting.targets
        return self.train("noise2inverse", Denoiser(network, splitting.inputs), self.splits, pairs, steps, part)

    def train(
        self, name: str, denoiser: Denoiser, volumes: Array, pairs: tuple[np.ndarray, np.ndarray], steps: int,
        part: tuple[float, float], slabs: list[slice] | None = None,
    ) -> History:  # fmt: skip
        """On pairs of mixtures of (n, channel, z, y, x) `volumes`. `part` is where it lies in the whole training."""
        job, network = self.job, denoiser.network
        assert isinstance(network, UNet)

        def preview() -> Volume:
            middle = self.splits.shape[2] // 2
            return replace(job.plain, data=FactoredArray(self.basis, denoiser(self.splits, slice(middle, middle + 1))))

        def report(update: Update) -> None:
            job.progress(replace(update, fraction=part[0] + update.fraction * (part[1] - part[0])))

        def training() -> History:
            rng, width = np.random.default_rng(job.recipe.seed), PATCH_PER_LEVEL * len(network.widths)
            patches = Patches(volumes, pairs, network, width, network.centre.device, rng, self.weights, slabs)
            convolutions = [layer.weight for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
            rate = FINE_TUNING if job.model else 1.0
            optimiser = Optimiser(list(network.parameters()), ADAM_RATE * rate, convolutions[:-1], MUON_RATE * rate)
            draw = partial(patches.random, 2 * round(PRESETS[job.recipe.preset].batch_voxels / 2 / width**2))
            return train(network, patches, optimiser, steps, draw, job.training_stage, report, preview)

        return remembered(job.workspace, network, training, name) if steps else History()


def _sample(splits: Array) -> np.ndarray:
    slices = sample_rows(splits.shape[2], 8)
    step = math.ceil(math.sqrt(len(slices) * math.prod(splits.shape[3:]) / SAMPLED_VOXELS))
    return np.stack([splits[:, :, z, ::step, ::step].copy() for z in slices], axis=2)


def model_of(job: Job, denoiser: Denoiser, basis: np.ndarray) -> Model:
    network, (inputs, splits) = copy.deepcopy(denoiser.network).cpu(), denoiser.inputs.shape
    assert isinstance(network, UNet)
    energies = job.sinogram.channels.energies_kev
    listed = None if energies is None else energies.tolist()
    return Model(network, basis, job.recipe.method, splits, listed, job.A.grid.voxel_mm, rescanned=inputs == 1)


def training_seconds(steps: int, recipe: Recipe) -> float:
    budget = PRESETS[recipe.preset]
    if recipe.steps is not None or recipe.model:
        steps = recipe.steps or 0
    return steps * STEP_SECONDS * (budget.network_width / 32) ** 1.5 * budget.batch_voxels / 4096
