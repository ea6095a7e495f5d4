"""How a photon-counting pixel reads a photon's energy.

A photon of energy E is counted above the threshold t with the chance

    D(t, E) = (1 - tail) Phi((E - t) / sigma) + tail (1 - (t / E)^power) + neighbours (1 - t / E)^3

The terms are the photopeak, the charge that is left when some is shared, and the small charges that neighbouring pixels
count too. Above a K edge of the sensor, a share `escape` of the photons loses a K photon of energy K, and reads as
D(t, E - K). A share `recount` of those K photons is counted in another pixel, as D(t, K). Of the sensor's two
elements, the heavier emits the `heavier_share` of them.

Narrow bins also show a `shoulder`: a share of the photopeak that has lost a little charge, to traps or between
pixels whose charges were added up. It is a broader peak below the main one.
"""

import numpy as np
import scipy

from .parameters import Parameter, Values
from .sensor import Sensor

FWHM_PER_SIGMA = 2.355
# Parameters that change with energy have their stated value here.
REFERENCE_KEV = 40.0
# In wider bins a shoulder is like a coarser resolution.
SHOULDER_BIN_KEV = 2.0


def response_parameters(sensor: Sensor, bin_width_kev: float) -> tuple[Parameter, ...]:
    """Narrow bins are taken as a sign of a spectroscopic detector, with its finer resolution."""
    usual_fwhm = float(np.clip(2 * bin_width_kev, 1.5, 5))
    sharing = (
        Parameter("resolution_kev", usual_fwhm, 0.6 * usual_fwhm, 0.1),
        Parameter("resolution_slope", 0.1, 0.15, -0.3, 1),
        Parameter("tail", 0.3, 0.25, 0, 0.95),
        Parameter("tail_log_power", 0.1, 0.8, -2, 2.5),
        Parameter("tail_slope", 0, 0.15, -1, 1),
        Parameter("neighbours", 0, 0.3, 0),
    )
    fluorescence = (
        Parameter("escape", sensor.escape, 0.6 * sensor.escape, 0, 0.7),
        Parameter("escape_slope", -0.5, 0.5, -3, 0.5),
        Parameter("heavier_share", 0.4, 0.15, 0, 1),
        Parameter("recount", 0.6, 0.35, 0, 1.5),
        Parameter("k_beta", 0.17, 0.1, 0, 0.4),
    )
    shoulder = (
        Parameter("shoulder", 0, 0.25, 0, 0.9),
        Parameter("shoulder_loss", 0.06, 0.04, 0.01, 0.2),
        Parameter("shoulder_width", 0.6, 0.3, 0.1, 1.2),
        Parameter("shoulder_slope", 1, 1.5, -1, 6),
    )
    return sharing + fluorescence * bool(sensor.fluorescence) + shoulder * (bin_width_kev < SHOULDER_BIN_KEV)


def counted_above(thresholds_kev: np.ndarray, cells_kev: np.ndarray, sensor: Sensor, values: Values) -> np.ndarray:
    """(threshold, energy): the counts above each threshold for one absorbed photon."""
    thresholds, energies = thresholds_kev[:, None], cells_kev.mean(axis=1)
    # The photons of a cell are spread over its width.
    cell_variance = np.diff(cells_kev)[:, 0] ** 2 / 12

    def deposit(kev: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        relative = kev / REFERENCE_KEV
        sigma = values["resolution_kev"] / FWHM_PER_SIGMA * relative ** values["resolution_slope"]
        peak = _photopeak(kev, thresholds, np.sqrt(sigma**2 + variance), values)
        tail = np.minimum(values["tail"] * relative ** values["tail_slope"], 1)
        needed = np.clip(thresholds / kev, 0, 1)
        shared, rest = 1 - needed ** np.exp(values["tail_log_power"]), 1 - needed
        return (1 - tail) * peak + tail * shared + values["neighbours"] * rest * rest * rest

    whole = deposit(energies, cell_variance)
    counts = whole.copy()
    for index, element in enumerate(sensor.fluorescence):
        own = values["heavier_share"] if index else 1 - values["heavier_share"]
        above = energies > element.edge_kev
        lost = values["escape"] * own * (energies[above] / REFERENCE_KEV) ** values["escape_slope"]
        for line_kev, share in ((element.alpha_kev, 1 - values["k_beta"]), (element.beta_kev, values["k_beta"])):
            left = deposit(energies[above] - line_kev, cell_variance[above])
            elsewhere = values["recount"] * deposit(np.array([line_kev]), 0.0)
            counts[:, above] += share * lost * (left + elsewhere - whole[:, above])
    return counts


def _photopeak(kev: np.ndarray, thresholds: np.ndarray, sigma: np.ndarray, values: Values) -> np.ndarray:
    """The chance that a photon which shares no charge reads above a threshold."""
    peak = scipy.special.ndtr((kev - thresholds) / sigma)
    if not values.get("shoulder"):
        return peak
    loss = values["shoulder_loss"] * kev
    lower = scipy.special.ndtr((kev - loss - thresholds) / np.hypot(sigma, values["shoulder_width"] * loss))
    # Harder photons stop deeper, where more charge is trapped. The share levels off, as all then reach that depth.
    share = values["shoulder"] * 2 / (1 + (REFERENCE_KEV / kev) ** values["shoulder_slope"])
    return peak + np.minimum(share, 1) * (lower - peak)
