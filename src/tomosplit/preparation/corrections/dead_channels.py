"""Channels that show nothing of the sample. They read 0 and are marked, so that none passes for an edge."""

from dataclasses import replace

import numpy as np

from ...data import Array, LazyArray, Sinogram
from ..correction import Context, Corrected
from ..findings import Doubt
from ..overview import Overview

# Between any two energies that one detector counts, a sample's shadow fades by less than this.
FAINTEST = 0.005
SIGMAS = 4.0


def dead_channels(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    if sinogram.contrast != "attenuation" or len(sinogram.values) < 2:
        return None
    open_beam = sinogram.open_beam()
    dead = _without_shadow(context.overview(sinogram), sinogram.channel_weights())
    if open_beam is not None:
        dead &= open_beam > 0
    if not dead.any() or dead.all():
        return None
    empty = np.float32(1 if sinogram.counts else 0)

    def emptied(measured: Array) -> LazyArray:
        return LazyArray(measured.shape, lambda box: np.where(dead[box[0], None, None, None], empty, measured[box]))

    if sinogram.counts:
        lit = sinogram.counts.open_beam * ~dead[:, None, None]
        sinogram = sinogram.with_counts(replace(sinogram.counts, open_beam=lit))
    note, doubt = without_signal(sinogram, dead)
    return Corrected(sinogram.mended(emptied), note, doubts=[doubt])


def without_signal(sinogram: Sinogram, dead: np.ndarray) -> tuple[str, Doubt]:
    """The note and the doubt for channels that read 0."""
    channels = np.flatnonzero(dead).tolist()
    first = sinogram.channels.labels[channels[0]]
    note = f"{len(channels)} dead channels saw no beam or no sample and read 0, the first being {first}."
    return note, Doubt("a dead channel", sinogram.contrast, tuple(channels))


def _without_shadow(overview: Overview, weights: np.ndarray) -> np.ndarray:
    """Where a channel's mean image does not follow that of the others, though its noise would let it show."""
    images = overview.mean.reshape(len(weights), -1).astype(float)
    images -= np.median(images, axis=1, keepdims=True)
    shadow = weights @ images
    shadow = np.clip(shadow, *np.quantile(shadow, [0.01, 0.99]))
    shadow -= shadow.mean()
    power = shadow @ shadow + 1e-30
    slopes = images @ shadow / power
    errors = np.std(images - slopes[:, None] * shadow, axis=1) / np.sqrt(power)
    usual = np.quantile(slopes, 0.75)
    # An empty scan has no shadow in any channel.
    if not usual > 5 * SIGMAS * np.median(errors):
        return np.zeros(len(weights), bool)
    return (np.abs(slopes) < np.maximum(SIGMAS * errors, FAINTEST * usual)) & (SIGMAS * errors < 0.2 * usual)
