"""The one place where stages are chained. The dock, the command and Python all call it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .analysis.derived import check_bath, with_derived
from .data import Mark, Result, Scan, Sinogram, Volume
from .data.arrays import Box, item
from .denoising.job import Job, Outcome
from .denoising.methods import implementation
from .denoising.networks.model import load_models, refuse, to_bytes
from .denoising.splits import split_views
from .errors import InputError
from .execution.progress import Progress, Update, silent
from .execution.workspace import SLAB_VALUES, Workspace
from .methods import METHODS
from .preparation.noise import sample_rows
from .preparation.prepared import Prepared, prepared
from .preparation.uploading import uploaded
from .recipe import Recipe
from .reconstruction import Operator, fbp_cuts, fbp_of_splits
from .reconstruction.engines.choice import choose_engine, refusals, torch_device

__all__ = ["Prepared", "denoise", "operator", "prepare", "reconstruct"]


def prepare(
    scan: Scan, recipe: Recipe | None = None, progress: Progress = silent, workspace: Workspace | None = None
) -> Prepared:
    """Correct a scan, take its line integrals, and settle its geometry. The sinograms stay lazy."""
    recipe = recipe or Recipe()
    if not recipe.calibration:
        found = prepared(scan, recipe, progress, workspace or Workspace())
    else:
        from .io.text.calibrations import load_for_scan

        detector, kept = load_for_scan(Path(recipe.calibration), scan.channels)
        # Vials that were measured without a correction hold only without one.
        found = prepared(
            scan, recipe if detector else recipe.changed(response=False), progress, workspace or Workspace(), detector
        )
        found = replace(found, fitted={**found.fitted, **kept})
    check_bath(found.scan, found.recipe)
    return found


def reconstruct(
    scan: Scan,
    recipe: Recipe | None = None,
    progress: Progress = silent,
    workspace: Workspace | None = None,
    **settings: Any,
) -> Result:
    """Corrections and FBP or FDK. Keywords are `Recipe` settings, such as `size=256` or `corrections=False`."""
    found = prepare(scan, (recipe or Recipe()).changed(**settings), progress, workspace)
    return with_derived(_reconstruct(found, workspace or Workspace(), progress, halves=False), scan)


def denoise(
    scan: Scan,
    recipe: Recipe | None = None,
    progress: Progress = silent,
    workspace: Workspace | None = None,
    reference: Mapping[str, Volume] | None = None,
    first_look: bool = False,
    **settings: Any,
) -> Result:
    """Reconstruct and denoise. Keywords are `Recipe` settings, such as `preset="quick"` or `seed=1`.

    Given a high-dose `reference` on the same grid, the published networks keep the weights that come closest to it.
    With `first_look`, `progress` gets a rough preview of a large scan before the long stages.
    """
    progress(Update("Starting", 0))
    recipe, workspace = (recipe or Recipe()).changed(**settings), workspace or Workspace()
    _check(scan, recipe)
    saved = load_models(recipe.model) if recipe.model else {}
    # The FBP is the check on the method, so it gets none of the method's own settings.
    found = prepare(scan, recipe.without(METHODS[recipe.method].settings), progress, workspace)
    if saved and (lacking := set(found.sinograms) - set(saved)):
        refuse(f"it has no network for {' or '.join(sorted(lacking))}")
    for contrast in saved.keys() & found.sinograms.keys():
        saved[contrast].check_fits(found.sinograms[contrast], found.grid, recipe.method)
    if first_look:
        _send_first_look(found, progress)
    device = torch_device(recipe.device)
    there = {contrast: uploaded(own, device, workspace, progress) for contrast, own in found.sinograms.items()}
    found = replace(found, sinograms=there)
    result = _reconstruct(found, workspace, progress, halves=True)

    notes: list[str] = []
    outcomes, budgeted = {}, recipe
    for contrast, sinogram in found.sinograms.items():
        plain, target = result.plain[contrast], (reference or {}).get(contrast)
        if target is not None and target.shape != plain.shape:
            raise InputError(f"The reference has shape {target.shape} and the result {plain.shape}. Use the same grid.")
        noise, own = np.array(result.diagnostics[contrast]["noise"]), workspace.within(contrast)
        A = operator(found, sinogram)
        job = Job(
            found,
            sinogram,
            A,
            plain,
            result.difference[contrast],
            noise,
            budgeted,
            progress,
            own,
            saved.get(contrast),
            target,
        )
        outcomes[contrast] = implementation(recipe.method).denoise(job)
        if (stopped := outcomes[contrast].stopped_after) is not None and not notes:
            # The other contrasts get as much training as the user had patience for.
            budgeted = recipe.changed(steps=stopped, epochs=None)
            notes.append(f"Training was stopped after {stopped} steps, so the recipe will not replay this run.")
    result = replace(result, recipe=recipe, notes=(*result.notes, *notes))
    return with_derived(_with_outcomes(result, outcomes, found), scan)


def operator(found: Prepared, sinogram: Sinogram) -> Operator:
    """With the recipe's filter, on the best engine of its device."""
    recipe, geometry = found.recipe, sinogram.geometry
    engine = choose_engine(recipe.device, ordinary=not sinogram.differential or geometry.beam == "parallel")
    return Operator(geometry, found.grid, sinogram.differential, recipe.filter, recipe.cutoff, engine=engine)


def _check(scan: Scan, recipe: Recipe) -> None:
    """Refuse at once what would otherwise fail after the reconstruction."""
    split_views(scan.geometry, max(recipe.splits or 2, recipe.phase_splits or 2))
    torch_device(recipe.device)
    if recipe.model and "model" not in METHODS[recipe.method].settings:
        owners = " and ".join(name for name, method in METHODS.items() if "model" in method.settings)
        raise InputError(f"Saved models belong to the methods {owners}, not {recipe.method}. Leave the model out.")
    if check := getattr(implementation(recipe.method), "check", None):
        check(scan, recipe)


def _send_first_look(found: Prepared, progress: Progress) -> None:
    """A scan that fits one slab reaches its training, and the previews that come with that, as soon without it."""
    sinogram = next(iter(found.sinograms.values()))
    look = getattr(implementation(found.recipe.method), "first_look", None)
    if look and sinogram.values.size > SLAB_VALUES:
        picture = look(found, sinogram, operator(found, sinogram), progress)
        progress(Update("Reconstructing", 0, preview=lambda: picture))


def _with_outcomes(result: Result, outcomes: Mapping[str, Outcome], found: Prepared) -> Result:
    models = {contrast: outcome.model for contrast, outcome in outcomes.items() if outcome.model}
    fitted = {name: value for outcome in [*outcomes.values()][::-1] for name, value in outcome.fitted.items()}
    steps = [step for outcome in outcomes.values() for step in outcome.steps]
    unfitted = tuple(mark for mark in found.marks_until_fitted if not outcomes[mark.contrast].fits_counts)
    return replace(
        result,
        denoised={contrast: replace(result.plain[contrast], data=own.data) for contrast, own in outcomes.items()},
        uncertainty={
            contrast: result.plain[contrast].mapped(own.uncertainty, ("standard error",), result.plain[contrast].unit)
            for contrast, own in outcomes.items()
            if own.uncertainty is not None
        },
        diagnostics={name: {**result.diagnostics[name], **own.diagnostics} for name, own in outcomes.items()},
        fitted={**result.fitted, **fitted},
        steps=(*result.steps, *dict.fromkeys(steps or [f"It was denoised by {METHODS[result.recipe.method].text}."])),
        marks=found.marks + unfitted,
        model=to_bytes(models) if models else None,
        notes=result.notes + tuple(note for outcome in outcomes.values() for note in outcome.notes),
    )


def _reconstruct(found: Prepared, workspace: Workspace, progress: Progress, halves: bool) -> Result:
    """Every channel, slab by slab. With `halves`, also the difference of two halves of the views, and its size."""
    plain, difference, diagnostics = {}, {}, {}
    grid, recipe, steps = found.grid, found.recipe, list(found.steps)
    for contrast, sinogram in found.sinograms.items():
        A, geometry = operator(found, sinogram), sinogram.geometry
        views = split_views(geometry, 2) if halves else [A.views]
        cuts = fbp_cuts(A, len(views), len(sinogram.values))
        compute = partial(_mean_and_difference, A, sinogram, views)
        arrays = workspace.within(contrast).fill_tiles("plain", cuts, compute, "Reconstructing", progress)
        channels = replace(sinogram.channels, open_beam=sinogram.open_beam())
        placement = geometry.source_offset / geometry.zoom(grid), recipe.pixel_binning
        plain[contrast] = Volume(item(arrays, 0), channels, grid.voxel_mm, sinogram.unit, *placement)
        diagnostics[contrast] = {"engine": A.engine.name}
        steps.append(A.describe())
        if halves:
            difference[contrast] = replace(plain[contrast], data=item(arrays, 1))
            power = [np.mean(arrays[1, :, z] ** 2, axis=(1, 2)) for z in sample_rows(grid.slices, 16)]
            diagnostics[contrast]["noise"] = np.sqrt(np.mean(power, axis=0, dtype=float)).tolist()
    return Result(
        plain,
        recipe,
        difference=difference,
        diagnostics=diagnostics,
        name=found.scan.name,
        sources=found.scan.sources,
        notes=(*found.notes, *_starved(found.marks_until_fitted), *refusals(recipe.device)),
        description=found.scan.description,
        marks=found.marks + found.marks_until_fitted,
        fitted=found.fitted,
        steps=tuple(dict.fromkeys(steps)),
    )


def _starved(marks: Sequence[Mark]) -> list[str]:
    count = len({channel for mark in marks for channel in mark.channels})
    return [f"{count} channels are starved of photons behind the sample, and the FBP reads too low in them."] * bool(
        count
    )


def _mean_and_difference(
    A: Operator, sinogram: Sinogram, views: list[np.ndarray], tile: Box, progress: Progress
) -> np.ndarray:
    volumes = fbp_of_splits(A, sinogram.values, views, progress, tile)
    for half in volumes[1:]:
        half.sub_(volumes[0]).div_(2)
        volumes[0] += half
    return volumes.cpu().numpy()
