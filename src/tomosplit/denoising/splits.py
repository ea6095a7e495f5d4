"""Deal the views into interleaved splits, and pair the splits into inputs and targets."""

import math

import numpy as np
import torch
from torch import Tensor

from ..data import Geometry, Grid
from ..errors import InputError
from ..execution.devices import zeros
from ..recipe import Strategy


def split_views(geometry: Geometry, count: int) -> list[np.ndarray]:
    """The views of each split, interleaved by angle.

    On a full turn, opposite views see nearly the same lines. They go to different splits, so that each split sees as
    many directions as it has views.
    """
    turn, rank = np.unique(np.round(geometry.angles_deg, 3) % 360, return_inverse=True)
    if count > len(turn) // 2:
        raise InputError(
            f"{count} splits need at least {2 * count} views, but the scan has {len(turn)}. Use fewer splits."
        )
    # In a wide fan, opposite rays lie many views apart, and changing step at the half turn would leave a streak.
    if geometry.span_deg == 360 and np.rad2deg(np.ptp(geometry.fan_angles)) < 2 * 360 / len(turn):
        half = int(np.argmin(np.abs(turn - turn[0] - 180)))
        if half % count == 0:
            rank = rank + (rank >= half) * (count // 2)
    return [np.flatnonzero(rank % count == label) for label in range(count)]


def alternate_directions(geometry: Geometry) -> list[np.ndarray]:
    """The views of every second direction, and of the others. Opposite views count as one direction."""
    tolerance = geometry.step_deg / 4
    folded = (geometry.angles_deg + tolerance) % 180
    order = np.argsort(folded)
    direction = np.cumsum(np.diff(folded[order], prepend=-np.inf) > tolerance)
    return [np.sort(order[direction % 2 == parity]) for parity in (0, 1)]


def views_needed(geometry: Geometry, grid: Grid) -> int:
    """pi N / 2, the views that sample N voxels across without streaks."""
    return math.ceil(math.pi / 2 * min(grid.size, geometry.columns / max(geometry.zoom(grid), 1)))


def choose_splits(geometry: Geometry, grid: Grid) -> int:
    """Four where each split is still fully sampled, since inputs then have less noise. Otherwise streaks cost more."""
    return 4 if len(geometry) >= max(4 * views_needed(geometry, grid), 8) else 2


def pairing(count: int, strategy: Strategy) -> tuple[np.ndarray, np.ndarray]:
    """(pair, split) weights that make each pair's input, and its target, from the splits' reconstructions."""
    one = np.eye(count, dtype=np.float32)
    rest = (1 - one) / (count - 1)
    return (rest, one) if strategy == "X:1" else (one, rest)


def mean_and_noise(splits: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of the splits along the first axis, and a sample of that mean's noise."""
    mean, noise = zeros((2, *splits.shape[1:]), splits.device)
    for split in splits:
        mean.add_(split, alpha=1 / len(splits))
    return mean, torch.sub(splits[0], mean, out=noise).div_(math.sqrt(len(splits) - 1))
