"""Plain verdicts on whether to trust a result."""

import numpy as np

from ..data import Result
from ..data.contrasts import contrast_title
from .measuring import Measurement

# Beyond this many standard errors, a shift is not noise.
CLEAR = 3.0


def roi_verdict(found: Measurement) -> str:
    """Whether denoising kept an ROI's mean within the plain reconstruction's uncertainty."""
    deviation = found.deviation
    if not found.voxels or deviation is None or found.plain is None or found.error is None:
        return "" if found.voxels else "The ROI is empty."
    outside, overall = float(np.mean(np.abs(deviation) > 1.96)), float(deviation.sum() / np.sqrt(len(deviation)))
    if abs(overall) < CLEAR and (len(deviation) < 20 or outside < 0.2):
        return "The mean agrees with FBP's."
    weights = 1 / (found.error + 1e-300)
    shift = weights @ (found.values.mean - found.plain.mean) / (abs(weights @ found.plain.mean) + 1e-300)
    return f"The mean differs from FBP's by {shift:+.1%}, beyond its 95% interval in {outside:.0%} of channels."


def gain_verdict(result: Result) -> str:
    """The run's own estimate of what it gained in the median channel. It is empty for methods that make none."""
    gains = [
        f"{np.median(found['gain_db']):.0f} dB" + f" in {contrast_title(contrast)}" * (len(result.diagnostics) > 1)
        for contrast, found in result.diagnostics.items()
        if "gain_db" in found
    ]
    return f"Estimated drop in noise, not counting blur: {', '.join(gains)}." * bool(gains)
