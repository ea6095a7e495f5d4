"""Weight, filter and backproject, and the adjoint of that. Both FBP and the projector are of this form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..data import blocks
from ..execution.compiled import CACHED_VALUES, in_parallel
from .engines.engine import Engine, Rays


@dataclass(frozen=True, eq=False)
class Transform:
    """`matrix` is (sample, column). A ray's weight is `by_view`, (view, 1, column), times `by_plane`."""

    engine: Engine
    rays: Rays
    matrix: Tensor
    by_view: Tensor
    by_plane: Tensor

    def backproject(self, y: Tensor) -> Tensor:
        return _Linear.apply(y, self._backproject, self._project)

    def project(self, x: Tensor) -> Tensor:
        return _Linear.apply(x, self._project, self._backproject)

    def _backproject(self, y: Tensor) -> Tensor:
        channels, views, planes, columns = y.shape
        filtered = y.new_empty(views, len(self.matrix), planes * channels)

        def filter_views(part: slice) -> None:
            weighted = y[:, part] * (self.by_view[part] * self.by_plane)
            lines = weighted.permute(1, 2, 0, 3).reshape(-1, planes * channels, columns)
            if planes * channels < 16:
                filtered[part] = (lines @ self.matrix.T).mT
            else:
                torch.bmm(self.matrix.expand(len(lines), -1, -1), lines.mT, out=filtered[part])

        self._for_views(filter_views, y)
        return self.engine.backproject(filtered.view(views, -1, planes, channels), self.rays)

    def _project(self, x: Tensor) -> Tensor:
        (planes, columns), views = self.by_plane.shape, len(self.rays.angles)
        spread = self.engine.project(x, self.rays, len(self.matrix), planes)
        y = x.new_empty(len(x), views, planes, columns)

        def filter_views(part: slice) -> None:
            lines = (spread[part].flatten(2).mT @ self.matrix).view(-1, planes, len(x), columns)
            torch.mul(lines.permute(2, 0, 1, 3), self.by_view[part] * self.by_plane, out=y[:, part])

        self._for_views(filter_views, y)
        return y

    def _for_views(self, work: Callable[[slice], None], y: Tensor) -> None:
        views = y.shape[1]
        if y.is_cpu:
            in_parallel(work, blocks(views, max(CACHED_VALUES * views / y.numel(), 8)))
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
