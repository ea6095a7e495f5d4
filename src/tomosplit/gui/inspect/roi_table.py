"""The table of ROIs."""

import re

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QKeyEvent
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from ...analysis.measuring import CNR_FORMULA, Measurement
from ...data import Roi
from ...reports.view import AXES
from ..parts.plots import WARNING
from ..parts.tables import ROW_HEIGHT, compact, short
from .regions import Regions

# Each title's tooltip and width.
COLUMNS = {
    "Name": ("Double-click to rename. Delete removes the selected ROIs", 0),
    "Slices": ("Double-click and type one slice, a range such as 10-20, or all", 58),
    "Voxels": ("Voxels whose centre lies in the ROI", 46),
    "Mean": ("In this channel", 64),
    "SD": ("Standard deviation of the voxels in this channel", 56),
    "CNR": (CNR_FORMULA, 40),
    "Bg": ("The background for CNR", 26),
}
NAME, SLICES, MEAN, SD, CNR, BACKGROUND = 0, 1, 3, 4, 5, 6
RANGE = r"(\d{1,9})(?: *(?:-|\N{EN DASH}|to|\.\.) *(\d{1,9}))?"
EDITABLE = {NAME: Qt.ItemFlag.ItemIsEditable, SLICES: Qt.ItemFlag.ItemIsEditable}
EDITABLE[BACKGROUND] = Qt.ItemFlag.ItemIsUserCheckable


def extent_text(roi: Roi) -> str:
    """Such as "z 10-20"."""
    if roi.shape == "labels":
        return f"z {'-'.join(map(str, sorted({roi.points[:, 0].min(), roi.points[:, 0].max()})))}"
    return f"{AXES[roi.normal]} {'-'.join(map(str, dict.fromkeys(roi.extent))) if roi.extent else 'all'}"


def parse_extent(text: str, roi: Roi) -> tuple[int, int] | None:
    """Raises a ValueError that says what is expected."""
    axis = AXES[roi.normal]
    found = re.fullmatch(rf"(?:{axis}[ =:]*)?(?:all|{RANGE})", text.strip().lower())
    if not found:
        raise ValueError(f"{roi.name} runs along {axis}. Type one slice, a range such as {axis} 10-20, or all.")
    numbers = [int(number) for number in found.groups() if number]
    return (min(numbers), max(numbers)) if numbers else None


class RoiTable(QTableWidget):
    """It is as tall as its rows, up to `most_rows`. Only the rows in sight are filled."""

    failed = Signal(str)

    def __init__(self, regions: Regions):
        super().__init__(0, len(COLUMNS))
        self.regions, self.channel, self.most_rows = regions, 0, 6
        self.setHorizontalHeaderLabels(list(COLUMNS))
        self.setToolTip("The ROIs, with their values in the current channel. Click one to go to it")
        compact(self)
        self.horizontalHeader().setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        for column, (tip, width) in enumerate(COLUMNS.values()):
            self.horizontalHeaderItem(column).setToolTip(tip)
            self.setColumnWidth(column, width)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.itemChanged.connect(self._edited)
        self.cellClicked.connect(self._visit)
        self.itemSelectionChanged.connect(self._selected)
        self.verticalScrollBar().valueChanged.connect(lambda: self.show_channel(self.channel))

    def show_channel(self, channel: int) -> None:
        rois, volume, self.channel = self.regions.rois, self.regions.volume, channel
        by_roi = {id(found.roi): found for found in self.regions.measurements}
        self.blockSignals(True)
        self.setRowCount(len(rois))
        self.setVisible(bool(rois))
        unit = "" if volume is None or volume.unit == "1" else volume.unit.replace("uncalibrated", "uncal.")
        for column in (MEAN, SD):
            self.horizontalHeaderItem(column).setText(f"{list(COLUMNS)[column]}\n{unit}".strip())
        rows = min(len(rois), self.most_rows)
        self.setFixedHeight(self.horizontalHeader().sizeHint().height() + rows * ROW_HEIGHT + 2 * self.frameWidth())
        first = self.verticalScrollBar().value()
        for row in range(first, min(len(rois), first + rows + 1)):
            self._fill(row, rois[row], by_roi.get(id(rois[row])))
        self.blockSignals(False)

    def _fill(self, row: int, roi: Roi, found: Measurement | None) -> None:
        texts = [roi.name, extent_text(roi), "…" if found is None else str(found.voxels or "empty"), "", "", "", ""]
        causes = dict.fromkeys((MEAN, SD, CNR), "")
        if found:
            own, either = found.marked[self.channel], found.caveats[self.channel]
            causes = {MEAN: own, SD: own, CNR: either}
            mean, sd, cnr = (np.nan if values is None else values[self.channel] for values in found.values)
            texts[MEAN : CNR + 1] = "⚠" * bool(own) + short(mean, 4), short(sd), short(round(cnr, 2))
        for column, text in enumerate(texts):
            if self.item(row, column) is None:
                self.setItem(row, column, _cell(column))
            cause, item = causes.get(column, ""), self.item(row, column)
            item.setText(text)
            item.setToolTip(cause and f"Unreliable: {cause}")
            item.setData(Qt.ItemDataRole.ForegroundRole, QColor(WARNING) if cause else None)
        self.item(row, NAME).setData(Qt.ItemDataRole.DecorationRole, QColor(roi.colour))
        self.item(row, BACKGROUND).setCheckState(Qt.CheckState.Checked if roi.background else Qt.CheckState.Unchecked)

    def _edited(self, item: QTableWidgetItem) -> None:
        rois, text, changes = self.regions.rois, item.text().strip(), dict[str, object]()
        self.failed.emit("")
        if item.column() == NAME and text not in {"", *(roi.name for roi in rois)}:
            changes["name"] = text
        elif item.column() == BACKGROUND:
            changes["background"] = item.checkState() == Qt.CheckState.Checked
        elif item.column() == SLICES and rois[item.row()].shape != "labels":
            try:
                changes["extent"] = parse_extent(text, rois[item.row()])
            except ValueError as error:
                self.failed.emit(str(error))
        self.regions.edit(item.row(), **changes)

    def _selected_rows(self) -> list[int]:
        return [index.row() for index in self.selectionModel().selectedRows() if index.row() < len(self.regions.rois)]

    def _selected(self) -> None:
        self.regions.selected = {self.regions.rois[row].name for row in self._selected_rows()}
        self.regions.changed.emit()

    def _visit(self, row: int, column: int) -> None:
        """Go to a shape's own slice, or to the painted voxel that is nearest to the middle of them all."""
        roi, points = self.regions.rois[row], self.regions.rois[row].points
        if column == BACKGROUND:
            return
        if roi.shape == "labels":
            self.regions.go_to(points[np.argmin(np.linalg.norm(points - points.mean(axis=0), axis=1))])
        else:
            self.regions.go_to(self.regions.store.corners(self.regions.homes[row]).mean(axis=0))

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event and event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace) and self._selected_rows():
            rows = self._selected_rows()
            self.clearSelection()
            self.regions.remove(rows)
        else:
            super().keyPressEvent(event)


def _cell(column: int) -> QTableWidgetItem:
    item, flags = QTableWidgetItem(), Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
    item.setFlags(flags | EDITABLE.get(column, flags))
    return item
