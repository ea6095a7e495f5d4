"""The components' splits, in units of their own error."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ...data import Array, Sinogram
from ...data.arrays import Box
from ...execution.devices import TensorArray, device_of, tensor_of, to_device
from ...reconstruction import Operator
from ..job import Job
from ..networks.inference import mixed
from ..noise2inverse import Splitting, split_covariance, unit_noise

# No component's error counts less than this share of the mean, so that weak ones are still learned.
LEAST_WEIGHT = 0.2


class Components(NamedTuple):
    """The (channel, component) `basis`, the line integrals, and their (split, component, z, y, x) FBP by `A`.

    In the splits' mean, noise and streaks have variance 1 and are independent between components. The strongest signal
    comes first. `weights` is how much each component's squared error adds to that of the channels.
    """

    basis: np.ndarray
    values: Array
    splits: Array
    weights: np.ndarray
    A: Operator
    splitting: Splitting

    @classmethod
    def of(cls, job: Job, basis: np.ndarray, sinogram: Sinogram) -> Self:
        # The network removes the noise that the blur of interpolation would otherwise have to hide.
        A, splitting = replace(job.A, oversampling=2, voxel_means=True), Splitting.of(job)
        splits = job.reconstruct_splits(A, sinogram.values, splitting.views, job.device)
        kept = job.workspace.remember("whitening", lambda: {"mixing": _whitening(job, splits, basis)})
        mixing = kept["mixing"].astype(np.float32)
        basis = basis @ np.linalg.inv(mixing)

        def lines(box: Box) -> Tensor:
            values = tensor_of(sinogram.values, (slice(None), *box[1:]))
            return torch.tensordot(to_device(mixing[box[0]], values.device), values, 1)

        weights = np.sum((basis / (job.noise[:, None] + 1e-30)) ** 2 * (job.noise[:, None] > 0), axis=0) + 1e-30
        weights = np.maximum(weights / weights.mean(), LEAST_WEIGHT)
        values = TensorArray(sinogram.values.shape, lines, device_of(sinogram.values))
        return cls(basis, values, mixed(splits, mixing), weights, A, splitting)


def _whitening(job: Job, splits: Array, basis: np.ndarray) -> np.ndarray:
    """Minimum noise fraction (Green et al. 1988, doi:10.1109/36.3001): whiten the noise, then rotate to the signal."""
    noise, mean = split_covariance(splits)
    if job.model:
        return unit_noise(job, basis, noise)
    variances, axes = np.linalg.eigh(noise)
    mixing = (axes / np.sqrt(np.maximum(variances, 1e-9 * variances.max() + 1e-40))).T
    signal = np.atleast_2d(np.cov(mixing @ mean.reshape(len(noise), -1)))
    mixing = np.linalg.eigh(signal)[1][:, ::-1].T @ mixing
    return mixing * np.where(mixing @ mean.mean(axis=(1, 2, 3)) < 0, -1, 1)[:, None]
