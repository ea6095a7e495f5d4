"""Weight, filter and backproject, and the adjoint of that. Both FBP and the projector are of this form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..data import blocks
from ..execution.compiled import CACHED_VALUES, in_parallel
from ..execution.devices import zeros
from .convolution import Convolution
from .engines.engine import Engine, Rays


@dataclass(frozen=True, eq=False)
class Transform:
    """A ray's weight is `by_view`, (view, 1, column), times `by_plane`."""

    engine: Engine
    rays: Rays
    convolution: Convolution
    by_view: Tensor
    by_plane: Tensor

    def backproject(self, y: Tensor) -> Tensor:
        return _Linear.apply(y, self._backproject, self._project)

    def project(self, x: Tensor) -> Tensor:
        return _Linear.apply(x, self._project, self._backproject)

    def add_backprojection(self, y: Tensor, volume: Tensor, factor: float = 1) -> None:
        channels, views, planes, columns = y.shape
        filtered = zeros((views, len(self.convolution.samples), planes * channels), y.device)

        def filter_views(part: slice) -> None:
            lines = y.new_empty(part.stop - part.start, planes, channels, columns)
            torch.mul(y[:, part], self.by_view[part] * factor * self.by_plane, out=lines.permute(2, 0, 1, 3))
            self.convolution(lines.flatten(1, 2), filtered[part])

        self._for_views(filter_views, y)
        self.engine.backproject(filtered.view(views, -1, planes, channels), self.rays, volume)

    def _backproject(self, y: Tensor) -> Tensor:
        volume = zeros((len(y), len(self.rays.zs), len(self.rays.ys), len(self.rays.xs)), y.device)
        self.add_backprojection(y, volume)
        return volume

    def _project(self, x: Tensor) -> Tensor:
        (planes, columns), views = self.by_plane.shape, len(self.rays.angles)
        spread = self.engine.project(x, self.rays, len(self.convolution.samples), planes)
        y = x.new_empty(len(x), views, planes, columns)

        def filter_views(part: slice) -> None:
            lines = self.convolution.adjoint(spread[part].flatten(2)).unflatten(1, (planes, len(x)))
            torch.mul(lines.permute(2, 0, 1, 3), self.by_view[part] * self.by_plane, out=y[:, part])

        self._for_views(filter_views, y)
        return y

    def _for_views(self, work: Callable[[slice], None], y: Tensor) -> None:
        views = y.shape[1]
        if y.is_cpu:
            in_parallel(work, blocks(views, CACHED_VALUES * views / y.numel()))
        else:
            work(slice(0, views))


class _Linear(torch.autograd.Function):
    """The gradient of a linear map is its adjoint."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, function: Callable, adjoint: Callable) -> Tensor:
        ctx.maps = adjoint, function
        return function(values.detach())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(gradients[0], *ctx.maps), None, None
