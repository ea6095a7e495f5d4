"""How long a run will take, and how much memory."""

import numpy as np

from ..denoising.job import Size
from ..denoising.methods import implementation
from ..execution.workspace import MOST_BYTES_IN_MEMORY
from ..pipeline import Prepared
from ..recipe import Recipe


def estimate(prepared: Prepared, recipe: Recipe) -> tuple[float, float]:
    """Seconds on two processor cores, and bytes of memory, each to within a factor of about two."""
    contrasts, first = len(prepared.sinograms), next(iter(prepared.sinograms.values()))
    channels, views = first.values.shape[:2]
    voxels = float(np.prod(prepared.grid.shape, dtype=float))
    fbp_seconds = voxels * views * channels / 3e9 + first.values.size / 6e7
    size = Size(channels, prepared.grid.slices, voxels, contrasts, fbp_seconds)
    memory = 1.2e9 + min(8 * voxels * channels, MOST_BYTES_IN_MEMORY) * contrasts + min(6 * first.values.size, 1e9)
    return 2 + contrasts * (fbp_seconds + implementation(recipe.method).seconds(size, recipe)), memory
