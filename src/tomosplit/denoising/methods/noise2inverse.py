"""The default method: Noise2Inverse (Hendriksen et al. 2020, doi:10.1109/TCI.2020.3019647) on spectral components."""

import copy
import math
from dataclasses import asdict, replace

import numpy as np
import torch

from ...data import Array, FactoredArray, LazyArray, Sinogram, Volume
from ...execution.progress import Update
from ...preparation.noise import sample_rows
from ..devices import seeded, torch_device
from ..job import Job, Outcome
from ..networks.inference import apply, infer, mixed, read_inputs
from ..networks.model import Model, refuse
from ..networks.unet import UNet
from ..refinement.judging import judge, streak_free_noise
from ..refinement.levelling import levelled
from ..refinement.restoring import restore
from ..spectral.basis import explains, find_basis
from ..spectral.components import as_counts, fit_components, leftover
from ..splits import choose_splits, pairing, split_views
from ..training.budget import PRESETS, training_steps
from ..training.loop import History, remembered, train
from ..training.optimiser import Optimiser
from ..training.patches import Patches

# Up to this many channels, every channel is kept as a component.
FEW_CHANNELS = 4
# A saved model is applied as it is only to noise within this factor of what it learned on.
SIMILAR_NOISE = 1.5


def noise2inverse(job: Job) -> Outcome:
    """With the method n2i there is no basis, and one network denoises the channels one by one."""
    recipe, grid, geometry = job.recipe, job.reconstruct.grid, job.sinogram.geometry
    rng, device, joint = np.random.default_rng(recipe.seed), torch_device(recipe.device), recipe.method == "auto"
    if job.model:
        job.model.check_fits(job.sinogram, grid, recipe.method)
    count = job.splits or (job.model.splits if job.model else choose_splits(geometry, grid))
    views, weights = split_views(geometry, count), pairing(count, recipe.strategy)
    # The network removes the noise that the blur of interpolation would otherwise have to hide.
    sharp = replace(job.reconstruct, oversampling=2)

    basis, components, left = _reduce(job, device)
    unmixed = job.reconstruct_splits(components, sharp, views)
    mixing = _standardising(job, unmixed, basis)
    basis, splits = basis @ np.linalg.inv(mixing), mixed(unmixed, mixing)

    network, steps = _network(job, len(basis.T) if joint else 1)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    history = remembered(job.workspace, network, lambda: _train(job, network, splits, basis, weights, steps, device))

    def noise_in(slab: slice) -> np.ndarray:
        return np.tensordot(mixing, streak_free_noise(components, sharp, slab, rng), 1)

    def run(volume: np.ndarray) -> np.ndarray:
        job.progress(Update("Checking the network", 0))
        return apply(network, volume)

    kept, error, streaks = judge(run, splits, weights[0], network.context, noise_in)
    denoised = infer(job, network, splits, weights[0], PRESETS[recipe.preset].orientations, kept)
    denoised = levelled(job, denoised, splits)
    patches, blobs, overflow = restore(denoised, splits, basis, left, sharp, job.workspace, job.progress)

    error, streaks = (np.maximum(np.einsum("ec,cd,ed->e", basis, m, basis, optimize=True), 0) for m in (error, streaks))
    plain_error = np.maximum(job.noise**2 - streaks, error)
    diagnostics = {
        "noise": np.sqrt(plain_error).tolist(),
        "error": np.sqrt(error).tolist(),
        "gain_db": (10 * np.log10((plain_error + 1e-60) / (error + 1e-60))).tolist(),
        "network_share": kept.tolist(),
        "restored": blobs,
        "history": asdict(history),
    }
    chosen = job.chose_splits(count) | {"steps": steps} | ({"components": len(basis.T)} if left else {})
    energies = job.sinogram.channels.energies_kev
    model = Model(
        network.cpu(), basis, recipe.method, count, None if energies is None else energies.tolist(), grid.voxel_mm
    )
    notes = ("There were more rare spectra than could be restored. Check ROIs against the FBP, or raise components.",)
    return Outcome(FactoredArray(basis, denoised, patches), chosen, diagnostics, notes * overflow, model)


def _reduce(job: Job, device: torch.device) -> tuple[np.ndarray, Sinogram, Sinogram | None]:
    """The basis, its components' line integrals, and what they leave out."""
    channels, wanted = len(job.sinogram.channels), job.recipe.components
    if job.model:
        wanted = len(job.model.basis.T)
    if job.recipe.method != "auto" or (wanted or (FEW_CHANNELS if channels <= FEW_CHANNELS else 0)) >= channels:
        return np.eye(channels, dtype=np.float32), job.sinogram, None
    counted, factor = as_counts(job.sinogram)
    if job.model:
        basis = job.model.basis * factor
        if not explains(counted, basis, job.recipe.seed, job.progress):
            refuse("the sample has spectra that the model's basis lacks")
    else:
        basis = find_basis(counted, wanted, job.recipe.seed, job.progress)
    components = fit_components(counted, basis, device, job.workspace, job.progress)
    left = leftover(counted, basis, components).values
    scaled = left if factor == 1 else LazyArray(left.shape, lambda box: left[box] / np.float32(factor))
    return basis / np.float32(factor), components, job.sinogram.with_values(scaled)


def _standardising(job: Job, splits: Array, basis: np.ndarray) -> np.ndarray:
    """The mixing of the components that makes their noise independent and 1, strongest signal first."""
    sample = np.stack([splits[:, :, z] for z in sample_rows(splits.shape[2], 8)], axis=2)
    noise = _split_covariance(sample)
    if job.model:
        mixing = np.linalg.pinv(job.model.basis) @ basis
        level = float(np.sqrt(np.median(np.diag(mixing @ noise @ mixing.T))))
        if job.recipe.steps:
            mixing /= level
        elif not 1 / SIMILAR_NOISE < level < SIMILAR_NOISE:
            refuse(
                f"the scan has {level:.2g} times the noise that it learned on", "Fine-tune it by giving steps, say 300"
            )
    elif job.recipe.method == "auto":
        variances, axes = np.linalg.eigh(noise)
        mixing = (axes / np.sqrt(np.maximum(variances, 1e-9 * variances.max() + 1e-40))).T
        signal = np.atleast_2d(np.cov(mixing @ sample.mean(axis=0).reshape(len(noise), -1)))
        mixing = np.linalg.eigh(signal)[1][:, ::-1].T @ mixing
        mixing *= np.where(mixing @ sample.mean(axis=(0, 2, 3, 4)) < 0, -1, 1)[:, None]
    else:
        mixing = np.diag(1 / np.sqrt(np.diag(noise) + 1e-40))
    return mixing.astype(np.float32)


def _split_covariance(splits: np.ndarray) -> np.ndarray:
    """The covariance between channels of the noise of the splits' mean."""
    deviations = (splits - splits.mean(axis=0)).reshape(*splits.shape[:2], -1).astype(float)
    return (deviations @ deviations.mT).mean(axis=0) / deviations.shape[2] / (len(splits) - 1)


def _network(job: Job, channels: int) -> tuple[UNet, int]:
    """The network to start from, and the steps to train it for."""
    if job.model:
        return copy.deepcopy(job.model.network), job.recipe.steps or 0
    budget, grid = PRESETS[job.recipe.preset], job.reconstruct.grid
    width = budget.width * (1 if channels <= 4 else 2)
    with seeded(job.recipe.seed):
        network = UNet(channels, min(grid.slices // 2, 2 if channels <= 8 else 1), (width, *[width + 16] * 3))
    return network, training_steps(
        job.recipe.preset, grid, job.contrasts
    ) if job.recipe.steps is None else job.recipe.steps


def _train(
    job: Job,
    network: UNet,
    splits: Array,
    basis: np.ndarray,
    weights: tuple[np.ndarray, np.ndarray],
    steps: int,
    device: torch.device,
) -> History:
    if not steps:
        return History()
    patches = Patches(splits, weights, network, 32, device, np.random.default_rng(job.recipe.seed))
    if not job.model:
        network.fit_range(patches.volumes.mean(dim=0))
    hidden = [weight for weight in network.parameters() if weight.ndim == 4 and weight is not network.last.weight]
    rate = 0.3 if job.model else 1.0
    optimiser = Optimiser(list(network.parameters()), 3e-3 * rate, hidden, 0.02 * rate)

    def preview() -> Volume:
        middle = slice(splits.shape[2] // 2, splits.shape[2] // 2 + 1)
        outputs = [apply(network, volume) for volume in read_inputs(splits, weights[0], middle, network.context)]
        return replace(job.plain, data=FactoredArray(basis, np.mean(outputs, axis=0)))

    # A contrast that shows next to nothing, as dark field often does, is soon learned.
    if patches.volumes.mean(dim=0).var(dim=(1, 2, 3)).max() < 1.1:
        steps = math.ceil(steps / 8)
    batch_size = PRESETS[job.recipe.preset].batch_size
    return train(
        network,
        patches,
        optimiser,
        steps,
        lambda: patches.random(batch_size),
        job.training_stage,
        job.progress,
        preview,
    )
