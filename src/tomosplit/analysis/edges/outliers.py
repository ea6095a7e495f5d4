"""Channels that read wrongly, such as dead or hot ones.

After an edge a spectrum stays up, and after a faulty channel it comes back. So a stepwise regression is
offered both: steps, and runs of channels with values of their own (the mean-shift model of an outlier).
"""

import numpy as np

from .model import FALL_OFF, LEAST_TO_FIT, SIGNIFICANCE, Bins, noise_from_roughness, smooth_curves, without

# More neighbours that stand out together are taken for structure.
LONGEST_RUN = 4
# The share of a value by which a real detector strays from the model. Higher lets larger faults pass.
TOLERANCE = 0.01
# A run must explain this many times as much as the best step. Higher takes more faults near an end for edges.
STEP_ADVANTAGE = 1.2
# In standard errors. It is below the bar for a whole run, whose channels are weaker one by one.
LEAST_TO_STAY = 2.5
# Each round adds one step or run. It bounds the time on spectra that are all structure.
MOST_ROUNDS = 24


def outlying(bins: Bins) -> np.ndarray:
    """Which channels stand apart from the spectrum on both sides of them."""
    count, error = len(bins), _tolerated_error(bins)
    background, values = smooth_curves(bins.energies_kev) / error[:, None], bins.values / error
    # A term is one channel's own value or, from index `count` on, a step.
    steps, runs = _steps(bins) / error[:, None], _runs(count)
    terms, chosen = np.hstack([np.eye(count), steps]), np.zeros(0, int)
    for _ in range(MOST_ROUNDS):
        known = np.hstack([background, terms[:, chosen]])
        if known.shape[1] + 1 >= count:
            break
        residual = without(known, values)
        step_scores = _scores(residual, without(known, steps))
        run_scores = np.abs(_scores(residual, without(known, runs / error[:, None])))
        if max(step_scores.max(), run_scores.max()) < SIGNIFICANCE:
            break
        if run_scores.max() ** 2 > STEP_ADVANTAGE * max(step_scores.max(), 0) ** 2:
            chosen = np.union1d(chosen, np.flatnonzero(runs[:, np.argmax(run_scores)]))
        else:
            chosen = np.append(chosen, count + np.argmax(step_scores))
        chosen = chosen[_still_needed(without(background, terms[:, chosen]), values)]
    return np.isin(np.arange(count), chosen)


def _still_needed(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Backward elimination: an early term may only have stood in for a later one."""
    needed = np.arange(terms.shape[1])
    while len(needed):
        inverse = np.linalg.pinv(terms[:, needed])
        scores = np.abs(inverse @ values) / (np.linalg.norm(inverse, axis=1) + 1e-300)
        if scores.min() >= LEAST_TO_STAY:
            break
        needed = np.delete(needed, np.argmin(scores))
    return needed


def _steps(bins: Bins) -> np.ndarray:
    """(channel, step), one at each boundary. Among many bins, a single one at an end is too little for an edge."""
    first_above = np.arange(2, len(bins) - 1) if len(bins) >= LEAST_TO_FIT else np.arange(1, len(bins))
    above = np.arange(len(bins))[:, None] >= first_above
    return above * (bins.energies_kev[:, None] / bins.energies_kev[first_above]) ** FALL_OFF


def _tolerated_error(bins: Bins) -> np.ndarray:
    noise = bins.error
    if noise is None:
        noise = noise_from_roughness(bins.values) if len(bins) >= LEAST_TO_FIT else np.zeros(len(bins))
    level = np.maximum(np.abs(bins.values), np.median(np.abs(bins.values)))
    return np.hypot(noise, TOLERANCE * level) + 1e-9 * np.ptp(bins.values)


def _runs(count: int) -> np.ndarray:
    """(channel, run) masks. In few bins a longer run could be the stretch between two edges."""
    longest = LONGEST_RUN if count >= LEAST_TO_FIT else 1
    index = np.arange(count)[:, None]
    firsts = [(np.arange(count - length + 1), length) for length in range(1, longest + 1)]
    return np.hstack([(index >= first) & (index < first + length) for first, length in firsts])


def _scores(residual: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Each trial's amplitude in standard errors. One that the known terms already hold scores 0."""
    return residual @ trials / (np.linalg.norm(trials, axis=0) + 1e-9)
