"""Projection-domain decomposition: a sinogram of many channels as a basis times a few components."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ...data import Array, LazyArray, PhotonCounts, Sinogram
from ...data.arrays import Box
from ...execution.devices import TensorArray, device_of, tensor_of
from ..job import Job
from ..networks.model import refuse
from .basis import explains, find_basis
from .components import as_counts, fit_components, leftover

# Up to this many channels, every channel is kept as a component.
FEW_CHANNELS = 4


class Decomposed(NamedTuple):
    """The (channel, component) `basis`, the `components`' line integrals, and what they leave out, if anything."""

    basis: np.ndarray
    components: Sinogram
    leftover: Sinogram | None


def decompose(job: Job) -> Decomposed:
    sinogram, seed = job.sinogram, job.recipe.seed
    channels, lit = len(sinogram.channels), np.flatnonzero(sinogram.channel_weights())
    wanted = len(job.model.basis.T) if job.model else job.recipe.components
    if (wanted or (FEW_CHANNELS if channels <= FEW_CHANNELS else 0)) >= channels:
        return Decomposed(np.eye(channels, dtype=np.float32), sinogram, None)
    counted, factor = as_counts(sinogram)
    if job.model:
        basis = job.model.basis * factor
        if not explains(_only(counted, lit), basis[lit], seed, job.progress):
            refuse("the sample has spectra that the model's basis lacks")
    else:
        found = job.workspace.remember(
            "basis", lambda: {"basis": find_basis(_only(counted, lit), wanted, seed, job.progress)}
        )
        basis = np.zeros((channels, found["basis"].shape[1]), np.float32)
        basis[lit] = found["basis"]
    components = fit_components(_only(counted, lit), basis[lit], job.recipe.device, job.workspace, job.progress)
    left = leftover(counted, basis, components).values
    scaled = left if factor == 1 else LazyArray(left.shape, lambda box: left[box] / np.float32(factor))
    return Decomposed(basis / np.float32(factor), components, sinogram.with_values(scaled))


def _only(sinogram: Sinogram, channels: np.ndarray) -> Sinogram:
    """The counts of some channels. Those without beam have no part in a fit."""
    assert sinogram.counts is not None
    if len(channels) == len(sinogram.values):
        return sinogram

    def picked(array: Array) -> Array:
        def compute(box: Box) -> Tensor:
            return tensor_of(array, (slice(None), *box[1:]))[channels[box[0]].tolist()]

        return TensorArray((len(channels), *array.shape[1:]), compute, device_of(array))

    counts = PhotonCounts(picked(sinogram.counts.transmission), sinogram.counts.open_beam[channels])
    return replace(sinogram.with_values(picked(sinogram.values)), noise=counts)
