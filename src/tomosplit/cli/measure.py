"""The commands that work on results: measure, export, and the dose calculation."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..description import Description
from ..errors import InputError
from . import options
from .options import PATH, options_for
from .terminal import progress_bar, tell, wrote

if TYPE_CHECKING:
    from ..analysis.decomposition import Decomposition
    from ..data import Result


MATERIALS = (
    click.option(
        "--materials", help="Find the concentrations of these, such as water,I,Ba. With auto, of those found."
    ),
    click.option("--coefficients", type=PATH, help="The same from a table in cm2/g, with a column per material."),
    click.option("--calibration", type=PATH, help="The same by a calibration that tomosplit calibrate saved."),
)
ROIS = click.option("--rois", type=PATH, help="A JSON, CSV or ImageJ file of ROIs. Default: those of the result.")


def on_results(*own_options: Any) -> Callable[[Any], click.Command]:
    """A command that takes a result, or a stack with its calibration."""
    positive = click.FloatRange(0, min_open=True)
    decorators = (
        click.command(),
        click.argument("files", nargs=-1, required=True, type=PATH, metavar="RESULT"),
        *own_options,
        options.overwrite,
        click.option("--factor", type=positive, help="For a stack made elsewhere: what turns its values into 1/cm."),
        click.option("--voxel-size", type=positive, help="For such a stack: its voxel edge in mm, if not the file's."),
        click.option("--axes", help="For such a stack: its axes in order, from energy, z, y and x."),
        click.option("--dataset", help="For such a stack: which array of its file."),
        options_for(Description, "energy", "channels", "equipment"),
    )

    def decorate(command: Any) -> click.Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def open_result(
    files: tuple[Path, ...], factor: float | None, voxel_size: float | None, rois: Path | None = None, **values: Any
) -> "Result":
    from ..io import import_stack, is_result, load_result, load_rois

    given = options.typed(Description, values)
    if not is_result(files[0]):
        result = import_stack(files, factor, voxel_size, **given)
        tell(result.notes)
    elif given or factor or voxel_size or len(files) > 1:
        raise InputError(
            f"{files[0].name} is a result and has its own calibration. Give it alone, without stack options."
        )
    else:
        result = load_result(files[0])
    if rois:
        return replace(
            result, rois=load_rois(rois, next(iter(result.values())).shape[1]), sources=(*result.sources, rois)
        )
    return result


def open_with_materials(
    files: tuple[Path, ...], materials: str | None, coefficients: Path | None, calibration: Path | None, **values: Any
) -> tuple["Result", "Decomposition | None"]:
    """Without any of the three options there are no concentrations."""
    result = open_result(files, **values)
    if not (materials or coefficients or calibration):
        return result, None
    from ..analysis.concentrations.choosing import decomposition_for, material_names, with_detector
    from ..analysis.concentrations.noise import spectral_volume
    from ..io.text.calibrations import with_calibration
    from ..io.text.coefficients import load_coefficients

    if coefficients and calibration:
        raise InputError("A table of coefficients takes the place of a calibration. Give one of the two.")
    if coefficients:
        table = load_coefficients(coefficients, spectral_volume(result).channels)
        return replace(result, sources=(*result.sources, coefficients)), table
    names = material_names(materials or "auto")
    result = with_calibration(result, calibration) if calibration else result
    result = with_detector(result, names)
    return result, decomposition_for(result, names)


def _scans(files: tuple[Path, ...]) -> dict[str, tuple[Path, ...]]:
    """Several results are a series, each under its scan's name or, where those repeat, its path. Others are a stack."""
    from ..io.results.saving import load_header

    if len(files) == 1 or not load_header(files[0]):
        return {"": files}
    headers = {file: load_header(file) for file in files}
    if strays := [file for file, header in headers.items() if not header]:
        raise InputError(f"{strays[0].name} is not a result, unlike {files[0].name}. Give results alone.")
    by_name: dict[str, tuple[Path, ...]] = {header["name"]: (file,) for file, header in headers.items() if header}
    return by_name if len(by_name) == len(headers) else {str(file): (file,) for file in headers}


@on_results(ROIS, *MATERIALS)
@click.option(
    "-o", "--output", type=PATH, help="A CSV file. Edges and concentrations get files beside it. Default: print."
)
@click.option(
    "--calibrate", metavar="MATERIAL", help="Print the energy or density scale that makes the first ROI this material."
)
@click.option("--bath", help="With --calibrate: what the sample stood in, such as water.")
def measure(
    files: tuple[Path, ...],
    output: Path | None,
    overwrite: bool,
    calibrate: str | None,
    bath: str | None,
    **values: Any,
) -> None:
    """Spectra, CNR, absorption edges and concentrations of ROIs, as CSV. Several results give one table."""
    from ..analysis import measuring
    from ..analysis.calibration import calibrating_setting
    from ..analysis.trust import missing_checks, roi_verdict
    from ..analysis.two_contrasts import roi_composition, why_no_z
    from ..io.text.spreadsheets import series_tables, to_csv
    from ..reports.exporting import tables, write_tables

    by_scan, remarks, sources = {}, [], list[Path]()
    for scan, own_files in _scans(files).items():
        result, decomposition = open_with_materials(own_files, **values)
        prefix = scan and f"{scan}: "
        if not result.rois:
            raise InputError(f"{prefix}There are no ROIs to measure. Give a file of them with --rois.")
        if calibrate:
            ((name, value),) = calibrating_setting(result, result.rois[0], calibrate, bath).items()
            click.echo(prefix + (f"{value:.3f} keV" if name == "energy_kev" else f"--density-scale {value:.6g}"))
            continue
        measurements = measuring.measure(result, result.rois)
        by_scan[scan] = tables(result, measurements, decomposition)
        sources += result.sources
        remarks += [prefix + missing_checks(result)] * result.lacks_fbp
        for item in measurements:
            lines = (item.warning, *item.edges, roi_verdict(item))
            remarks += [f"{prefix}{item.roi.name}, {item.contrast}: {line}" for line in lines if line]
        if not why_no_z(result):
            remarks += [f"{prefix}{roi.name}: {roi_composition(result, roi)}" for roi in result.rois]
        if decomposition:
            remarks += [prefix + line for line in _concentration_lines(result, decomposition)]
    if calibrate:
        return
    found = by_scan.get("") or series_tables(by_scan)
    if output:
        wrote(write_tables(output, found, overwrite, sources))
    else:
        click.echo(to_csv(found[""]).replace("\r\n", "\n"), nl=False)
    tell(remarks)


def _concentration_lines(result: "Result", decomposition: "Decomposition") -> list[str]:
    from ..analysis.concentrations.choosing import describe_source
    from ..analysis.concentrations.estimates import concentrations

    lines = [f"{found.roi.name}: {found}" for found in concentrations(result, result.rois, decomposition)]
    return [describe_source(result, decomposition), *lines]


@on_results(ROIS, *MATERIALS)
@click.option(
    "-o", "--output", type=PATH, required=True,
    help=".h5, .zarr, .ome.tif, .tif, .csv, .json or .zip (ROIs), .recipe.json, .safetensors, .png, .svg, .pdf, .html.",
)  # fmt: skip
def export(output: Path, overwrite: bool, **values: Any) -> None:
    """Write a result in another format, or its figure, report, recipe or model."""
    from ..reports.exporting import export

    result, decomposition = open_with_materials(**values)
    with progress_bar() as progress:
        wrote(export(output, result, overwrite, progress, decomposition))


@click.command()
@click.option("--kerma", type=float, required=True, help="The air kerma at the sample in mGy.")
@click.option("--spectrum", type=PATH, required=True, help="A table of keV and photons per bin.")
@click.option("--coefficients", type=PATH, required=True, help="A table of keV and DgN in mGy/R.")
def dose(kerma: float, spectrum: Path, coefficients: Path) -> None:
    """The mean glandular dose."""
    from ..analysis.dose import mean_glandular_dose
    from ..io.text.lists import read_energy_table

    click.echo(f"{mean_glandular_dose(kerma, read_energy_table(spectrum), read_energy_table(coefficients)):.4g} mGy")
