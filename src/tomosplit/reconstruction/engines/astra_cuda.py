"""Backprojection on NVIDIA cards, through ASTRA's 3D projector."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from .choice import engine_elsewhere
from .engine import Rays


def detector_vectors(rays: Rays, samples: int, planes: int) -> np.ndarray:
    """(view, 12): ASTRA's source position or ray direction, detector centre, and column and row steps, in voxels."""
    cos, sin, zero = np.cos(rays.angles), np.sin(rays.angles), np.zeros(len(rays.angles))
    beam, across, up = np.array([-sin, cos, zero]).T, np.array([cos, sin, zero]).T, np.array([zero, zero, zero + 1]).T
    centre = across * ((samples - 1) / 2 - rays.axis_sample) / rays.samples_per_voxel
    if rays.axis_plane is not None:
        centre = centre + up * ((planes - 1) / 2 - rays.axis_plane)
    beam = beam - rays.lean * up
    source = -beam / rays.convergence if rays.convergence else beam
    return np.concatenate([source, centre, across / rays.samples_per_voxel, up], axis=1)


class AstraEngine:
    """Create it only where `astra.use_cuda()` is true: without a GPU, ASTRA's CUDA calls end the process."""

    name = "ASTRA (CUDA)"

    def __init__(self, index: int = 0):
        # ASTRA reads tensors where they lie, through DLPack. Beside a torch without CUDA that is the host.
        self.index, self.device = index, torch.device(f"cuda:{index}" if torch.cuda.is_available() else "cpu")

    def __reduce__(self) -> tuple:
        return engine_elsewhere, (True,)

    def backproject(self, projections: Tensor, rays: Rays, volume: Tensor) -> None:
        import astra

        _, samples, planes, channels = projections.shape
        with self._projector(rays, samples, planes) as (projector, rows):
            for channel in range(channels):
                stack = projections[..., channel].permute(2, 0, 1).expand(rows, -1, -1).contiguous()
                sums = volume.new_zeros(volume.shape[1:])
                self._wait()
                astra.projector3d.direct_BP(projector, stack, out=sums)
                self._wait()
                # ASTRA weights by ray density, which is the squared magnification over a pixel's area.
                volume[channel].add_(sums, alpha=1 / rays.samples_per_voxel)

    def project(self, volume: Tensor, rays: Rays, samples: int, planes: int) -> Tensor:
        import astra

        projections, volume = volume.new_empty(len(rays.angles), samples, planes, len(volume)), volume.contiguous()
        with self._projector(rays, samples, planes) as (projector, rows):
            for channel, values in enumerate(volume):
                stack = volume.new_zeros(rows, len(rays.angles), samples)
                self._wait()
                astra.projector3d.direct_FP(projector, values, out=stack)
                self._wait()
                projections[..., channel] = stack[(rows - planes) // 2 :][:planes].permute(1, 2, 0)
        # ASTRA gives lengths along the rays, and the adjoint asks for what each sample collects.
        across = (np.arange(samples) - rays.axis_sample) / rays.samples_per_voxel
        up = np.zeros(1) if rays.axis_plane is None else np.arange(planes) - rays.axis_plane
        secants = np.sqrt(1 + (across[:, None] ** 2 + up**2) * rays.convergence**2)
        return projections.div_(projections.new_tensor(secants[..., None] * rays.samples_per_voxel))

    def _wait(self) -> None:
        """ASTRA has CUDA streams of its own, which do not wait for torch's."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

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
