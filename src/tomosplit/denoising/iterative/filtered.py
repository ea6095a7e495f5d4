"""Joint TV in few iterations, for a first estimate from few views."""

import math

import torch
from torch import Tensor

from ...execution.progress import Progress, track
from ...reconstruction import Operator
from ..held_out import backprojected, projected
from ..rescans.noise import in_one_plane
from .fista import TotalVariation, white_noise

STAGE = "Removing the streaks"
# More iterations restore more fine detail.
ITERATIONS = 30
# The penalty's weight, in units of the FBP's noise. Larger values leave fewer streaks and fewer details.
WEIGHT = 0.65
# The weight starts this many times higher, which clears strong streaks first, and the excess falls by this factor.
HEAD_START, DECAY = 10, 0.75


def joint_tv(A: Operator, y: Tensor, progress: Progress) -> Tensor:
    """Minimise (A x - y)' F (A x - y) / 2 + WEIGHT |grad x| over components of unit noise, where F is FBP's filter.

    With F, the gradient is the FBP of the misfit, and FISTA needs a fifth of its usual iterations.
    """
    x = ahead = backprojected(A, y)
    step, momentum = stable_step(in_one_plane(A)), 1.0
    prox = TotalVariation(x.new_ones(()), x.new_zeros(()), x.shape, joint=len(x), dual_steps=2)
    for iteration in track(range(ITERATIONS), STAGE, progress):
        weight = WEIGHT * (1 + HEAD_START * DECAY**iteration)
        previous, x = x, prox(ahead + step * backprojected(A, y - projected(A, ahead)), step * weight)
        following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        ahead, momentum = torch.lerp(x, previous, (1 - momentum) / following), following
    return x


def stable_step(A: Operator) -> float:
    """Just under one over the largest eigenvalue of FBP(A x), by power iteration. It is 1 for fully sampled scans."""
    probe = white_noise(A)
    for _ in range(6):
        probe = A.fbp(A(probe / probe.norm()))
    return 0.9 / float(probe.norm())
