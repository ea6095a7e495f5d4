"""Solve a scan slab by slab, with the penalty's weight chosen on held-out views."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ...data import Sinogram, blocks
from ...execution.progress import Progress, part_of
from ...execution.workspace import SLAB_VALUES
from ...recipe import Recipe
from ...reconstruction import Operator
from ..held_out import covering, image_weighted, with_margin
from ..job import Job, Outcome, Size
from ..presets import PRESETS
from .fista import TotalVariation, fista, white_noise

TRIAL_WEIGHTS = 2.0 ** np.arange(-3, 3)
# The weight is chosen on this many channels, by predicting every so manieth view.
TRIAL_CHANNELS, HELD_OUT_EVERY = 4, 5
# Slices beyond a slab that its penalty feels.
HALO = 3


@dataclass(frozen=True)
class Penalty:
    """`weighted` weights each ray by its precision, `huber` is relative to the noise, and `joint` couples channels."""

    weighted: bool = False
    huber: float = 0.0
    joint: bool = False


def solved(job: Job, sinogram: Sinogram, noise: np.ndarray, penalty: Penalty) -> Outcome:
    """In each channel, alpha is the weight times that channel's `noise` in the FBP."""
    A, inner = covering(job.A)
    iterations = job.recipe.iterations or PRESETS[job.recipe.preset].iterations
    weight = job.recipe.weight or _best_weight(A, sinogram, noise, penalty, iterations, job.progress)
    per_slice = max(len(A.geometry) * A.geometry.columns, A.grid.size**2)

    def compute(slab: slice, report: Progress) -> np.ndarray:
        wide, volumes = with_margin(A, slab, HALO), []
        first = slab.start - wide.box[0].start
        groups = blocks(len(noise), len(noise) if penalty.joint else SLAB_VALUES / (per_slice * wide.shape[0]))
        for index, group in enumerate(groups):
            y, W = _measured(wide, sinogram, [group], penalty)
            own = part_of("Iterating", index, len(groups), report)
            x = _solve(wide, y, W, noise[group], np.array([weight]), penalty, iterations, own)
            volumes.append(x[:, first : first + slab.stop - slab.start, inner, inner].cpu().numpy())
        return np.concatenate(volumes)

    shape, parts = (len(noise), *job.A.shape), blocks(A.grid.slices, max(8, SLAB_VALUES / per_slice))
    data = job.workspace.fill("denoised", shape, parts, compute, "Iterating", job.progress)
    # Each contrast has a weight of its own, and the recipe has room for one.
    fitted = {"iterations": iterations} | ({"weight": weight} if job.contrasts == 1 else {})
    return Outcome(data, fitted, {"weight": weight})


def _measured(A: Operator, sinogram: Sinogram, groups: list[slice], penalty: Penalty) -> tuple[Tensor, Tensor]:
    """The line integrals y of some channels, and their weights W, which are at most 1."""
    y = torch.cat([A.read(sinogram.values, group) for group in groups])
    complete = A.tensor(A.complete)[None, None, :, None]
    if not (penalty.weighted and sinogram.noise):
        return y, complete
    precision = torch.cat([A.read(sinogram.noise.precision, group) for group in groups])
    # Smoothing keeps a ray's weight from following its own noise.
    smooth = avg_pool2d(precision.transpose(1, 2), 5, 1, 2, count_include_pad=False).transpose(1, 2)
    values = smooth.flatten(1)
    high = values.kthvalue(math.ceil(0.9 * values.shape[1])).values.view(-1, 1, 1, 1)
    return y, (smooth / (high + 1e-30)).clamp(1e-3, 1) * complete


def _solve(
    A: Operator, y: Tensor, W: Tensor, noise: np.ndarray, weights: np.ndarray, penalty: Penalty, iterations: int,
    progress: Progress,
) -> Tensor:  # fmt: skip
    """(weight * channel, z, y, x): all channels, solved once for each weight."""
    # How strongly the data hold on to white noise sets the penalty's scale.
    white = white_noise(A)
    stiffness = (W * A(white).square()).sum(dim=(1, 2, 3)) / white.square().sum()
    alpha = (A.tensor(np.outer(weights, noise)) * stiffness).view(-1, 1, 1, 1)
    huber = A.tensor(np.tile(penalty.huber * noise, len(weights))).view(-1, 1, 1, 1)
    start = replace(A, filter="hann").fbp(y) * (len(A.geometry) / len(A.views))
    y, start = y.repeat(len(weights), 1, 1, 1), start.repeat(len(weights), 1, 1, 1)
    W = W.repeat(len(weights) if len(W) > 1 else 1, 1, 1, 1)
    prox = TotalVariation(alpha, huber, start.shape, len(noise) if penalty.joint else 1)
    return fista(A, y, W, start, prox, iterations, progress)


def _best_weight(
    A: Operator, sinogram: Sinogram, noise: np.ndarray, penalty: Penalty, iterations: int, progress: Progress
) -> float:
    """Solve the middle slice without some of the views, and keep the weight that predicts those best."""
    spread = np.unique(np.linspace(0, len(noise) - 1, TRIAL_CHANNELS + 2)[1:-1].round().astype(int))
    picked = np.arange(len(noise)) if penalty.joint else spread
    middle = with_margin(A, slice(A.grid.slices // 2, A.grid.slices // 2 + 1), HALO)
    held = A.geometry.angle_ranks % HELD_OUT_EVERY == HELD_OUT_EVERY // 2
    kept, out = middle[np.flatnonzero(~held)], middle[np.flatnonzero(held)]
    groups = [slice(channel, channel + 1) for channel in picked]
    y, W = _measured(kept, sinogram, groups, penalty)
    louder = noise[picked] / np.sqrt(1 - held.mean()) + 1e-30
    x = _solve(kept, y, W, louder, TRIAL_WEIGHTS, penalty, iterations, part_of("Choosing the weight", 0, 1, progress))

    misfit = out(x) - _measured(out, sinogram, groups, Penalty())[0].repeat(len(TRIAL_WEIGHTS), 1, 1, 1)
    errors = image_weighted(out, misfit[:, :, out.complete]).square().mean(dim=(1, 2, 3))
    scores = errors.double().add(1e-300).log().view(len(TRIAL_WEIGHTS), -1).mean(dim=1).cpu().numpy()
    # A parabola through the best three places the minimum between the trials.
    best = int(np.clip(np.argmin(scores), 1, len(scores) - 2))
    before, at, after = scores[best - 1 : best + 2]
    octaves = np.clip((before - after) / max(2 * (before - 2 * at + after), 1e-12), -1, 1)
    return float(f"{TRIAL_WEIGHTS[best] * 2**octaves:.3g}")


def seconds(size: Size, recipe: Recipe) -> float:
    search = len(TRIAL_WEIGHTS) * min(1, TRIAL_CHANNELS / size.channels) * min(1, (1 + 2 * HALO) / size.slices)
    passes = (recipe.iterations or PRESETS[recipe.preset].iterations) + 9
    return 2.5 * size.fbp_seconds * passes * (1 + search * (not recipe.weight))
