"""A rough denoised slice within seconds, to show while the whole scan is reconstructed."""

from dataclasses import replace

import numpy as np

from ..data import FactoredArray, LazyArray, Sinogram, Volume
from ..data.arrays import Box, widen
from ..execution.compiled import one_thread_each
from ..execution.progress import Progress, Update
from ..execution.workspace import Workspace
from ..preparation.prepared import Prepared
from ..recipe import Recipe
from ..reconstruction import Operator
from .job import Job
from .networks.inference import Denoiser
from .noise2inverse import Trainer
from .spectral.whitening import Components

STAGE = "Making a first picture"
# Bands of channels, slices to either side of the middle one, and steps of training. More of any make the user wait.
BANDS, CONTEXT, STEPS = 3, 2, 80


@one_thread_each()
def first_look(prepared: Prepared, sinogram: Sinogram, A: Operator, progress: Progress) -> Volume:
    """The middle slice in a few broad bands of energy, by a short Noise2Inverse on the slices around it."""
    bands, middle = _in_bands(sinogram), A.grid.slices // 2
    slab, inner = widen(slice(middle, middle + 1), CONTEXT, A.grid.slices)
    unit = np.eye(len(bands.values), dtype=np.float32)
    blank = Volume(np.zeros((len(unit), 1, 1, 1), np.float32), bands.channels, A.grid.voxel_mm, sinogram.unit)
    recipe = Recipe(preset="quick", device=prepared.recipe.device)

    def report(update: Update) -> None:
        progress(Update(STAGE, update.fraction * update.training))

    job = Job(prepared, bands, A.within(slab), blank, blank, unit.diagonal(), recipe, report, Workspace())
    components = Components.of(job, unit, bands)
    trainer = Trainer(job, components.splits, components.basis, components.weights)
    network = trainer.first_network(len(unit), far_sighted=False)
    trainer.noise2inverse(network, components.splitting, STEPS)
    denoised = Denoiser(network, components.splitting.inputs)(components.splits, inner)
    return replace(blank, data=FactoredArray(components.basis, denoised))


def _in_bands(sinogram: Sinogram) -> Sinogram:
    """Means over neighbouring channels, weighted by their photons."""
    photons = sinogram.channel_weights()
    lit = np.flatnonzero(photons)
    groups = np.array_split(lit, min(BANDS, len(lit)))
    weights = np.array(
        [np.isin(np.arange(len(photons)), own) * photons / photons[own].sum() for own in groups], np.float32
    )

    def read(box: Box) -> np.ndarray:
        return np.tensordot(weights[box[0]], sinogram.values[(slice(None), *box[1:])], 1)

    return sinogram.with_values(LazyArray((len(weights), *sinogram.values.shape[1:]), read))
