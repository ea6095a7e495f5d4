"""The error of a denoised volume, blur included, from the same denoiser's error on rescans.

The error is largest at edges and least where the volume is even. So it is tabulated against the steepness of the
denoised rescans, and looked up with the steepness of the denoised sample, which may have more or fewer edges.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from ...data import Array, LazyArray
from ...data.arrays import Box, grown
from ...preparation.noise import sample_rows
from ..networks.inference import Denoiser
from .scanning import Rescans

# The rescanned voxels that the error is measured on. More make the rarest class surer.
MOST_VOXELS = 2**18
# Classes of steepness, with equally many voxels in the lower ones and ever fewer in those at the strongest edges.
QUANTILES = 1 - np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.13, 0.08, 0.04, 0.02, 0.01, 0.003])


@dataclass(frozen=True, eq=False)
class ErrorTable:
    """(class, component, component) covariances, in classes of steepness between `limits`: of the `denoised` error,
    and of the `artefacts` that the FBP has even without noise. `noise` is the covariance of the FBP's noise."""

    limits: np.ndarray
    denoised: np.ndarray
    artefacts: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, denoiser: Denoiser, rescans: Rescans, share: np.ndarray) -> Self:
        """For a denoiser that gets a `share` of its residual back. The rescans' noise is mirrored and negated, since
        the network may have learned it as it is."""
        count, middle = denoiser.inputs.shape[1], slice(rescans.thickness // 3, (2 * rescans.thickness + 2) // 3)
        slabs = rescans.slabs[:: math.ceil(rescans.truth[0].size / 3 / MOST_VOXELS)]
        outputs, errors, artefacts, share = [], [], [], share[:, None, None, None]
        for slab in slabs:
            noise = rescans.noise[:, slab, ::-1] * np.float32(-(count**0.5))
            draws = np.stack([np.rot90(noise, turn, (2, 3)) for turn in range(count)])
            output, truth = denoiser(rescans.clean[:, slab] + draws, middle), rescans.truth[:, slab][:, middle]
            outputs.append(output + share * (truth + draws.mean(axis=0)[:, middle] - output))
            errors.append(outputs[-1] - truth)
            artefacts.append(rescans.clean[:, slab][:, middle] - truth)
        slopes = steepness(np.concatenate(outputs, axis=1))
        limits = np.quantile(slopes, QUANTILES)
        classes = np.searchsorted(limits, slopes)

        def by_class(volumes: list[np.ndarray]) -> np.ndarray:
            values = np.concatenate(volumes, axis=1)
            return np.array([covariance(values[:, classes == index]) for index in range(len(limits) + 1)])

        return cls(limits, by_class(errors), by_class(artefacts), covariance(rescans.noise[:, slabs[0]]))

    def overall(self, denoised: Array, basis: np.ndarray, fbp_noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's root-mean-square error over the whole volume, after denoising and in the FBP.

        `fbp_noise` comes from the splits' difference, whose streaks the FBP of all views does not have.
        """
        sample = np.stack([denoised[:, z] for z in sample_rows(denoised.shape[1], 8)], axis=1)
        counts = np.bincount(np.searchsorted(self.limits, steepness(sample).ravel()), minlength=len(self.denoised))
        after, artefacts = (counts @ _variances(basis, own) / counts.sum() for own in (self.denoised, self.artefacts))
        noise, streaks = _variances(basis, np.array([self.noise, np.eye(len(self.noise)) - self.noise]))
        return np.sqrt(after), np.sqrt(np.maximum(fbp_noise**2 - streaks, noise / 2) + artefacts)

    def everywhere(self, denoised: Array, basis: np.ndarray) -> LazyArray:
        """(1, z, y, x): each voxel's error in the median channel."""
        errors = np.sqrt(np.median(_variances(basis, self.denoised), axis=1)).astype(np.float32)

        def read(box: Box) -> np.ndarray:
            wide, inner = grown(box[2:], 2, denoised.shape[2:])
            slopes = steepness(denoised[(slice(None), box[1], *wide)])
            return errors[np.searchsorted(self.limits, slopes[(slice(None), *inner)])][None]

        return LazyArray((1, *denoised.shape[1:]), read)


def covariance(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(len(values), -1).astype(float)
    return flat @ flat.T / max(flat.shape[1], 1)


def _variances(basis: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """(class, channel), from covariances between components."""
    return np.einsum("ec,kcd,ed->ke", basis, covariances, basis, optimize=True).clip(min=0)


def steepness(values: np.ndarray) -> np.ndarray:
    """(z, y, x): the squared gradient within the slice, summed over the components and averaged over 3 x 3 voxels."""
    total = np.zeros(values.shape[1:], np.float32)
    for axis, after in ((2, np.s_[:, 1:]), (3, np.s_[:, :, 1:])):
        steps = np.diff(values, axis=axis)
        total[after] += np.einsum("czyx,czyx->zyx", steps, steps)
    return ndimage.uniform_filter(total, 3, axes=(1, 2))
