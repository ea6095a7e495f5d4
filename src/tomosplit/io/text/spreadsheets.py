"""Measurements as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...analysis.concentrations.estimates import estimate
from ...analysis.decomposition import Decomposition
from ...analysis.measuring import Measurement
from ...data import Result

Rows = list[dict[str, Any]]


def to_csv(rows: Iterable[Mapping[str, Any]], separator: str = ",", titles: Sequence[str] = ()) -> str:
    rows, out = list(rows), io.StringIO()
    titles = list(dict.fromkeys([*titles, *(title for row in rows for title in row)]))
    writer = csv.writer(out, delimiter=separator, lineterminator="\r\n")
    writer.writerows(
        [[_cell(title) for title in titles], *([_cell(row.get(title)) for title in titles] for row in rows)]
    )
    return out.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, str):
        # A spreadsheet would run a name that looks like a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    if value is None or np.isnan(value):
        return ""
    return f"{value:.7g}" if isinstance(value, float | np.floating) else str(value)


def series_tables(tables_by_scan: Mapping[str, Mapping[str, Rows]]) -> dict[str, Rows]:
    """Each scan's tables, by kind, as one table of each kind whose first column is the scan."""
    series: dict[str, Rows] = {}
    for scan, tables in tables_by_scan.items():
        for kind, rows in tables.items():
            series.setdefault(kind, []).extend({"scan": scan} | row for row in rows)
    return series


def spectrum_rows(result: Result, measurements: Sequence[Measurement]) -> Rows:
    """One row for each ROI, contrast and channel."""
    rows = []
    for found in measurements:
        volume = result[found.contrast]
        columns = {"energy_kev": volume.channels.energies_kev} | found.values._asdict()
        if found.plain:
            columns |= {f"fbp_{name}": values for name, values in found.plain._asdict().items()}
        columns["fbp_mean_error"], caveats = found.error, found.caveats
        for index, label in enumerate(volume.channels.labels):
            row = {
                "roi": found.roi.name,
                "contrast": found.contrast,
                "unit": volume.unit,
                "voxels": found.voxels,
                "channel": label,
            }
            row |= {name: None if values is None else values[index] for name, values in columns.items()}
            rows.append(row | {"unreliable": caveats[index]})
    return rows


def edge_rows(result: Result, measurements: Sequence[Measurement]) -> Rows:
    """One row for each edge before and after denoising, and one that says so where there is none."""
    rows: Rows = []
    for found in (found for found in measurements if found.contrast == "attenuation"):
        volume = result[found.contrast]
        none = {
            "empty ROI": not found.voxels,
            "uncalibrated": volume.channels.energies_kev is None,
            "unreliable": not found.reliable.any(),
            "needs the FBP": result.lacks_fbp,
            "no edge": True,
        }
        layers = {"denoised" if result.denoised else "plain": found.edges} | (
            {"plain": found.plain_edges} if found.plain else {}
        )
        for layer, edges in layers.items():
            row = {"roi": found.roi.name, "volume": layer, "element": next(filter(none.get, none)), "unit": volume.unit}
            for edge in edges:
                numbers = {name: value for name, value in vars(edge).items() if name != "lines"}
                element = " or ".join(map(str, edge.lines)) or "unknown"
                rows.append(row | {"element": element} | numbers | {"left_out": found.left_out})
            rows += [] if edges else [row | {"left_out": found.left_out}]
    # Rows with an edge have more columns, and this one stays behind them.
    titles = [title for title in dict.fromkeys(title for row in rows for title in row) if title != "left_out"]
    return [{title: row.get(title) for title in (*titles, "left_out")} for row in rows]


def concentration_rows(result: Result, measurements: Sequence[Measurement], decomposition: Decomposition) -> Rows:
    """One row for each ROI. Where the numbers are withheld, their cells are empty."""
    rows = []
    for found in (estimate(result, own, decomposition) for own in measurements if own.contrast == "attenuation"):
        row = {"roi": found.roi.name} | _by_material(found.names, "", found.mg_per_ml) | {"left_out": found.left_out}
        for word, values in {
            " error": found.error,
            " detection limit": found.detection_limit,
            " FBP": found.plain,
        }.items():
            row |= _by_material(found.names, word, values)
        rows.append(
            row | {"misfit (%)": 100 * found.misfit, "remark": found.remark, "coefficients": decomposition.source}
        )
    return rows


def _by_material(names: Sequence[str], word: str, values: np.ndarray) -> dict[str, float]:
    return {f"{name}{word} (mg/ml)": value for name, value in zip(names, values)}
