"""Take the photon noise out of a flat field, which would otherwise become rings in every channel."""

import numpy as np

from ...data import Array
from ..noise import sample_rows

# Flat noise under this share of the noise of the data's mean over all views makes no visible ring.
NEGLIGIBLE = 0.1


def quieter_flat(flat: np.ndarray, data: Array, dark: np.ndarray) -> tuple[np.ndarray, bool]:
    """The (channel, row, column) flat as pixel gains times a few spectra, and whether that removed noticeable noise.

    What the spectra leave out may be noise or a real pattern of the detector. Only a real one is in the data too, so
    the share that the data show is kept.
    """
    live = np.isfinite(flat).all(axis=0) & (flat.sum(axis=0) > 0)
    if len(flat) < 4 or live.sum() < 32:
        return flat, False
    values = flat[:, live].astype(float)
    spectrum, gain = values.mean(axis=1).clip(min=0), values.sum(axis=0)
    model = np.outer(spectrum, gain / gain.mean())
    root = np.sqrt(model) + 1e-30
    excess = (values - model) / root
    variances, axes = np.linalg.eigh(excess @ excess.T / len(gain))
    # Pure noise reaches the Marchenko-Pastur edge.
    noise = np.median(variances[-min(len(variances), len(gain)) :])
    real = axes[:, variances > 2 * noise * (1 + np.sqrt(len(flat) / len(gain))) ** 2]
    rest = np.zeros(flat.shape, np.float32)
    rest[:, live] = (excess - real @ (real.T @ excess)) * root
    smooth = np.where(live, flat - rest, 0)

    rows, shown, power = sample_rows(flat.shape[1], 8), 0.0, 1e-30
    for row in rows:
        mean = data[:, :, row].mean(axis=1, dtype=np.float32) - dark[:, row]
        usable = (smooth[:, row] > 0) & (mean > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = [np.where(usable, np.log(mean / smooth[:, row]), np.nan), rest[:, row] / smooth[:, row]]
        # Differences along columns and channels remove the sample, and the gain that all channels share.
        in_data, in_flat = (np.diff(np.diff(ratio, 2, axis=1), axis=0) for ratio in ratios)
        weights = np.minimum(mean[1:], mean[:-1])[:, 1:-1]
        shown += np.nansum(weights * in_data * in_flat)
        power += np.nansum((weights * in_flat**2)[np.isfinite(in_data)])
    kept = float(np.clip(shown / power, 0, 1))
    quieter = np.where(live, smooth + np.float32(kept) * rest, flat)
    return quieter, bool(kept < 0.8 and noise * data.shape[1] > NEGLIGIBLE)
