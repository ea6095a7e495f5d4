"""Plain verdicts on whether to trust a result."""

import numpy as np
import scipy

from ..data import Result
from ..data.contrasts import contrast_title
from .measuring import Measurement

# How often noise alone may make an ROI's spectrum differ. Lower needs a larger change before it says so.
FALSE_ALARMS = 0.003
# The standard errors are themselves estimates, and can be too small by this factor in all channels at once.
ERROR_DOUBT = 1.2


def roi_verdict(found: Measurement) -> str:
    """Whether denoising kept an ROI's spectrum, in level and in shape, within the FBP's uncertainty."""
    if not found.voxels:
        return "The ROI is empty."
    if found.deviation is None or found.plain is None or found.error is None:
        return ""
    judged = np.flatnonzero(found.reliable & np.isfinite(found.deviation) & (found.error > 0))
    if not len(judged):
        return "No reliable channel is left to check against FBP."
    deviation, faults = found.deviation[judged], []
    if abs(deviation.sum()) / np.sqrt(len(judged)) > _bar(1):
        weights, plain = 1 / found.error[judged], found.plain.mean[judged]
        shift = weights @ (found.values.mean[judged] - plain) / (abs(weights @ plain) + 1e-300)
        faults.append(f"by {shift:+.1%} overall")
    if len(judged) > 1:
        faults += _shape_faults(found, judged, deviation - deviation.mean())
    subject = "The spectrum" if len(found.reliable) > 1 else "The mean"
    return f"{subject} differs from FBP's {', and '.join(faults)}." if faults else f"{subject} agrees with FBP's."


def _bar(tests: int) -> float:
    """The standard errors that the largest of so many two-sided tests must pass (Bonferroni)."""
    return float(-scipy.special.ndtri(FALSE_ALARMS / (2 * tests)))


def _shape_faults(found: Measurement, judged: np.ndarray, deviation: np.ndarray) -> list[str]:
    """Look for a step, a stretch of channels that moved together, and scatter. `deviation` has a mean of 0."""
    channels, count = found.channels, len(deviation)
    energies, steps = channels.positions[judged], _step_scores(deviation)
    # An edge says where to look, so the bar there is lower than for a search of the whole spectrum.
    for edge in (*found.plain_edges, *found.edges):
        boundary = np.argmin(np.abs((energies[1:] + energies[:-1]) / 2 - edge.energy_kev))
        scores = steps[:, boundary] * np.sign(energies[-1] - energies[0])
        if np.abs(scores).max() > _bar(len(scores)):
            change = "grew" if scores[np.argmax(np.abs(scores))] > 0 else "shrank"
            return [f"in shape: the edge at {edge.energy_kev:.1f} keV {change}"]
    for scores in (steps, _stretch_scores(deviation)):
        if np.abs(scores).max() > _bar(scores.size):
            place = np.argmax(np.abs(scores).max(axis=0))
            return [f"in shape, most near {channels.labels[judged[place]]}"]
    scatters = deviation @ deviation > scipy.special.chdtri(count - 1, FALSE_ALARMS) * ERROR_DOUBT**2
    return ["in shape, throughout"] if scatters else []


def _window_sums(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the number of the values in each window, cut to the ends."""
    starts, stops = starts.clip(0, len(values)), stops.clip(0, len(values))
    running = np.concatenate([[0], np.cumsum(values)])
    return running[stops] - running[starts], stops - starts


def _widths(count: int) -> np.ndarray:
    """(width, 1): 1, 2, 4 and so on, up to half the channels."""
    return 2 ** np.arange(int(np.log2(count)))[:, None]


def _stretch_scores(deviation: np.ndarray) -> np.ndarray:
    """(width, channel): the mean of a window about each channel, in standard errors."""
    widths = _widths(len(deviation))
    starts = np.arange(len(deviation)) - widths // 2
    sums, counts = _window_sums(deviation, starts, starts + widths)
    return sums / np.sqrt(counts)


def _step_scores(deviation: np.ndarray) -> np.ndarray:
    """(width, boundary): the mean of a window after each boundary less that before it, in standard errors."""
    widths, boundaries = _widths(len(deviation)), np.arange(1, len(deviation))
    before, count_before = _window_sums(deviation, boundaries - widths, boundaries)
    after, count_after = _window_sums(deviation, boundaries, boundaries + widths)
    return (after / count_after - before / count_before) / np.sqrt(1 / count_after + 1 / count_before)


def missing_checks(result: Result) -> str:
    """What cannot be said of any ROI. It is empty if the result has its FBP."""
    return result.why_no("Standard errors, edge fits and the check on the means")


def gain_verdict(result: Result) -> str:
    """The run's own estimate of what it gained in the median channel. It is empty for methods that make none."""
    gains = [
        f"{np.median(found['gain_db']):.0f} dB" + f" in {contrast_title(contrast)}" * (len(result.diagnostics) > 1)
        for contrast, found in result.diagnostics.items()
        if "gain_db" in found
    ]
    return f"Estimated drop in error, blur included: {', '.join(gains)}." if gains else ""
