"""Check that the angles cover every direction, and that the data bear them out."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from ...data import Geometry, Sinogram
from ...data.geometry import wedges
from ...errors import InputError
from ...reconstruction.weights import LEAST_SPAN_DEG
from ..findings import Doubt, Findings
from ..overview import Overview
from .axis import symmetry

# Shares of the change with angle that opposite rays fail to repeat. From the first, other angles are tried. From the
# second the result is marked even if none fits, which scatter, beam hardening and a cone's slant do not reach.
SUSPECT, CONTRADICTED = 0.03, 0.25
# Total rotations to try, in degrees. The match between opposite rays is some degrees wide.
ROTATIONS_DEG = (*range(180, 400, 6), 540, 720)
# The check bins the detector to about this many columns.
COLUMNS = 64


def check_wedges(geometry: Geometry, findings: Findings) -> None:
    """A line is missing if neither its own view nor the opposite one was taken."""
    missing = 0.0
    # The edges of a fan look in other directions than its middle, and an offset detector sees each line only once.
    for fan_deg in {0.0, *np.rad2deg(geometry.fan_angles[[0, -1]])}:
        opposite = geometry.angles_deg + 180 - 2 * fan_deg
        gaps = wedges(np.concatenate([geometry.angles_deg, opposite]), 360)
        widths = np.diff(gaps).ravel()
        missing = max(missing, float(widths[widths >= 4 * geometry.step_deg].sum()) / 2)
    if abs(geometry.axis_offset or 0) > geometry.columns / 5 and geometry.overhang != (0, 0):
        missing = max(missing, 360 - geometry.span_deg)
    if missing > 5:
        findings.note(
            f"The views leave a wedge of {missing:.0f} degrees uncovered, so shapes and values are distorted."
        )
        findings.doubts.append(Doubt("a missing wedge of angles"))


def check_angles(sinogram: Sinogram, overview: Overview, findings: Findings) -> bool:
    """Whether opposite views match. Angles are refused if another total rotation explains the data far better."""
    if sinogram.geometry.columns < 16 or len(sinogram.geometry) < 16:
        return True
    line, geometry = _summed_over_rows(sinogram.geometry, overview)
    stated = symmetry(line, geometry, sinogram.differential).contradiction(geometry.axis_offset or 0.0)
    if stated < SUSPECT:
        return True
    total = np.ptp(sinogram.geometry.angles_deg) + sinogram.geometry.step_deg

    def judged(rotation: float) -> tuple[float, float]:
        """The contradiction and the plain misfit, at the best axis for this total rotation."""
        scaled = replace(geometry, angles_deg=geometry.angles_deg * rotation / total)
        if scaled.span_deg < LEAST_SPAN_DEG:
            return np.inf, np.inf
        views = symmetry(line, scaled, sinogram.differential)
        offset = views.best_offset()
        return views.contradiction(offset), views.misfit(offset)[0]

    start = min(ROTATIONS_DEG, key=lambda rotation: sum(judged(rotation)))
    bounds = max(start - 6, 176), start + 6
    rotation = optimize.minimize_scalar(lambda x: sum(judged(x)), bounds=bounds, options={"xatol": 0.3}).x
    (best, best_misfit), (own, own_misfit) = judged(rotation), judged(total)
    # Less than a full turn has few opposite rays, which can match by chance.
    doubted = own > (SUSPECT if rotation > 330 else CONTRADICTED)
    if doubted and best < min(own / 5, SUSPECT) and best_misfit < own_misfit / 2 and abs(rotation / total - 1) > 0.01:
        raise InputError(
            f"The angles say that the sample turned by {total:.0f} degrees, but its views fit about {rotation:.0f}. "
            "Correct the angles, or switch the checks off to keep them."
        )
    if stated < CONTRADICTED:
        return True
    findings.note("Opposite views do not match: the angles or their order are wrong, or the sample moved.")
    findings.doubts.append(Doubt("angles that the data contradict"))
    return False


def _summed_over_rows(geometry: Geometry, overview: Overview) -> tuple[np.ndarray, Geometry]:
    """One coarse (1, view, column) sinogram and its geometry. A smooth sum over rows hardly feels a cone's slant."""
    lines = overview.line_integrals(overview.thumbnail, 1 / len(overview.thumbnail))
    size = max(1, lines.shape[2] // COLUMNS)
    columns, pixels = lines.shape[2] // size, size * overview.bins[1]
    window = np.hanning(lines.shape[1] + 2)[1:-1]
    line = np.einsum("r,vrc->vc", window / window.sum(), lines[..., : columns * size])
    line = line.reshape(1, len(line), columns, size).mean(axis=3)
    offset = np.clip((geometry.axis_column + 0.5) / pixels - columns / 2, 1 - columns / 2, columns / 2 - 1)
    distances = geometry.source_axis_mm, geometry.axis_detector_mm
    pixel_mm = geometry.pixel_mm and geometry.pixel_mm * pixels
    # A beam that drifts says nothing about the angles.
    return line - line.mean(axis=2, keepdims=True), Geometry(
        overview.thumbnail_deg, 1, columns, pixel_mm, *distances, offset
    )
