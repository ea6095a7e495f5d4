"""The commands that calibrate concentrations, and derive volumes from them."""

from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from .measure import MATERIALS, ROIS, on_results, open_result, open_with_materials
from .options import PATH
from .terminal import progress_bar, tell, wrote


@on_results(ROIS)
@click.option(
    "--vial", "vials", multiple=True, metavar="ROI=CONTENTS",
    help="What an ROI holds in mg/ml, such as 'low=I 5' or 'blank=water'. Give one for each vial.",
)  # fmt: skip
@click.option("--materials", help="For a stack: what it is known to hold, such as water,I,Ba. Default: found.")
@click.option("-o", "--output", type=PATH, help="A JSON file for --calibration on later scans. Default: only print.")
def calibrate(
    vials: tuple[str, ...], materials: str | None, output: Path | None, overwrite: bool, **values: Any
) -> None:
    """Show and save the detector that was fitted to a result, or calibrate it on vials of known contents."""
    from ..analysis.concentrations.choosing import detector_of, material_names, with_detector
    from ..analysis.concentrations.vials import VialCalibration, with_vials
    from ..io.text.calibrations import save_calibration

    contents = {name.strip(): held for name, _, held in (vial.rpartition("=") for vial in vials)}
    if "" in contents or len(contents) < len(vials):
        raise InputError("Give each vial once, as its ROI's name and its contents, such as --vial 'low=I 5'.")
    if output and output.suffix.lower() != ".json":
        raise InputError(f"A calibration is a JSON file. Name it {output.stem}.json.")
    result = open_result(**values)
    result = with_vials(result, contents) if vials else with_detector(result, material_names(materials or "auto"))
    if detector := detector_of(result):
        click.echo(f"Detector: {detector.describe()}")
    elif not vials:
        click.echo("Detector: ideal" if result.fitted.get("ideal_detector") else "Detector: unknown")
    if calibration := VialCalibration.of(result.fitted):
        for name, read in zip(calibration.vials, calibration.readings()):
            click.echo(f"{name} reads {read}")
        click.echo("\n".join(calibration.describe()))
    if output:
        save_calibration(output, result, overwrite)
        wrote([output])


@on_results(*MATERIALS)
@click.option("--kev", type=float, multiple=True, help="A monoenergetic image's energy. Default: a middle one.")
@click.option("-o", "--output", type=PATH, required=True, help="The result with its new maps: .h5, .zarr or .tif.")
def derive(kev: tuple[float, ...], output: Path, overwrite: bool, **values: Any) -> None:
    """Add material maps, monoenergetic and non-contrast images, effective Z and electron density to a result."""
    from ..analysis.concentrations.choosing import describe_source
    from ..analysis.concentrations.volumes import with_volumes
    from ..io.outputs import check_output
    from ..io.results.saving import writer_for
    from ..reports.exporting import export

    writer_for(output)
    check_output(output, overwrite, values["files"])
    values["materials"] = values["materials"] or "auto"
    result, decomposition = open_with_materials(**values)
    assert decomposition is not None
    with progress_bar() as progress:
        result = with_volumes(result, decomposition, kev, progress)
        written = export(output, result, overwrite, progress)
    tell([describe_source(result, decomposition), f"The maps are: {', '.join(result.maps)}."])
    wrote(written)
