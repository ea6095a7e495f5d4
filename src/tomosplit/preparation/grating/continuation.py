"""The differential phase of a sample that is wider than the detector.

The phase holds only the slope of the projected delta, and most of the rise lies at the rim that was not seen. The
attenuation tells how much of the sample an edge column looks through, and so how much rose beyond it.
"""

from dataclasses import replace

import numpy as np

from ...data import LazyArray, Sinogram
from ...data.arrays import Box
from ...reconstruction.filters import continuation
from ..noise import read_rows

# The column, from the edge, whose attenuation is used. Those before it may hold a rim that lost its phase.
INSET = 3


def with_continued_phase(sinograms: dict[str, Sinogram]) -> dict[str, Sinogram]:
    """The filter continues an edge column as a disc. That column gets the value for which the rise comes out right."""
    attenuation, delta = sinograms.get("attenuation"), sinograms.get("delta")
    if attenuation is None or delta is None or delta.geometry.columns < 12 * INSET:
        return sinograms
    beyond = {side: weights.sum() for side in (-1, 1) if len(weights := continuation(delta.geometry, side, True))}
    if not beyond or (ratio := _bulk_ratio(attenuation, delta, list(beyond))) <= 0:
        return sinograms

    def read(box: Box) -> np.ndarray:
        slopes, line_integrals = np.array(delta.values[box[:3]]), attenuation.values[box[:3]]
        for side, total in beyond.items():
            inwards = slopes[..., ::-side]
            projected = -side * ratio * line_integrals[..., ::-side][..., INSET]
            seen = inwards[..., 1:INSET].sum(axis=-1) + inwards[..., INSET] / 2
            inwards[..., 0] = (projected - seen) / (1 + total)
        return slopes[..., box[3]]

    return sinograms | {"delta": replace(delta, values=LazyArray(delta.values.shape, read))}


def _bulk_ratio(attenuation: Sinogram, delta: Sinogram, sides: list[int]) -> float:
    """The sum of the slopes for each unit by which the line integral rises, in the outer sixth of the detector."""
    line_integrals, slopes = (read_rows(own.values, 8).mean(axis=(0, 1, 2)) for own in (attenuation, delta))
    outer, product, power = slice(INSET, INSET + len(slopes) // 6), 0.0, 0.0
    for side in sides:
        own, rise = -side * slopes[::-side][outer], line_integrals[::-side][outer]
        projected, rise = np.cumsum(own) - own / 2, rise - rise.mean()
        product, power = product + projected @ rise, power + rise @ rise
    return float(product / power) if power else 0.0
