"""Which steps in a spectrum are absorption edges, and whose."""

from dataclasses import dataclass

import numpy as np

from ...data import Channels
from ...physics.elements import TabulatedEdge, edges_between
from .fit import EdgeFit, Steps
from .model import LEAST_TO_FIT, SIGNIFICANCE, Bins
from .outliers import LONGEST_RUN, outlying

# Smaller jumps, relative to the attenuation, are within the errors of the model or of a real detector.
LEAST_JUMP, LEAST_RISE = 0.02, 0.1
# No pure element's attenuation grows more than this at its K edge above 12 keV.
LARGEST_JUMP_RATIO = 7.5
# In standard errors. A broad step can stand in for the background's curvature, and then its jump is known worse.
LEAST_CERTAINTY = 3
# The rise from channels that are starved of photons to the others would pass for an edge.
LEAST_WEIGHT = 0.05


@dataclass(frozen=True)
class Edge:
    """Errors are standard errors. `width_kev` is the standard deviation of the blur beyond the bins' own width.

    With few bins, the energy is a bin boundary, the width is NaN and the jump is the measured rise, a lower bound.
    `lines` lists every tabulated edge that fits, the likeliest first.
    """

    energy_kev: float
    energy_error_kev: float
    width_kev: float
    width_error_kev: float
    jump: float
    jump_error: float
    lines: tuple[TabulatedEdge, ...]

    def __str__(self) -> str:
        names = " or ".join(map(str, self.lines)) or "no tabulated edge"
        jump = f"jump {self.jump:.3g}" + (f" ± {self.jump_error:.2g}" if np.isfinite(self.jump_error) else "")
        return f"{names} at {self.energy_kev:.2f} ± {max(self.energy_error_kev, 0.01):.2f} keV, {jump}"


def find_edges(channels: Channels, spectrum: np.ndarray, error: np.ndarray | None = None) -> tuple[Edge, ...]:
    """The edges in order of energy. Without each channel's standard `error`, the noise is taken from the misfit.

    Channels that are NaN, starved or outlying are left out.
    """
    bins = Bins.of(channels, spectrum, error)[usable_channels(channels, spectrum, error)]
    if len(bins) < 2 or not np.ptp(bins.values):
        return ()
    found = _rises(bins) if len(bins) < LEAST_TO_FIT else _fitted(bins)
    return tuple(edge for edge in found if _is_physical(edge, bins))


def usable_channels(channels: Channels, spectrum: np.ndarray, error: np.ndarray | None) -> np.ndarray:
    """The indices of the channels that an edge may be judged by, in order of energy."""
    if channels.energies_kev is None or len(channels) < 2:
        return np.zeros(0, int)
    # No reconstruction gives exactly 0, unless its channel counted nothing.
    measured = np.isfinite(spectrum) & (spectrum != 0) & (True if error is None else error > 0)
    usable = np.flatnonzero(measured & (channels.energies_kev > 0) & (channels.weights > LEAST_WEIGHT))
    order = usable[np.argsort(channels.energies_kev[usable])]
    if len(order) < 2 or not np.ptp(spectrum[order]):
        return order
    return order[~outlying(Bins.of(channels, spectrum, error)[order])]


def _is_physical(edge: Edge, bins: Bins) -> bool:
    """Near an end of the spectrum, curvature and faulty channels look like an edge.

    But the step that fits curvature has its foot or top beyond the end, and a fault rises more than any element does.
    """
    if 2 * edge.width_kev > np.abs(bins.energies_kev[[0, -1]] - edge.energy_kev).min():
        return False
    below = np.flatnonzero(bins.energies_kev < edge.energy_kev)
    if min(len(below), len(bins) - len(below)) > LONGEST_RUN:
        return True
    highest = bins.values + (0 if bins.error is None else SIGNIFICANCE * bins.error)
    return bool(edge.jump < (LARGEST_JUMP_RATIO - 1) * np.max(highest[below[-2:]], initial=0))


def _rises(bins: Bins) -> list[Edge]:
    """Attenuation falls with energy everywhere but at an edge."""
    energies, values, changes = bins.energies_kev, bins.values, np.diff(bins.values)
    rising, found = np.flatnonzero(changes > 0), []
    for run in np.split(rising, np.flatnonzero(np.diff(rising) > 1) + 1) if len(rising) else ():
        low, high, steepest = run[0], run[-1] + 1, run[np.argmax(changes[run])]
        rise = float(values[high] - values[low])
        noise = np.nan if bins.error is None else float(np.hypot(bins.error[low], bins.error[high]))
        # Few bins give noise few chances, so a lower bar holds. Without errors, negative values give noise away.
        is_clear = values.min() > 0 if bins.error is None else rise > (SIGNIFICANCE - 1) * noise
        if is_clear and rise > LEAST_RISE * abs(values[high]):
            below, above = energies[steepest : steepest + 2]
            boundary = float(bins.bounds_kev[steepest, 1] + bins.bounds_kev[steepest + 1, 0]) / 2
            lines = edges_between(below, above, boundary)
            found.append(Edge(boundary, float(above - below) / np.sqrt(12), np.nan, np.nan, rise, noise, lines))
    return found


def _fitted(bins: Bins) -> list[Edge]:
    """Add steps freely, since one edge hides another, and then drop those that the joint fit does not need."""
    fit = EdgeFit(bins)
    steps = fit.forward_selection(SIGNIFICANCE - 1.5)
    while steps.number:
        found = _described(fit, steps)
        level = np.abs(np.interp(steps.positions_kev, bins.energies_kev, bins.values))
        least = np.maximum(LEAST_JUMP * level, [LEAST_CERTAINTY * edge.jump_error for edge in found]) + 1e-300
        margins = np.minimum(fit.scores(steps) / SIGNIFICANCE, [edge.jump for edge in found] / least)
        if margins.min() >= 1:
            return sorted(found, key=lambda edge: edge.energy_kev)
        steps = Steps(*np.delete(steps, np.argmin(margins), axis=1))
        steps = fit.refined(steps) if steps.number else steps
    return []


def _described(fit: EdgeFit, steps: Steps) -> list[Edge]:
    (jumps, _), errors = fit.solve(steps), fit.errors(steps)
    found = []
    for k, (energy, width) in enumerate(zip(*steps)):
        # Where a sharp edge lies between two measured channels is unknown.
        above = np.searchsorted(fit.energies, energy).clip(1, len(fit.energies) - 1)
        gap = fit.energies[above] - fit.energies[above - 1]
        energy_error = float(np.hypot(errors.positions_kev[k], gap / np.sqrt(12)))
        # A detector's energy scale is seldom better than 1%.
        slack = max(2.5 * energy_error, 0.01 * energy)
        lines = edges_between(energy - slack, energy + slack, energy)
        found.append(
            Edge(energy, energy_error, round(width, 4), errors.widths_kev[k], jumps[k], errors.jumps[k], lines)
        )
    return found
