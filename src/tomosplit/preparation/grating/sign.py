"""The phase's sign, which depends on the direction of stepping and on how the detector is mounted."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...data import LazyArray
from ..findings import Findings
from .robust import spread
from .signals import Signals

# Both signals are smoothed over this many (views, columns), so that their noise does not hide how alike they are.
SMOOTHING = (1.0, 2.0)
# The correlation from which the phase is taken to follow the attenuation's gradient, or its negative.
CLEAR = 0.3
# Rays count as behind something denser than its surroundings from this many times the line integral's noise.
SIGMAS = 3.0


def with_sign(signals: Signals, findings: Findings) -> Signals:
    """With a phase that rises with the derivative of the projected delta."""
    if (phase := signals.phase) is None:
        return signals
    sign = findings.recipe.phase_sign or _found_sign(signals, findings)
    findings.fitted["phase_sign"] = sign
    if sign == "positive":
        return signals
    return replace(signals, phase=LazyArray(phase.shape, lambda box: -phase[box]))


def _found_sign(signals: Signals, findings: Findings) -> str:
    correlation = 0.0 if signals.attenuation is None else _correlation(signals)
    if abs(correlation) < CLEAR:
        findings.note("The data do not settle the phase's sign, so it was taken as positive. Check a known material.")
    elif correlation < 0:
        findings.note("The phase falls where the attenuation rises, so its sign was reversed.")
        findings.step("The sign of the differential phase was chosen so that delta rises with the attenuation.")
        return "negative"
    return "positive"


def _correlation(signals: Signals) -> float:
    """Of the phase and the attenuation's gradient, behind what absorbs more than its surroundings.

    That is nearly always denser too. What absorbs less may be either: in water, fat is lighter and PMMA denser.
    """
    bands = signals.sample
    attenuation = np.stack([band.attenuation.mean(axis=1) for band in bands])
    phase = np.stack([band.phase.mean(axis=1) for band in bands])
    if min(phase.shape[1:]) < 3:
        return 0.0
    noise = spread(np.diff(attenuation, axis=1)) / np.sqrt(2)
    attenuation, phase = (ndimage.gaussian_filter(values, SMOOTHING, axes=(1, 2)) for values in (attenuation, phase))
    # The brighter edge of the detector stands for the surroundings, unless the sample covers that too.
    surroundings = np.minimum(attenuation[..., :1], attenuation[..., -1:])
    behind = attenuation - surroundings > SIGMAS * noise
    gradient, phase = np.gradient(attenuation, axis=2)[behind], phase[behind]
    # Roots keep the rim and a bone from outweighing the rest.
    gradient, phase = (np.sign(values) * np.sqrt(np.abs(values)) for values in (gradient, phase))
    return float(gradient @ phase / (np.linalg.norm(gradient) * np.linalg.norm(phase) + 1e-30))
