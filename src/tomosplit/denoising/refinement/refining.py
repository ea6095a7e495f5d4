"""Put back, tile by tile, what the residual shows that the network should not have removed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data import Array, Inclusion, Sinogram
from ...data.arrays import Box, on_grid
from ...execution.devices import each, fill, tensor_of, zeros
from ...execution.progress import Progress, silent
from ...execution.workspace import Workspace, tiles
from ..job import Job
from ..spectral.whitening import Components
from ..splits import mean_and_noise
from .bias import HALO, bias, local_bias
from .filters import ALIGNMENT
from .inclusions import Search, restored
from .residual import Residual

STAGE = "Checking the means"
CROWDED = "There were more inclusions than could be restored. Check ROIs against the FBP, or raise components."


class Refined(NamedTuple):
    """The components' `values`, and the `inclusions` to add to them, which lie at these (z, y, x) `places`."""

    values: Array
    inclusions: list[Inclusion]
    places: list[list[int]]
    notes: tuple[str, ...]
    sentences: list[str]


def refine(
    job: Job, denoised: Array, components: Components, residual: Residual, share: np.ndarray, leftover: Sinogram | None
) -> Refined:
    """x + share r + bias((1 - share) r) for the residual r, and then the inclusions that this still lacks."""
    recipe, splits, shape = job.recipe, components.splits, denoised.shape
    residual_in = residual.by_tiles(job, "residual", denoised, splits)

    def corrected(tile: Box, report: Progress) -> Tensor:
        wide, inner = on_grid(tile[1:], HALO + 1, ALIGNMENT, shape[1:])
        x = tensor_of(denoised, (tile[0], *wide))
        of_splits, values = tensor_of(splits, (slice(None), tile[0], *wide), x.device), zeros(x.shape, x.device)

        def one_component(index: int) -> None:
            own = slice(index, index + 1)
            fbp, noise = mean_and_noise(of_splits[:, own])
            r = residual_in(x[own], fbp, (own, *wide))
            change = bias(x[own], r, noise) if recipe.bias_correction else torch.zeros_like(r)
            if recipe.bias_correction:
                change += local_bias(r - change, noise)
            torch.add(x[own], change.lerp_(r, float(share[index])), out=values[own])

        each(one_component, range(len(x)), x.device)
        return values[(slice(None), *inner)]

    # The estimate before and after, the splits before and after mixing, and what two components need on the way.
    cuts = [[slice(0, shape[0])], *tiles((2 + 2 * len(splits)) * shape[0] + 12, shape[1:], 4 * HALO)]
    values = fill(job.workspace, "refined", cuts, corrected, STAGE, job.progress)
    # The search may travel to a cluster, where the run's own workspace and callback cannot follow.
    alone = replace(job, workspace=Workspace(), progress=silent)
    found = None
    if recipe.inclusions:
        lost_in = residual.by_tiles(job, "lost", values, splits)
        found = restored(Search(alone, values, components, lost_in, leftover), job)
    sentences = [
        *["The network's change was scaled back as far as held-out views required."] * bool(share.any()),
        *["Significant mean residuals in homogeneous regions were added back."] * recipe.bias_correction,
        *["Inclusions that stood out in the residual were restored from the FBP."] * bool(found and found.places),
    ]
    if found is None:
        return Refined(values, [], [], (), sentences)
    return Refined(values, found.inclusions, found.places, (CROWDED,) * found.crowded, sentences)
