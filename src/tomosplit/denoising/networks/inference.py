"""Apply a network to a volume of any size, in tiles that give the same values as one pass."""

import copy
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...data import Array, blocks
from ...data.arrays import Box, grown, on_grid, uncut, widen
from ...execution import workspace
from ...execution.compiled import CORES, in_parallel
from ...execution.devices import CPU, TensorArray, device_of, each, fill, tensor_of, to_device, to_host, zeros
from ...execution.hardware import is_out_of_memory
from ...execution.progress import Progress, part_of, silent, track
from ...reconstruction.engines.choice import torch_device
from ..job import Job
from .network import Network

# The edge of the tiles, which is halved whenever the device's memory runs out. A core slows down on larger ones, as
# their layers leave its cache, and a GPU idles on smaller ones.
CPU_TILE, GPU_TILE, SMALLEST_TILE = 256, 2048, 32
# Voxels that one core takes at a time, so that the layers stay in its cache.
CACHED_VOXELS = 2**14
# A thinner slab would be mostly context.
LEAST_SLICES = 16
# (flip z, flip y, flip x, swap y and x), ordered so that the first few differ most.
ORIENTATIONS = (
    (0, 0, 0, 0), (1, 1, 1, 1), (1, 1, 0, 0), (0, 0, 1, 1), (0, 1, 1, 0), (1, 0, 0, 1), (1, 0, 1, 0), (0, 1, 0, 1),
)  # fmt: skip


def mixed(splits: Array, mixing: np.ndarray) -> Array:
    """(split, channel, z, y, x) with a square matrix applied to the channels."""
    matrix = to_device(mixing, device := device_of(splits))

    def compute(box: Box) -> Tensor:
        values = tensor_of(splits, (box[0], slice(None), *box[2:]))
        out = zeros([part.stop - part.start for part in box], device)
        each(lambda k: torch.mm(matrix[box[1]], values[k].flatten(1), out=out[k].flatten(1)), range(len(out)), device)
        return out

    return TensorArray(splits.shape, compute, device)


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
        return to_host(self.within(splits, slab, slice(0, splits.shape[3]), orientations, progress))

    def within(
        self, splits: Array, slab: slice, rows: slice, orientations: int = 1, progress: Progress = silent
    ) -> Tensor:
        """The same in some rows of the slab, on the network's device."""
        network, device = self.network, next(self.network.parameters()).device
        wide, inner = widen(slab, network.context, splits.shape[2])
        (band,), (own_rows,) = on_grid((rows,), network.reach, network.multiple, splits.shape[3:])
        values = tensor_of(splits, (slice(None), slice(None), wide, band), device)
        # The volume's first and last slice stand in for the context beyond them.
        slices = np.arange(inner.start - network.context, inner.stop + network.context).clip(0, values.shape[2] - 1)
        outputs = []
        for index, weights in enumerate(to_device(self.inputs, device)):
            volume = torch.tensordot(weights, values, 1)[:, slices.tolist()]
            report = part_of("Denoising", index, len(self.inputs), progress)
            outputs.append(apply(network, volume, orientations, progress=report)[:, :, own_rows])
        return sum(outputs[1:], outputs[0]).div_(len(outputs))


def _placed(network: Network, inputs: np.ndarray, device: str) -> Denoiser:
    return Denoiser(network.placed(torch_device(device)), inputs)


def infer(job: Job, denoiser: Denoiser, splits: Array, orientations: int, keep_on: torch.device = CPU) -> Array:
    def compute(tile: Box, report: Progress) -> Tensor:
        return denoiser.within(splits, tile[1], tile[2], orientations, report)

    # The splits as they are read and mixed, and the network's inputs and outputs.
    count, channels, _, height, width = splits.shape
    parts = workspace.slabs((4, *splits.shape), LEAST_SLICES)
    rows = workspace.TILE_VALUES / (4 * count * channels * parts[0].stop * width)
    cuts = uncut(splits.shape[1:], {1: parts, 2: blocks(height, max(rows, 2 * SMALLEST_TILE))})
    return fill(job.workspace, "denoised", cuts, compute, "Denoising", job.progress, keep_on)


def apply(
    network: Network, volume: Tensor, orientations: int = 1, tile: int | None = None, progress: Progress = silent
) -> Tensor:
    """The network's output for (channel, z, y, x), which loses its context slices, averaged over orientations."""
    tile = tile or (CPU_TILE if next(network.parameters()).is_cpu else GPU_TILE)
    while True:
        try:
            return _in_tiles(network, volume, orientations, tile, progress)
        except RuntimeError as error:
            if not is_out_of_memory(error) or (tile := tile // 2) < SMALLEST_TILE:
                raise


@torch.no_grad()
def _in_tiles(network: Network, volume: Tensor, orientations: int, tile: int, progress: Progress) -> Tensor:
    height, width = volume.shape[2:]
    padding = (0, -width % network.multiple, 0, -height % network.multiple)
    padded = (pad(volume, padding, "replicate") if any(padding) else volume).to(next(network.parameters()).device)
    total = zeros((len(padded), padded.shape[1] - 2 * network.context, *padded.shape[2:]), padded.device)

    def spans(length: int) -> list[slice]:
        """Tiles start on the network's own grid, where pooling groups the same voxels as in one pass."""
        parts = blocks(length // network.multiple, tile / network.multiple)
        return [slice(part.start * network.multiple, part.stop * network.multiple) for part in parts]

    passes = list(product(spans(padded.shape[2]), spans(padded.shape[3]), ORIENTATIONS[:orientations]))
    for index, (ys, xs, (*flips, swap)) in enumerate(passes):
        (wide_y, wide_x), (inner_y, inner_x) = grown((ys, xs), network.reach, padded.shape[2:])
        axes = [axis + 1 for axis, flip in enumerate(flips) if flip]
        turned = padded[:, :, wide_y, wide_x].flip(axes)
        output = _slide(
            network, turned.mT if swap else turned, tile**2 // 2, part_of("Denoising", index, len(passes), progress)
        )
        output = output.mT if swap else output
        total[:, :, ys, xs] += output.flip(axes)[:, :, inner_y, inner_x]
    return total[:, :, :height, :width].div_(orientations)


def _slide(network: Network, volume: Tensor, voxels: int, progress: Progress) -> Tensor:
    """Average the network over windows of channels and slices that overlap by half, about `voxels` at a time."""
    channels, slices, *plane = volume.shape
    given = network.depth - 2 * network.context
    if slices < network.depth:
        volume = volume[:, torch.arange(network.depth, device=volume.device).clamp(max=slices - 1)]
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
    return total.div_(covered)[:, : slices - 2 * network.context]


def _starts(length: int, window: int) -> list[int]:
    return sorted({*range(0, length - window, max(1, window // 2)), length - window})
