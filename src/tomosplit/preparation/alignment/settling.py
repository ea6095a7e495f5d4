"""Finish the geometry of a corrected sinogram: roll, tilt, and the checks on its angles."""

from dataclasses import replace

from ...data import Geometry, Sinogram
from ..correction import Context
from .angles import check_angles, check_wedges
from .tilt import Tilt, find_tilt


def settled_geometry(sinogram: Sinogram, context: Context) -> Geometry:
    """It comes after the corrections, since rings and truncation would pass for a roll."""
    findings, recipe, geometry = context.findings, context.findings.recipe, sinogram.geometry
    found = Tilt(geometry.axis_offset or 0.0, 0.0, 0.0)
    if recipe.corrections and recipe.roll_deg is None:
        found = find_tilt(sinogram, context.overview(sinogram))
    elif recipe.corrections and recipe.tilt_deg is None:
        found = found._replace(tilt_deg=find_tilt(sinogram, context.overview(sinogram)).tilt_deg)
    geometry = replace(
        geometry,
        axis_offset=found.axis_offset if recipe.axis_offset is None else recipe.axis_offset,
        roll_deg=found.roll_deg if recipe.roll_deg is None else recipe.roll_deg,
        tilt_deg=found.tilt_deg if recipe.tilt_deg is None else recipe.tilt_deg,
    )
    if geometry.rows == 1:
        geometry = replace(geometry, roll_deg=0.0, tilt_deg=0.0)
    findings.fitted |= {name: getattr(geometry, name) for name in Tilt._fields}

    check_wedges(geometry, findings)
    consistent = not findings.allows("checks") or check_angles(
        replace(sinogram, geometry=geometry), context.overview(sinogram), findings
    )
    if findings.fitted.pop("axis_found", False):
        verb = "found" if consistent else "only guessed"
        findings.note(f"The axis was {verb} at column {geometry.axis_column:.2f} (offset {geometry.axis_offset:+.2f}).")
    for what, degrees in (("detector roll", geometry.roll_deg), ("tilt of the axis", geometry.tilt_deg)):
        if degrees:
            findings.step(sentence := f"A {what} of {degrees:.2f} degrees was corrected.")
            findings.note(sentence)
    return geometry
