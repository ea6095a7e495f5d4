"""The commands that read scans: info, reconstruct and denoise."""

import atexit
import gc
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from ..description import Description
from ..errors import InputError
from ..recipe import Recipe
from . import options
from .options import PATH, RECONSTRUCTION, options_for
from .terminal import progress_bar, tell, wrote


@click.command()
@options.scans
@options.scanner
@click.option("--keep", is_flag=True, help="Keep the options given in a TOML file beside the data.")
@click.option("--save-scanner", metavar="NAME", help="Save the options given as a scanner, for --scanner to choose.")
@options.overwrite
@options_for(Description)
def info(scans: tuple[Path, ...], keep: bool, save_scanner: str | None, overwrite: bool, **values: Any) -> None:
    """Show what was read, what was assumed and what is missing."""
    from .. import io
    from ..io.summary import describe_proposal, describe_result, describe_survey

    if io.is_result(scans[0]):
        click.echo("\n".join(describe_result(io.load_result(scans[0]))))
        return
    found = io.survey(scans, options.description_from(values))
    lines = describe_survey(found, with_options=True)
    if found.contents.is_reconstructed or {"axes", "quantity"} & set(found.missing):
        lines.append(describe_proposal(io.propose(scans, found.description)))
    click.echo("\n".join(lines))
    if keep:
        wrote([io.keep_description(scans, found.description)])
    if save_scanner is not None:
        wrote([io.save_scanner(save_scanner, found.description, overwrite)])


def running(command: Any) -> Any:
    shared = (
        options.scans,
        click.option("-o", "--output", type=PATH, required=True, help="A .h5, .zarr, .ome.tif or ImageJ .tif file."),
        options.overwrite,
        options.recipe_file,
        options.scanner,
        click.option("--each", is_flag=True, help="Each SCAN is a scan of its own, and {} in the output is its name."),
        click.option("--scheduler", metavar="ADDRESS", help="Share the work among a Dask cluster's workers."),
    )
    for decorator in reversed(shared):
        command = decorator(command)
    return click.command()(command)


@running
@options_for(Recipe, *RECONSTRUCTION)
@options_for(Description, without=options.STACK_SETTINGS)
def reconstruct(**values: Any) -> None:
    """Correct and reconstruct a scan. Several files are its channels."""
    _run(denoising=False, **values)


@running
@click.option("--reference", type=PATH, help="A high-dose result, by which msd and block-unet pick their weights.")
@click.option("--carry-model", is_flag=True, help="With --each: start each scan from the model of the one before.")
@click.option(
    "--compact", is_flag=True,
    help="Write a small .h5 of the spectral basis and components. It has no FBP, which checks and errors need.",
)  # fmt: skip
@options_for(Recipe)
@options_for(Description, without={"voxel_mm"})
def denoise(**values: Any) -> None:
    """Reconstruct and denoise a scan, or denoise reconstructed slices. Several files are its channels."""
    _run(denoising=True, **values)


def _run(
    denoising: bool,
    scans: tuple[Path, ...],
    output: Path,
    overwrite: bool,
    recipe: Path | None,
    each: bool,
    scheduler: str | None,
    reference: Path | None = None,
    carry_model: bool = False,
    compact: bool = False,
    **values: Any,
) -> None:
    _spare_the_collector()
    from ..execution import cluster
    from ..runs.batch import Order, fulfil
    from ..runs.series import fulfil_each, in_agreement, one_order_each

    if carry_model and (scheduler or not each):
        raise InputError("--carry-model needs scans that run one after another. Use it with --each, on one machine.")
    settings = options.recipe_from(recipe, values)
    order = Order(
        scans,
        output,
        settings.for_another_scan() if each and values["axis_offset"] is None else settings,
        options.description_from(values),
        denoising,
        overwrite,
        reference and reference.absolute(),
        protected=(recipe.absolute(),) if recipe else (),
        replay=options.replay_from(recipe),
        compact=compact,
    )
    with cluster.connected(scheduler) if scheduler else nullcontext() as client, progress_bar() as progress:
        if not each:
            tell(fulfil(order, progress, client and cluster.slab_runner(client)))
            return
        failed = 0
        orders, notes = in_agreement(one_order_each(order, carry_model), progress, client)
        tell(notes)
        for worked, lines in fulfil_each(orders, progress, client):
            tell(lines)
            failed += not worked
    if failed:
        raise InputError(f"{failed} of {len(scans)} scans failed, as listed above. The others were written.")


def _spare_the_collector() -> None:
    """torch and SciPy bring a million lasting objects. Looking for garbage among them costs a second a run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
