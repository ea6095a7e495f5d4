"""Find what denoising lost, and put it back.

A small inclusion is too rare to enter the spectral basis or to teach the network. Both would erase it, so what they
leave out is reconstructed and searched at several scales for blobs that stand out from the splits' own difference.
In such a blob the components go back to their plain values, and the spectrum that the basis lacks is added as a patch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import ndimage, special
from torch.nn.functional import pad

from ...analysis.edges import smoothed
from ...data import Channels, Patch
from ...data.arrays import Box, widen
from ...execution.progress import Progress, Update, part_of, track

STAGE = "Looking for rare features"
# Channels are pooled into this many groups for the search, which still resolves an absorption edge.
GROUPS = 16
LEVELS = 3
FALSE_ALARMS = 0.01
# Standard deviations at which a blob's outline is drawn.
OUTLINE = 3.0
MOST_BLOBS = 200
# The share of the voxels that a sparse channel fills, and the voxels across a lone blob.
SPARSE, WIDEST_LONE = 0.01, 16
# Slices that a slab needs beyond its own.
HALO = 6


@dataclass(frozen=True, eq=False)
class Blob:
    """`weight` is 1 over the blob and falls to 0 within `box`. `sigma` is its scale in voxels.

    `core` is 1 where a small blob is above about half its height.
    """

    box: Box
    weight: np.ndarray
    sigma: float
    core: np.ndarray

    @property
    def corner(self) -> tuple[int, ...]:
        return tuple(part.start for part in self.box)

    def detail(self, values: np.ndarray) -> np.ndarray:
        """(channel, z, y, x) values of the box, without what is finer than the blob."""
        return _smooth(values, self.sigma - 1) if self.sigma > 1 else values

    def shape(self, values: np.ndarray) -> np.ndarray:
        """The same with a flatter pass band, which keeps a small blob's height at the price of more noise."""
        first = self.detail(values)
        return first + self.detail(values - first)


def channel_groups(noise: np.ndarray) -> np.ndarray:
    """(group, channel) weights: means of neighbouring channels, weighted by their precision."""
    precision = 1 / (noise**2 + 1e-30)
    # Groups lie between equal widths and equal information, so that neither end of the spectrum is lumped together.
    position = np.cumsum(np.sqrt(precision)) / np.sqrt(precision).sum() + np.arange(1, len(noise) + 1) / len(noise)
    labels = np.arange(len(noise)) if len(noise) <= GROUPS else np.ceil(position / 2 * GROUPS - 1e-9)
    weights = (labels == np.unique(labels)[:, None]) * precision
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def find_blobs(residual: np.ndarray, noise: np.ndarray, voxels: int, progress: Progress) -> list[Blob]:
    """Blobs in a (channel, z, y, x) residual, given a sample of its noise. The whole volume has `voxels`."""
    progress(Update(STAGE, 0))
    residual = residual.copy()
    blobs: list[Blob] = []
    samples = track(_pyramid(noise), STAGE, part_of(STAGE, 0, 2, progress))
    levels = [_Level(level, sample, voxels) for level, sample in enumerate(samples)]
    for _ in track(range(4), STAGE, part_of(STAGE, 1, 2, progress)):
        scores = [level.standardise(values) for level, values in zip(levels, _pyramid(residual))]
        peaks = sorted((peak for level, z in zip(levels, scores) for peak in level.peaks(z)), reverse=True)
        taken = np.zeros(residual.shape[1:], bool)
        before = len(blobs)
        for _, index, *at in peaks:
            step = 2**index
            if (
                len(blobs) >= MOST_BLOBS
                or taken[tuple(slice(max(0, (i - 2) * step), (i + 3) * step) for i in at)].any()
            ):
                continue
            blobs.append(blob := levels[index].outline(scores[index], tuple(at), residual.shape[1:]))
            within = (slice(None), *blob.box)
            residual[within] -= blob.weight * blob.shape(residual[within])
            taken[blob.box] |= blob.weight > 0
        if len(blobs) == before:
            break
    return blobs


def lone_blobs(plain: np.ndarray, noise: np.ndarray, voxels: int, progress: Progress) -> list[Blob]:
    """Small blobs in those (channel, z, y, x) channels that stand out from their noise in only a few places."""
    smooth, chance = (_pyramid(values)[0].reshape(len(values), -1) for values in (plain, noise))
    departure = np.abs(smooth - np.median(smooth, axis=1, keepdims=True))
    sparse = np.flatnonzero(np.mean(departure > 4 * chance.std(axis=1, keepdims=True), axis=1) < SPARSE)[:GROUPS]
    if not len(sparse):
        return []
    # A faint, widespread pattern, such as beam hardening, is no blob.
    local = plain[sparse] - _smooth(plain[sparse], 4)
    blobs = find_blobs(local, noise[sparse], voxels, progress)
    return [blob for blob in blobs if np.ptp(np.nonzero(blob.weight == 1), axis=1).max() <= WIDEST_LONE]


def spectral_patch(
    blob: Blob,
    left: np.ndarray,
    steady: Callable[[np.ndarray], np.ndarray],
    grouped: np.ndarray,
    grouped_noise: np.ndarray,
) -> Patch:
    """A patch for the (channel, z, y, x) leftover in a blob's box, from the few spectra that stand out of its noise.

    `grouped` and `grouped_noise` are the leftover and a sample of its noise, in groups of channels of equal noise.
    `steady` takes noise out of a spectrum.
    """
    smooth, smooth_noise = (
        (_smooth(v, blob.sigma) * blob.weight).reshape(len(v), -1) for v in (grouped, grouped_noise)
    )
    directions, strengths, _ = np.linalg.svd(smooth, full_matrices=False)
    rank = int(np.sum(strengths > 1.5 * np.linalg.norm(smooth_noise, 2)))
    directions = directions[:, : max(rank, 1)].T
    shapes = directions @ (blob.shape(grouped) * blob.weight).reshape(len(grouped), -1)
    # Reconstructed noise is strongest at fine scales, so the smoothed shape is the better probe of each channel.
    probes = directions @ smooth
    spectra = (left * blob.weight).reshape(len(left), -1) @ probes.T @ np.linalg.pinv(shapes @ probes.T)
    spectra = np.stack([steady(spectrum) for spectrum in spectra.T], axis=1)
    return Patch(blob.corner, spectra, shapes.reshape(-1, *blob.weight.shape).astype(np.float32))


def steadied(channels: Channels, noise: np.ndarray, basis: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """A smooth curve with absorption edges, where that explains the spectrum to within its noise.

    Otherwise the channels that are starved of photons lean on their neighbours, and the others stay as measured.
    """
    if (fitted := smoothed(channels, spectrum, noise, basis)) is not None:
        return fitted.astype(np.float32)
    precision = 1 / (noise**2 + 1e-30)
    nearby = ndimage.gaussian_filter1d([spectrum * precision, precision], len(noise) / GROUPS, mode="nearest")
    own = np.minimum(1, 4 * precision / np.median(precision))
    return (own * spectrum + (1 - own) * nearby[0] / nearby[1]).astype(np.float32)


class _Level:
    """The noise at one scale: how channels share it, how it varies in space, and how high it reaches by chance."""

    def __init__(self, index: int, noise: np.ndarray, voxels: int):
        self.index = index
        # One scale per channel varies in space, because dense parts starve some channels of photons more than others.
        self.local = np.sqrt(
            ndimage.uniform_filter(noise**2, (1, 9, 9, 9) if noise.shape[1] > 4 else (1, 5, 21, 21)).clip(0)
        )
        self.local += 0.3 * np.sqrt(np.mean(noise**2, axis=(1, 2, 3), keepdims=True)) + 1e-30
        flat = (noise / self.local).reshape(len(noise), -1)
        variances, axes = np.linalg.eigh(flat @ flat.T / flat.shape[1])
        # The basis has taken the noise out of its own directions, and they must not be magnified for it.
        floor = np.median(variances) + 1e-30
        self.whiten = (axes / np.sqrt(np.maximum(variances, floor))).T.astype(np.float32)
        by_theory = special.chdtri(len(noise), FALSE_ALARMS / voxels)
        self.threshold = max(by_theory, 1.1 * float(np.sum(self.standardise(noise) ** 2, axis=0).max()))

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return np.tensordot(self.whiten, values / self.local, 1)

    def peaks(self, scores: np.ndarray) -> list[tuple[Any, ...]]:
        """(power, level, z, y, x) of each local maximum above the threshold."""
        power = np.einsum("czyx,czyx->zyx", scores, scores)
        if power.max() <= self.threshold:
            return []
        found = np.argwhere((power > self.threshold) & (power == ndimage.maximum_filter(power, 3)))
        return [(float(power[tuple(at)]), self.index, *at) for at in found.tolist()]

    def outline(self, scores: np.ndarray, at: tuple[int, ...], shape: tuple[int, ...]) -> Blob:
        """The connected region around a peak that shares its spectrum."""
        near = tuple(widen(slice(i, i + 1), 12, length)[0] for i, length in zip(at, scores.shape[1:]))
        peak = np.moveaxis(scores, 0, -1)[at]
        along = np.tensordot(peak / np.linalg.norm(peak), scores[(slice(None), *near)], 1)
        labels, _ = ndimage.label(along > OUTLINE)
        step, corner = 2**self.index, [part.start for part in near]
        cells = np.argwhere(labels == labels[tuple(np.subtract(at, corner))]) + corner
        box = tuple(
            slice(max(0, (low - 3) * step), min(length, (high + 3) * step + 1))
            for low, high, length in zip(cells.min(axis=0).tolist(), cells.max(axis=0).tolist(), shape)
        )
        outside = np.ones([part.stop - part.start for part in box], bool)
        outside[tuple((cells * step - [part.start for part in box]).T)] = False
        weight = np.clip(2 - ndimage.distance_transform_edt(outside) / step, 0, 1)
        places = np.mgrid[box] / step - np.reshape(corner, (3, 1, 1, 1))
        height = ndimage.map_coordinates(along, places, order=1) / np.linalg.norm(peak)
        core = np.clip(4 * height - 1.5, 0, 1) * (step <= 2)
        return Blob(box, weight.astype(np.float32), float(step), core.astype(np.float32))


def _smooth(values: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(values, sigma, axes=(1, 2, 3), mode="mirror")


def _pyramid(values: np.ndarray) -> list[np.ndarray]:
    """Smoothed over about 1, 2 and 4 voxels, and sampled at that spacing."""
    tensor, levels = torch.from_numpy(values), []
    for _ in range(LEVELS):
        # Repeating the border would raise the noise there, and with it false blobs.
        tensor = pad(tensor, [2] * 6)
        for axis in (1, 2, 3):
            a, b, c, d, e = (tensor.narrow(axis, shift, tensor.shape[axis] - 4) for shift in range(5))
            tensor = (a + e).add_(b + d, alpha=4).add_(c, alpha=6).div_(16)
        levels.append(tensor.numpy())
        tensor = tensor[:, ::2, ::2, ::2]
    return levels
