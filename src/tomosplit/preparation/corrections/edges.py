"""What the detector's two edges show: the beam's drift where they are free, and a wide sample where they are not."""

import numpy as np

from ...data import Array, Geometry
from ..noise import sample_rows

# Edges that are darker than this on average lie behind something, such as a bath.
OPEN = 0.9
LEAST_DRIFT = 1e-3


def beam_levels(transmission: Array, weights: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, bool] | None:
    """Each view's beam intensity, and whether it drifts. It is None unless all four strips at the edges agree."""
    width = max(1, geometry.columns // 40)
    lines = np.mean(
        [np.tensordot(weights, transmission[:, :, row], 1) for row in sample_rows(geometry.rows, 8)], axis=0
    )
    strips = (
        np.concatenate([lines[:, : 2 * width], lines[:, -2 * width :]], axis=1).reshape(len(lines), 4, -1).mean(axis=2)
    )
    level = strips.mean(axis=1)
    if not level.min() > 0.2:
        return None
    own = strips.mean(axis=0)
    if level.mean() < OPEN or np.ptp(own) > abs(level.mean() - 1) / 2:
        level, strips = level / level.mean(), strips / own
    drift = np.sqrt(np.mean((level - 1) ** 2))
    disagreement = np.sqrt(np.var(strips, axis=1, ddof=1).mean())
    return level.astype(np.float32), bool(drift > max(2 * disagreement, LEAST_DRIFT))


def overhang(profile: np.ndarray, geometry: Geometry) -> tuple[float, float]:
    """How many columns the sample reaches past each edge, if it is round, from its mean line integral per column."""
    found, outer = [], max(3, geometry.columns // 6)
    distances = np.abs(np.arange(geometry.columns) - geometry.axis_column)
    for step in (1, -1):
        values, radii = profile[::step][:outer], distances[::step][:outer]
        if values[:2].min() <= max(0.1 * profile.max(), 0.01):
            found.append(0.0)
            continue
        # A disc's squared chord falls in a straight line with the squared distance from its centre.
        slope, top = np.polyfit(radii**2, values**2, 1)
        radius = np.sqrt(top / -slope) if slope < 0 < top else np.inf
        found.append(float(np.clip(radius - radii[0], 1, geometry.columns / 2)))
    return found[0], found[1]
