"""What an engine is asked to do. Filters and weights stay outside it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Rays:
    """Maps voxels to a virtual detector through the axis. Lengths are in voxels.

    At angle t a voxel lies d = y cos t - x sin t behind the axis, and is magnified by m = 1 / (1 + convergence d). It
    meets sample `axis_sample + samples_per_voxel m (x cos t + y sin t)` with weight m ** `power`. Oblique rays meet
    plane `axis_plane + m (z + lean d)`, and without an `axis_plane` slice k is plane k. Every voxel lies at least one
    sample inside the detector.
    """

    angles: np.ndarray
    xs: np.ndarray
    ys: np.ndarray
    zs: np.ndarray
    convergence: float
    axis_sample: float
    samples_per_voxel: float
    axis_plane: float | None
    lean: float
    power: int


class Engine(Protocol):
    """It takes and gives float32 tensors on its `device`."""

    name: str
    device: torch.device

    def backproject(self, projections: Tensor, rays: Rays, volume: Tensor) -> None:
        """Add (view, sample, plane, channel) projections to a (channel, z, y, x) volume."""

    def project(self, volume: Tensor, rays: Rays, samples: int, planes: int) -> Tensor:
        """The adjoint of `backproject`."""
