"""Follow a beam whose profile changed, between flats that were taken before, during and after the scan."""

import numpy as np
from scipy import fft

from ...data import Array, LazyArray, Sinogram, blocks
from ...data.arrays import Box
from ..correction import Context, Corrected
from ..intensity import dark_level, mean_frame
from ..shrinkage import garrote

# Channels are pooled into at most this many groups, whose changes have less noise.
GROUPS = 8
# A spatial frequency of the change is kept from this many standard deviations. Lower values add more noise.
SIGMAS = 3.0
# A change of under this share of the beam leaves no visible ring or shading.
LEAST_CHANGE = 1e-3


def flat_drift(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    """Each view is divided by the flat interpolated to its time, in place of the mean of all flats."""
    scan, counts = context.scan, sinogram.counts
    if scan.flat is None or scan.flat_views is None or scan.stepping or counts is None:
        return None
    order = np.argsort(scan.flat_views, kind="stable")
    series = np.split(order, np.flatnonzero(np.diff(scan.flat_views[order]) > 1) + 1)
    if len(series) < 2:
        return None
    dark, size = dark_level(scan), -(-len(scan.flat) // GROUPS)
    flats = [_mean_of(scan.flat, frames) - dark for frames in series]
    overall = np.average(flats, axis=0, weights=[len(frames) for frames in series])
    groups = blocks(len(overall), size)
    changes = np.zeros((len(groups), len(series), *overall.shape[1:]), np.float32)
    for change, group in zip(changes, groups):
        total, photons = overall[group].sum(axis=0), counts.open_beam[group].sum(axis=0).mean()
        for index, (flat, frames) in enumerate(zip(flats, series)):
            ratio = np.divide(flat[group].sum(axis=0), total, out=np.ones_like(total), where=total > 0)
            variance = (1 / len(frames) - 1 / len(order)) / max(photons, 1e-6)
            change[index] = _beyond_noise(np.nan_to_num(ratio - 1), variance, context.forced)
    if not (changes.std() > LEAST_CHANGE or context.forced):
        return None

    times = [scan.flat_views[frames].mean() for frames in series]
    views = np.arange(len(sinogram.geometry))
    blend = np.stack([np.interp(views, times, one) for one in np.eye(len(series))], axis=1).astype(np.float32)
    group_of = np.repeat(np.arange(len(groups)), [group.stop - group.start for group in groups])

    def followed(transmission: Array) -> LazyArray:
        def read(box: Box) -> np.ndarray:
            change = np.einsum("vs,gsrc->gvrc", blend[box[1]], changes[:, :, box[2], box[3]])
            return transmission[box] / np.maximum(1 + change, np.float32(0.05))[group_of[box[0]]]

        return LazyArray(transmission.shape, read)

    note = f"The beam changed by {changes.std():.1%} between {len(series)} series of flats, which were interpolated."
    return Corrected(sinogram.mended(followed), note)


def _mean_of(flat: Array, frames: np.ndarray) -> np.ndarray:
    shape = (len(flat), len(frames), *flat.shape[2:])
    return mean_frame(LazyArray(shape, lambda box: flat[box[0], frames[box[1]], box[2], box[3]]))


def _beyond_noise(change: np.ndarray, variance: float, forced: bool) -> np.ndarray:
    """What stands out of white noise in a (row, column) image. It is nothing unless one frequency clearly does."""
    spectrum = fft.dctn(change, norm="ortho")
    beyond_chance = 2 * np.log(spectrum.size) + 20
    if not (forced or np.max(spectrum**2) > beyond_chance * variance):
        return np.zeros_like(change)
    return fft.idctn(garrote(spectrum, variance, SIGMAS), norm="ortho")
