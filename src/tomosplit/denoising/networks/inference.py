"""Apply a network to a volume of any size, in tiles that give the same values as one pass."""

import copy
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data import Array, LazyArray, blocks
from ...data.arrays import Box, widen
from ...execution.compiled import CORES, in_parallel
from ...execution.hardware import is_out_of_memory
from ...execution.progress import Progress, part_of, silent, track
from ...execution.workspace import slabs
from ...reconstruction.engines.choice import torch_device
from ..job import Job
from .network import Network

# The edge of the tiles, which is halved whenever the device's memory runs out. A core slows down on larger ones, as
# their layers leave its cache, and a GPU idles on smaller ones.
CPU_TILE, GPU_TILE, SMALLEST_TILE = 256, 2048, 32
# Voxels that one core takes at a time, so that the layers stay in its cache.
CACHED_VOXELS = 2**14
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


class Denoiser(NamedTuple):
    """A network, and the (input, split) weights that mix the splits into its inputs. Their outputs are averaged."""

    network: Network
    inputs: np.ndarray

    def __reduce__(self) -> tuple:
        """A network that is sent to another process goes onto that one's own device."""
        on_cpu = next(self.network.parameters()).is_cpu
        return _placed, (copy.deepcopy(self.network).cpu(), self.inputs, "cpu" if on_cpu else "auto")

    def __call__(self, splits: Array, slab: slice, orientations: int = 1, progress: Progress = silent) -> np.ndarray:
        """(channel, z, y, x) in a slab of (split, channel, z, y, x) reconstructions."""
        wide, _ = widen(slab, self.network.context, splits.shape[2])
        slices = np.arange(slab.start - self.network.context, slab.stop + self.network.context)
        inputs = np.tensordot(self.inputs, splits[:, :, wide], 1)
        inputs = inputs[:, :, np.clip(slices, wide.start, wide.stop - 1) - wide.start]
        reports = [part_of("Denoising", index, len(inputs), progress) for index in range(len(inputs))]
        outputs = [apply(self.network, volume, orientations, progress=own) for volume, own in zip(inputs, reports)]
        return sum(outputs[1:], outputs[0]) / len(outputs)


def _placed(network: Network, inputs: np.ndarray, device: str) -> Denoiser:
    return Denoiser(network.placed(torch_device(device)), inputs)


def infer(job: Job, denoiser: Denoiser, splits: Array, orientations: int) -> Array:
    def compute(slab: slice, report: Progress) -> np.ndarray:
        return denoiser(splits, slab, orientations, report)

    parts = slabs((4, *splits.shape))
    return job.workspace.fill("denoised", splits.shape[1:], parts, compute, "Denoising", job.progress)


def apply(
    network: Network, volume: np.ndarray, orientations: int = 1, tile: int | None = None, progress: Progress = silent
) -> np.ndarray:
    """The network's output for (channel, z, y, x), which loses its context slices, averaged over orientations."""
    tile = tile or (CPU_TILE if next(network.parameters()).is_cpu else GPU_TILE)
    while True:
        try:
            return _in_tiles(network, volume, orientations, tile, progress)
        except RuntimeError as error:
            if not is_out_of_memory(error) or (tile := tile // 2) < SMALLEST_TILE:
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
    on_cores = volume.is_cpu and network.independent
    parts = blocks(len(windows), (CACHED_VOXELS if on_cores else voxels) / (given * plane[0] * plane[1]))

    @torch.no_grad()
    def outputs(part: slice) -> Tensor:
        return network(torch.stack([volume[c : c + network.channels, z : z + network.depth] for c, z in windows[part]]))

    for some in track(blocks(len(parts), 4 * CORES if on_cores else 1), "Denoising", progress):
        for part, batch in zip(
            parts[some], in_parallel(outputs, parts[some]) if on_cores else map(outputs, parts[some])
        ):
            for (c, z), output in zip(windows[part], batch):
                total[c : c + network.channels, z : z + given] += output
                covered[c : c + network.channels, z : z + given] += 1
    return (total / covered)[:, : slices - 2 * network.context]


def _starts(length: int, window: int) -> list[int]:
    return sorted({*range(0, length - window, max(1, window // 2)), length - window})
