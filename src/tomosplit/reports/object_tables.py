"""Findings and masses as rows."""

from collections.abc import Sequence
from typing import Any

from ..analysis.composition.findings import Finding
from ..analysis.composition.masses import Content
from ..data import Volume
from ..io.text.spreadsheets import Rows

FINDING_TITLES = (
    "element", "name", "x", "y", "z", "x_mm", "y_mm", "z_mm", "voxels", "volume_mm3", "significance",
    "concentration_mg_ml", "mass_ug", "mass_error_ug", "look_alikes", "left_out",
)  # fmt: skip


def _position(centre: Any, volume: Volume) -> dict[str, Any]:
    """In voxels from 0, and in mm from the rotation axis at the source's level."""
    mm = volume.placement.first_centre + centre * volume.placement.voxel if volume.voxel_mm else [None] * 3
    return dict(zip("xyz", centre[::-1].round(2))) | dict(zip(("x_mm", "y_mm", "z_mm"), mm[::-1]))


def finding_rows(findings: Sequence[Finding], volume: Volume) -> Rows:
    """One row for each finding, with the amounts of its own element."""
    rows = []
    for found in findings:
        held, own = found.content, found.content.elements.index(found.element)
        place = _position(found.position, volume).values()
        amounts = held.mg_per_ml[own], held.mass_ug[own], held.mass_error_ug[own]
        values = (found.element, held.name, *place, held.voxels, held.volume_mm3, round(found.significance, 1))
        rows.append(dict(zip(FINDING_TITLES, (*values, *amounts, " ".join(found.look_alikes), held.left_out))))
    return rows


def mass_rows(contents: Sequence[Content], volume: Volume) -> Rows:
    """One row for each ROI, with three columns for each element."""
    rows = []
    for held in contents:
        row = {"roi": held.name, **_position(held.centre, volume), "voxels": held.voxels, "volume_mm3": held.volume_mm3}
        for element, mg_per_ml, mass, error in zip(held.elements, held.mg_per_ml, held.mass_ug, held.mass_error_ug):
            row |= {f"{element}_mg_ml": mg_per_ml, f"{element}_mass_ug": mass, f"{element}_mass_error_ug": error}
        rows.append(row | {"left_out": held.left_out})
    return rows
