"""Fill each run of lost rays, so that the projected delta rises across it by the right amount.

That rise is what matters: an error in it shifts the projection of all that lies beyond the edge.
"""

from typing import NamedTuple

import numpy as np

from ...shrinkage import garrote
from .ratios import SIGMAS, TEXTURE, WINDOW, local_ratios
from .runs import NO_VISIBILITY, SAME_EDGE, Flanks, Runs

# The share by which a rise is taken to be off when it comes from the attenuation, and when from the phase alone.
BY_ATTENUATION, BY_PHASE = 0.03, 0.25
# A run begins with the pixel before the edge, so the edge lies this many columns into it on average.
EDGE_COLUMNS = 1.2
# Another structure on the ray changes across a run by about this share of its phase.
UNEVEN = 0.3
# At a mild edge, the part of a pixel that loses its visibility takes this many radians with it, for all of it.
RADIANS_PER_VISIBILITY = 1.0
# The radians that may be left of a view's phase drift.
DRIFT_ERROR = 3e-3
# The window of cells in which the background is taken to be even.
NEARBY = (3, 3, 3)


class Filled(NamedTuple):
    """(view, row, column): the phase, and a guess at its error in the rays that were filled."""

    phase: np.ndarray
    errors: np.ndarray


def filled(runs: Runs, kinds: list[float], widths: np.ndarray) -> Filled:
    """From the attenuation as far as the flanks bear it out, and else from the phase alone.

    `widths` are those of the columns across their rays, relative to the middle one's.
    """
    phase, run = runs.verdicts.phase.copy(), runs.of_rays
    errors = np.zeros_like(phase)
    if not len(runs):
        return Filled(phase, errors)
    flanks = runs.flanks()
    ratios = local_ratios(runs, flanks.jumps(), kinds)
    background = _background(runs, flanks, ratios)
    by_attenuation = _from_attenuation(runs, ratios, background)
    direction = _direction(runs)
    outer, by_phase = _from_phase(runs, flanks, direction)

    trust = _trust(runs, ratios, by_attenuation + (background - outer)[run], by_phase, direction)[run]
    at_edge = trust * (background[run] + by_attenuation) + (1 - trust) * (outer[run] + by_phase)
    shares = np.hypot(BY_ATTENUATION, _skin(runs, ratios))
    edge_errors = trust * shares[run] * by_attenuation + (1 - trust) * BY_PHASE * by_phase

    # What hides behind a faded fringe is unknown, so the phase is interpolated across it. The error is taken to be
    # that of missing a rod which refracts by a radian.
    faded = (runs.totals(runs.verdicts.faded[runs.rays]) > 0)[run]
    place = (runs.rays[2] + 0.5 - runs.start[run]) / (runs.stop - runs.start)[run]
    phase[runs.rays] = np.where(faded, flanks.phase[0, run] * (1 - place) + flanks.phase[1, run] * place, at_edge)
    errors[runs.rays] = np.where(faded, 1 - 2 * place, edge_errors)

    by_noise = ratios**2 * runs.noise.attenuation * np.exp(runs.attenuation_beside(1).clip(max=20)).sum(axis=0)
    at_edges = runs.totals((1 - trust) * _phase_error(runs, by_phase)[run] ** 2 + trust**2 * by_noise[run])
    variances = np.where(runs.totals(faded) > 0, runs.stop - runs.start, at_edges / (runs.stop - runs.start))
    phase[runs.rays] -= (_misclosure(runs, phase * widths, variances) / (runs.stop - runs.start))[run]
    return Filled(phase, errors)


def _misclosure(runs: Runs, phase: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each run's share of its row's sum, which should be zero where both ends are in air.

    It is shared by the `variances` of the runs' rises and that of the other rays, as in a surveyor's traverse.
    """
    band, rows = runs.band, (runs.view, runs.row)
    ends = np.abs(band.attenuation[..., [0, -1]]).max(axis=2)
    in_air = ends < SIGMAS * np.sqrt(runs.noise.attenuation)
    noise = runs.noise.phase * band.dimness / np.maximum(band.visibility, NO_VISIBILITY) ** 2
    total = np.sum(noise * ~runs.verdicts.lost, axis=2, dtype=float) + (DRIFT_ERROR * phase.shape[2]) ** 2
    np.add.at(total, rows, variances)
    return (in_air * phase.sum(axis=2) / total)[rows] * variances


def _phase_error(runs: Runs, by_phase: np.ndarray) -> np.ndarray:
    return BY_PHASE * np.maximum(np.abs(runs.totals(by_phase)), 1)


def _from_attenuation(runs: Runs, ratios: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Each lost ray's phase above the background: r times the attenuation's gradient, adding up to r times its rise."""
    near, far = (runs.phase_beside(distance) for distance in (1, 2))
    # A pixel's line integral is its mean of the projection, which is this far from the value at the run's border.
    to_border = runs.is_good(1) * ((near - background) / 2 + runs.is_good(2) * (near - far) / 12)
    before, after = runs.attenuation_beside(1)
    rises = ratios * (after - before) - to_border.sum(axis=0)

    edge = ratios[runs.of_rays] * _gradient(runs.band.attenuation, runs.rays)
    size = np.abs(edge) + 1e-6
    return edge + size * ((rises - runs.totals(edge)) / runs.totals(size))[runs.of_rays]


def _gradient(attenuation: np.ndarray, rays: tuple[np.ndarray, ...]) -> np.ndarray:
    """Across each of these pixels, from a parabolic interpolation to its borders that does not overshoot at an edge
    (Colella and Woodward, J. Comput. Phys. 54, 174, 1984)."""
    view, row, column = rays
    near = attenuation[view, row, np.clip(column + np.arange(-2, 3)[:, None], 0, attenuation.shape[2] - 1)]
    steps = np.diff(near, axis=0)
    central, gentlest = (steps[1:] + steps[:-1]) / 2, np.minimum(np.abs(steps[1:]), np.abs(steps[:-1]))
    slopes = np.sign(central) * np.minimum(np.abs(central), 2 * gentlest) * (steps[1:] * steps[:-1] > 0)
    borders = (near[1:3] + near[2:4]) / 2 - np.diff(slopes, axis=0) / 6
    return borders[1] - borders[0]


def _background(runs: Runs, flanks: Flanks, ratios: np.ndarray) -> np.ndarray:
    """The phase that the edge's ratio does not explain on the flanks. It comes from other structures on the ray."""
    precision = flanks.measured / (flanks.phase_variance + ratios**2 * flanks.gradient_variance + 1e-8)
    sums = np.stack([precision * (flanks.phase - ratios * flanks.gradient), precision]).sum(axis=1)
    background = np.zeros(len(ratios))
    for total, weight in (runs.pooled(sums, NEARBY), sums):
        weight = np.maximum(weight, 1e-6)
        background += garrote(total / weight - background, 1 / weight, 2.0)
    return background


def _direction(runs: Runs) -> np.ndarray:
    """The sign of each edge's phase, which grows towards the run on its inner flank. A background's slope cancels."""
    near, farther = (runs.phase_beside(distance) for distance in (1, 3))
    growth = np.sum((near - farther) * runs.is_good(3) * runs.is_good(2), axis=0)
    return np.sign(runs.pooled(growth[None], SAME_EDGE)[0])


def _from_phase(runs: Runs, flanks: Flanks, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each run's phase on its outer flank, and each lost ray's above that.

    A mild edge keeps what was measured. One that has lost a turn is taken to be round: its projection is a sqrt(depth),
    whose slope a / (2 sqrt(depth)) is measured on the inner flank.
    """
    run, columns = runs.of_rays, runs.rays[2]
    rising = direction * flanks.phase[1] > direction * flanks.phase[0]
    outer, inner = np.where(rising, flanks.phase, flanks.phase[::-1])
    factor = (inner - outer) * 2 * np.sqrt(runs.stop - runs.start + 1 - EDGE_COLUMNS)
    depth = np.where(rising[run], columns - runs.start[run], runs.stop[run] - 1 - columns) - EDGE_COLUMNS
    round_edge = factor[run] * (np.sqrt(np.maximum(depth + 1, 0)) - np.sqrt(np.maximum(depth, 0)))
    measured = runs.verdicts.phase[runs.rays] - outer[run]
    dimmed = (
        1
        - runs.band.visibility[runs.rays]
        / np.maximum(runs.beside(runs.band.visibility, 1).max(axis=0), NO_VISIBILITY)[run]
    )
    measured += RADIANS_PER_VISIBILITY * np.clip(dimmed, -0.3, 1) * direction[run]
    lost_a_turn = (runs.totals(round_edge - measured) * direction) > np.pi
    return outer, np.where(lost_a_turn[run], round_edge, measured)


def _trust(
    runs: Runs, ratios: np.ndarray, by_attenuation: np.ndarray, by_phase: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """The attenuation's weight against the phase alone, by the inverse squares of their likely errors.

    What the ratio leaves unexplained on the flanks, such as a bone's edge on the same ray, is within the run too. Noise
    does not count, since it leaves no bias.
    """
    flanks = runs.steady_flanks
    mismatch, variance = flanks.jumps().mismatch(ratios)
    others = np.abs(flanks.phase - ratios * flanks.gradient).mean(axis=0)
    unexplained = (
        np.hypot(garrote(mismatch, variance + TEXTURE**2, 2.0), UNEVEN * garrote(others, variance + TEXTURE**2, 2.0))
        * (runs.stop - runs.start)
        / 2
    )
    own_mismatch, variance = runs.flanks().jumps().mismatch(ratios)
    unexplained = np.hypot(unexplained, garrote(own_mismatch, variance + TEXTURE**2, 2.5))
    # A wire or a speck rises and falls within the run, and its flanks cannot show of what kind it is.
    rise = np.abs(runs.totals(by_attenuation))
    there_and_back = garrote(runs.totals(np.abs(by_attenuation)) - rise, variance + 1, 2.0)
    phase_error = _phase_error(runs, by_phase)
    # The phase alone reads too little, if anything. So a smaller rise has missed an edge of another kind.
    total = runs.totals(by_phase)
    missed = garrote(np.maximum((total - runs.totals(by_attenuation)) * direction, 0), variance + phase_error**2, 1.0)
    return (ratios != 0) * phase_error**2 / (phase_error**2 + unexplained**2 + there_and_back**2 + (2 * missed) ** 2)


def _skin(runs: Runs, ratios: np.ndarray) -> np.ndarray:
    """By what share the ratio fails a pixel farther from the edge, as it does where the sample has a thin skin."""
    jumps = runs.flanks(distance=2).jumps()
    mismatch, variance = jumps.mismatch(ratios)
    total, variance, size = runs.pooled(
        np.stack([mismatch * np.sign(jumps.phase), variance, np.abs(jumps.phase)]), WINDOW
    )
    return np.minimum(np.abs(garrote(total, np.abs(variance), SIGMAS)) / np.maximum(size, 1e-6), BY_PHASE)
