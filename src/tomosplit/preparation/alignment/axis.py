"""Settle the axis and the direction of rotation, and say so where the data do not."""

from dataclasses import replace

import numpy as np

from ...data import Geometry, Sinogram
from ...execution.compiled import in_parallel
from ...reconstruction.weights import check_coverage
from ..findings import Doubt, Findings
from .half_turn import HalfTurn
from .lines import central_rows, pooled_lines
from .opposites import OppositeRays, farthest_offset

# The file's direction stands unless the other one's misfit is smaller by this factor and by more than chance.
CLEARLY_BETTER = 0.95
# Above this misfit, opposite rays are hardly more alike than any two.
UNRELATED = 0.7
# An axis that is off by more than this many columns visibly doubles edges.
OFF_COLUMNS = 0.75


def symmetry(lines: np.ndarray, geometry: Geometry, differential: bool) -> OppositeRays | HalfTurn:
    """What (line, view, column) values say about the axis. Opposite differential views are mirrored and negated."""
    fan_deg = np.rad2deg(np.ptp(geometry.fan_angles))
    folded = np.ptp(geometry.angles_deg) > 200 and len(geometry.gaps_deg) > 1
    few_opposites = geometry.span_deg < (200 if geometry.beam == "parallel" else 184 - fan_deg / 2) and not folded
    return (HalfTurn if few_opposites else OppositeRays)(lines, geometry, -1 if differential else 1)


def find_axis(sinogram: Sinogram, findings: Findings) -> Geometry:
    """With the axis and the direction. What the user gave is kept, and what the file gave unless it is wrong."""
    recipe, geometry = findings.recipe, replace(sinogram.geometry, roll_deg=findings.recipe.roll_deg or 0.0)
    check_coverage(geometry)
    given = geometry.axis_offset if recipe.axis_offset is None else recipe.axis_offset
    replace(geometry, axis_offset=given)  # refuses an axis outside the detector
    undirected = recipe.reverse_rotation is None and geometry.beam != "parallel"
    directions = (False, True) if undirected else (bool(recipe.reverse_rotation),)
    turned = {
        negate: replace(geometry, angles_deg=geometry.angles_deg * (-1 if negate else 1)) for negate in directions
    }
    if given is not None and not undirected and not findings.allows("checks"):
        findings.fitted |= {"axis_offset": given, "reverse_rotation": directions[0]}
        return replace(turned[directions[0]], axis_offset=given)

    lines = pooled_lines(replace(sinogram, geometry=geometry), central_rows(sinogram))

    def tried(negate: bool) -> tuple[OppositeRays | HalfTurn, float]:
        own = symmetry(lines, turned[negate], sinogram.differential)
        return own, round(own.best_offset(), 3) if given is None else given

    views, offsets = (dict(zip(directions, found)) for found in zip(*in_parallel(tried, directions)))
    reverse = directions[0]
    if undirected:
        (kept, count), (negated, _) = in_parallel(lambda negate: views[negate].misfit(offsets[negate]), directions)
        if reverse := bool(
            negated < kept * min(CLEARLY_BETTER, 1 - 12 / np.sqrt(count)) and _matches(views[True], offsets[True])
        ):
            findings.note("The data show the opposite direction of rotation, so the angles were negated.")
    offset = offsets[reverse]
    if given is None:
        offset = _if_found(views[reverse], offset, geometry, findings)
    elif findings.allows("checks"):
        offset = _if_confirmed(views[reverse], given, geometry, findings)
    findings.fitted |= {"axis_offset": offset, "reverse_rotation": reverse}
    return replace(turned[reverse], axis_offset=offset)


def _matches(views: OppositeRays | HalfTurn, offset: float) -> bool:
    """The better of two directions may still be a bad match, and is then no reason to doubt the file."""
    return views.contradiction(offset) < 0.1


def _is_found(views: OppositeRays | HalfTurn, offset: float, columns: int) -> bool:
    """Whether the rays match at this axis, and clearly better than a little way to either side."""
    reach, misfit = farthest_offset(columns), views.misfit(offset)[0]
    beside = (np.clip(offset + side * max(2, columns / 16), -reach - 1, reach + 1) for side in (-1, 1))
    return misfit < UNRELATED and abs(offset) < reach - 0.25 and all(views.misfit(x)[0] > 1.1 * misfit for x in beside)


def _if_found(views: OppositeRays | HalfTurn, offset: float, geometry: Geometry, findings: Findings) -> float:
    if _is_found(views, offset, geometry.columns):
        findings.step("The rotation axis was located from the symmetry of opposing views.")
        findings.fitted["axis_found"] = True
        return offset
    findings.note("The data do not show where the axis is, so the detector's middle was assumed. Give the axis offset.")
    findings.doubts.append(Doubt("an unknown axis"))
    return 0.0


def _if_confirmed(views: OppositeRays | HalfTurn, given: float, geometry: Geometry, findings: Findings) -> float:
    misfit, *beside = (found[0] for found in in_parallel(views.misfit, given + OFF_COLUMNS * np.array([0, -1, 1])))
    reach = farthest_offset(geometry.columns)
    if abs(given) > reach or min(beside) > misfit:
        return given
    own = round(views.best_offset(), 3)
    clear = _is_found(views, own, geometry.columns) and views.misfit(own)[0] < 0.7 * misfit
    if not clear or abs(own - given) < OFF_COLUMNS:
        return given
    if findings.recipe.axis_offset is None:
        findings.note(f"The file's axis offset is {given:+.2f}, but the data show {own:+.2f}, which was used.")
        return _if_found(views, own, geometry, findings)
    findings.note(f"The axis offset is set to {given:+.2f}, but the data show {own:+.2f}. Is it another scan's?")
    findings.doubts.append(Doubt("an axis that the data contradict"))
    return given
