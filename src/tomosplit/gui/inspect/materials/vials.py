"""A window in which the user says what some ROIs hold, and sees how well they then read."""

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QDialog, QTableWidget, QTableWidgetItem, QWidget

from ....analysis.concentrations.vials import VialCalibration
from ....reports.view import MAP_COLOURS
from ...parts.plots import INK, Plot
from ...parts.tables import ResultTable, compact
from ...parts.widgets import MainButton, button, label, row, say, stack


class VialsDialog(QDialog):
    """`asked` carries each vial's contents as typed, by its ROI's name. With none, the vials are to be forgotten."""

    asked = Signal(dict)

    def __init__(self, parent: QWidget):
        super().__init__(parent)
        self.setWindowTitle("Calibrate on vials")
        self.contents = QTableWidget(0, 2)
        self.contents.setHorizontalHeaderLabels(["ROI", "Holds, in mg/ml"])
        self.contents.horizontalHeader().setStretchLastSection(True)
        self.contents.setToolTip("Leave an ROI empty if it is no vial")
        compact(self.contents)
        self.calibrate = MainButton("Calibrate", "Take the coefficients from these ROIs", self._ask)
        self.forget = button("Forget", "Go back to the fitted detector or the tables", lambda: self.asked.emit({}))
        self.forget.setAutoDefault(False)
        self.plot = Plot("What the vials read against what they hold. Points above zero on the left are cross-talk")
        self.readings, self.summary = ResultTable("What each vial reads once calibrated"), label()
        hint = label("Type what each vial holds: I 10 is 10 mg/ml of iodine in water, and water alone is a blank.")
        tables = row(self.contents, self.readings)
        stack(self, hint, tables, row(self.calibrate, self.forget), self.plot, self.summary, grow=self.plot, margin=6)
        self.resize(620, 520)

    def typed(self) -> dict[str, str]:
        rows = (
            (self.contents.item(k, 0).text(), self.contents.item(k, 1).text()) for k in range(self.contents.rowCount())
        )
        return {name: text.strip() for name, text in rows if text.strip()}

    def offer(self, names: list[str], calibration: VialCalibration | None) -> None:
        """List these ROIs, with what was typed for them before."""
        said = (calibration.contents() if calibration else {}) | self.typed()
        self.contents.setRowCount(len(names))
        for index, name in enumerate(names):
            title = QTableWidgetItem(name)
            title.setFlags(Qt.ItemFlag.ItemIsEnabled)
            self.contents.setItem(index, 0, title)
            self.contents.setItem(index, 1, QTableWidgetItem(said.get(name, "")))
        self.show_calibration(calibration)

    def _ask(self) -> None:
        # A cell that is still being edited keeps its text until it loses the focus.
        self.calibrate.setFocus()
        if contents := self.typed():
            self.asked.emit(contents)
        else:
            say(self.summary, "Type what at least one vial and one blank hold.")

    def show_calibration(self, calibration: VialCalibration | None) -> None:
        self.forget.setEnabled(calibration is not None)
        say(self.summary, "\n".join(calibration.describe()) if calibration else "")
        self.plot.begin("Known (% of the highest)", "Read (%)")
        if calibration:
            self.plot.line([0, 100], [0, 100], INK, dashed=True, dots=False)
            known, read = np.transpose(calibration.known), np.transpose(calibration.read)
            for own_known, own_read, colour in zip(known, read, MAP_COLOURS):
                self.plot.line(
                    100 * own_known / own_known.max(), 100 * own_read / own_known.max(), colour, 2, dots=True
                )
        self.plot.end()
        names = calibration.materials if calibration else ()
        rows = (
            [[vial, *np.round(read, 2)] for vial, read in zip(calibration.vials, calibration.read)]
            if calibration
            else []
        )
        self.readings.fill({"Reads": "The vial"} | {f"{name}\nmg/ml": name for name in names}, rows)
