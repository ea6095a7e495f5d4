"""Put back, slab by slab, what the residual shows that the network should not have removed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data import Array, Inclusion, Sinogram
from ...execution.progress import Progress, silent
from ...execution.workspace import Workspace, slabs
from ..job import Job
from ..spectral.whitening import Components
from ..splits import mean_and_noise
from .bias import HALO, bias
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
    recipe, splits, share = job.recipe, components.splits, share[:, None, None, None]

    def corrected(slab: slice, report: Progress) -> np.ndarray:
        wide, inner = residual.reach(slab, HALO)
        x, (fbp, noise) = np.array(denoised[:, wide]), mean_and_noise(splits[:, :, wide])
        r = residual(x, fbp, wide)
        change = bias(x, r, noise) if recipe.bias_correction else np.zeros_like(x)
        change += share * (r - change)
        return x[:, inner] + change[:, inner]

    parts = slabs((2, *splits.shape), 4 * HALO)
    values = job.workspace.fill("refined", denoised.shape, parts, corrected, STAGE, job.progress)
    # The search may travel to a cluster, where the run's own workspace and callback cannot follow.
    search = Search(replace(job, workspace=Workspace(), progress=silent), values, components, residual, leftover)
    found = restored(search, job) if recipe.inclusions else None
    sentences = [
        *["The network's change was scaled back as far as held-out views required."] * bool(share.any()),
        *["Significant mean residuals in homogeneous regions were added back."] * recipe.bias_correction,
        *["Inclusions that stood out in the residual were restored from the FBP."] * bool(found and found.places),
    ]
    if found is None:
        return Refined(values, [], [], (), sentences)
    return Refined(values, found.inclusions, found.places, (CROWDED,) * found.crowded, sentences)
