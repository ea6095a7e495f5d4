"""Random training patches, and blocks held out from training."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data import Array, blocks
from ..networks.network import Network

# Larger scans train on slabs spread through the volume, this many values in all.
MOST_VALUES = 2**27
HELD_OUT_SHARE = 0.1
MOST_HELD_OUT_PATCHES = 64


class Batch(NamedTuple):
    """Inputs and targets as the network takes and gives them, and which of the targets' voxels are held out."""

    inputs: Tensor
    targets: Tensor
    held_out: Tensor


class Patches:
    """Cuts patches from (split, channel, z, y, x) reconstructions, which stay on the device.

    Blocks are held out, not single voxels, because reconstructed noise is correlated between neighbours.
    """

    def __init__(
        self,
        splits: Array,
        pairing: tuple[np.ndarray, np.ndarray],
        network: Network,
        width: int,
        device: torch.device,
        rng: np.random.Generator,
    ):
        self.network, self.rng, self.device = network, rng, device
        self.pairing = torch.from_numpy(np.stack(pairing, axis=1)).to(device)
        slabs = _training_slabs(splits.shape, network.depth)
        self.volumes = torch.from_numpy(np.concatenate([splits[:, :, slab] for slab in slabs], axis=2)).to(device)
        lengths = [slab.stop - slab.start for slab in slabs]
        ends = np.cumsum(lengths)
        self.slab_limits = np.repeat([ends - lengths, ends - 1], lengths, axis=1)
        slices, size = self.volumes.shape[2:4]
        self.width = min(width, -(-size // network.multiple) * network.multiple)

        self.block = np.array([min(slices, 4), *[int(np.clip(size // 10, 1, self.width // 2))] * 2])
        counts = -(-np.array([slices, size, size]) // self.block)
        # Every tenth block in order of detail, so that held-out blocks show as many edges as the others.
        detail = self._detail(counts)
        ranked = np.argsort(detail, kind="stable")
        stride = round(1 / HELD_OUT_SHARE)
        held = ranked[rng.integers(min(stride, len(ranked))) :: stride]
        self.held_out = torch.from_numpy(np.isin(np.arange(len(ranked)), held).reshape(counts)).to(device)
        held = held[np.unique(np.linspace(0, len(held) - 1, MOST_HELD_OUT_PATCHES).astype(int))]
        centres = (np.stack(np.unravel_index(held, counts), axis=1) + 0.5) * self.block
        self.held_out_centres = np.repeat(centres.astype(int), 2, axis=0)
        self.held_out_channels = rng.integers(self.volumes.shape[1] - network.channels + 1, size=2 * len(held))
        # Half the patches go where the detail is, so that a small sample in a wide field still gets its share.
        self.counts, self.cumulative = counts, np.cumsum(detail + detail.mean() + 1e-12)

    def _detail(self, counts: np.ndarray) -> np.ndarray:
        """How much each block varies beyond its noise, from the covariance of two splits."""
        pair = self.volumes[:2, :: -(-self.volumes.shape[1] // 8)]

        def block_mean(values: Tensor) -> Tensor:
            return torch.nn.functional.avg_pool3d(values, self.block.tolist(), ceil_mode=True)

        covariance = block_mean(pair[0] * pair[1]) - block_mean(pair[0]) * block_mean(pair[1])
        return covariance.sum(dim=0).clamp(min=0).sqrt().cpu().numpy().reshape(counts).ravel().astype(float)

    def random(self, count: int) -> Batch:
        """Patches at random places, flipped and turned at random."""
        chosen = np.searchsorted(self.cumulative, self.rng.uniform(0, self.cumulative[-1], count))
        centres = (np.stack(np.unravel_index(chosen, self.counts), axis=1) + self.rng.random((count, 3))) * self.block
        channels = self.rng.integers(self.volumes.shape[1] - self.network.channels + 1, size=count)
        pairs = self.rng.integers(len(self.pairing), size=count)
        return self._cut(centres.astype(int), channels, pairs, self.rng.random((4, count)) < 0.5)

    def _lattice(self, strides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """A patch's (channel, z, y, x) shape, and how many places it has along each axis."""
        patch = np.array([self.network.channels, self.network.depth, self.width, self.width])
        return patch, np.maximum(self.volumes.shape[1:] - patch, 0) // strides + 1

    def per_epoch(self, strides: tuple[int, ...]) -> int:
        return len(self.pairing) * int(self._lattice(strides)[1].prod())

    def on_lattice(self, count: int, strides: tuple[int, ...]) -> Batch:
        """Patches drawn evenly from those that start at multiples of `strides`, neither flipped nor turned."""
        patch, places = self._lattice(strides)
        corners = self.rng.integers(places, size=(count, 4)) * strides
        pairs = self.rng.integers(len(self.pairing), size=count)
        return self._cut(corners[:, 1:] + patch[1:] // 2, corners[:, 0], pairs, np.zeros((4, count), bool))

    def held_out_batches(self) -> list[Batch]:
        """The same patches on every call, each centred on a held-out block."""
        pairs = np.arange(len(self.held_out_centres)) % len(self.pairing)
        flips = np.zeros((4, len(pairs)), bool)
        return [
            self._cut(self.held_out_centres[part], self.held_out_channels[part], pairs[part], flips[:, part])
            for part in blocks(len(pairs), 16)
        ]

    def _cut(self, centres: np.ndarray, channels: np.ndarray, pairs: np.ndarray, flips: np.ndarray) -> Batch:
        _, _, slices, size, _ = self.volumes.shape
        depth, context = self.network.depth, self.network.context
        middle = np.minimum(centres[:, :1], slices - 1)
        z = np.clip(middle + np.arange(depth) - depth // 2, *self.slab_limits[:, middle])
        corners = np.clip(centres[:, 1:] - self.width // 2, 0, max(size - self.width, 0))
        y, x = (np.minimum(corner[:, None] + np.arange(self.width), size - 1) for corner in corners.T)
        z, y, x = (np.where(flip[:, None], axis[:, ::-1], axis) for flip, axis in zip(flips, (z, y, x)))
        c = channels[:, None] + np.arange(self.network.channels)
        c, z, y, x, turned, chosen = (torch.from_numpy(a).to(self.device) for a in (c, z, y, x, flips[3], pairs))
        turned = turned[:, None, None]
        y, x = torch.where(turned, y[:, None], y[..., None]), torch.where(turned, x[..., None], x[:, None])
        stack = (c[:, :, None] * slices + z[:, None]) * size * size
        values = self.volumes.flatten(1)[:, stack[..., None, None] + (y * size + x)[:, None, None]]
        inputs, targets = torch.einsum("bpk,kbczyx->pbczyx", self.pairing[chosen], values)
        kept = slice(context, depth - context)
        in_plane = (y // self.block[1])[:, None], (x // self.block[2])[:, None]
        held_out = self.held_out[((z[:, kept] // self.block[0])[..., None, None], *in_plane)]
        return Batch(inputs, targets[:, :, kept], held_out[:, None])


def _training_slabs(shape: tuple[int, ...], depth: int) -> list[slice]:
    count, channels, slices, size, _ = shape
    affordable = max(MOST_VALUES // (count * channels * size * size), depth)
    if slices <= affordable:
        return [slice(0, slices)]
    thickness = min(affordable, max(16, 2 * depth))
    middles = (np.arange(affordable // thickness) + 0.5) * slices / (affordable // thickness)
    return [slice(start, start + thickness) for start in (middles - thickness / 2).astype(int).tolist()]
