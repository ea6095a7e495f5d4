"""The compare command."""

from pathlib import Path
from typing import Any

import click

from ..description import Description
from ..methods import COMPARED
from ..recipe import Recipe
from . import options
from .options import PATH, options_for
from .terminal import progress_bar, tell, wrote


@click.command()
@options.scans
@click.option("-o", "--output", type=PATH, help="The HTML report. Default: the scan's name with -comparison.html.")
@options.overwrite
@options.recipe_file
@options.scanner
@click.option("--methods", default=",".join(COMPARED), show_default=True, help="Which methods to run.")
@click.option("--weights", default="", help="Run tv and sir once for each of these penalty weights, such as 0.5,1,2.")
@click.option("--reference", type=PATH, help="A high-dose result on the same grid. Default: held-out views.")
@click.option("--rois", type=PATH, help="ROIs for SD, CNR and spectra.")
@options_for(Recipe)
@options_for(Description, without=options.STACK_SETTINGS)
def compare(
    scans: tuple[Path, ...],
    output: Path | None,
    overwrite: bool,
    recipe: Path | None,
    methods: str,
    weights: str,
    reference: Path | None,
    rois: Path | None,
    **values: Any,
) -> None:
    """Run several methods on a scan. Prints their scores as CSV, and writes a report with pictures."""
    from ..io import load_result, load_rois, survey
    from ..io.outputs import check_output, write_bytes
    from ..io.text.spreadsheets import to_csv
    from ..reports.comparison_report import comparison_report
    from ..runs import comparison

    description, replay = options.description_from(values), options.replay_from(recipe)
    description, replay_notes = replay.applied(scans, description) if replay else (description, [])
    tell(replay_notes)
    scan, settings = survey(scans, description).require(), options.recipe_from(recipe, values)
    output, inputs = (
        output or Path(f"{scan.name}-comparison.html"),
        (*scan.sources, *filter(None, (reference, rois, recipe))),
    )
    check_output(output, overwrite, inputs)
    swept = comparison.parse_weights(weights)
    names = methods.lower().replace(",", " ").split()
    with progress_bar() as progress:
        truth, regions = load_result(reference) if reference else None, load_rois(rois) if rois else ()
        found = comparison.compare(scan, names, truth, regions, swept, settings, progress)
    click.echo(to_csv(found.rows()).replace("\r\n", "\n"), nl=False)
    tell(found.notes)
    write_bytes(output, comparison_report(found), overwrite, inputs)
    wrote([output])
