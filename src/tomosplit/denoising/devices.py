"""Which torch device to use."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..errors import InputError
from ..reconstruction.engines.choice import trial


def torch_device(name: str) -> torch.device:
    """The named device, or for "auto" the GPU if there is one that works."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return gpu if gpu and trial("torch", name).passed else torch.device("cpu")
    device = torch.device(name)
    if device.type != "cpu" and not (
        gpu and gpu.type == device.type and (device.index or 0) < torch.accelerator.device_count()
    ):
        raise InputError(f"torch {torch.__version__} finds no device {name!r}. Use cpu or auto.")
    return device


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8 and torch.version.hip is None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make initial weights depend on the seed alone, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
