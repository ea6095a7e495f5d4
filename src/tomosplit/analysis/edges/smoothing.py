"""A noisy spectrum replaced by the step model's fit."""

from dataclasses import replace

import numpy as np

from ...data import Channels
from .fit import StepFit
from .model import LEAST_TO_FIT, SIGNIFICANCE, Bins, roughness

# The chi-squared that a step's three parameters must earn. Higher prefers the sign that needs fewer steps.
STEP_COST = 12
# In standard errors. A larger residual in any channel is structure that the model lacks.
LARGEST_RESIDUAL = 6


def smoothed(channels: Channels, spectrum: np.ndarray, noise: np.ndarray, extra: np.ndarray) -> np.ndarray | None:
    """The model's fit to a spectrum of either sign, with (channel, n) `extra` spectra added to its background.

    `noise` needs to be right only in proportion. It is None if the fit leaves more than white noise.
    """
    if len(channels) < 2 * LEAST_TO_FIT or not (noise > 0).all():
        return None
    if channels.energies_kev is None or channels.energies_kev.min() <= 0:
        channels = Channels.from_energies(np.linspace(20, 80, len(channels)))
    order, fits = np.argsort(channels.positions), []
    error = noise * np.median(roughness(spectrum) / noise[1:-1]) + 1e-30
    bins = Bins.of(channels, spectrum, error)[order]
    for sign in (1, -1):
        fit = StepFit(replace(bins, values=sign * bins.values), extra[order] / np.abs(extra).max(axis=0))
        steps = fit.forward_selection(SIGNIFICANCE - 0.5)
        _, residual = fit.solve(steps)
        fits.append((residual @ residual + STEP_COST * steps.number, residual, sign * residual * fit.error))
    _, residual, left = min(fits, key=lambda found: found[0])
    autocorrelation = residual[1:] @ residual[:-1] / (residual @ residual + 1e-30)
    is_white = autocorrelation < 2 / np.sqrt(len(order)) and np.abs(residual).max() < LARGEST_RESIDUAL
    return spectrum - left[np.argsort(order)] if is_white else None
