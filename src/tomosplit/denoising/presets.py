"""How much training each preset buys."""

from typing import NamedTuple

import numpy as np


class Budget(NamedTuple):
    """`steps` is relative. The last three are for the published networks and the iterative methods."""

    steps: float
    network_width: int
    batch_voxels: int
    orientations: int
    published_steps: int
    msd_layers: int
    iterations: int


PRESETS = {
    "quick": Budget(0.3, 32, 4096, 1, 1000, 20, 60),
    "standard": Budget(1, 32, 4096, 2, 3000, 30, 100),
    "thorough": Budget(4, 48, 8192, 8, 12000, 100, 300),
}


# Up to this many voxels, inference takes little time beside training.
CHEAP_VOXELS = 2**21


def training_steps(preset: str, voxels: float, contrasts: int) -> int:
    """More voxels hold more to learn before the network starts to learn their noise."""
    return round(np.clip(75 * voxels**0.25, 300, 1800) * PRESETS[preset].steps / contrasts**0.35)


def orientations(preset: str, voxels: float) -> int:
    """The flips and turns whose outputs are averaged. Each doubling gains less, and takes as long again."""
    usual = PRESETS[preset].orientations
    return min(8, 2 * usual) if voxels <= CHEAP_VOXELS else max(1, usual // 2)
