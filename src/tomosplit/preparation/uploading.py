"""Send a sinogram to a GPU once, for all the stages that read it."""

from dataclasses import replace

import torch
from torch import Tensor

from ..data import Array, Sinogram
from ..data.arrays import Box, uncut
from ..execution.devices import TensorArray, can_stay, fill, tensor_of, to_device
from ..execution.progress import Progress
from ..execution.workspace import Workspace
from .overview import row_bands

STAGE = "Sending the scan to the GPU"


def uploaded(sinogram: Sinogram, device: torch.device, workspace: Workspace, progress: Progress) -> Sinogram:
    """As it was where the device has no room, or is the CPU. Whatever reads it on the host still gets the original."""
    shape, counts = sinogram.values.shape, sinogram.counts
    if not can_stay(shape, device, workspace):
        return sinogram

    def band(box: Box, report: Progress) -> Tensor:
        return tensor_of(sinogram.measured, box, device)

    there = fill(workspace, "uploaded", uncut(shape, {2: row_bands(shape)}), band, STAGE, progress, device)
    measured: Array = TensorArray(shape, lambda box: tensor_of(there, box, device), device, sinogram.measured)
    if not counts:
        return replace(sinogram, values=measured)

    def line_integrals(box: Box) -> Tensor:
        return counts.minus_log(tensor_of(measured, box), to_device(counts.half_count(box), device), torch)

    values = TensorArray(shape, line_integrals, device, sinogram.values)
    return replace(sinogram, values=values, noise=replace(counts, transmission=measured))
