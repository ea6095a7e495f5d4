"""Tell the rays whose phase is lost from those where it is only wrapped, and unwrap those."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..signals import Band, Noise, either_side, wrap

# An edge is steep where the fringe changes by this share between columns, as it does for a step of 0.8 rad. The pixel
# at such an edge reads a tenth too little. A smaller value fills more rays.
STEEP = 0.8
# A step must also be this many times the noise, which happens by chance once in 300,000 rays.
STEEP_SIGMAS = 5.0
# An edge is strong if a measured pixel beside its run, within so many columns, reads more radians than this.
STRONG, STRONG_COLUMNS = 2.0, 8
# Decisions are made on means over the first of these (views, rows) that bring the phase's noise down to this.
# Rows come first, because an edge moves from view to view.
POOLS, POOLED_NOISE = ((1, 1), (1, 3), (1, 5), (3, 5), (5, 5)), 0.08
# A fringe has faded where the phase's noise exceeds this many radians, and this many times the free beam's.
FADED_NOISE, FADED_FACTOR = 0.7, 4.0
# The visibility of faded rays is judged over this many (views, rows, columns), and a run of them is at least as wide.
FADED_WINDOW = (3, 3, 3)
# Attenuation may unwrap the phase where the cosine of their difference exceeds this, over these (views, rows, columns).
AGREEMENT, AGREEMENT_WINDOW = 0.7, (5, 3, 5)
# The rows beyond a band that its decisions depend on.
HALO = 3
TURN = np.float32(2 * np.pi)


class Verdicts(NamedTuple):
    """(view, row, column): the unwrapped `phase`, the rays that have `lost` it, and those of them that `faded`."""

    phase: np.ndarray
    lost: np.ndarray
    faded: np.ndarray


def judge(band: Band, noise: Noise, ratio: float = 0.0) -> Verdicts:
    """`ratio` is that of the phase to the attenuation's gradient at most edges, if it is known."""
    pool = _pool(band, noise)
    fringe = _mean(band.fringe, (*pool, 1))
    variance = noise.phase * band.dimness / (pool[0] * pool[1])
    faded = _faded(band, noise)
    steps = np.abs(np.diff(fringe))
    nearby = np.maximum(np.abs(fringe[..., 1:]), np.abs(fringe[..., :-1]))
    by_chance = STEEP_SIGMAS * np.sqrt(variance[..., 1:] + variance[..., :-1])
    lost = faded | either_side(steps > np.maximum(STEEP * nearby, by_chance))
    if not lost.any() and np.abs(np.diff(band.phase)).max(initial=0) <= np.pi:
        return Verdicts(band.phase, lost, faded)

    # A path through noise would gain or lose turns at random.
    breaks = lost | (np.abs(fringe) ** 2 < 9 * variance)
    smooth = _unwrapped_along_rows(np.angle(fringe), breaks)
    if ratio:
        predicted = ratio * np.gradient(_mean(band.attenuation, (*pool, 1)), axis=2)
        smooth = _unwrapped_by_attenuation(smooth, predicted, breaks)
    # A step of nearly a whole turn does not show in the fringe.
    lost |= either_side((np.abs(np.diff(smooth)) > np.pi) & ~breaks[..., 1:] & ~breaks[..., :-1])
    # At a strong edge, the first pixel may have turned so far that it looks like the one outside.
    beside = either_side(np.diff(lost)) & ~lost
    lost |= beside & ndimage.maximum_filter1d(beside & (np.abs(smooth) > STRONG), 2 * STRONG_COLUMNS + 1, axis=2)
    # A single good pixel between lost ones says too little to stand on.
    lost[..., 1:-1] |= lost[..., 2:] & lost[..., :-2]
    return Verdicts(band.phase + TURN * np.round((smooth - band.phase) / TURN), lost, faded)


def _pool(band: Band, noise: Noise) -> tuple[int, int]:
    pools = [(views, rows if band.phase.shape[1] > 1 else 1) for views, rows in POOLS]
    return next((pool for pool in pools if noise.phase / np.prod(pool) <= POOLED_NOISE**2), pools[-1])


def fringe_power(band: Band, noise: Noise) -> np.ndarray:
    """The squared visibility in units of its noise, which is one over the phase's variance. Noise alone adds 2."""
    return _mean(band.visibility**2 / (noise.phase * band.dimness + np.float32(1e-12)) - 2, FADED_WINDOW)


def _faded(band: Band, noise: Noise) -> np.ndarray:
    """Behind what scatters or absorbs nearly everything."""
    faded = fringe_power(band, noise) * max(FADED_NOISE**2, FADED_FACTOR**2 * noise.phase) < 1
    faded &= _mean(band.visibility**2 / band.dimness, FADED_WINDOW) < 0.5
    return ndimage.binary_opening(faded, np.ones((1, 1, FADED_WINDOW[2]))) if faded.any() else faded


def _unwrapped_along_rows(phase: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """Itoh's method (Appl. Opt. 21, 2470, 1982) between breaks. Each stretch gets the mean that is nearest to zero."""
    steps = np.diff(phase, prepend=phase[..., :1])
    unwrapped = phase - TURN * np.cumsum(np.round(steps / TURN), axis=2)
    starts = breaks | np.roll(breaks, 1, axis=2)
    starts[..., 0] = True
    stretch = np.cumsum(starts.ravel()) - 1
    means = np.bincount(stretch, unwrapped.ravel()) / np.bincount(stretch)
    return unwrapped - TURN * np.round(means / TURN).astype(np.float32)[stretch].reshape(phase.shape)


def _unwrapped_by_attenuation(phase: np.ndarray, predicted: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """A flat face that is seen nearly edge-on wraps a whole stretch, which only the attenuation can show.

    Bone would predict wraps that are not there, but then the phase does not follow the prediction even modulo a turn.
    """
    asked = (np.abs(predicted) > np.pi) & ~breaks
    if not asked.any():
        return phase
    difference = wrap(phase - predicted)
    agreement = _mean(asked * (np.cos(difference) - np.float32(AGREEMENT)), AGREEMENT_WINDOW)
    # A few rays agree by chance, so the surplus must be that of several which agree fully.
    follows = agreement * np.prod(AGREEMENT_WINDOW) > 3
    return np.where(asked & follows, predicted + difference, phase)


def _mean(values: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
    return ndimage.uniform_filter(values, window, mode="nearest") if max(window) > 1 else values
