"""Take the photon noise out of a flat field, which would otherwise become rings in every channel."""

from dataclasses import replace

import numpy as np

from ...data import Array, LazyArray, Scan
from ..correction import Context, Corrected
from ..intensity import dark_level, mean_frame
from ..noise import sample_rows

# Flat noise under this share of the noise of the data's mean over all views makes no visible ring.
NEGLIGIBLE = 0.1
# With fewer channels or pixels than this, a few spectra explain the flat's noise as well as its pattern.
LEAST_CHANNELS, LEAST_PIXELS = 4, 32


def flat_noise(scan: Scan, context: Context) -> Corrected[Scan] | None:
    """Model the flat as pixel gains times a few spectra.

    What the spectra leave out may be noise or a real pattern of the detector. Only a real one is in the data too, so
    the share that the data show is kept.
    """
    if scan.flat is None or scan.quantity != "counts" or scan.stepping or len(scan.flat) < LEAST_CHANNELS:
        return None
    frames, dark = scan.flat, dark_level(scan)
    flat = mean_frame(frames) - dark
    live = np.isfinite(flat).all(axis=0) & (flat.sum(axis=0) > 0)
    if live.sum() < LEAST_PIXELS:
        return None
    rest = np.zeros(flat.shape, np.float32)
    rest[:, live], variance = _unexplained(flat[:, live].astype(float))
    if variance * len(scan.geometry) <= NEGLIGIBLE and not context.forced:
        return None
    real = _share_in_data(rest, np.where(live, flat - rest, 0), scan.data, dark)
    if real >= 0.8 and not context.forced:
        return None
    noise = np.float32(1 - real) * rest[:, None]
    quieter = LazyArray(frames.shape, lambda box: frames[box] - noise[box[0], :, box[2], box[3]])
    return Corrected(replace(scan, flat=quieter), "The flat field's photon noise was removed.")


def _unexplained(flat: np.ndarray) -> tuple[np.ndarray, float]:
    """What the principal spectra leave of (channel, pixel) counts, and its variance relative to one frame's."""
    channels, pixels = flat.shape
    spectrum, gain = flat.mean(axis=1).clip(min=0), flat.sum(axis=0)
    expected = np.outer(spectrum, gain / gain.mean())
    poisson_sd = np.sqrt(expected) + 1e-30
    scores = (flat - expected) / poisson_sd
    variances, axes = np.linalg.eigh(scores @ scores.T / pixels)
    noise = np.median(variances[-min(channels, pixels) :])
    # Pure noise reaches the Marchenko-Pastur edge, and twice that is safely beyond chance.
    real = axes[:, variances > 2 * noise * (1 + np.sqrt(channels / pixels)) ** 2]
    return (scores - real @ (real.T @ scores)) * poisson_sd, float(noise)


def _share_in_data(pattern: np.ndarray, smooth: np.ndarray, data: Array, dark: np.ndarray) -> float:
    """The slope of the views' mean on a (channel, row, column) pattern of the flat, relative to its smooth part."""
    covariance, power = 0.0, 1e-30
    for row in sample_rows(pattern.shape[1], 8):
        mean = data[:, :, row].mean(axis=1, dtype=np.float32) - dark[:, row]
        usable = (smooth[:, row] > 0) & (mean > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = [np.where(usable, np.log(mean / smooth[:, row]), np.nan), pattern[:, row] / smooth[:, row]]
        # Differences along columns and channels remove the sample, and the gain that all channels share.
        in_data, in_flat = (np.diff(np.diff(ratio, 2, axis=1), axis=0) for ratio in ratios)
        weights = np.minimum(mean[1:], mean[:-1])[:, 1:-1]
        covariance += np.nansum(weights * in_data * in_flat)
        power += np.nansum((weights * in_flat**2)[np.isfinite(in_data)])
    return float(np.clip(covariance / power, 0, 1))
