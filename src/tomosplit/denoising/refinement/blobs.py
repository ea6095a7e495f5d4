"""Search a volume at several scales for blobs that stand out from a sample of its noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import ndimage, special

from ...data.arrays import Box, widen
from ...execution.compiled import in_parallel
from .filters import binomial, block_means, enlarged

STAGE = "Looking for inclusions"
# Scales of 1, 2 and 4 voxels are searched. Anything larger has enough voxels to enter the basis and teach the network.
LEVELS = 3
# The chance that noise alone gives a blob anywhere in the volume, at each scale.
FALSE_ALARMS = 0.001
# Standard deviations at which a blob's outline is drawn. Lower values take in more of its rim, and more noise.
OUTLINE = 2.5
# A blob may hide a weaker one beside it, so the search is repeated without those found, up to this many times.
ROUNDS = 2
# In one tile. Each takes some milliseconds, and a spectrum that has more blobs than this belongs in the basis.
MOST_BLOBS = 1000
# A component is nearly empty if under this share of its voxels stand out by so many standard deviations.
SPARSE, STANDING_OUT = 0.01, 4
# Voxels across a small blob. Putting the FBP back in wider ones adds more noise than it removes bias.
WIDEST = 16
# The same for its core, since the outline of a very clear blob lies far out on its flanks.
WIDEST_CORE = 10
# The noise's level is measured in cubes of this edge and their neighbours. Smaller ones follow it closer, and scatter.
NOISE_BLOCK = 4
# From this many voxels, every second one along each axis tells as much about the noise.
SAMPLED_VOXELS = 2**20
# Voxels that a tile needs beyond its own, to hold most of a small blob that reaches into it.
HALO = 12


@dataclass(frozen=True, eq=False)
class Blob:
    """`weight` is 1 over the blob and falls to 0 within `box`. `sigma` is its scale in voxels.

    `core` is 1 where the blob is above about half its height, which is where an ROI would be drawn.
    """

    box: Box
    weight: np.ndarray
    sigma: float
    core: np.ndarray

    @property
    def corner(self) -> tuple[int, ...]:
        return tuple(part.start for part in self.box)

    @cached_property
    def is_small(self) -> bool:
        """A wider blob is a region, which the network has learned and the bias correction checks."""
        outline, core = (np.ptp(np.nonzero(part), axis=1).max() for part in (self.weight == 1, self.core))
        return bool(outline <= WIDEST or core <= WIDEST_CORE)

    def detail(self, values: np.ndarray) -> np.ndarray:
        """(channel, z, y, x) values of the box, without what is finer than the blob."""
        return smoothed(values, self.sigma - 1) if self.sigma > 1 else values

    def shape(self, values: np.ndarray) -> np.ndarray:
        """The same with a flatter pass band (Tukey's twicing), and with the mean of the core as it was."""
        first = self.detail(values)
        twice = first + self.detail(values - first)
        lost = np.tensordot(values - twice, self.core, 3) / (np.sum(self.core**2) + 1e-30)
        return twice + lost[:, None, None, None] * self.core


class BlobFinder:
    """Knows the noise from a (channel, z, y, x) sample, which it does not keep. The whole volume has `voxels`.

    At each scale a voxel's score is the squared Mahalanobis distance of its smoothed channels, as in the detector of
    Reed and Yu (1990, doi:10.1109/29.60107). For noise it follows chi-square.
    """

    def __init__(self, noise: np.ndarray, voxels: int):
        self.levels = [_Level(level, sample, voxels) for level, sample in enumerate(_pyramid(noise))]

    def take_from(self, residual: np.ndarray) -> list[Blob]:
        """Find the blobs in a (channel, z, y, x) residual, and subtract them from it."""
        blobs: list[Blob] = []
        for _ in range(ROUNDS):
            if not (found := self._round(residual, MOST_BLOBS - len(blobs))):
                break
            blobs += found
        return blobs

    def _round(self, residual: np.ndarray, most: int) -> list[Blob]:
        scores = [level.standardise(values) for level, values in zip(self.levels, _pyramid(residual))]
        peaks = sorted((peak for level, z in zip(self.levels, scores) for peak in level.peaks(z)), reverse=True)
        blobs: list[Blob] = []
        taken = np.zeros(residual.shape[1:], bool)
        for _, index, *at in peaks:
            around = tuple(slice(max(0, (i - 2) * 2**index), (i + 3) * 2**index) for i in at)
            if len(blobs) < most and not taken[around].any():
                blobs.append(blob := self.levels[index].outline(scores[index], tuple(at), residual.shape[1:]))
                within = (slice(None), *blob.box)
                residual[within] -= blob.weight * (blob.shape(residual[within]) if blob.is_small else residual[within])
                taken[blob.box] |= blob.weight > 0
        return blobs


def lone_blobs(plain: np.ndarray, noise: np.ndarray, voxels: int) -> list[Blob]:
    """Small blobs in those (channel, z, y, x) channels that stand out from their noise in only a few places."""
    smooth, chance = (binomial(values)[:, ::2, ::2, ::2].reshape(len(values), -1) for values in (plain, noise))
    departure = np.abs(smooth - np.median(smooth, axis=1, keepdims=True))
    sparse = np.mean(departure > STANDING_OUT * chance.std(axis=1, keepdims=True), axis=1) < SPARSE
    if not sparse.any():
        return []
    # A faint, widespread pattern, such as beam hardening, is no blob.
    chosen = torch.from_numpy(plain[sparse])
    chosen -= enlarged(torch.from_numpy(smoothed(block_means(chosen, 4).numpy(), 1)), 4, plain.shape[1:])
    blobs = BlobFinder(noise[sparse], voxels).take_from(chosen.numpy())
    return [blob for blob in blobs if blob.is_small]


class _Level:
    """The noise at one scale: how channels share it, how it varies in space, and how high it reaches by chance."""

    def __init__(self, index: int, noise: np.ndarray, voxels: int):
        self.index = index
        # One scale per channel varies in space, because dense parts starve some channels of photons more than others.
        shape = noise.shape[1:]
        window = (3, 3, 3) if shape[0] > NOISE_BLOCK else (1, 5, 5)
        squares = block_means(torch.from_numpy(noise), NOISE_BLOCK, power=2).numpy()
        variance = ndimage.uniform_filter(squares, window, axes=(1, 2, 3)).clip(min=0)
        # The level is itself uncertain, so a part of the overall one is added to it.
        self.level = np.sqrt(variance) + 0.3 * np.sqrt(variance.mean(axis=(1, 2, 3), keepdims=True)) + 1e-30
        stride = 1 + (noise[0].size > SAMPLED_VOXELS)
        flat = self._over_level(noise)[:, ::stride, ::stride, ::stride].reshape(len(noise), -1)
        variances, axes = np.linalg.eigh(flat @ flat.T / flat.shape[1])
        # The basis has taken the noise out of its own directions, and they must not be magnified for it.
        floor = np.median(variances) + 1e-30
        self.whiten = (axes / np.sqrt(np.maximum(variances, floor))).T.astype(np.float32)
        by_theory = special.chdtri(len(noise), FALSE_ALARMS / voxels)
        # Real noise has longer tails than theory's, and its sample shows how long.
        self.threshold = max(by_theory, 1.3 * float(_power(self.whiten @ flat).max()))

    def _over_level(self, values: np.ndarray) -> np.ndarray:
        """Divide in place, one channel at a time so that the levels never take as much memory as the values."""

        def one_channel(index: int) -> None:
            values[index] /= enlarged(torch.from_numpy(self.level[index, None]), NOISE_BLOCK, values.shape[1:])[
                0
            ].numpy()

        in_parallel(one_channel, range(len(values)))
        return values

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Turn smoothed values into scores, in place."""
        scores = self._over_level(values)

        def one_slice(z: int) -> None:
            scores[:, z] = np.tensordot(self.whiten, scores[:, z], 1)

        in_parallel(one_slice, range(values.shape[1]))
        return scores

    def peaks(self, scores: np.ndarray) -> list[tuple[Any, ...]]:
        """(power, level, z, y, x) of each local maximum above the threshold."""
        power = _power(scores)
        if not len(above := np.argwhere(power > self.threshold)):
            return []
        neighbours = np.clip(above[:, None] + np.argwhere(np.ones((3, 3, 3))) - 1, 0, np.array(power.shape) - 1)
        found = above[power[tuple(above.T)] >= power[tuple(neighbours.T)].max(axis=0)]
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
        core = np.clip(4 * height - 2, 0, 1) * weight
        return Blob(box, weight.astype(np.float32), float(step), core.astype(np.float32))


def smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(values, sigma, axes=(1, 2, 3), mode="mirror")


def _power(scores: np.ndarray) -> np.ndarray:
    return np.einsum("c...,c...->...", scores, scores)


def _pyramid(values: np.ndarray) -> list[np.ndarray]:
    """Smoothed over about 1, 2 and 4 voxels, and sampled at that spacing."""
    levels = [binomial(values)]
    while len(levels) < LEVELS:
        levels.append(binomial(levels[-1][:, ::2, ::2, ::2]))
    return levels
