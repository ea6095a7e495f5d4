"""Joint TV on the spectral components: minimise |A x - y|^2 / 2 + alpha sum |grad x|, with one norm for them all."""

from dataclasses import replace

import numpy as np

from ...data import FactoredArray
from ...recipe import Recipe
from ..iterative import solving
from ..job import Job, Outcome, Size
from ..spectral.decomposition import decompose
from ..spectral.whitening import Components

# Samples seldom have more components than this.
USUAL_COMPONENTS = 4


def denoise(job: Job) -> Outcome:
    basis, sinogram, leftover = decompose(job)
    components = Components.of(job, basis, sinogram)
    whitened = sinogram.with_values(components.values)
    outcome = solving.solved(job, whitened, np.ones(len(basis.T)), solving.Penalty(joint=True))
    fitted = outcome.fitted | ({"components": len(basis.T)} if leftover else {})
    return replace(
        outcome, data=FactoredArray(components.basis, outcome.data), fitted=fitted, fits_counts=bool(leftover)
    )


def seconds(size: Size, recipe: Recipe) -> float:
    channels = min(size.channels, USUAL_COMPONENTS)
    fewer = size._replace(channels=channels, fbp_seconds=size.fbp_seconds * channels / size.channels)
    return solving.seconds(fewer, recipe)
