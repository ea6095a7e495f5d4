"""Judge the network without a truth: how much of its change to keep, and how large the error still is."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import fft

from ...data import Array, LazyArray, Sinogram, blocks
from ...data.arrays import moved, widen
from ...preparation.noise import sample_rows, view_noise
from ...reconstruction import Operator, fbp
from ..networks.inference import read_inputs

# The noise level is known to some percent, and a change within this factor of it is kept whole.
TOLERANCE = 1.25
PROBED_VOXELS = 2**17
NUDGE = 0.3


def streak_free_noise(sinogram: Sinogram, A: Operator, slab: slice, rng: np.random.Generator) -> np.ndarray:
    """(channel, z, y, x): a sample of the reconstruction's noise, which a difference of splits is only with streaks.

    Differences between neighbouring views hold the noise, and also the sample's moving edges. Those appear only at
    high frequencies along the columns, where noise never exceeds its low-frequency level, so the excess is cut off.
    """
    geometry = sinogram.geometry
    rows = A.within(slab).rows
    spectrum = fft.dct(view_noise(sinogram.values[:, :, rows], geometry, 6), axis=-1, norm="ortho")
    bands = blocks(geometry.columns, geometry.columns / 12)
    power = np.stack([np.mean(spectrum[..., band] ** 2, axis=(1, 2, 3)) for band in bands], axis=1) + 1e-30
    gains = np.sqrt(np.minimum.accumulate(power, axis=1) / power)
    spectrum *= np.repeat(gains, [band.stop - band.start for band in bands], axis=1)[:, None, None]
    ranks = geometry.angle_ranks
    noise = fft.idct(spectrum, axis=-1, norm="ortho")[:, np.clip(ranks - 3, 0, spectrum.shape[1] - 1)]
    noise *= rng.choice(np.array([-1, 1], np.float32), (len(geometry), 1, 1))

    def read(box: tuple[slice, ...]) -> np.ndarray:
        return noise[box[0], box[1], moved(box[2], -rows.start), box[3]]

    return fbp(A.within(slab), LazyArray(sinogram.values.shape, read))


class Verdict(NamedTuple):
    """The share of the network's change to keep in each component, and (component, component) covariances: of the
    error after that, and of the streaks in a difference of splits."""

    kept: np.ndarray
    error: np.ndarray
    streaks: np.ndarray


def judge(
    denoise: Callable[[np.ndarray], np.ndarray],
    splits: Array,
    weights: np.ndarray,
    context: int,
    noise_in: Callable[[slice], np.ndarray],
) -> Verdict:
    """Probe `denoise` in a few slices with a little more noise, from `noise_in`. `weights` mix splits into inputs.

    A least-squares denoiser's error equals its output's covariance with the input's noise (Tweedie's formula), and it
    changes the input by the noise less that error. A larger change comes from streaks or blur, and is scaled back.
    """
    slices, size = splits.shape[2:4]
    # An input's noise variance, in units of the full reconstruction's.
    variance = len(weights[0]) * float(np.sum(weights[0] ** 2))
    moments = []
    for z in sample_rows(slices, int(np.clip(PROBED_VOXELS // size**2, 1, 5))):
        inputs, middle = read_inputs(splits, weights, slice(z, z + 1), context), slice(context, context + 1)
        outputs = np.stack([denoise(volume) for volume in inputs])
        for _ in range(int(np.clip(PROBED_VOXELS // (slices * size**2), 1, 4))):
            wide, _ = widen(slice(z, z + 1), context, slices)
            probe = noise_in(wide)[:, np.clip(np.arange(z - context, z + context + 1), 0, slices - 1) - wide.start]
            responses = (np.stack([denoise(volume + NUDGE * probe) for volume in inputs]) - outputs) / NUDGE
            probe, plain = probe[None, :, middle], inputs[:, :, middle].mean(axis=0)
            change, spread = outputs.mean(axis=0, keepdims=True) - plain, inputs[:, :, middle] - plain
            pairs = ((probe, probe), (probe, responses), (responses, responses), (change, change), (spread, spread))
            moments.append([_covariance(*pair) for pair in pairs])
    noise, passed, scatter, change, spread = np.mean(moments, axis=0)
    removed = np.diag(noise - passed)
    kept = np.clip(TOLERANCE * removed / (np.diag(change) + 1e-30), 0, 1)
    # Averaging over the inputs removes their outputs' scatter. The error is at least the noise that gets through.
    error = variance * passed - (variance - 1) * scatter
    error += np.diag(np.maximum(np.diag(scatter - error), 0) + np.maximum(np.diag(change) - TOLERANCE * removed, 0))
    both, neither = np.outer(kept, kept), np.outer(1 - kept, 1 - kept)
    error = both * error + neither * noise + (1 - both - neither) * passed
    # An estimate from a few slices can dip below zero along a weak direction.
    variances, axes = np.linalg.eigh(error)
    error = axes * np.abs(variances) @ axes.T
    return Verdict(kept.astype(np.float32), error, spread / (variance - 1) - noise)


def _covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The symmetric mean product between the components of two (input, component, z, y, x) arrays."""
    first, second = (values.reshape(*values.shape[:2], -1) for values in (first, second))
    product = (first @ second.mT).mean(axis=0, dtype=float) / first.shape[2]
    return (product + product.T) / 2
