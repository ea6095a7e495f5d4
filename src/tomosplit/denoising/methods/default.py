"""The default method: Noise2Inverse on spectral components, and its refinements."""

from dataclasses import asdict, replace

import numpy as np

from ...data import Array, FactoredArray
from ...recipe import Recipe
from ..job import Job, Outcome, Size
from ..networks.inference import apply, infer, mixed
from ..noise2inverse import Splitting, model_of, split_covariance, trained, training_seconds, unit_noise
from ..presets import PRESETS
from ..refinement.judging import judge, streak_free_noise
from ..refinement.levelling import levelled
from ..refinement.restoring import restore
from ..spectral.decomposition import decompose


def denoise(job: Job) -> Outcome:
    splitting, rng = Splitting.of(job), np.random.default_rng(job.recipe.seed)
    # The network removes the noise that the blur of interpolation would otherwise have to hide.
    A = replace(job.A, oversampling=2)
    basis, components, left = decompose(job)
    unmixed = job.reconstruct_splits(A, components.values, splitting.views)
    mixing = _standardising(job, unmixed, basis)
    basis, splits = basis @ np.linalg.inv(mixing), mixed(unmixed, mixing)
    network, steps, history = trained(job, splits, basis, splitting, len(basis.T))

    def noise_in(slab: slice) -> np.ndarray:
        return np.tensordot(mixing, streak_free_noise(components, A, slab, rng), 1)

    kept, error, streaks = judge(lambda x: apply(network, x), splits, splitting.inputs, network.context, noise_in)
    denoised = infer(job, network, splits, splitting.inputs, PRESETS[job.recipe.preset].orientations, kept)
    denoised = levelled(job, denoised, splits)
    patches, blobs, overflow = restore(denoised, splits, basis, left, A, job.workspace, job.progress)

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
    fitted = job.fitted_splits(len(splitting.views)) | {"steps": steps} | ({"components": len(basis.T)} if left else {})
    notes = ("There were more rare spectra than could be restored. Check ROIs against the FBP, or raise components.",)
    return Outcome(
        FactoredArray(basis, denoised, patches), fitted, diagnostics, notes * overflow,
        model_of(job, network, basis, splitting), (splitting.describe(),), bool(left), history.stopped_after,
    )  # fmt: skip


def _standardising(job: Job, splits: Array, basis: np.ndarray) -> np.ndarray:
    """The mixing of the components that makes their noise independent and 1, strongest signal first."""
    noise, mean = split_covariance(splits)
    if job.model:
        return unit_noise(job, basis, noise).astype(np.float32)
    variances, axes = np.linalg.eigh(noise)
    mixing = (axes / np.sqrt(np.maximum(variances, 1e-9 * variances.max() + 1e-40))).T
    signal = np.atleast_2d(np.cov(mixing @ mean.reshape(len(noise), -1)))
    mixing = np.linalg.eigh(signal)[1][:, ::-1].T @ mixing
    mixing *= np.where(mixing @ mean.mean(axis=(1, 2, 3)) < 0, -1, 1)[:, None]
    return mixing.astype(np.float32)


def seconds(size: Size, recipe: Recipe) -> float:
    return (
        training_seconds(size, recipe) + 2 * size.fbp_seconds + size.voxels * PRESETS[recipe.preset].orientations * 1e-6
    )
