"""Apply a network to a volume of any size, in tiles that give the same values as one pass."""

from itertools import product

import numpy as np
import torch
from torch import Tensor

from ...data import Array, LazyArray, blocks
from ...data.arrays import Box, widen
from ...execution.progress import Progress, part_of, silent, track
from ...execution.workspace import slabs
from ..job import Job
from .network import Network

TILE, SMALLEST_TILE = 512, 32
# (flip z, flip y, flip x, swap y and x), ordered so that the first few differ most.
ORIENTATIONS = (
    (0, 0, 0, 0), (1, 1, 1, 1), (1, 1, 0, 0), (0, 0, 1, 1), (0, 1, 1, 0), (1, 0, 0, 1), (1, 0, 1, 0), (0, 1, 0, 1),
)  # fmt: skip


def mixed(splits: Array, mixing: np.ndarray) -> Array:
    """(split, channel, z, y, x) with a square matrix applied to the channels."""

    def read(box: Box) -> np.ndarray:
        values = splits[(box[0], slice(None), *box[2:])]
        return (mixing[box[1]] @ values.reshape(*values.shape[:2], -1)).reshape(len(values), -1, *values.shape[2:])

    return LazyArray(splits.shape, read)


def infer(job: Job, network: Network, splits: Array, weights: np.ndarray, orientations: int, kept: np.ndarray) -> Array:
    """The inputs' mean, plus `kept` of each channel's mean change by the network."""

    def compute(slab: slice, report: Progress) -> np.ndarray:
        inputs = read_inputs(splits, weights, slab, network.context)
        reports = (part_of("Denoising", index, len(inputs), report) for index in range(len(inputs)))
        total = sum(apply(network, volume, orientations, progress=next(reports)) for volume in inputs)
        plain = inputs[:, :, network.context : inputs.shape[2] - network.context].mean(axis=0)
        return plain + kept[:, None, None, None] * (total / len(inputs) - plain)

    return job.workspace.fill(
        "denoised", splits.shape[1:], slabs((8, *splits.shape)), compute, "Denoising", job.progress
    )


def read_inputs(splits: Array, weights: np.ndarray, slab: slice, context: int) -> np.ndarray:
    """(input, channel, z, y, x): mixtures of the splits in a slab, with `context` slices at either end."""
    wide, _ = widen(slab, context, splits.shape[2])
    indices = np.clip(np.arange(slab.start - context, slab.stop + context), wide.start, wide.stop - 1) - wide.start
    return np.tensordot(weights, splits[:, :, wide], 1)[:, :, indices]


def apply(
    network: Network, volume: np.ndarray, orientations: int = 1, tile: int = TILE, progress: Progress = silent
) -> np.ndarray:
    """The network's output for (channel, z, y, x), which loses its context slices, averaged over orientations."""
    while True:
        try:
            return _in_tiles(network, volume, orientations, tile, progress)
        except torch.OutOfMemoryError:
            if (tile := tile // 2) < SMALLEST_TILE:
                raise


@torch.no_grad()
def _in_tiles(network: Network, volume: np.ndarray, orientations: int, tile: int, progress: Progress) -> np.ndarray:
    device = next(network.parameters()).device
    size = volume.shape[-1]
    padding = [(0, 0), (0, 0), (0, -size % network.multiple), (0, -size % network.multiple)]
    padded = torch.from_numpy(np.pad(volume, padding, mode="edge")).to(device)
    total = torch.zeros_like(padded[:, network.context : padded.shape[1] - network.context])
    # Tiles start on the network's own grid, where pooling groups the same voxels as in one pass.
    parts = blocks(padded.shape[-1] // network.multiple, tile / network.multiple)
    spans = [slice(part.start * network.multiple, part.stop * network.multiple) for part in parts]
    passes = list(product(spans, spans, ORIENTATIONS[:orientations]))
    for index, (ys, xs, (*flips, swap)) in enumerate(passes):
        (wide_y, inner_y), (wide_x, inner_x) = (widen(span, network.reach, padded.shape[-1]) for span in (ys, xs))
        axes = [axis + 1 for axis, flip in enumerate(flips) if flip]
        turned = padded[:, :, wide_y, wide_x].flip(axes)
        output = _slide(
            network, turned.mT if swap else turned, tile**2 // 2, part_of("Denoising", index, len(passes), progress)
        )
        output = output.mT if swap else output
        total[:, :, ys, xs] += output.flip(axes)[:, :, inner_y, inner_x]
    return (total[:, :, :size, :size] / orientations).cpu().numpy()


def _slide(network: Network, volume: Tensor, voxels: int, progress: Progress) -> Tensor:
    """Average the network over windows of channels and slices that overlap by half, about `voxels` at a time."""
    channels, slices, *plane = volume.shape
    given = network.depth - 2 * network.context
    volume = volume[:, torch.arange(max(slices, network.depth), device=volume.device).clamp(max=slices - 1)]
    total = volume.new_zeros(channels, volume.shape[1] - 2 * network.context, *plane)
    covered = volume.new_zeros(*total.shape[:2], 1, 1)
    windows = list(product(_starts(channels, network.channels), _starts(total.shape[1], given)))
    for part in track(blocks(len(windows), voxels / (given * plane[0] * plane[1])), "Denoising", progress):
        batch = torch.stack([volume[c : c + network.channels, z : z + network.depth] for c, z in windows[part]])
        for (c, z), output in zip(windows[part], network(batch)):
            total[c : c + network.channels, z : z + given] += output
            covered[c : c + network.channels, z : z + given] += 1
    return (total / covered)[:, : slices - 2 * network.context]


def _starts(length: int, window: int) -> list[int]:
    return sorted({*range(0, length - window, max(1, window // 2)), length - window})
