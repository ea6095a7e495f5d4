"""Arrays that stay on a GPU from one stage to the next. On the CPU the same calls copy nothing."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..data.arrays import Array, Box, LazyArray, whole
from .compiled import in_parallel, read_in_parallel
from .progress import Progress, part_of
from .workspace import Cuts, Workspace, run_here

T = TypeVar("T")
CPU = torch.device("cpu")
# An array stays on a GPU if it takes at most this share of what is free there, which leaves room for later stages.
SHARE_OF_FREE = 0.25


class TensorArray(LazyArray):
    """An array that `compute` gives on a `device`. Slicing it copies to the host, unless it has an `original` there."""

    def __init__(
        self,
        shape: Sequence[int],
        compute: Callable[[Box], Tensor],
        device: torch.device,
        original: Array | None = None,
    ):
        super().__init__(tuple(shape), lambda box: to_host(compute(box)) if original is None else original[box])
        self.compute, self.device = compute, device


def to_host(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """As float32."""
    return torch.from_numpy(np.require(values, np.float32, "W")).to(device)


def device_of(array: Array) -> torch.device:
    return array.device if isinstance(array, TensorArray) else CPU


def tensor_of(array: Array, box: Box, device: torch.device | None = None) -> Tensor:
    """array[box] on a device, or where it lies. It may share the array's memory."""
    box = (*box, *whole(array.shape)[len(box) :])
    box = tuple(slice(*part.indices(length)[:2]) for part, length in zip(box, array.shape))
    if isinstance(array, TensorArray) and array.device != CPU:
        return array.compute(box).to(device or array.device)
    return to_device(read_in_parallel(array, box, axis=-3), device or CPU)


def zeros(shape: Sequence[int], device: torch.device) -> Tensor:
    """NumPy asks the system for large pages, and touching those for the first time is several times faster."""
    return torch.from_numpy(np.zeros(shape, np.float32)) if device == CPU else torch.zeros(*shape, device=device)


def each(function: Callable[[Any], T], items: Iterable[Any], device: torch.device) -> list[T]:
    """On all cores, or in turn on a GPU."""
    return in_parallel(function, items) if device == CPU else [function(item) for item in items]


def free_bytes(device: torch.device) -> int:
    """Other devices than CUDA's share the host's memory, and gain nothing by keeping an array."""
    if device.type != "cuda":
        return 0
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def can_stay(shape: Sequence[int], device: torch.device, workspace: Workspace) -> bool:
    """A cluster's workers could not reach it there."""
    return workspace.run is run_here and 4 * math.prod(shape) <= SHARE_OF_FREE * free_bytes(device)


def fill(
    workspace: Workspace, name: str, cuts: Cuts, compute: Callable[[Box, Progress], Tensor], stage: str,
    progress: Progress, device: torch.device = CPU,
) -> Array:  # fmt: skip
    """The array whose tiles come from `compute`. It stays on the `device` if it can, and else goes to the workspace."""
    shape = [parts[-1].stop for parts in cuts]
    if not can_stay(shape, device, workspace):
        return workspace.fill_tiles(name, cuts, lambda box, report: to_host(compute(box, report)), stage, progress)
    values, boxes = torch.empty(*shape, device=device), list(product(*cuts))
    for index, box in enumerate(boxes):
        values[box] = compute(box, part_of(stage, index, len(boxes), progress))
    return TensorArray(shape, values.__getitem__, device)
