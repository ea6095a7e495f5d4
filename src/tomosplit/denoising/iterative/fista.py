"""Penalised least squares by FISTA (Beck and Teboulle 2009, doi:10.1109/TIP.2009.2028250)."""

import math

import torch
from torch import Tensor

from ...execution.progress import Progress, track
from ...reconstruction import Operator

# The dual carries over between calls, so a few steps each time converge along with the outer iteration.
DUAL_STEPS = 4


def fista(
    A: Operator, y: Tensor, W: Tensor, x: Tensor, prox: "TotalVariation", iterations: int, progress: Progress
) -> Tensor:
    """Minimise (A x - y)' W (A x - y) / 2 + penalty(x) from a first `x`, where `prox` is the penalty's proximal map."""
    step = 0.9 / largest_eigenvalue(A, W.amax(dim=0, keepdim=True))
    ahead, momentum = x, 1.0
    for _ in track(range(iterations), "Iterating", progress):
        gradient = A.T(W * (A(ahead) - y))
        previous, x = x, prox(ahead - step * gradient, step)
        following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        ahead, momentum = x + (momentum - 1) / following * (x - previous), following
    return x


def white_noise(A: Operator) -> Tensor:
    return torch.randn(1, *A.shape, generator=torch.Generator().manual_seed(0)).to(A.device)


def largest_eigenvalue(A: Operator, W: Tensor) -> float:
    """Of A' W A, by power iteration."""
    x = 1 + white_noise(A)
    for _ in range(8):
        x = A.T(W * A(x / x.norm()))
    return float(x.norm())


class TotalVariation:
    """The proximal map of alpha |grad x|, by projected gradients on its dual (Chambolle 2004).

    `alpha` and `huber`, the gradient under which the penalty is a square, broadcast over (channel, z, y, x). Each run
    of `joint` channels shares one norm, so that an edge in one of them comes free in the others.
    """

    def __init__(
        self, alpha: Tensor, huber: Tensor, shape: tuple[int, ...], joint: int = 1, dual_steps: int = DUAL_STEPS
    ):
        self.alpha, self.huber, self.joint, self.dual_steps = alpha + 1e-30, huber, joint, dual_steps
        self.axes = [axis for axis in (1, 2, 3) if shape[axis] > 1]
        self.dual = alpha.new_zeros(len(self.axes), *shape)

    def __call__(self, x: Tensor, step: float) -> Tensor:
        strength = step * self.alpha
        rate = 1 / (4 * len(self.axes) * strength)
        for _ in range(self.dual_steps):
            estimate = self._divergence().mul_(strength).add_(x).mul_(rate)
            for dual, axis in zip(self.dual, self.axes):
                dual.narrow(axis, 0, dual.shape[axis] - 1).add_(estimate.diff(dim=axis))
            squares = self.dual.square().sum(dim=0)
            if self.joint > 1:
                squares = squares.unflatten(0, (-1, self.joint)).sum(dim=1).repeat_interleave(self.joint, dim=0)
            self.dual /= squares.sqrt_().maximum(1 + rate * self.huber)
        return self._divergence().mul_(strength).add_(x)

    def _divergence(self) -> Tensor:
        total = self.dual.sum(dim=0)
        for dual, axis in zip(self.dual, self.axes):
            total.narrow(axis, 1, dual.shape[axis] - 1).sub_(dual.narrow(axis, 0, dual.shape[axis] - 1))
        return total
