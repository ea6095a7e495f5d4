"""The commands that read scans: info, reconstruct and denoise."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..description import Description, sidecar_path
from ..errors import InputError
from ..recipe import Recipe
from . import options
from .options import PATH, RECONSTRUCTION, options_for
from .terminal import progress_bar, tell, wrote


@click.command()
@options.scans
@click.option("--keep", is_flag=True, help="Keep the options given in a TOML file beside the data.")
@options_for(Description)
def info(scans: tuple[Path, ...], keep: bool, **values: Any) -> None:
    """Show what was read, what was assumed and what is missing."""
    from ..io import is_result, load_result, survey
    from ..io.outputs import write_bytes
    from ..io.summary import describe_result, describe_survey

    if is_result(scans[0]):
        click.echo("\n".join(describe_result(load_result(scans[0]))))
        return
    found = survey(scans, options.description_from(values))
    click.echo("\n".join(describe_survey(found, with_options=True)))
    if keep:
        write_bytes(sidecar_path(scans), found.description.to_toml().encode(), overwrite=True)
        wrote([sidecar_path(scans)])


def running(command: Any) -> Any:
    shared = (
        options.scans,
        click.option("-o", "--output", type=PATH, required=True, help="A .h5, .zarr, .ome.tif or ImageJ .tif file."),
        options.overwrite,
        options.recipe_file,
        click.option("--each", is_flag=True, help="Each SCAN is a scan of its own, and {} in the output is its name."),
        click.option("--scheduler", metavar="ADDRESS", help="Share the work among a Dask cluster's workers."),
    )
    for decorator in reversed(shared):
        command = decorator(command)
    return click.command()(command)


@running
@options_for(Recipe, *RECONSTRUCTION)
@options_for(Description)
def reconstruct(**values: Any) -> None:
    """Correct and reconstruct a scan. Several files are its channels."""
    _run(denoising=False, **values)


@running
@click.option("--reference", type=PATH, help="A high-dose result, by which msd and block-unet pick their weights.")
@options_for(Recipe)
@options_for(Description)
def denoise(**values: Any) -> None:
    """Reconstruct and denoise a scan. Several files are its channels."""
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
    **values: Any,
) -> None:
    from ..execution import cluster
    from ..runs.batch import Order, fulfil, try_to_fulfil

    settings, description = options.recipe_from(recipe, values), options.description_from(values)
    order = partial(Order, recipe=settings, description=description, denoising=denoising, overwrite=overwrite)
    order = partial(
        order, reference=reference and reference.absolute(), protected=(recipe.absolute(),) if recipe else ()
    )
    with ExitStack() as stack:
        client = stack.enter_context(cluster.connected(scheduler)) if scheduler else None
        progress = stack.enter_context(progress_bar())
        if not each:
            tell(fulfil(order(scans, output), progress, client and cluster.slab_runner(client)))
            return
        orders = [order((scan.absolute(),), Path(str(output).replace("{}", scan.stem)).absolute()) for scan in scans]
        if len({item.output for item in orders}) < len(orders):
            raise InputError(
                "Several scans would share one output. Put {} in its name, and give the scans different names."
            )
        local = (try_to_fulfil(item, progress) for item in orders)
        failed = 0
        for worked, lines in cluster.each(client, try_to_fulfil, orders, "Scans", progress) if client else local:
            tell(lines)
            failed += not worked
    if failed:
        raise InputError(f"{failed} of {len(orders)} scans failed, as listed above. The others were written.")
