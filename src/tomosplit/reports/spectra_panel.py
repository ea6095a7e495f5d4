"""The ROIs' spectra as part of a figure."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..analysis.measuring import CNR_FORMULA, Measurement, Spectrum
from ..data import Result
from ..data.contrasts import quantity_label

# There are this many colours. More ROIs get a small plot each.
MOST_IN_ONE_PLOT = 8
# More small plots than this outgrow a page.
MOST_SMALL_PLOTS = 64
# The room for one plot, for a small one, for the axes' labels and the legend, and for one row of a dot plot.
PLOT_MM, SMALL_PLOT_MM, LABELS_MM, ROW_MM = 68.0, (20.0, 12.5), 14.0, 2.8
# The width of a character at 6 points.
LETTER_MM = 1.25
# Fewer channels than this are drawn as points.
FEW_CHANNELS = 16


def shortened(name: str, most: int = 24) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"


def spectra_height_mm(found: Sequence[Measurement], width_mm: float) -> float:
    count = min(len(found), MOST_SMALL_PLOTS)
    if len(found[0].channels) == 1:
        return LABELS_MM + max(count * ROW_MM, 30)
    return PLOT_MM if count <= MOST_IN_ONE_PLOT else LABELS_MM + _grid(count, width_mm)[0] * SMALL_PLOT_MM[1]


def _grid(count: int, width_mm: float) -> tuple[int, int]:
    rows = math.ceil(count / max(1, (width_mm - 8) // SMALL_PLOT_MM[0]))
    return rows, math.ceil(count / rows)


def draw_spectra(place: Any, result: Result, found: Sequence[Measurement], as_cnr: bool = False) -> None:
    """`place` is a subfigure. The measurements are of one contrast, and none is empty."""
    channels, width_mm = found[0].channels, place.bbox.width / place.dpi * 25.4
    quantity = "CNR" if as_cnr else quantity_label(found[0].contrast, result[found[0].contrast].unit)
    shown, is_many = found[:MOST_SMALL_PLOTS], len(found) > MOST_IN_ONE_PLOT
    if len(channels) == 1:
        _draw_dots(place.subplots(), shown, quantity, as_cnr)
    elif is_many:
        _draw_small_plots(place, shown, width_mm, as_cnr)
        place.supxlabel(channels.axis_title)
        place.supylabel(quantity)
    else:
        axes = place.subplots()
        curves = [_draw_curves(axes, item, as_cnr, 1.1) for item in shown]
        axes.set(xlabel=channels.axis_title, ylabel=quantity)
        axes.legend(curves, [shortened(item.roi.name) for item in shown], frameon=False, handlelength=1.2)

    key = [CNR_FORMULA if as_cnr else "Mean ± 1 SD of the voxels"]
    key += ["Bold: denoised. Faint: FBP"] * (shown[0].plain is not None)
    causes = dict.fromkeys(cause for item in shown for cause in (item.caveats if as_cnr else item.marked) if cause)
    key += [f"Crosses: unreliable ({'; '.join(causes)})"] * bool(causes)
    key += [f"The first {len(shown)} of {len(found)} ROIs"] * (len(shown) < len(found))
    place.suptitle(textwrap.fill(". ".join(key), int(width_mm / LETTER_MM)), fontsize=6)


def _values(spectrum: Spectrum | None, as_cnr: bool) -> np.ndarray | None:
    return None if spectrum is None else spectrum.cnr if as_cnr else spectrum.mean


def _unreliable(found: Measurement, as_cnr: bool) -> np.ndarray:
    return np.array(found.caveats) != "" if as_cnr else ~found.reliable


def _draw_curves(axes: Axes, found: Measurement, as_cnr: bool, width: float) -> Any:
    """Unreliable channels leave a gap in the curve, with crosses in it."""
    x, colour, unreliable = found.channels.positions, found.roi.colour, _unreliable(found, as_cnr)
    style: Any = {"color": colour, "marker": "o" if len(x) < FEW_CHANNELS else None, "markersize": 2 * width}
    if (plain := _values(found.plain, as_cnr)) is not None:
        axes.plot(x, np.where(unreliable, np.nan, plain), lw=0.45 * width, alpha=0.45, **style)
    values = _values(found.values, as_cnr)
    values = np.full(len(x), np.nan) if values is None else values
    trusted = np.where(unreliable, np.nan, values)
    if not as_cnr:
        axes.fill_between(x, trusted - found.values.sd, trusted + found.values.sd, color=colour, alpha=0.18, lw=0)
    axes.plot(x[unreliable], values[unreliable], "x", color=colour, markersize=2.5 * width, markeredgewidth=0.5)
    return axes.plot(x, trusted, lw=width, **style)[0]


def _draw_small_plots(place: Any, found: Sequence[Measurement], width_mm: float, as_cnr: bool) -> None:
    """All on the same scales, and numbered like the outlines on the image."""
    rows, columns = _grid(len(found), width_mm)
    panels = place.subplots(rows, columns, squeeze=False, gridspec_kw={"hspace": 0, "wspace": 0}).ravel()
    letters = int((width_mm - 12) / columns / LETTER_MM) - 1
    for number, (axes, item) in enumerate(zip(panels, found), 1):
        _draw_curves(axes, item, as_cnr, 0.7)
        axes.set_title(shortened(f"{number}: {item.roi.name}", letters), fontsize=6, loc="left", pad=1)
    # The FBP's noise in the smallest ROI would flatten all the curves.
    values = np.ma.masked_invalid([v for item in found if (v := _values(item.values, as_cnr)) is not None])
    low, high, x = min(values.min(), 0), 1.1 * values.max(), found[0].channels.positions
    for index, axes in enumerate(panels):
        axes.set(visible=index < len(found), xlim=(x.min(), x.max()), ylim=(low, high if high > low else low + 1))
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10]))
        axes.tick_params(labelleft=index % columns == 0, labelbottom=index + columns >= len(found))


def _draw_dots(axes: Axes, found: Sequence[Measurement], quantity: str, as_cnr: bool) -> None:
    """A row for each ROI, since one channel makes no curve."""
    for row, item in enumerate(found):
        marker = "x" if _unreliable(item, as_cnr)[0] else "o"
        for spectrum, offset, alpha in ((item.plain, 0.25, 0.4), (item.values, 0, 1)):
            if spectrum and (values := _values(spectrum, as_cnr)) is not None:
                spread = None if as_cnr else spectrum.sd
                axes.errorbar(
                    values, row + offset, xerr=spread, marker=marker, ms=3, color=item.roi.colour, alpha=alpha
                )
    numbers = [f"{number}: " * (len(found) > MOST_IN_ONE_PLOT) for number in range(1, len(found) + 1)]
    axes.set_yticks(range(len(found)), [number + shortened(item.roi.name) for number, item in zip(numbers, found)])
    axes.set(xlabel=quantity, ylim=(len(found) - 0.4, -0.6))
