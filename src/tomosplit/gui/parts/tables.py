"""A table of results that sorts by a click on a title, and is copied with Ctrl+C."""

from collections.abc import Mapping, Sequence
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSortFilterProxyModel, Qt, Signal
from qtpy.QtGui import QColor, QKeyEvent, QKeySequence
from qtpy.QtWidgets import QAbstractItemView, QApplication, QHeaderView, QTableView

ROW_HEIGHT = 19
Role = Qt.ItemDataRole


def short(value: float, digits: int = 3) -> str:
    """A number in few characters. NaN is empty."""
    if value != value:
        return ""
    if 10**digits - 0.5 <= abs(value) < 1e6:
        return f"{value:.0f}"
    if value == 0 or 0.01 <= abs(value) < 1e6:
        return f"{value:.{digits}g}"
    return f"{value:.{digits - 2}e}".replace("e-0", "e-").replace("e+0", "e")


def compact(table: QTableView) -> None:
    """Low rows without numbers, which are selected whole."""
    table.verticalHeader().hide()
    table.verticalHeader().setMinimumSectionSize(ROW_HEIGHT)
    table.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
    table.horizontalHeader().setMinimumSectionSize(24)
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setTabKeyNavigation(False)
    table.setWordWrap(False)


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView):
        super().__init__(parent)
        self.columns: Mapping[str, str] = {}
        self.rows: Sequence[Sequence[Any]] = ()
        self.colours: Sequence[str] = ()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        title, tip = list(self.columns.items())[section]
        return {Role.DisplayRole: title, Role.ToolTipRole: tip}.get(role)

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        value = self.rows[index.row()][index.column()]
        is_text = isinstance(value, str)
        if role == Role.DisplayRole:
            return value if is_text else short(value)
        if role == Role.UserRole:
            return value if is_text else float(value) if value == value else -float("inf")
        if role == Role.TextAlignmentRole and not is_text:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role == Role.DecorationRole and self.colours and not index.column():
            return QColor(self.colours[index.row()])
        return None


class ResultTable(QTableView):
    """Cells are text or numbers. `row_clicked` counts rows in the order in which they were given."""

    row_clicked = Signal(int)

    def __init__(self, tip: str):
        super().__init__()
        self.source, self.sorted = _Model(self), QSortFilterProxyModel(self)
        self.sorted.setSourceModel(self.source)
        self.sorted.setSortRole(Role.UserRole)
        self.setModel(self.sorted)
        compact(self)
        self.setToolTip(f"{tip}. Click a title to sort. Ctrl+C copies the selected rows, or all")
        self.setMinimumHeight(4 * ROW_HEIGHT)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.horizontalHeader().setResizeContentsPrecision(50)
        self.horizontalHeader().setStretchLastSection(True)
        self.setSortingEnabled(True)
        self.clicked.connect(lambda index: self.row_clicked.emit(self.sorted.mapToSource(index).row()))

    def fill(self, columns: Mapping[str, str], rows: Sequence[Sequence[Any]], colours: Sequence[str] = ()) -> None:
        """`columns` has a tooltip for each title, and `colours` a swatch for each row."""
        self.source.beginResetModel()
        self.source.columns, self.source.rows, self.source.colours = columns, rows, colours
        self.source.endResetModel()

    def as_text(self) -> str:
        """The selected rows, or all, in full precision and with tabs, as spreadsheets paste them."""
        from ...io.text.spreadsheets import to_csv

        shown = sorted(index.row() for index in self.selectionModel().selectedRows()) or range(len(self.source.rows))
        given = (self.sorted.mapToSource(self.sorted.index(row, 0)).row() for row in shown)
        titles = [title.replace("\n", " ") for title in self.source.columns]
        return to_csv((dict(zip(titles, self.source.rows[row])) for row in given), "\t")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            QApplication.clipboard().setText(self.as_text())
        else:
            super().keyPressEvent(event)
