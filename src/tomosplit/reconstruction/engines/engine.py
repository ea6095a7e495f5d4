"""What an engine is asked to do. Filters and weights stay outside it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True, eq=False)
class Rays:
    """Maps voxels to a virtual detector through the axis. Lengths are in voxels.

    At angle t a voxel is magnified by m = 1 / (1 + convergence (y cos t - x sin t)). It meets sample
    `axis_sample + samples_per_voxel m (x cos t + y sin t)` with weight m ** `power`. In a cone beam it meets plane
    `axis_plane + m z`; otherwise slice k is plane k. Every voxel lies at least one sample inside the detector.
    """

    angles: np.ndarray
    xs: np.ndarray
    ys: np.ndarray
    zs: np.ndarray
    convergence: float
    axis_sample: float
    samples_per_voxel: float
    axis_plane: float | None
    power: int


class Engine(Protocol):
    name: str

    def backproject(self, projections: np.ndarray, rays: Rays) -> np.ndarray:
        """Sum (view, sample, plane, channel) float32 projections into a (channel, z, y, x) volume."""

    def project(self, volume: np.ndarray, rays: Rays, samples: int, planes: int) -> np.ndarray:
        """The adjoint of `backproject`."""
