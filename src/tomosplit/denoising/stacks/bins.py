"""What the bins of a stack agree on, and what they do not.

A sample holds fewer materials than the stack has bins, so a few spectra span the signal. The bins' noise is
independent, so it also fills the spectra that no material has: those show the stack's own noise alone.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from .noise import flatness

# In voxels. Smoothing by this much lifts faint materials out of an FBP's noise. Larger misses smaller features.
SIGNAL_BLUR = 1.5
# The variances of spectra without signal scatter by up to this share over the root of the number of bins, since few
# bins show each other's noise less well. Lower keeps fainter materials, and more noise.
SCATTER = 3.0
# More components make training slower.
MOST_COMPONENTS = 12
# More spectra steady the noise's sample, and come closer to those that hold signal.
MOST_EMPTY = 4


class BinSpace(NamedTuple):
    """`noise` is each channel's standard deviation. In that unit, `signal` and `empty` are orthonormal columns."""

    noise: np.ndarray
    signal: np.ndarray
    empty: np.ndarray

    @classmethod
    def of(cls, slices: np.ndarray, components: int | None = None) -> Self:
        """Principal components of a few (channel, z, y, x) slices, each channel over its noise (Green et al. 1988)."""
        smooth = ndimage.gaussian_filter(slices, SIGNAL_BLUR, axes=(2, 3))
        fine = slices - smooth
        rough = _unshared_sd(_second_moments(fine))
        noise = _unshared_sd(_second_moments(fine * flatness(np.tensordot(1 / rough, slices, 1))))
        variances, spectra = np.linalg.eigh(_second_moments(smooth) / np.outer(noise, noise))
        floor = np.quantile(variances, 0.25, method="lower")
        above_noise = np.sum(variances > floor * (1 + SCATTER / np.sqrt(len(noise))))
        count = int(np.clip(components or min(above_noise, MOST_COMPONENTS), 1, len(noise) - 1))
        signal, rest = spectra[:, ::-1][:, :count], spectra[:, :-count]
        empty = rest[:, :MOST_EMPTY]
        return cls(*(array.astype(np.float32) for array in (noise, signal, empty)))

    def whitened(self, values: np.ndarray) -> np.ndarray:
        return values / self.noise[:, None, None, None]

    def amounts(self, spectra: np.ndarray, values: np.ndarray) -> np.ndarray:
        """How much of each of these spectra the (channel, z, y, x) values hold."""
        return np.tensordot(spectra.T / self.noise, values, 1)


def _second_moments(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(len(values), -1).astype(float)
    return flat @ flat.T / flat.shape[1]


def _unshared_sd(covariance: np.ndarray) -> np.ndarray:
    """What is left of each channel when it is regressed on the others: 1 / sqrt(diag(C^-1)).

    Bioucas-Dias and Nascimento 2008, doi:10.1109/TGRS.2008.918089.
    """
    sd = np.sqrt(np.diag(covariance))
    sd = np.where(sd > 0, sd, 1)
    # The ridge is for channels that repeat others, or are constant.
    correlation = covariance / np.outer(sd, sd) + 1e-9 * np.eye(len(sd))
    return sd / np.sqrt(np.diag(np.linalg.inv(correlation)))
