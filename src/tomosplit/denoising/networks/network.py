"""What training and inference need to know about a network."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Self

import torch
from torch import nn


class Network(nn.Module):
    """Maps (batch, `channels`, `depth`, y, x) to the same, less `context` slices at either end.

    An output depends on inputs up to `reach` voxels away in the plane, and y and x are multiples of `multiple`.
    `mixed_precision` is for networks wide enough to be faster in bfloat16. An `independent` one treats each patch
    on its own, as batch normalisation does not, so that cores can share a batch.
    """

    channels: int
    depth: int
    context: int
    reach: int
    multiple: int
    mixed_precision = independent = False

    def precision(self, device: torch.device) -> AbstractContextManager:
        if self.mixed_precision and has_bfloat16(device):
            return torch.autocast(device.type, torch.bfloat16)
        return nullcontext()

    def placed(self, device: torch.device) -> Self:
        """On the device, in the memory order that is fastest there. Apple's GPUs mishandle channels-last weights."""
        if device.type == "mps":
            return self.to(device)
        for weight in self.to(device).parameters():
            order = {4: torch.channels_last, 5: torch.channels_last_3d}.get(weight.ndim, torch.contiguous_format)
            weight.data = weight.data.contiguous(memory_format=order)
        return self


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cpu":
        return torch.cpu._is_avx512_bf16_supported()
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8 and torch.version.hip is None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make initial weights depend on the seed alone, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
