"""Random training patches, and blocks held out from training."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...data import Array, blocks
from ...execution.devices import tensor_of
from ..networks.network import Network

# Larger scans train on slabs spread through the volume, this many values in all.
MOST_VALUES = 2**25
# More held-out blocks choose the best weights more surely, and leave less to learn from.
HELD_OUT_SHARE = 0.1
MOST_HELD_OUT_PATCHES = 32


class Batch(NamedTuple):
    """Inputs and targets as the network takes and gives them, and which of the targets' voxels are held out.

    `weights` is what each channel's squared error counts.
    """

    inputs: Tensor
    targets: Tensor
    held_out: Tensor
    weights: Tensor


class Patches:
    """Cuts patches from (split, channel, z, y, x) reconstructions, which stay on the device.

    Blocks are held out, not single voxels, because reconstructed noise is correlated between neighbours. No patch
    crosses from one of the `slabs` into another, and `weights` is what each channel's squared error counts.
    """

    def __init__(
        self,
        splits: Array,
        pairing: tuple[np.ndarray, np.ndarray],
        network: Network,
        width: int,
        device: torch.device,
        rng: np.random.Generator,
        weights: np.ndarray | float = 1.0,
        slabs: list[slice] | None = None,
    ):
        self.network, self.rng, self.device = network, rng, device
        self.pairing = torch.from_numpy(np.stack(pairing, axis=1)).to(device)
        self.weights = torch.tensor(weights, dtype=torch.float32, device=device).view(-1, 1, 1, 1)
        slabs = slabs or _training_slabs(splits.shape, network.depth)
        self.width = min(width, -(-splits.shape[3] // network.multiple) * network.multiple)
        volumes = torch.cat([tensor_of(splits, np.s_[:, :, slab], device) for slab in slabs], dim=2)
        short = self.width - splits.shape[3]
        self.volumes = pad(volumes, (0, short, 0, short, 0, 0), "replicate") if short > 0 else volumes
        lengths = [slab.stop - slab.start for slab in slabs]
        ends = np.cumsum(lengths)
        self.slab_limits = np.repeat([ends - lengths, ends - 1], lengths, axis=1)
        slices, size = self.volumes.shape[2:4]

        self.block = np.array([min(slices, 4), *[int(np.clip(size // 10, 1, self.width // 2))] * 2])
        counts = -(-np.array([slices, size, size]) // self.block)
        # Every tenth block in order of detail, so that held-out blocks show as many edges as the others.
        detail = self._detail(counts)
        ranked = np.argsort(detail, kind="stable")
        stride = round(1 / HELD_OUT_SHARE)
        held = ranked[rng.integers(min(stride, len(ranked))) :: stride]
        held_blocks = np.isin(np.arange(len(ranked)), held).reshape(counts)
        voxels = np.ix_(*(np.arange(length) // step for length, step in zip((slices, size, size), self.block)))
        self.held_out = torch.from_numpy(held_blocks[voxels]).to(device)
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
        """Patches at random places, all flipped and turned in one random way."""
        chosen = np.searchsorted(self.cumulative, self.rng.uniform(0, self.cumulative[-1], count))
        centres = (np.stack(np.unravel_index(chosen, self.counts), axis=1) + self.rng.random((count, 3))) * self.block
        channels = self.rng.integers(self.volumes.shape[1] - self.network.channels + 1, size=count)
        pairs = self.rng.integers(len(self.pairing), size=count)
        return self._cut(centres.astype(int), channels, pairs, self.rng.random(4) < 0.5)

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
        return self._cut(corners[:, 1:] + patch[1:] // 2, corners[:, 0], pairs, np.zeros(4, bool))

    def held_out_batches(self) -> list[Batch]:
        """The same patches on every call, each centred on a held-out block."""
        pairs = np.arange(len(self.held_out_centres)) % len(self.pairing)
        return [
            self._cut(self.held_out_centres[part], self.held_out_channels[part], pairs[part], np.zeros(4, bool))
            for part in blocks(len(pairs), 16)
        ]

    def _cut(self, centres: np.ndarray, channels: np.ndarray, pairs: np.ndarray, flips: np.ndarray) -> Batch:
        _, _, slices, size, _ = self.volumes.shape
        depth, context = self.network.depth, self.network.context
        middle = np.minimum(centres[:, :1], slices - 1)
        z = np.clip(middle + np.arange(depth) - depth // 2, *self.slab_limits[:, middle])
        corners = np.clip(centres[:, 1:] - self.width // 2, 0, max(size - self.width, 0))
        c = channels[:, None] + np.arange(self.network.channels)
        c, z, y, x, chosen = (torch.from_numpy(a).to(self.device) for a in (c, z, *corners.T[:, :, None], pairs))

        def windows(volumes: Tensor) -> Tensor:
            return volumes.unfold(-2, self.width, 1).unfold(-2, self.width, 1)

        def oriented(patches: Tensor) -> Tensor:
            flipped = patches.flip([axis for axis, flip in zip((-3, -2, -1), flips) if flip])
            return flipped.mT if flips[3] else flipped

        values = windows(self.volumes)[:, c[:, :, None], z[:, None], y[:, None], x[:, None]]
        mixed = self.pairing[chosen] @ values.flatten(2).transpose(0, 1)
        inputs, targets = oriented(mixed.unflatten(2, values.shape[2:])).unbind(1)
        kept = slice(context, depth - context)
        held_out = oriented(windows(self.held_out)[z[:, kept], y, x])
        return Batch(inputs, targets[:, :, kept], held_out[:, None], self.weights)


def _training_slabs(shape: tuple[int, ...], depth: int) -> list[slice]:
    count, channels, slices, size, _ = shape
    affordable = max(MOST_VALUES // (count * channels * size * size), depth)
    if slices <= affordable:
        return [slice(0, slices)]
    thickness = min(affordable, max(16, 2 * depth))
    middles = (np.arange(affordable // thickness) + 0.5) * slices / (affordable // thickness)
    return [slice(start, start + thickness) for start in (middles - thickness / 2).astype(int).tolist()]
