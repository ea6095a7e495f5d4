"""The ratio of phase to attenuation gradient at each edge.

An interface changes delta and the attenuation together, so its phase is r times its attenuation gradient, for one r
that depends on the two materials. Both jump from one flank of a run to the other, where they are still measured, and
the jumps give r. Air against tissue has ten times the r of tissue against bone, so each kind of edge needs its own.
"""

import numpy as np

from .runs import Jumps, Runs

# The kinds of edge that are told apart, and the share of all runs from which one counts.
MOST_KINDS, LEAST_SHARE = 2, 0.02
# The standard deviations from which a difference is believed.
SIGMAS = 3.5
# Other structures on a ray change the phase by about this many radians from one flank to the other.
TEXTURE = 0.1
# Edges of one kind agree on their ratio to within this share. A fatty rim and a lean one differ by a quarter.
ALIKE = 0.3
# The window of cells in which a stretch of an edge may show a ratio of its own.
WINDOW = (9, 7, 3)
HALO = WINDOW[1] // 2


def kinds_of_edge(jumps: Jumps) -> list[float]:
    """The ratios that many runs agree on, the commonest first."""
    left = (jumps.gradient != 0) & (jumps.phase**2 > jumps.phase_variance)
    least, kinds = LEAST_SHARE * left.sum(), list[float]()
    while len(kinds) < MOST_KINDS and left.sum() > least:
        # The gradient is the noisier, so it is the numerator of the trials.
        inverses = np.quantile(jumps.gradient[left] / jumps.phase[left], np.linspace(0.02, 0.98, 25))
        ratio = max(1 / inverses[inverses != 0], key=lambda trial: np.sum(_likeness(jumps, trial)[left]))
        for _ in range(4):
            members = left & _agree(jumps, ratio)
            ratio = float(_ratio(_moments(jumps)[:, members].sum(axis=1)))
        if not ratio or members.sum() <= least:
            break
        kinds.append(ratio)
        left &= ~members
    return kinds


def local_ratios(runs: Runs, jumps: Jumps, kinds: list[float]) -> np.ndarray:
    """Each run's ratio: that of the kind which its flanks suit best, or of its stretch of the edge if that differs."""
    if not kinds:
        return np.zeros(len(runs))
    # A flat face has no jumps, and gets the first kind.
    steady = runs.steady_flanks.jumps()
    misfits = [np.divide(*_squared_mismatch(steady, ratio)) + index for index, ratio in enumerate(kinds)]
    kind_of_run = np.argmin(misfits, axis=0)
    ratios, moments = np.array(kinds)[kind_of_run], _moments(jumps)
    for index, ratio in enumerate(kinds):
        members = kind_of_run == index
        sizes = np.abs(jumps.phase) / _gradient_noise(jumps)
        *nearby, size = runs.pooled(np.vstack([moments, sizes]) * (members & _agree(jumps, ratio)), WINDOW)
        power, product, power_variance, product_variance = nearby
        tolerance = SIGMAS**2 * np.abs(power_variance + ratio**2 * product_variance) + (TEXTURE * size) ** 2
        own = _ratio(np.array(nearby))
        differs = (power - ratio * product) ** 2 > tolerance
        ratios = np.where(members & differs & (np.abs(own - ratio) < 1.5 * ALIKE * abs(ratio)), own, ratios)
    return ratios


def _moments(jumps: Jumps) -> np.ndarray:
    """(4, run). Summed over runs, the first over the second is the ratio, and the others are their variances.

    They are plain sums, each run turned to a positive phase, because products of noisy values would bias the ratio.
    """
    instrument = np.sign(jumps.phase) / _gradient_noise(jumps)
    power = instrument * jumps.phase
    variances = instrument**2 * jumps.phase_variance, instrument**2 * jumps.gradient_variance
    return np.stack([power, instrument * jumps.gradient, *variances])


def _gradient_noise(jumps: Jumps) -> np.ndarray:
    return np.maximum(jumps.gradient_variance, 1e-8)


def _ratio(sums: np.ndarray) -> np.ndarray:
    """From sums of moments. It is 0 where the attenuation shows no edge."""
    power, product, _, product_variance = sums
    shows = product**2 > SIGMAS**2 * np.abs(product_variance) + 1e-9
    return np.where(shows, power / np.where(shows, product, 1), 0)


def _squared_mismatch(jumps: Jumps, ratio: float) -> tuple[np.ndarray, np.ndarray]:
    mismatch, variance = jumps.mismatch(ratio)
    return mismatch**2, variance + TEXTURE**2


def _agree(jumps: Jumps, ratio: float) -> np.ndarray:
    squared, variance = _squared_mismatch(jumps, ratio)
    return squared < SIGMAS**2 * variance + (ALIKE * jumps.phase) ** 2


def _likeness(jumps: Jumps, ratio: float) -> np.ndarray:
    """How far a ratio explains each run, from 0 to 1."""
    squared, variance = _squared_mismatch(jumps, ratio)
    return np.exp(-squared / variance / 2)
