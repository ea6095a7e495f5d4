"""Detector lag: each frame holds a share a of the one before, m[v] = (1 - a) y[v] + a m[v - 1].

Lag blurs along the angles, and makes neighbouring views share noise, which Noise2Inverse would keep as if it were the
sample. It shows in the noise's spectrum along the views, which is flat without it, and with it proportional to
1 / (1 + a^2 - 2 a cos w) at w radians per view.
"""

import numpy as np
from scipy import fft

from ...data import Array, LazyArray, Sinogram
from ...data.arrays import Box
from ..correction import Context, Corrected
from ..noise import read_rows
from ..overview import averaging

# The shares that are tried, and the largest that is believed. Detectors with more lag are not used for CT.
SHARES, MOST_SHARE = np.arange(0, 0.7, 0.002), 0.5
# The calmest pixels must show the same share to within this part of it.
AGREEMENT = 0.4
# Lag is undone from this share on, if the data make it this many times as likely as none, on a log scale: six
# standard deviations. Less lag changes the stated errors by under 0.2 dB.
LEAST_SHARE, LEAST_EVIDENCE = 0.03, 18
# Changes slower than this, in radians per view, may be a pixel's own drift.
SLOWEST = np.pi / 4
# The spectrum is taken from so many rows and groups of channels. More show a smaller lag.
ROWS, GROUPS = 8, 8


def lag(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    steps = np.abs(np.diff(np.unwrap(sinogram.geometry.angles_deg, period=360)))
    if sinogram.differential or steps.max() > 3 * np.median(steps):
        return None
    values = read_rows(sinogram.measured, ROWS)
    pooled = np.tensordot(averaging(np.arange(len(values)), GROUPS), values, 1) if len(values) > GROUPS else values
    changes = _without_flicker(pooled)
    share, evidence = _whittle(*_spectra(_beyond_the_sample(changes, np.deg2rad(steps.max()))))
    if not share or not (context.forced or (share >= LEAST_SHARE and evidence >= LEAST_EVIDENCE)):
        return None
    # At a high dose the aliases of sharp edges outweigh the noise. Unlike lag, they do not reach every pixel alike.
    calm_share, _ = _whittle(*_spectra(_calmest(pooled)))
    if not context.forced and (abs(calm_share - share) > AGREEMENT * share or share > MOST_SHARE):
        return None
    note = f"The detector's lag was undone: each frame held {share:.0%} of the one before."
    return Corrected(sinogram.mended(lambda frames: _undone(frames, share)), note, {"lag_share": round(share, 3)})


def _without_flicker(values: np.ndarray) -> np.ndarray:
    """How (channel, view, row, column) values differ from their mean over the views, apart from all alike."""
    level = values.mean(axis=(2, 3), keepdims=True)
    return values - values.mean(axis=1, keepdims=True) * level / (level.mean(axis=1, keepdims=True) + 1e-30)


def _beyond_the_sample(changes: np.ndarray, step: float) -> np.ndarray:
    """The lowest frequencies along the columns, where fast changes from view to view can only be noise.

    A sample within the field of view has no power beyond k pi / 2 cycles per turn at k half-cycles per detector
    (Rattey and Lindgren 1981, doi:10.1109/TASSP.1981.1163686). A fan beam and the windows widen that a little.
    """
    columns = changes.shape[3]
    highest = int(np.clip(SLOWEST / (0.7 * np.pi * step) - 2, 0, columns // 2))
    cosines = np.cos(np.pi * (np.arange(columns)[:, None] + 0.5) / columns * np.arange(0, highest, 2))
    return np.tensordot(changes, (np.hanning(columns + 2)[1:-1, None] * cosines).astype(np.float32), 1)


def _calmest(values: np.ndarray) -> np.ndarray:
    """The changes in the quarter of the columns that edges cross least, so that they have the lowest kurtosis."""
    steps = np.diff(values, 2, axis=1).astype(float) ** 2
    unrest = np.mean(steps**2, axis=(0, 1, 2)) / (np.mean(steps, axis=(0, 1, 2)) ** 2 + 1e-38)
    return _without_flicker(values[..., np.argsort(unrest)[: -(-len(unrest) // 4)]])


def _spectra(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies w above the slowest, and the (series, w) power there, of values whose second axis is the views."""
    spectrum = fft.rfft(series * np.hanning(series.shape[1])[:, None, None] ** 2, axis=1)
    frequencies = 2 * np.pi * fft.rfftfreq(series.shape[1])
    # The window spreads each frequency over its neighbours, so only every second one is new.
    used = np.flatnonzero(frequencies > SLOWEST)[1::2]
    return frequencies[used], np.moveaxis(np.abs(spectrum[:, used]) ** 2, 1, -1).reshape(-1, max(len(used), 1))


def _whittle(frequencies: np.ndarray, power: np.ndarray) -> tuple[float, float]:
    """The share of greatest likelihood (Whittle 1953), and that likelihood's logarithm over none's."""
    power = power[power.sum(axis=1) > 0]
    if not power.size:
        return 0.0, 0.0
    whitening = 1 + SHARES[:, None] ** 2 - 2 * SHARES[:, None] * np.cos(frequencies)
    likelihood = len(power) * np.log(whitening).sum(axis=1) - len(frequencies) * np.log(whitening @ power.T).sum(axis=1)
    best = int(np.argmax(likelihood))
    return float(SHARES[best]), float(likelihood[best] - likelihood[0])


def _undone(frames: Array, share: float) -> LazyArray:
    """y[v] = (m[v] - a m[v - 1]) / (1 - a). The first view is taken to follow one like itself."""

    def read(box: Box) -> np.ndarray:
        views = box[1]
        block = frames[box[0], max(views.start - 1, 0) : views.stop, box[2], box[3]]
        block = block if views.start else np.concatenate([block[:, :1], block], axis=1)
        return (block[:, 1:] - np.float32(share) * block[:, :-1]) / np.float32(1 - share)

    return LazyArray(frames.shape, read)
