"""Compare methods on the open scan."""

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QDialog, QFileDialog, QGridLayout, QTextBrowser, QWidget

import tomosplit

from ... import io
from ...execution.progress import Progress
from ...methods import COMPARED, METHODS
from ..inspect.regions import Regions
from ..parts.widgets import button, entry, row, stack
from .session import Session


class CompareBox(QWidget):
    def __init__(self, session: Session, regions: Regions):
        super().__init__()
        self.session, self.regions, self.report = session, regions, b""
        self.methods, boxes = {name: QCheckBox(name) for name in METHODS}, QWidget()
        grid = QGridLayout(boxes)
        grid.setContentsMargins(0, 0, 0, 0)
        for index, (name, box) in enumerate(self.methods.items()):
            box.setChecked(name in COMPARED)
            box.setToolTip(METHODS[name].text)
            grid.addWidget(box, *divmod(index, 4))
        self.weights = entry("auto, or 0.5, 1, 2", "Run tv and sir once for each of these penalty weights")
        self.reference = entry("held-out views", "A high-dose result on the same grid")
        self.start = button("Compare", "Run the ticked methods, and show their scores and pictures", self._start)
        browse = button(
            "…", "Choose a result", lambda: self.reference.setText(QFileDialog.getOpenFileName(self, "Reference")[0])
        )
        stack(self, boxes, row("Weights", self.weights), row("Reference", self.reference, browse), self.start)
        self.page = QTextBrowser()
        self.page.setStyleSheet("background: white; color: black")
        self.dialog = QDialog(self)
        self.dialog.setWindowTitle("Comparison")
        self.dialog.setWindowModality(Qt.WindowModality.NonModal)
        self.dialog.resize(1000, 680)
        stack(
            self.dialog,
            self.page,
            button("Save…", "Write this report as one HTML file", self._save),
            grow=self.page,
            margin=4,
        )

    def _start(self) -> None:
        scan, recipe, rois = self.session.scan, self.session.recipe(complain=True), tuple(self.regions.rois)
        methods = [name for name, box in self.methods.items() if box.isChecked()]
        weights, reference = self.weights.text(), self.reference.text().strip()

        def work(progress: Progress) -> bytes:
            from ...reports.comparison_report import comparison_report

            assert scan is not None
            truth = io.load_result(reference) if reference else None
            return comparison_report(
                tomosplit.runs.comparison.compare(
                    scan, methods, truth, rois, tomosplit.runs.comparison.parse_weights(weights), recipe, progress
                )
            )

        if scan and recipe:
            self.session.lane.submit(work, self._show)

    def _show(self, report: bytes) -> None:
        self.report = report
        self.page.setHtml(report.decode().replace("<img ", '<img width="940" '))
        self.dialog.show()

    def _save(self) -> None:
        if path := QFileDialog.getSaveFileName(self.dialog, "Save the report", "comparison.html", "*.html")[0]:
            self.session.write(Path(path), lambda: self.report)
