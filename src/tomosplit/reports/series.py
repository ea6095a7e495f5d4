"""Any measured value over the scans of a series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data.roi import COLOURS
from ..io.text.spreadsheets import Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# For each kind of table: the word for its values, and the columns that tell one ROI's rows apart.
KINDS = {"": ("", ("contrast", "channel")), "-edges": ("edge ", ("element", "volume"))}
# These values have the unit of their row.
IN_ROWS_UNIT = ("mean", "sd", "jump")
# Rows with text in these columns rest on unreliable channels.
CAVEATS = ("unreliable", "left_out")


class Trend(NamedTuple):
    """One ROI's value in each scan, NaN where it has none, and which of them come with a caveat."""

    values: np.ndarray
    unreliable: np.ndarray


@dataclass(frozen=True)
class Trends:
    """`curves[value][where][roi]`, in which `where` is a channel or an edge."""

    scans: Sequence[str]
    curves: Mapping[str, Mapping[str, Mapping[str, Trend]]]


def trends(tables: Mapping[str, Rows], scans: Sequence[str]) -> Trends:
    """From the tables of a series. A scan that they lack leaves a gap."""
    curves: dict[str, Any] = {}
    places = {scan: place for place, scan in enumerate(scans)}
    for kind, rows in tables.items():
        word, telling = KINDS.get(kind, ("", ()))
        for row in rows:
            where = ", ".join(str(row[column]) for column in telling if column in row)
            for column, value in row.items():
                if isinstance(value, Real) and (kind or column not in ("voxels", "energy_kev")):
                    by_roi = curves.setdefault(word + _title(column, row), {}).setdefault(where, {})
                    if row["roi"] not in by_roi:
                        by_roi[row["roi"]] = Trend(np.full(len(scans), np.nan), np.zeros(len(scans), bool))
                    trend, place = by_roi[row["roi"]], places[row["scan"]]
                    trend.values[place], trend.unreliable[place] = value, any(map(row.get, CAVEATS))
    return Trends(scans, curves)


def _title(column: str, row: Mapping[str, Any]) -> str:
    has_unit = "unit" in row and set(column.split("_")) & set(IN_ROWS_UNIT)
    return f"{column} ({row['unit']})" if has_unit else column


def series_figure(found: Trends, value: str, where: str = "", width_mm: float = 89) -> "Figure":
    """A line for each ROI. Crosses stand for values with a caveat."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from .figures import MM_PER_INCH, STYLE

    with rc_context(STYLE):
        figure = Figure((width_mm / MM_PER_INCH, 0.7 * width_mm / MM_PER_INCH), layout="constrained")
        axes, places, lines = figure.subplots(), np.arange(len(found.scans)), []
        for index, (values, unreliable) in enumerate(found.curves[value][where].values()):
            colour = COLOURS[index % len(COLOURS)]
            lines += axes.plot(places, np.where(unreliable, np.nan, values), "o-", color=colour, lw=0.8, ms=2.5)
            axes.plot(places[unreliable], values[unreliable], "x", color=colour, ms=3)
        named = slice(None, None, 1 + len(places) // 25)
        axes.set_xticks(places[named], found.scans[named], rotation=45, ha="right", rotation_mode="anchor")
        axes.set(ylabel=value, title=where)
        figure.legend(lines, list(found.curves[value][where]), loc="outside right upper", frameon=False)
    return figure
