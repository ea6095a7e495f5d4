"""The table of ROIs."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QKeyEvent
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from ...analysis.measuring import CNR_FORMULA
from ..viewer.canvas import move_slider
from ..viewer.roi_layers import extent_text
from .regions import Regions

COLUMNS = {
    "Name": "Double-click to rename. Delete removes the ROI",
    "Slices": "Double-click and type one slice, a range such as 10-20, or all",
    "Voxels": "Voxels whose centre lies in the ROI",
    "Mean": "In this channel, in the layer's unit",
    "SD": "Standard deviation of the voxels in this channel",
    "CNR": CNR_FORMULA,
    "Bg": "The background for CNR",
}
NAME, SLICES, BACKGROUND = 0, 1, 6


class RoiTable(QTableWidget):
    def __init__(self, regions: Regions):
        super().__init__(0, len(COLUMNS))
        self.regions = regions
        self.setHorizontalHeaderLabels(list(COLUMNS))
        self.setToolTip("The ROIs, with their values in the current channel")
        header = self.horizontalHeader()
        header.setMinimumSectionSize(24)
        header.setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        for column, (tip, width) in enumerate(zip(COLUMNS.values(), (0, 46, 48, 72, 62, 42, 28))):
            self.horizontalHeaderItem(column).setToolTip(tip)
            self.setColumnWidth(column, width)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(19)
        self.verticalHeader().setDefaultSectionSize(19)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setTabKeyNavigation(False)
        self.setFixedHeight(4 * 19 + 26)
        self.itemChanged.connect(self._edited)
        self.cellClicked.connect(self._visit)

    def show_channel(self, channel: int) -> None:
        by_roi = {id(found.roi): found for found in self.regions.measurements}
        self.blockSignals(True)
        self.setRowCount(len(self.regions.rois))
        for row, roi in enumerate(self.regions.rois):
            found = by_roi.get(id(roi))
            texts = [roi.name, extent_text(roi), "…" if found is None else str(found.voxels or "empty")]
            for values, shown in zip(found.values if found else (None,) * 3, FORMATS):
                texts.append("" if values is None or np.isnan(values[channel]) else shown(values[channel]))
            for column, text in enumerate([*texts, ""]):
                if self.item(row, column) is None:
                    self.setItem(row, column, _cell(column))
                self.item(row, column).setText(text)
            self.item(row, NAME).setData(Qt.ItemDataRole.DecorationRole, QColor(roi.colour))
            self.item(row, BACKGROUND).setCheckState(
                Qt.CheckState.Checked if roi.background else Qt.CheckState.Unchecked
            )
        self.blockSignals(False)

    def _edited(self, item: QTableWidgetItem) -> None:
        taken = item.text().strip() in {"", *(roi.name for roi in self.regions.rois)}
        changes = {
            NAME: {} if taken else {"name": item.text().strip()},
            SLICES: {"slices": item.text()},
            BACKGROUND: {"background": item.checkState() == Qt.CheckState.Checked},
        }
        self.regions.edit(item.row(), **changes[item.column()])

    def _visit(self, row: int, column: int) -> None:
        """Go to the slice in which the ROI was drawn."""
        regions, (layer, key) = self.regions, self.regions.homes[row]
        roi = regions.rois[row]
        if regions.dimensions == 3 and roi.shape != "labels":
            move_slider(regions.viewer, layer, roi.normal - 3, layer.data[key][0, roi.normal])

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event and event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace) and self.currentRow() >= 0:
            self.regions.remove(self.currentRow())
        else:
            super().keyPressEvent(event)


def _short(value: float, digits: int) -> str:
    """Small values lose a digit, which keeps them within their column."""
    return f"{value:.{digits}g}" if abs(value) >= 0.01 else f"{value:.{digits - 2}e}".replace("e-0", "e-")


# Of the mean, the SD and the CNR.
FORMATS: tuple[Callable[[float], str], ...] = (
    partial(_short, digits=4),
    partial(_short, digits=3),
    lambda cnr: f"{round(cnr, 2):.3g}",
)


def _cell(column: int) -> QTableWidgetItem:
    item, flags = QTableWidgetItem(), Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
    extra = {
        NAME: Qt.ItemFlag.ItemIsEditable,
        SLICES: Qt.ItemFlag.ItemIsEditable,
        BACKGROUND: Qt.ItemFlag.ItemIsUserCheckable,
    }
    item.setFlags(flags | extra.get(column, flags))
    return item
