"""Figures for a journal's page, and for the report."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from ..analysis.measuring import Measurement, statistics, with_cnr
from ..data import Result
from ..errors import InputError
from ..io.outputs import write_bytes
from .image_panel import draw_view, view_height_mm
from .spectra_panel import MOST_IN_ONE_PLOT, draw_spectra, spectra_height_mm
from .view import COLUMN_WIDTHS_MM, View

FORMATS = ("png", "svg", "pdf")
DOUBLE_COLUMN_MM = COLUMN_WIDTHS_MM["double"]
NARROWEST_MM, WIDEST_MM = 60.0, 600.0
# A page that is wider has room for the spectra beside the image.
LEAST_FOR_TWO_MM = 130.0
MM_PER_INCH = 25.4
# Journals ask for 5 to 7 points and text that can be edited. A dollar sign in a name is not mathematics.
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 7,
    "axes.titlesize": 7,
    "figure.labelsize": 7,
    "legend.fontsize": 6.5,
    "xtick.labelsize": 6,
    "ytick.labelsize": 6,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
}


def encoded(figure: Figure, kind: str, dpi: int = 600) -> bytes:
    out = io.BytesIO()
    with rc_context(STYLE):
        figure.savefig(out, format=kind, dpi=dpi)
    return out.getvalue()


def figure_format(path: Path) -> str:
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise InputError(f"The ending of {path.name} names no format for figures. Use .png, .svg or .pdf.")
    return kind


def save_figure(path: str | Path, figure: Figure, overwrite: bool = False, inputs: Sequence[Path] = ()) -> None:
    write_bytes(Path(path), encoded(figure, figure_format(Path(path))), overwrite, inputs)


def sheet(width_mm: float, height_mm: float) -> Figure:
    return Figure((width_mm / MM_PER_INCH, height_mm / MM_PER_INCH), layout="constrained")


@rc_context(STYLE)
def view_figure(result: Result, view: View | None = None, width_mm: float = DOUBLE_COLUMN_MM) -> Figure:
    """A view, by default the stored one, with its scale bar, colour bars and ROIs, and the ROIs' spectra."""
    if not NARROWEST_MM <= width_mm <= WIDEST_MM:
        raise InputError(f"A figure can be {NARROWEST_MM:g} to {WIDEST_MM:g} mm wide, not {width_mm:g}.")
    view = view or View.of(result)
    settled = view.settled(result)
    measured = with_cnr([statistics(result, roi, settled.contrast) for roi in result.rois])
    found = [item for item in measured if item.voxels]
    is_one_image = not view.three_planes and view.layout != "Side by side"
    if not found:
        figure = image = sheet(width_mm, view_height_mm(result, view, width_mm))
    elif is_one_image and width_mm >= LEAST_FOR_TWO_MM and len(found) <= MOST_IN_ONE_PLOT:
        figure = sheet(
            width_mm, max(view_height_mm(result, view, width_mm / 2), spectra_height_mm(found, width_mm / 2))
        )
        image, plot = figure.subfigures(1, 2, squeeze=False).flat
    else:
        heights = view_height_mm(result, view, width_mm), spectra_height_mm(found, width_mm)
        figure = sheet(width_mm, sum(heights))
        image, plot = figure.subfigures(2, 1, height_ratios=heights, squeeze=False).flat
    draw_view(image, result, view, [item.roi for item in found])
    if found:
        draw_spectra(plot, result, found)
    return figure


@rc_context(STYLE)
def slices_figure(result: Result) -> Figure:
    """The middle slice of each contrast before and after denoising, with the ROIs that cross it."""
    views = [View(contrast=contrast, layout="Side by side") for contrast in result]
    figure = sheet(DOUBLE_COLUMN_MM, sum(view_height_mm(result, view, DOUBLE_COLUMN_MM) for view in views))
    for place, view in zip(figure.subfigures(len(views), squeeze=False).flat, views):
        draw_view(place, result, view, result.rois)
    return figure


@rc_context(STYLE)
def spectra_figure(result: Result, measurements: Sequence[Measurement]) -> Figure:
    """Each contrast's ROI means, and their CNR where there is a background."""
    groups = [[item for item in measurements if item.voxels and item.contrast == contrast] for contrast in result]
    panels = [(found, as_cnr) for found in groups if found for as_cnr in (False, True)]
    panels = [(found, as_cnr) for found, as_cnr in panels if not as_cnr or any(i.values.cnr is not None for i in found)]
    if not panels:
        return slices_figure(result)
    columns = 2 if panels[-1][1] and len(panels[0][0]) <= MOST_IN_ONE_PLOT else 1
    rows, height_mm = len(panels) // columns, spectra_height_mm(panels[0][0], DOUBLE_COLUMN_MM / columns)
    figure = sheet(DOUBLE_COLUMN_MM, rows * height_mm)
    for place, (found, as_cnr) in zip(figure.subfigures(rows, columns, squeeze=False).flat, panels):
        draw_spectra(place, result, found, as_cnr)
    return figure
