"""Reconstruction with an edge-preserving penalty, by FISTA (Beck and Teboulle 2009, doi:10.1109/TIP.2009.2028250).

`tv` minimises |A x - y|^2 / 2 + alpha TV(x). `sir` weights each ray by its precision and rounds the penalty off for
small gradients (Huber's). In each channel, alpha is the weight times that channel's noise.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ...data import Array, LazyArray, Sinogram, blocks
from ...execution.progress import Progress, part_of, track
from ...execution.workspace import SLAB_VALUES
from ...reconstruction import Reconstructor
from ...reconstruction.projector import Projector
from ..devices import torch_device
from ..job import Job, Outcome
from ..training.budget import PRESETS

TRIAL_WEIGHTS = 2.0 ** np.arange(-3, 3)
# Gradients under this share of the noise are penalised as squares by sir.
HUBER = 0.1
HALO = 3


@dataclass(frozen=True)
class Solver:
    reconstruct: Reconstructor
    iterations: int
    statistical: bool
    device: torch.device

    def extent(self, sinogram: Sinogram, slab: slice) -> range:
        """The slices to solve for: the slab, its neighbours in the penalty, and all that their rays cross."""
        geometry, grid = sinogram.geometry, self.reconstruct.grid
        if geometry.beam != "cone":
            return range(max(0, slab.start - HALO), min(grid.slices, slab.stop + HALO))
        planes = geometry.planes_for(grid, slab)
        return range(2 * planes.start - slab.start, 2 * planes.stop - slab.stop)

    def __call__(
        self, sinogram: Sinogram, slices: range, noise: np.ndarray, weights: np.ndarray, progress: Progress
    ) -> np.ndarray:
        """(channel, z, y, x), given each channel's noise and weight."""
        projector = Projector(sinogram, self.reconstruct, slices)
        data = projector.in_planes(sinogram.values[:, :, projector.rows])
        trust = self._precision(sinogram, projector) * projector.complete[:, None]
        start = replace(self.reconstruct, filter="hann")(sinogram, slice(slices.start, slices.stop))

        # The largest eigenvalue sets the step. What the data say about white noise sets the penalty's scale.
        white = np.random.default_rng(0).standard_normal((1, *start.shape[1:]), np.float32)
        stiffness = np.sum(trust * projector.forward(white) ** 2, axis=(1, 2, 3)) / np.sum(white**2)
        probe = np.ones_like(white) + white
        for _ in range(8):
            probe = projector.adjoint(
                trust.max(axis=0, keepdims=True) * projector.forward(probe / np.linalg.norm(probe))
            )
        step = np.float32(0.9 / np.linalg.norm(probe))

        def column(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=self.device).view(-1, 1, 1, 1) + 1e-30

        shrink = _Shrink(
            column(step * weights * noise * stiffness), column(HUBER * noise * self.statistical), start.shape
        )
        current, ahead, momentum = start, start, 1.0
        for _ in track(range(self.iterations), "Iterating", progress):
            moved = ahead - step * projector.adjoint(trust * (projector.forward(ahead) - data))
            latest, following = shrink(moved), (1 + math.sqrt(1 + 4 * momentum**2)) / 2
            current, ahead, momentum = (
                latest,
                latest + np.float32((momentum - 1) / following) * (latest - current),
                following,
            )
        return current

    def _precision(self, sinogram: Sinogram, projector: Projector) -> np.ndarray:
        """Relative to each channel's highest. Smoothing keeps a ray's weight from following its own noise."""
        source = sinogram.transmission if sinogram.precision is None else sinogram.precision
        if not self.statistical or source is None:
            return np.ones((1, 1, len(projector.planes), 1), np.float32)
        smooth = ndimage.uniform_filter(projector.in_planes(source[:, :, projector.rows]), 5, axes=(1, 3))
        return np.clip(smooth / (np.quantile(smooth, 0.9, axis=(1, 2, 3), keepdims=True) + 1e-30), 1e-3, 1).astype(
            np.float32
        )


class _Shrink:
    """The penalty's proximal step, by projected gradients on its dual, which carries over between calls."""

    def __init__(self, strength: Tensor, rounding: Tensor, shape: tuple[int, ...]):
        self.strength, self.rounding = strength, rounding
        self.axes = [axis for axis in (1, 2, 3) if shape[axis] > 1]
        self.dual = strength.new_zeros(len(self.axes), *shape)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        given, rate = torch.from_numpy(values).to(self.strength.device), 1 / (4 * len(self.axes) * self.strength)
        for _ in range(4):
            estimate = self._primal(given).mul_(rate)
            for dual, axis in zip(self.dual, self.axes):
                dual.narrow(axis, 0, dual.shape[axis] - 1).add_(estimate.diff(dim=axis))
            self.dual /= self.dual.square().sum(dim=0).sqrt_().maximum(1 + rate * self.rounding)
        return self._primal(given).cpu().numpy()

    def _primal(self, given: Tensor) -> Tensor:
        divergence = self.dual.sum(dim=0)
        for dual, axis in zip(self.dual, self.axes):
            divergence.narrow(axis, 1, dual.shape[axis] - 1).sub_(dual.narrow(axis, 0, dual.shape[axis] - 1))
        return divergence.mul_(self.strength).add_(given)


def _subset(sinogram: Sinogram, channels: np.ndarray, views: np.ndarray) -> Sinogram:
    def pick(array: Array | None) -> LazyArray | None:
        shape = (len(channels), len(views), *sinogram.values.shape[2:])
        if array is None:
            return None
        return LazyArray(
            shape, lambda box: np.stack([array[(c, slice(None), *box[2:])][views[box[1]]] for c in channels[box[0]]])
        )

    arrays = {name: pick(getattr(sinogram, name)) for name in ("values", "transmission", "precision")}
    return replace(sinogram, geometry=sinogram.geometry[views], **arrays)  # type: ignore[arg-type]


def choose_weight(job: Job, solver: Solver) -> float:
    """Solve without every fifth view, in a few channels and slices, and keep the weight that predicts those best."""
    sinogram, grid = job.sinogram, solver.reconstruct.grid
    picked = np.unique(np.linspace(0, len(job.noise) - 1, 6)[1:-1].round().astype(int))
    channels, weights = np.tile(picked, len(TRIAL_WEIGHTS)), np.repeat(TRIAL_WEIGHTS, len(picked))
    held = np.argsort(np.argsort(sinogram.geometry.angles_deg, kind="stable")) % 5 == 2
    kept, out = (_subset(sinogram, channels, np.flatnonzero(which)) for which in (~held, held))
    slices = solver.extent(sinogram, slice(grid.slices // 2, grid.slices // 2 + 1))
    noise = job.noise[channels] + 1e-30
    volumes = solver(kept, slices, noise / np.sqrt(0.8), weights, part_of("Choosing the weight", 0, 1, job.progress))
    projector = Projector(out, solver.reconstruct, slices)
    misfit = (projector.forward(volumes) - projector.in_planes(out.values[:, :, projector.rows]))[
        :, :, projector.complete
    ]
    # Weighting each frequency as reconstruction does turns the misfit into an error in the image.
    frequencies = np.fft.rfftfreq(misfit.shape[-1])[1:]
    emphasis = (1 / frequencies if sinogram.differential else frequencies) * (
        frequencies * sinogram.geometry.zoom(grid) <= 0.5
    )
    errors = np.mean(np.abs(np.fft.rfft(misfit)[..., 1:]) ** 2 * emphasis, axis=(1, 2, 3))
    scores = np.log(errors + 1e-300).reshape(len(TRIAL_WEIGHTS), -1).mean(axis=1)
    best = int(np.clip(np.argmin(scores), 1, len(scores) - 2))
    before, at, after = scores[best - 1 : best + 2]
    return float(
        f"{TRIAL_WEIGHTS[best] * 2 ** np.clip((before - after) / max(2 * (before - 2 * at + after), 1e-12), -1, 1):.3g}"
    )


def iterative(job: Job) -> Outcome:
    recipe, sinogram, grid = job.recipe, job.sinogram, job.reconstruct.grid
    # Whatever the detector saw has to be on the grid, or it would be forced into the grid's rim.
    margin = max(0, math.ceil((sinogram.geometry.grid(None, grid.voxel_mm).size - grid.size) / 2))
    wide = replace(job.reconstruct, grid=replace(grid, size=grid.size + 2 * margin))
    iterations = recipe.iterations or PRESETS[recipe.preset].iterations
    solver = Solver(wide, iterations, recipe.method == "sir", torch_device(recipe.device))
    weight = recipe.weight or choose_weight(job, solver)
    per_slice, inner = (
        max(len(sinogram.geometry) * sinogram.geometry.columns, wide.grid.size**2),
        slice(margin, margin + grid.size),
    )

    def compute(slab: slice, report: Progress) -> np.ndarray:
        slices, solved = solver.extent(sinogram, slab), []
        parts = blocks(len(job.noise), SLAB_VALUES / (per_slice * len(slices)))
        for index, part in enumerate(parts):
            some = _subset(sinogram, np.arange(part.start, part.stop), np.arange(len(sinogram.geometry)))
            volume = solver(
                some, slices, job.noise[part], np.array(weight), part_of("Iterating", index, len(parts), report)
            )
            solved.append(volume[:, slab.start - slices.start : slab.stop - slices.start, inner, inner])
        return np.concatenate(solved)

    parts = blocks(grid.slices, max(8, SLAB_VALUES / per_slice))
    data = job.workspace.fill("denoised", job.plain.shape, parts, compute, "Iterating", job.progress)
    # Each contrast has a weight of its own, and the recipe has room for one.
    return Outcome(
        data, {"iterations": iterations} | ({"weight": weight} if job.contrasts == 1 else {}), {"weight": weight}
    )
