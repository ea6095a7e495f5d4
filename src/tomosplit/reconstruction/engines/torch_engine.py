"""Backprojection and its adjoint on any torch device."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ...data import blocks
from .choice import engine_elsewhere
from .engine import Rays

# Samples gathered at once. Each takes some tens of bytes on the way.
CHUNK_VALUES = 2**24


class TorchEngine:
    def __init__(self, device: str):
        self.device, self.name = torch.device(device), f"torch ({device})"

    def __reduce__(self) -> tuple:
        return (TorchEngine, ("cpu",)) if self.device.type == "cpu" else (engine_elsewhere, (False,))

    def backproject(self, projections: Tensor, rays: Rays, volume: Tensor) -> None:
        for views, ys in self._chunks(rays, len(volume)):
            volume[:, :, ys] += self._gather(projections[views], rays, views, ys)

    def project(self, volume: Tensor, rays: Rays, samples: int, planes: int) -> Tensor:
        projections = volume.new_zeros(len(rays.angles), samples, planes, len(volume))
        with torch.enable_grad():
            for views, ys in self._chunks(rays, len(volume)):
                # The gradient of a linear map is its adjoint.
                probe = torch.zeros_like(projections[views], requires_grad=True)
                projections[views] += torch.autograd.grad(
                    self._gather(probe, rays, views, ys), probe, volume[:, :, ys]
                )[0]
        return projections

    def _chunks(self, rays: Rays, channels: int) -> list[tuple[slice, slice]]:
        per_row = channels * len(rays.zs) * len(rays.xs)
        bands = blocks(len(rays.ys), CHUNK_VALUES / per_row)
        return [
            (views, ys)
            for ys in bands
            for views in blocks(len(rays.angles), CHUNK_VALUES / (per_row * (ys.stop - ys.start)))
        ]

    def _gather(self, data: Tensor, rays: Rays, views: slice, ys: slice) -> Tensor:
        count, samples, planes, channels = data.shape
        lists = (np.cos(rays.angles[views]), np.sin(rays.angles[views]), rays.xs, rays.ys[ys], rays.zs)
        cos, sin, x, y, z = (torch.from_numpy(np.array(values, np.float32)).to(self.device) for values in lists)
        cos, sin, y = cos[:, None, None], sin[:, None, None], y[:, None]
        depth = (y * cos - x * sin).flatten(1)[:, None]
        m = 1 / (1 + rays.convergence * depth)
        along = rays.axis_sample + rays.samples_per_voxel * m * (x * cos + y * sin).flatten(1)[:, None]
        along = (2 * along + 1) / samples - 1
        if rays.axis_plane is None:
            images, up = data.permute(0, 3, 2, 1).reshape(count, channels * planes, 1, samples), torch.zeros_like(along)
        else:
            plane = rays.axis_plane + m * (z[:, None] + rays.lean * depth)
            images, up = data.permute(0, 3, 2, 1), (2 * plane + 1) / planes - 1
        gathered = grid_sample(images, torch.stack(torch.broadcast_tensors(along, up), dim=-1), align_corners=False)
        return (gathered * m[:, None] ** rays.power).sum(dim=0).view(channels, len(z), len(y), len(x))
