"""The spectrum of an inclusion, as measured. No model of it is fitted, so that one can be fitted to the result."""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from ...data import Inclusion
from .blobs import Blob, smoothed

# Channels are pooled into this many groups for the search, which still resolves an absorption edge.
GROUPS = 16
# A spectrum in a blob must be this many times as strong as the strongest that its noise gives. A wide
# blob spreads the spectrum's noise over many voxels, and must be clearer to be worth that.
SIGNIFICANCE, WIDE_SIGNIFICANCE = 1.5, 3.0
# From this many channels, one that is within so many standard deviations of the median of so many takes that median.
MANY_CHANNELS, SIGMAS, MEDIAN_OF = 32, 2.5, 5
# A channel is drawn halfway to its neighbours at this many times the median channel's variance. Lower rounds edges.
STARVED = 10
# A guide is used if its squared contrast, summed over the blob, is this many times the noise's variance.
CLEAR_GUIDE = 50


def channel_groups(noise: np.ndarray) -> np.ndarray:
    """(group, channel) weights: means of neighbouring channels, weighted by their precision."""
    precision = 1 / (noise**2 + 1e-30)
    # Groups lie between equal widths and equal information, so that neither end of the spectrum is lumped together.
    position = np.cumsum(np.sqrt(precision)) / np.sqrt(precision).sum() + np.arange(1, len(noise) + 1) / len(noise)
    labels = np.arange(len(noise)) if len(noise) <= GROUPS else np.ceil(position / 2 * GROUPS - 1e-9)
    weights = (labels == np.unique(labels)[:, None]) * precision
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


class Guide(NamedTuple):
    """An inclusion's contrast within the basis, where it is far clearer than outside: `denoised`, and in the `fbp`."""

    denoised: np.ndarray
    fbp: np.ndarray

    @classmethod
    def of(cls, blob: Blob, denoised: np.ndarray, fbp: np.ndarray, residual: np.ndarray) -> Self:
        """From (component, z, y, x) values of the blob's box. What the residual holds of the contrast is put back."""
        background = np.median(denoised, axis=(1, 2, 3), keepdims=True)
        direction = np.sum((denoised - background) * (blob.weight == 1), axis=(1, 2, 3))
        direction /= np.linalg.norm(direction) + 1e-30
        kept, plain, lost = np.tensordot(direction, [denoised - background, fbp - background, residual], (0, 1))
        energy = max(np.sum(kept**2 * blob.weight), CLEAR_GUIDE / 2)
        return cls(kept * (1 + np.sum(kept * lost * blob.weight) / energy), plain)

    def denoise(self, blob: Blob, measured: np.ndarray) -> np.ndarray:
        """(n, z, y, x) values as a multiple a of the denoised guide g, plus the smoothed rest.

        With g as an instrumental variable, a = sum(g measured) / sum(g fbp), which neither noise nor blur biases.
        """
        instrument = self.denoised * blob.weight
        strength = np.sum(instrument * self.fbp)
        multiples = np.tensordot(measured, instrument, 3) / max(strength, CLEAR_GUIDE) * (strength > CLEAR_GUIDE)
        multiples = multiples[:, None, None, None]
        return multiples * self.denoised + blob.shape(measured - multiples * self.fbp)


class Leftover(NamedTuple):
    """What the basis leaves in a blob's box: (channel, z, y, x) `values`, and each channel's `noise`. `grouped` and
    `grouped_noise` are those values and a sample of their noise in groups of channels, scaled to a noise of 1."""

    values: np.ndarray
    noise: np.ndarray
    grouped: np.ndarray
    grouped_noise: np.ndarray


def missing_spectra(blob: Blob, guide: Guide, leftover: Leftover) -> Inclusion | None:
    """The leftover as a few spectra times shapes, by its truncated SVD. A small blob has at least one."""

    def within(values: np.ndarray) -> np.ndarray:
        return (values * blob.weight).reshape(len(values), -1)

    smooth, smooth_noise = (within(smoothed(own, blob.sigma)) for own in (leftover.grouped, leftover.grouped_noise))
    directions, strengths, _ = np.linalg.svd(smooth, full_matrices=False)
    least = (SIGNIFICANCE if blob.is_small else WIDE_SIGNIFICANCE) * np.linalg.norm(smooth_noise, 2)
    rank = max(blob.is_small, int(np.sum(strengths > least)))
    if not rank:
        return None
    directions = directions[:, : int(rank)].T
    measured = np.tensordot(directions, leftover.grouped, 1)
    # Reconstructed noise is strongest at fine scales, so the smoothed shape is the better probe of each channel.
    probes = directions @ smooth
    estimator = probes.T @ np.linalg.pinv(within(measured) @ probes.T)
    errors = leftover.noise[:, None] * (within(leftover.grouped_noise) @ estimator).std(axis=0)
    spectra = _steadied(within(leftover.values) @ estimator, errors + 1e-20)
    shapes = guide.denoise(blob, measured) * blob.weight
    return Inclusion(blob.corner, spectra.astype(np.float32), shapes.astype(np.float32))


def _steadied(spectra: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Take noise out of (channel, n) spectra with these standard errors, in ways that leave a step as it is.

    A running median replaces channels that it moves no more than noise would. Then Wiener's filter draws each channel
    towards its neighbours' mean, which matters only where its error exceeds the spectrum's structure and the
    usual channel's error.
    """
    spectra, precision = spectra.astype(float), errors.astype(float) ** -2

    def nearby(values: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter1d(values, len(spectra) / GROUPS, axis=0, mode="nearest")

    trend = nearby(spectra * precision) / nearby(precision)
    structure = np.sum(spectra**2 * precision, axis=0) / precision.sum(axis=0)
    structure += STARVED * np.median(errors**2, axis=0)
    if len(spectra) >= MANY_CHANNELS:
        median = ndimage.median_filter(spectra, (MEDIAN_OF, 1), mode="nearest")
        spectra = np.where(np.abs(median - spectra) < SIGMAS * errors, median, spectra)
    return trend + (spectra - trend) / (1 + (errors**2 / (structure + 1e-60)) ** 2)
