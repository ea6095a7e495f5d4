"""The one place where steps are chained. The dock, the command and Python all call it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .analysis.derived import check_bath, with_derived
from .data import Grid, Result, Scan, Sinogram, Volume
from .data.arrays import item
from .denoising.splits import split_views
from .errors import InputError
from .execution.progress import Progress, Update, silent
from .execution.workspace import Workspace, slabs
from .preparation.alignment.axis import align
from .preparation.corrections.corrector import Corrector
from .preparation.findings import Findings
from .preparation.grating.sinograms import grating_sinograms
from .preparation.noise import sample_rows
from .preparation.selection import select
from .preparation.spectral import attenuation_sinogram
from .preparation.unpacking import unpacked
from .recipe import Recipe
from .reconstruction import Reconstructor
from .reconstruction.engines.choice import choose_engine, refusals
from .reconstruction.weights import check_coverage


@dataclass(frozen=True, eq=False)
class Prepared:
    """A scan ready to reconstruct. The recipe has the axis, the direction and the grid filled in."""

    scan: Scan
    sinograms: Mapping[str, Sinogram]
    grid: Grid
    recipe: Recipe
    notes: tuple[str, ...]


def prepare(
    scan: Scan, recipe: Recipe | None = None, progress: Progress = silent, workspace: Workspace | None = None
) -> Prepared:
    """Correct a scan, take its line integrals, and settle its geometry. The sinograms stay lazy."""
    recipe = recipe or Recipe()
    scan, findings = select(scan, recipe), Findings(recipe)
    progress(Update("Checking the scan", 0))
    check_bath(scan, recipe)
    check_coverage(scan.geometry)
    grid = scan.geometry.grid(recipe.size, recipe.voxel_size_mm)
    scan = unpacked(scan, workspace or Workspace(), progress)
    if not any(np.nan_to_num(scan.data[:, :, row]).any() for row in _rows_middle_first(scan.geometry.rows)):
        raise InputError("The scan holds only zeros or NaN. Check that the right file and dataset were chosen.")
    if scan.is_grating:
        sinograms = grating_sinograms(scan, findings)
    else:
        sinograms = {"attenuation": attenuation_sinogram(scan, findings)}

    correctors = {contrast: Corrector(sinogram, findings, progress) for contrast, sinogram in sinograms.items()}
    mended = [corrector.mend(scan.flat is not None) for corrector in correctors.values()]

    progress(Update("Finding the axis", 0))
    given = scan.geometry.axis_offset if recipe.axis_offset is None else recipe.axis_offset
    offset, reverse = align(mended[0], given, recipe.reverse_rotation)
    geometry = replace(scan.geometry, axis_offset=offset, angles_deg=scan.geometry.angles_deg * (-1 if reverse else 1))
    if given is None:
        findings.note(f"The axis was found at column {geometry.axis_column:.2f} (offset {offset:+.2f}).")
    elif given != scan.geometry.axis_offset and abs((own := align(mended[0], None, reverse)[0]) - given) > 1:
        findings.note(f"The axis offset is set to {given:+.2f}, but the data show {own:+.2f}. Is it another scan's?")
    if reverse and recipe.reverse_rotation is None:
        findings.note("The data show the opposite direction of rotation, so the angles were negated.")
    if geometry.span_deg < 179 + np.rad2deg(np.ptp(geometry.fan_angles)):
        findings.note(
            "The views cover less than half a turn plus the fan angle, so values off the axis are incomplete."
        )
    sinograms = {contrast: corrector.finish(geometry) for contrast, corrector in correctors.items()}
    recipe = recipe.changed(axis_offset=offset, reverse_rotation=reverse, size=grid.size, **findings.chosen)
    return Prepared(scan, sinograms, grid, recipe, scan.notes + tuple(findings.notes))


def _rows_middle_first(rows: int) -> list[int]:
    return sample_rows(rows, 1) + sample_rows(rows, 16)


def reconstruct(
    scan: Scan,
    recipe: Recipe | None = None,
    progress: Progress = silent,
    workspace: Workspace | None = None,
    **settings: Any,
) -> Result:
    """Corrections and FBP or FDK. Keywords are `Recipe` settings, such as `size=256` or `corrections=False`."""
    prepared = prepare(scan, (recipe or Recipe()).changed(**settings), progress, workspace)
    return with_derived(_reconstruct(prepared, workspace or Workspace(), progress, halves=False), scan)


def denoise(
    scan: Scan,
    recipe: Recipe | None = None,
    progress: Progress = silent,
    workspace: Workspace | None = None,
    reference: Mapping[str, Volume] | None = None,
    **settings: Any,
) -> Result:
    """Reconstruct and denoise. Keywords are `Recipe` settings, such as `preset="quick"` or `seed=1`.

    Given a high-dose `reference` on the same grid, the published networks keep the weights that come closest to it.
    """
    progress(Update("Starting", 0))
    from .denoising.devices import torch_device
    from .denoising.job import Job
    from .denoising.methods.registry import METHODS
    from .denoising.networks.model import load_models, refuse, to_bytes

    recipe, workspace = (recipe or Recipe()).changed(**settings), workspace or Workspace()
    _check_method(scan, recipe)
    torch_device(recipe.device)
    saved = load_models(recipe.model) if recipe.model else {}
    prepared = treated = prepare(
        scan, recipe.changed(patch=None) if recipe.method == "ppr" else recipe, progress, workspace
    )
    if recipe.method == "ppr":
        treated = prepare(scan, prepared.recipe.changed(patch=recipe.patch or 3), progress, workspace)
    if saved and (lacking := set(prepared.sinograms) - set(saved)):
        refuse(f"it has no network for {' or '.join(sorted(lacking))}")
    result = _reconstruct(prepared, workspace, progress, halves=True)

    outcomes, settled = {}, treated.recipe
    stopped: tuple[str, ...] = ()
    for contrast, sinogram in treated.sinograms.items():
        plain, target = result.plain[contrast], (reference or {}).get(contrast)
        if target is not None and target.shape != plain.shape:
            raise InputError(f"The reference has shape {target.shape} and the result {plain.shape}. Use the same grid.")
        job = Job(
            sinogram,
            plain,
            np.array(result.diagnostics[contrast]["noise"]),
            reconstructor(prepared, sinogram),
            settled,
            progress,
            workspace.within(contrast),
            len(prepared.sinograms),
            saved.get(contrast),
            target,
        )
        outcomes[contrast] = METHODS[recipe.method](job)
        if (history := outcomes[contrast].diagnostics.get("history")) and history["stopped"] and not stopped:
            # The other contrasts get as much training as the user had patience for.
            settled = settled.changed(steps=history["steps"][-1], epochs=None)
            stopped = (f"Training was stopped after {settled.steps} steps, so the recipe will not replay this run.",)

    chosen = {name: value for outcome in reversed(outcomes.values()) for name, value in outcome.chosen.items()}
    models = {contrast: outcome.model for contrast, outcome in outcomes.items() if outcome.model}
    result = replace(
        result,
        denoised={contrast: replace(result.plain[contrast], data=found.data) for contrast, found in outcomes.items()},
        diagnostics={name: {**result.diagnostics[name], **found.diagnostics} for name, found in outcomes.items()},
        recipe=treated.recipe.changed(**chosen),
        model=to_bytes(models) if models else None,
        notes=result.notes + stopped + tuple(note for outcome in outcomes.values() for note in outcome.notes),
    )
    return with_derived(result, scan)


def _check_method(scan: Scan, recipe: Recipe) -> None:
    split_views(scan.geometry, max(recipe.splits or 2, recipe.phase_splits or 2))
    if recipe.method == "ppr" and not scan.stepping:
        raise InputError("The method ppr needs a grating scan's phase steps. Choose another method.")
    if recipe.model and recipe.method not in ("auto", "n2i"):
        raise InputError(f"Saved models belong to the methods auto and n2i, not {recipe.method}. Leave the model out.")


def reconstructor(prepared: Prepared, sinogram: Sinogram) -> Reconstructor:
    recipe = prepared.recipe
    engine = choose_engine(recipe.device, not sinogram.differential or sinogram.geometry.beam == "parallel")
    return Reconstructor(prepared.grid, recipe.filter, recipe.cutoff, engine=engine)


def _reconstruct(prepared: Prepared, workspace: Workspace, progress: Progress, halves: bool) -> Result:
    """Every channel, slab by slab. With `halves`, also the difference of two halves of the views, and its size."""
    plain, difference, diagnostics = {}, {}, {}
    for contrast, sinogram in prepared.sinograms.items():
        run = reconstructor(prepared, sinogram)
        views = split_views(sinogram.geometry, 2) if halves else [np.arange(len(sinogram.geometry))]
        shape = (len(views), len(sinogram.values), *prepared.grid.shape)
        parts = slabs(shape[1:], 16 if sinogram.geometry.beam == "cone" else 1)
        compute = partial(_mean_and_difference, run, sinogram, views)
        arrays = workspace.within(contrast).fill("plain", shape, parts, compute, "Reconstructing", progress)
        channels = replace(sinogram.channels, open_beam=sinogram.open_beam())
        source_offset = sinogram.geometry.source_offset / sinogram.geometry.zoom(prepared.grid)
        plain[contrast] = Volume(
            item(arrays, 0),
            channels,
            prepared.grid.voxel_mm,
            sinogram.unit,
            source_offset,
            prepared.recipe.pixel_binning,
        )
        diagnostics[contrast] = {"engine": run.engine.name}
        if halves:
            difference[contrast] = replace(plain[contrast], data=item(arrays, 1))
            power = [np.mean(arrays[1, :, z] ** 2, axis=(1, 2)) for z in sample_rows(shape[2], 16)]
            diagnostics[contrast]["noise"] = np.sqrt(np.mean(power, axis=0, dtype=float)).tolist()
    scan, notes = prepared.scan, (*prepared.notes, *refusals(prepared.recipe.device))
    return Result(
        plain, prepared.recipe, {}, difference, diagnostics, None, scan.name, scan.sources, notes, scan.description
    )


def _mean_and_difference(
    run: Reconstructor, sinogram: Sinogram, views: list[np.ndarray], slab: slice, progress: Progress
) -> np.ndarray:
    volumes = run.splits(sinogram, views, slab, progress)
    for half in volumes[1:]:
        half -= volumes[0]
        half /= 2
        volumes[0] += half
    return volumes
