"""One table for a series, and a plot of any of its values."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QFileDialog, QWidget

from ... import io, reports
from ...analysis.decomposition import Decomposition
from ...analysis.measuring import measure
from ...data import Result
from ...errors import InputError
from ...execution.progress import Progress, track
from ...io.text.spreadsheets import Rows, series_tables
from ...reports.series import Trends, series_figure, trends
from ..inspect.inspect import Inspect
from ..parts.jobs import Lane
from ..parts.plots import Plot
from ..parts.saving import written
from ..parts.tables import ResultTable
from ..parts.widgets import MainButton, button, choice, label, refill, row, stack
from ..workbench.session import Session

ABOUT = "Every result is measured with the ROIs and the materials under Inspect."
FIGURES = "PDF (*.pdf);;SVG (*.svg);;PNG (*.png)"


def _with_materials(
    result: Result, inspected: Result, decomposition: Decomposition | None
) -> tuple[Result, Decomposition | None]:
    """The inspected result's materials, and its vials or its table of coefficients, as they apply to another."""
    if decomposition is None or decomposition.source == Decomposition.source:
        return result, decomposition
    from ...analysis.concentrations.choosing import decomposition_for, with_detector

    if vials := inspected.fitted.get("vials"):
        result = replace(result, fitted={**result.fitted, "vials": vials})
    result = with_detector(result, decomposition.names)
    return result, decomposition_for(result, decomposition.names)


class ValuesPanel(QWidget):
    def __init__(self, inspect: Inspect, session: Session):
        super().__init__()
        self.inspect, self.session, self.lane = inspect, session, Lane(self)
        self.results: Mapping[str, Path | None] = {}
        self.tables: dict[str, Rows] = {}
        self.trends = Trends((), {})
        self.colours: dict[str, str] = {}
        self.value = choice((), "The column to plot", self._choose)
        self.where = choice((), "The channel or the edge", self._draw)
        self.plot, self.table = Plot("The value in each scan, with a line for each ROI"), ResultTable("What is plotted")
        self.about = label(ABOUT)
        self.measure = MainButton("Measure all", "Measure the ROIs in every result of the series", self._measure)
        self.save_table = button("Save table…", "Write all values of all scans as CSV", self._save_table)
        self.save_plot = button("Save plot…", "Write this plot at a journal's column width", self._save_plot)
        parts = row(self.value, self.where), self.plot, self.table, self.about, row(self.save_table, self.save_plot)
        stack(self, *parts, self.measure, grow=self.plot, margin=2).layout().setStretch(2, 1)
        inspect.regions.changed.connect(self._update)
        self.lane.busy_changed.connect(self._update)

    def set_results(self, results: Mapping[str, Path | None]) -> None:
        """By the scan's name. None is for a scan without a result."""
        if results != self.results:
            self.results = results
            self._show({})
        self._update()

    def _update(self) -> None:
        reason = "draw ROIs on a result first" * (not self.inspect.regions.rois)
        self.measure.block("run the series first" if not any(self.results.values()) else reason)
        for widget in (self.save_table, self.save_plot):
            widget.setEnabled(bool(self.tables))

    def _measure(self) -> None:
        if (inspected := self.inspect.result()) is None:
            return
        decomposition = self.inspect.materials.decomposition
        self.colours = {roi.name: roi.colour for roi in inspected.rois}
        results = [(scan, path) for scan, path in self.results.items() if path]

        def work(progress: Progress) -> dict[str, Rows]:
            by_scan = {}
            for scan, path in track(results, "Measuring", progress):
                try:
                    result, own = _with_materials(io.load_result(path), inspected, decomposition)
                    by_scan[scan] = reports.exporting.tables(result, measure(result, inspected.rois), own)
                except InputError as error:
                    raise InputError(f"{scan}: {error}") from None
            return series_tables(by_scan)

        self.lane.submit(work, self._show)

    def _show(self, tables: dict[str, Rows]) -> None:
        self.tables, self.trends = tables, trends(tables, list(self.results))
        remarked = [row for row in tables.get("-concentrations", ()) if row["remark"]]
        first = [f"{row['scan']}, {row['roi']}: {row['remark']}." for row in remarked[:1]]
        more = [f"The table has {len(remarked) - 1} more such remarks."] * (len(remarked) > 1)
        self.about.setText(" ".join(first + more) or ABOUT)
        refill(self.value, self.trends.curves)
        self._choose()
        self._update()

    def _choose(self) -> None:
        refill(self.where, self.trends.curves.get(self.value.currentText(), ()))
        self.where.setVisible(bool(self.where.currentText()))
        self._draw()

    def _draw(self) -> None:
        value, scans = self.value.currentText(), self.trends.scans
        curves = self.trends.curves.get(value, {}).get(self.where.currentText(), {})
        numbers = np.arange(1, len(scans) + 1)
        self.plot.begin("Scan", value)
        for name, (values, unreliable) in curves.items():
            if np.isfinite(values).any():
                self.plot.spectrum(numbers, values, unreliable, self.colours[name], 2)
        self.plot.end()
        columns = {"ROI": value} | {str(number): scan for number, scan in zip(numbers, scans) if curves}
        rows = [(name, *trend.values.tolist()) for name, trend in curves.items()]
        self.table.fill(columns, rows, [self.colours[name] for name in curves])

    def _save_table(self) -> None:
        tables = self.tables

        def write(path: Path, overwrite: bool, inputs: list[Path]) -> list[Path]:
            return reports.exporting.write_tables(path, tables, overwrite, inputs)

        self._save("series.csv", "CSV (*.csv)", write)

    def _save_plot(self) -> None:
        shown = self.trends, self.value.currentText(), self.where.currentText()

        def write(path: Path, overwrite: bool, inputs: list[Path]) -> list[Path]:
            reports.save_figure(path, series_figure(*shown), overwrite, inputs)
            return [path]

        self._save("series.pdf", FIGURES, write)

    def _save(self, name: str, kinds: str, write: Callable[[Path, bool, list[Path]], list[Path]]) -> None:
        inputs = [path for path in self.results.values() if path]
        if text := QFileDialog.getSaveFileName(self, "Save", str(inputs[0].parent / name), kinds)[0]:
            path = Path(text if Path(text).suffix else text + Path(name).suffix)
            # The dialog has asked before it gives the name of a file that exists.
            overwrite = Path(text).exists()
            self.session.filing.submit(
                lambda _: write(path, overwrite, inputs), lambda paths: self.session.told.emit(written(paths))
            )
