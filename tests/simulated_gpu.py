"""A GPU made of the CPU's tensors. It refuses what a real one refuses, and records what crosses to it and back."""

import traceback
from typing import NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU, CPU = torch.device("xpu"), torch.device("cpu")


class Transfer(NamedTuple):
    up: bool
    values: int
    callers: set[str]


def is_there(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def is_gpu(value):
    return isinstance(value, torch.device | str) and str(value).startswith(GPU.type)


def marked(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().on_gpu = True
    return result


class SimulatedGpu(TorchFunctionMode):
    """It sees one thread only."""

    def __init__(self):
        super().__init__()
        self.transfers = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, keywords or {}
        given = tree_leaves((arguments, keywords))
        tensors = [value for value in given if isinstance(value, Tensor)]
        there, wanted = any(map(is_there, tensors)), any(map(is_gpu, given))
        if name == "__get__" and there and function.__self__.__name__ in ("device", "is_cpu"):
            return GPU if function.__self__.__name__ == "device" else False
        if name in ("_parse_to", "device", "__set__", "_has_compatible_shallow_copy_type") or not (there or wanted):
            return function(*arguments, **keywords)
        assert name not in ("numpy", "__array__"), "A tensor on the GPU was taken for an array."
        if name == "cpu" or (name == "to" and (wanted or CPU in given)):
            return self.moved(tensors[0], wanted)
        indexed = [tensors[0], *arguments[2:]] if name in ("__getitem__", "__setitem__") else tensors
        mixed = [own for own in indexed if isinstance(own, Tensor) and own.ndim and not is_there(own)]
        assert not mixed or name == "copy_", f"{name} got tensors on the host and on the GPU."
        arguments, keywords = tree_map(lambda value: CPU if is_gpu(value) else value, (arguments, keywords))
        return marked(function(*arguments, **keywords))

    def moved(self, tensor, up):
        if is_there(tensor) == up:
            return tensor
        callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
        self.transfers.append(Transfer(up, tensor.numel(), callers))
        return marked(tensor.clone()) if up else tensor.clone()
