"""How much each ray counts, so that every line through the sample counts once."""

import numpy as np

from ..data import Geometry
from ..data.geometry import OFFSET_DETECTOR
from ..errors import InputError

# A few degrees short of a half turn give streaks. Far fewer give no usable value, and are most often a wrong unit.
LEAST_SPAN_DEG = 170


def check_coverage(geometry: Geometry) -> None:
    if geometry.span_deg < LEAST_SPAN_DEG:
        raise InputError(
            f"The {len(geometry)} views cover {geometry.span_deg:.3g} degrees, and reconstruction needs half a turn. "
            "Check that the angles are complete and in the unit stated."
        )


def opposite_angles(geometry: Geometry) -> np.ndarray:
    """(view, column): the angle in degrees at which each ray is measured again, in the mirrored column."""
    return geometry.angles_deg[:, None] + 180 - 2 * np.rad2deg(geometry.fan_angles)


def arc_start(geometry: Geometry) -> float:
    """The angle in degrees that follows the widest gap between views."""
    turn = np.sort(geometry.angles_deg % 360)
    return float(turn[np.argmax(np.diff(turn, prepend=turn[-1] - 360))])


def redundancy_weights(geometry: Geometry) -> np.ndarray:
    """(view, column): the angle in radians that a ray stands for, times its weight in a line that is measured twice.

    That weight is c(ray) / (c(ray) + c(opposite ray)), for a window c that falls smoothly to zero at the ends of each
    scanned arc and at the edge of an offset detector (Noo et al. 2002, doi:10.1088/0031-9155/47/14/311).
    """
    check_coverage(geometry)
    angles, gaps = geometry.angles_deg, geometry.gaps_deg
    if len(gaps) and geometry.beam == "parallel":
        return np.repeat(_intervals(angles, 180)[:, None], geometry.columns, axis=1)
    own, opposite = _detector_windows(geometry)
    own = own * _arc_window(angles, geometry)[:, None]
    opposite = opposite * _arc_window(opposite_angles(geometry), geometry)
    # Each gap is closed up to one step, so that the views beside it stand for no more than the others.
    closed_up = angles % 360
    for start, end in gaps:
        closed_up = closed_up - (end - start - geometry.step_deg) * (angles % 360 > start + 1e-3)
    return _intervals(closed_up, geometry.span_deg)[:, None] * own / (own + opposite)


def cosine_weights(geometry: Geometry, rows: slice, differential: bool) -> np.ndarray:
    """(row, column): each ray's cosine to the central ray, with one more in-plane cosine for differential data."""
    heights = (np.arange(geometry.rows)[rows, None] - geometry.source_row) * geometry.convergence
    cosine = 1 / np.sqrt(1 + np.tan(geometry.fan_angles) ** 2 + heights**2)
    return cosine * np.cos(geometry.fan_angles) if differential else cosine


def _arc_window(angles_deg: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Zero in the gaps between the scanned arcs, and one well away from them."""
    window, half_step = np.ones(angles_deg.shape), geometry.step_deg / 2
    # A longer taper streaks less, but only the views beyond a half turn can be given up to it.
    taper = np.clip(geometry.span_deg - 180, 10, 40)
    for start, end in geometry.gaps_deg:
        after = (angles_deg - end + half_step) % 360
        arc = 360 - (end - start) + 2 * half_step
        window *= _smooth_step(after / taper) * _smooth_step((arc - after) / taper)
    return window


def _intervals(angles_deg: np.ndarray, period: float) -> np.ndarray:
    """The radians of a circle of `period` degrees that lie nearest each angle. Repeated angles share theirs."""
    folded = (angles_deg + 1e-3) % period
    order = np.argsort(folded)
    group = np.cumsum(np.diff(folded[order], prepend=-np.inf) > 0.1 * period / len(folded)) - 1
    sizes = np.bincount(group)
    centres = np.bincount(group, folded[order]) / sizes
    gaps = np.diff(centres, append=centres[0] + period)
    widths = np.empty(len(folded))
    widths[order] = ((gaps + np.roll(gaps, 1)) / 2 / sizes)[group]
    return np.deg2rad(widths)


def _detector_windows(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """A window that falls to zero at the detector's edge nearer the axis, at each column and at its mirror image."""
    offset = geometry.axis_offset or 0.0
    if abs(offset) < OFFSET_DETECTOR * geometry.columns and not geometry.offset_detector:
        return np.ones(geometry.columns), np.ones(geometry.columns)
    overlap = geometry.columns / 2 - abs(offset)
    towards_edge = (np.arange(geometry.columns) - geometry.axis_column) * np.sign(offset)
    taper = min(overlap, 0.1 * geometry.columns)
    return _smooth_step((overlap - towards_edge) / taper), _smooth_step((overlap + towards_edge) / taper)


def _smooth_step(x: np.ndarray) -> np.ndarray:
    return np.sin(np.pi / 2 * np.clip(x, 0, 1)) ** 2
