"""The spectrum of an inclusion, as measured. No model of it is fitted, so that one can be fitted to the result."""

import numpy as np
from scipy import ndimage

from ...data import Inclusion
from .blobs import Blob, smoothed

# Channels are pooled into this many groups for the search, which still resolves an absorption edge.
GROUPS = 16
# A second spectrum in a blob must be this many times as strong as the strongest that its noise gives.
SIGNIFICANCE = 1.5
# A channel leans on its neighbours when it has this many times the median channel's variance.
STARVED = 4


def channel_groups(noise: np.ndarray) -> np.ndarray:
    """(group, channel) weights: means of neighbouring channels, weighted by their precision."""
    precision = 1 / (noise**2 + 1e-30)
    # Groups lie between equal widths and equal information, so that neither end of the spectrum is lumped together.
    position = np.cumsum(np.sqrt(precision)) / np.sqrt(precision).sum() + np.arange(1, len(noise) + 1) / len(noise)
    labels = np.arange(len(noise)) if len(noise) <= GROUPS else np.ceil(position / 2 * GROUPS - 1e-9)
    weights = (labels == np.unique(labels)[:, None]) * precision
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def missing_spectra(
    blob: Blob, leftover: np.ndarray, channel_noise: np.ndarray, grouped: np.ndarray, grouped_noise: np.ndarray
) -> Inclusion:
    """The (channel, z, y, x) leftover in a blob's box as a few spectra times shapes: its truncated SVD.

    `grouped` and `grouped_noise` are the leftover and a sample of its noise, in groups of channels of equal noise.
    """

    def within(values: np.ndarray) -> np.ndarray:
        return (values * blob.weight).reshape(len(values), -1)

    smooth, smooth_noise = within(smoothed(grouped, blob.sigma)), within(smoothed(grouped_noise, blob.sigma))
    directions, strengths, _ = np.linalg.svd(smooth, full_matrices=False)
    rank = max(1, int(np.sum(strengths > SIGNIFICANCE * np.linalg.norm(smooth_noise, 2))))
    directions = directions[:, :rank].T
    shapes = within(blob.shape(np.tensordot(directions, grouped, 1)))
    # Reconstructed noise is strongest at fine scales, so the smoothed shape is the better probe of each channel.
    probes = directions @ smooth
    spectra = within(leftover) @ probes.T @ np.linalg.pinv(shapes @ probes.T)
    weights = shapes.reshape(-1, *blob.weight.shape).astype(np.float32)
    return Inclusion(blob.corner, _with_starved_filled(spectra, channel_noise), weights)


def _with_starved_filled(spectra: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Channels that are starved of photons lean on their neighbours, and the others stay as measured."""
    precision = 1 / (noise[:, None] ** 2 + 1e-30)

    def nearby(values: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter1d(values, len(noise) / GROUPS, axis=0, mode="nearest")

    own = np.minimum(1, STARVED * precision / np.median(precision))
    return (own * spectra + (1 - own) * nearby(spectra * precision) / nearby(precision)).astype(np.float32)
