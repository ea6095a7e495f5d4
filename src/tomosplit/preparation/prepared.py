"""From a scan to sinograms that are ready to reconstruct."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import Geometry, Grid, Mark, Scan, Sinogram
from ..errors import InputError
from ..execution.progress import Progress, Update
from ..execution.workspace import Workspace
from ..physics.calibration import Calibration
from ..physics.counters import MeasuredResponse
from ..recipe import Recipe
from ..reconstruction.weights import check_coverage
from .alignment.axis import find_axis
from .alignment.settling import settled_geometry
from .correction import Context, corrected
from .corrections.registry import AFTER_AXIS, BEFORE_AXIS, ON_FRAMES
from .findings import Findings
from .grating.continuation import with_continued_phase
from .grating.sinograms import GratingChain, grating_chain
from .marking import marks
from .noise import sample_rows
from .saturation import screened
from .selection import binned, cropped
from .spectral import attenuation_sinogram
from .unpacking import unpacked


@dataclass(frozen=True, eq=False)
class Prepared:
    """`scan` is the part of the `recorded` one that is used. `recipe` was asked for, and `fitted` found.

    `marks` hold for any result, and `marks_until_fitted` for those that take the logarithm of each channel's counts.
    """

    recorded: Scan
    scan: Scan
    sinograms: Mapping[str, Sinogram]
    grid: Grid
    recipe: Recipe
    fitted: Mapping[str, Any]
    notes: tuple[str, ...]
    steps: tuple[str, ...]
    marks: tuple[Mark, ...]
    marks_until_fitted: tuple[Mark, ...]
    grating: GratingChain | None


def prepared(
    recorded: Scan,
    recipe: Recipe,
    progress: Progress,
    workspace: Workspace,
    given: Calibration | MeasuredResponse | None = None,
) -> Prepared:
    """Correct a scan, take its line integrals, and settle its geometry. The sinograms stay lazy."""
    progress(Update("Checking the scan", 0))
    findings, scan = Findings(recipe), cropped(recorded, recipe)
    check_coverage(scan.geometry)
    scan = unpacked(scan, workspace, progress)
    _check_not_empty(scan)
    scan = screened(scan, findings)
    scan = corrected(scan, ON_FRAMES, Context(scan, findings, progress, workspace))
    scan = binned(scan, recipe)
    scan.geometry.grid(recipe.size, recipe.voxel_size_mm)  # refuses an impossible grid before the work

    context = Context(scan, findings, progress, workspace, given)
    grating = grating_chain(context) if scan.is_grating else None
    if grating:
        sinograms = grating.sinograms
    else:
        sinograms = {"attenuation": corrected(attenuation_sinogram(scan, findings), BEFORE_AXIS, context)}
    progress(Update("Finding the axis", 0))
    sinograms = _aligned(sinograms, find_axis(next(iter(sinograms.values())), findings))
    sinograms = {contrast: corrected(own, AFTER_AXIS, context) for contrast, own in sinograms.items()}
    geometry = settled_geometry(next(iter(sinograms.values())), context)
    sinograms = with_continued_phase(_aligned(sinograms, geometry))

    grid = geometry.grid(recipe.size, recipe.voxel_size_mm)
    lasting, until_fitted = (
        tuple(marks([doubt for doubt in findings.doubts if doubt.until_fitted == kind], sinograms, grid, context))
        for kind in (False, True)
    )
    fitted, notes = findings.fitted | scan.equipment.record() | {"size": grid.size}, scan.notes + tuple(findings.notes)
    return Prepared(
        recorded, scan, sinograms, grid, recipe, fitted, notes, tuple(findings.steps), lasting, until_fitted, grating
    )


def _check_not_empty(scan: Scan) -> None:
    rows = sample_rows(scan.geometry.rows, 1) + sample_rows(scan.geometry.rows, 16)
    if not any(np.nan_to_num(scan.data[:, :, row]).any() for row in rows):
        raise InputError("The scan holds only zeros or NaN. Check that the right file and dataset were chosen.")


def _aligned(sinograms: Mapping[str, Sinogram], geometry: Geometry) -> dict[str, Sinogram]:
    return {contrast: replace(own, geometry=geometry) for contrast, own in sinograms.items()}
