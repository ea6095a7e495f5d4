"""What training and inference need to know about a network."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


class Network(nn.Module):
    """Maps (batch, `channels`, `depth`, y, x) to the same, less `context` slices at either end.

    An output depends on inputs up to `reach` voxels away in the plane, and y and x are multiples of `multiple`.
    `mixed_precision` is for networks wide enough to train faster in bfloat16.
    """

    channels: int
    depth: int
    context: int
    reach: int
    multiple: int
    mixed_precision = False


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8 and torch.version.hip is None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make initial weights depend on the seed alone, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
