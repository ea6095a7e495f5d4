"""Truncation correction: continue a sample that is wider than the detector."""

from dataclasses import replace

import numpy as np

from ...data import Sinogram
from ..correction import Context, Corrected
from ..findings import Doubt

# An edge lies behind the sample if its line integral exceeds this share of the highest, and this value.
BEHIND_SHARE, BEHIND = 0.1, 0.01


def truncation(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    """The filter then sees a disc's chords beyond the edge, in place of a step that would brighten the rim."""
    if sinogram.contrast != "attenuation":
        return None
    overview, geometry = context.overview(sinogram), sinogram.geometry
    profile = overview.line_integrals(overview.pooled()).mean(axis=(0, 1), dtype=float)
    radii = np.abs(np.arange(geometry.columns) - geometry.axis_column)
    first, last = (_overhang(profile[::step], radii[::step]) for step in (1, -1))
    if not (first or last):
        return None
    wider = replace(sinogram, geometry=replace(geometry, overhang=(first, last)))
    far_side = first if radii[0] > radii[-1] else last
    if wider.geometry.offset_detector and not far_side:
        return None if geometry.offset_detector else Corrected(wider)
    note = "The sample is wider than the detector and was continued as a round one, so values are approximate."
    return Corrected(wider, note, doubts=[Doubt("a sample wider than the detector")])


def _overhang(profile: np.ndarray, radii: np.ndarray) -> float:
    """How many columns a round sample reaches past the first one, from its mean line integral in each."""
    if profile[:2].min() <= max(BEHIND_SHARE * profile.max(), BEHIND):
        return 0.0
    outer = max(3, len(profile) // 6)
    # A disc's squared chord falls in a straight line with the squared distance from its centre.
    slope, top = np.polyfit(radii[:outer] ** 2, profile[:outer] ** 2, 1)
    radius = np.sqrt(top / -slope) if slope < 0 < top else np.inf
    return float(np.clip(radius - radii[0], 1, len(profile) / 2))
