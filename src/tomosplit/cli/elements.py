"""The commands that take a result to the paper: elements, objects, maps and figure."""

from collections import Counter
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from ..execution.progress import Progress
from .measure import ROIS, on_results, open_result
from .options import PATH
from .terminal import progress_bar, tell, wrote

if TYPE_CHECKING:
    from ..analysis.composition.unmixing import Unmixing
    from ..data import Result, Roi
    from ..io.text.spreadsheets import Rows

TABLE = click.option("-o", "--output", type=PATH, help="A CSV file. Default: print.")
SAVE_ROIS = click.option("--save-rois", type=PATH, help="Also write their outlines, as .json or as .zip for ImageJ.")
ELEMENTS = click.option("--elements", help="Such as I,Ba, or none. Default: those stored, or else search for them.")


def _check_outputs(result: "Result", overwrite: bool, *outputs: Path | None) -> None:
    """Before the search, which can take minutes."""
    from ..io.outputs import check_output

    paths = [path.resolve() for path in outputs if path]
    if len(set(paths)) < len(paths):
        raise InputError("The table and the ROIs would be the same file. Give them two names.")
    for path in filter(None, outputs):
        check_output(path, overwrite, result.sources)


def _model(result: "Result", elements: str | None, progress: Progress) -> "Unmixing | None":
    """None if there are no elements, as in a scan without energies, or if none are named and there is no FBP."""
    from ..analysis.composition.identify import identify_elements
    from ..analysis.composition.unmixing import ELEMENT_NUMBERS, Unmixing, has_spectra
    from ..reports.view import View

    if result.lacks_fbp and not elements:
        tell([result.why_no(ELEMENT_NUMBERS)] * has_spectra(result))
        return None
    names = elements.replace(",", " ").split() if elements else list(View.of(result).elements)
    if names:
        return None if names == ["none"] else Unmixing.of(result, names)
    return identify_elements(result, progress) if has_spectra(result) else None


def _with_maps(result: "Result", model: "Unmixing | None", progress: Progress) -> "Result":
    from ..analysis import element_maps

    return replace(result, maps={**result.maps, **(element_maps(result, model, progress) if model else {})})


def _put(
    result: "Result", rows: "Rows", rois: list["Roi"], titles: tuple[str, ...],
    output: Path | None, save_rois: Path | None, overwrite: bool,
) -> None:  # fmt: skip
    from .. import io
    from ..io.text.spreadsheets import to_csv
    from ..reports.exporting import write_tables

    if output:
        wrote(write_tables(output, {"": rows}, overwrite, result.sources, titles))
    else:
        click.echo(to_csv(rows, titles=titles).replace("\r\n", "\n"), nl=False)
    if save_rois and rois:
        io.save_rois(save_rois, rois, overwrite, result.sources)
        wrote([save_rois])


@on_results(TABLE, SAVE_ROIS)
def elements(output: Path | None, save_rois: Path | None, overwrite: bool, **values: Any) -> None:
    """Search the whole volume for K edges, and list each place that holds an element."""
    from ..analysis import find_elements
    from ..data.roi import COLOURS
    from ..reports.object_tables import FINDING_TITLES, finding_rows

    result = open_result(**values)
    _check_outputs(result, overwrite, output, save_rois)
    with progress_bar() as progress:
        findings = find_elements(result, progress)
    rois = [found.roi(result, colour) for found, colour in zip(findings if save_rois else (), cycle(COLOURS))]
    _put(result, finding_rows(findings, result["attenuation"]), rois, FINDING_TITLES, output, save_rois, overwrite)
    counts = Counter(found.element for found in findings)
    tell(
        [f"{element}: {count} place{'s' * (count > 1)}" for element, count in counts.items()] or ["No edge was found."]
    )
    tell(dict.fromkeys(f"Left out: {found.content.left_out}" for found in findings if found.content.left_out))


@on_results(ROIS, TABLE, SAVE_ROIS, ELEMENTS)
@click.option("--above", type=(str, float), metavar="MAP LEVEL", help="Weigh each part of a map above a level: I 20.")
@click.option("--grow", type=(int, int, int), multiple=True, metavar="X Y Z", help="Weigh what is like this voxel.")
@click.option("--tolerance", type=click.FloatRange(0, 100, min_open=True), default=30, help="For --grow, in percent.")
def objects(
    output: Path | None,
    save_rois: Path | None,
    overwrite: bool,
    elements: str | None,
    above: tuple[str, float] | None,
    grow: tuple[tuple[int, int, int], ...],
    tolerance: float,
    **values: Any,
) -> None:
    """The volume of each ROI or object, and the mass of each element in it."""
    from .. import analysis
    from ..reports.object_tables import mass_rows

    result = open_result(**values)
    volume = next(iter(result.values()))
    if not (above or grow or result.rois):
        raise InputError("There is nothing to weigh. Give --rois, --above or --grow.")
    _check_outputs(result, overwrite, output, save_rois)
    rois = list(result.rois) if values["rois"] or not (above or grow) else []
    with progress_bar() as progress:
        model = _model(result, elements, progress)
        for number, seed in enumerate(grow, 1):
            rois.append(analysis.grow(volume, seed[::-1], tolerance / 100, f"Object {number}", not result.denoised))
        if above:
            name, level = above
            known = result.maps if name in result.maps else _with_maps(result, model, progress).maps
            if name not in known:
                raise InputError(f"There is no map of {name}, only of: {', '.join(known)}. Add it to --elements.")
            rois += analysis.threshold_objects(known[name], level, name, progress=progress)
        contents = analysis.weigh(result, rois, model or (), progress)
    _put(result, mass_rows(contents, volume), rois, ("roi", "x", "y", "z"), output, save_rois, overwrite)


@on_results(ELEMENTS)
@click.option("-o", "--output", type=PATH, required=True, help="Such as maps.tif, which gives maps-I.tif and so on.")
def maps(output: Path, overwrite: bool, elements: str | None, **values: Any) -> None:
    """Write the stored maps and those of the elements, each to a file."""
    from ..reports import save_maps

    result = open_result(**values)
    with progress_bar() as progress:
        if elements or not result.maps:
            result = _with_maps(result, _model(result, elements, progress), progress)
        wrote(save_maps(output, result, overwrite, progress))


@on_results(ROIS, ELEMENTS)
@click.option("-o", "--output", type=PATH, required=True, help="A .pdf, .svg or .png file.")
@click.option("--width", default="double", help="single (89 mm), double (183 mm, the default) or a number of mm.")
@click.option("--plane", type=click.Choice(["axial", "coronal", "sagittal", "three", "3d"], case_sensitive=False))
@click.option("--at", type=(int, int, int), metavar="X Y Z", help="A voxel that the planes pass through.")
@click.option("--channel", type=click.IntRange(0), help="The grey image's channel, counted from 0.")
def figure(
    output: Path,
    overwrite: bool,
    elements: str | None,
    width: str,
    plane: str | None,
    at: tuple[int, int, int] | None,
    channel: int | None,
    **values: Any,
) -> None:
    """The elements in colour over the anatomy, beside the ROIs' spectra. It starts from the stored view."""
    from ..reports.figures import figure_format, save_figure, view_figure
    from ..reports.view import COLUMN_WIDTHS_MM, PLANES, View, tints_for

    result = open_result(**values)
    view, shape = View.of(result), next(iter(result.values())).shape
    width_mm = COLUMN_WIDTHS_MM.get(width.lower()) or click.FLOAT(width)
    figure_format(output)
    _check_outputs(result, overwrite, output)
    if not all(0 <= index < length for index, length in zip((channel or 0, *(at or ())[::-1]), shape)):
        raise InputError(f"The channel or the voxel lies outside the volume of (channel, z, y, x) = {shape}.")
    if elements or not result.view:
        with progress_bar() as progress:
            model = _model(result, elements, progress)
            result = _with_maps(result, model, progress)
        view = view.changed(tints=tints_for({name: result.maps[name] for name in (model.elements if model else ())}))
    if plane:
        normal = PLANES.index(plane.title()) if plane.title() in PLANES else 0
        layout = "3D" if plane == "3d" else view.layout.replace("3D", "Denoised")
        view = view.changed(normal=normal, three_planes=plane == "three", layout=layout, window=None)
    if channel is not None:
        view = view.changed(channel=channel, grey=None)
    view = view.changed(position=at[::-1] if at else view.position)
    save_figure(output, view_figure(result, view, width_mm), overwrite, result.sources)
    wrote([output])
