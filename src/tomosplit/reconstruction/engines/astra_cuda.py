"""Backprojection on NVIDIA cards, through ASTRA's 3D projector."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .engine import Rays


def detector_vectors(rays: Rays, samples: int, planes: int) -> np.ndarray:
    """(view, 12): ASTRA's source position or ray direction, detector centre, and column and row steps, in voxels."""
    cos, sin, zero = np.cos(rays.angles), np.sin(rays.angles), np.zeros(len(rays.angles))
    beam, across, up = np.array([-sin, cos, zero]).T, np.array([cos, sin, zero]).T, np.array([zero, zero, zero + 1]).T
    centre = across * ((samples - 1) / 2 - rays.axis_sample) / rays.samples_per_voxel
    if rays.axis_plane is not None:
        centre = centre + up * ((planes - 1) / 2 - rays.axis_plane)
    source = -beam / rays.convergence if rays.convergence else beam
    return np.concatenate([source, centre, across / rays.samples_per_voxel, up], axis=1)


class AstraEngine:
    """Create it only where `astra.use_cuda()` is true: without a GPU, ASTRA's CUDA calls end the process."""

    name = "ASTRA (CUDA)"

    def __init__(self, index: int = 0):
        self.index = index

    def backproject(self, projections: np.ndarray, rays: Rays) -> np.ndarray:
        import astra

        _, samples, planes, channels = projections.shape
        volume = np.zeros((channels, len(rays.zs), len(rays.ys), len(rays.xs)), np.float32)
        with self._projector(rays, samples, planes) as (projector, rows):
            for channel in range(channels):
                stack = np.repeat(projections[..., channel].transpose(2, 0, 1), rows // planes, axis=0)
                astra.projector3d.direct_BP(projector, np.ascontiguousarray(stack), out=volume[channel])
        # ASTRA weights by ray density, which is the squared magnification over a pixel's area.
        volume /= rays.samples_per_voxel
        return volume

    def project(self, volume: np.ndarray, rays: Rays, samples: int, planes: int) -> np.ndarray:
        import astra

        projections = np.empty((len(rays.angles), samples, planes, len(volume)), np.float32)
        with self._projector(rays, samples, planes) as (projector, rows):
            for channel, values in enumerate(volume):
                stack = np.zeros((rows, len(rays.angles), samples), np.float32)
                astra.projector3d.direct_FP(projector, np.array(values, np.float32, order="C"), out=stack)
                projections[..., channel] = stack[(rows - planes) // 2 :][:planes].transpose(1, 2, 0)
        # ASTRA gives lengths along the rays, and the adjoint asks for what each sample collects.
        across = (np.arange(samples) - rays.axis_sample) / rays.samples_per_voxel
        up = np.zeros(1) if rays.axis_plane is None else np.arange(planes) - rays.axis_plane
        secants = np.sqrt(1 + (across[:, None] ** 2 + up**2) * rays.convergence**2)
        projections /= (secants[..., None] * rays.samples_per_voxel).astype(np.float32)
        return projections

    @contextmanager
    def _projector(self, rays: Rays, samples: int, planes: int) -> Iterator[tuple[int, int]]:
        """ASTRA's projector, and its detector's rows."""
        import astra

        # A fan's one row is repeated, so that the slice lies between rows of equal values.
        rows = 3 if rays.convergence and rays.axis_plane is None else planes
        zs = rays.zs if rays.axis_plane is not None else np.arange(planes) - (planes - 1) / 2
        window = [edge for axis in (rays.xs, rays.ys, zs) for edge in (axis[0] - 0.5, axis[-1] + 0.5)]
        volume_geometry = astra.create_vol_geom(len(rays.ys), len(rays.xs), len(zs), *window)
        kind = "cone_vec" if rays.convergence else "parallel3d_vec"
        detector = astra.create_proj_geom(kind, rows, samples, detector_vectors(rays, samples, rows))
        projector = astra.create_projector("cuda3d", detector, volume_geometry, {"GPUindex": self.index})
        try:
            yield projector, rows
        finally:
            astra.projector3d.delete(projector)
