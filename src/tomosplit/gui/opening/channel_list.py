"""Put the channels in order, and name them."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QTableWidget, QTableWidgetItem, QWidget

from ..parts.tables import ROW_HEIGHT, compact
from ..parts.widgets import button, row, stack


class ChannelList(QWidget):
    """`answered` carries `channel_order` or `channel_names`, and `picked` the place of the channel to look at."""

    answered = Signal(dict)
    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.order: list[int] = []
        self.is_named = False
        self.table = QTableWidget(0, 1)
        compact(self.table)
        self.table.verticalHeader().show()
        self.table.horizontalHeader().hide()
        self.table.horizontalHeader().setStretchLastSection(True)
        self.table.setFixedHeight(5 * ROW_HEIGHT)
        self.table.setToolTip("The number is the channel's place in the file. Click to see it, double-click to name it")
        self.up = button("Up", "Move the channel up", partial(self._move, -1))
        self.down = button("Down", "Move the channel down", partial(self._move, 1))
        self.reverse = button("Reverse", "Put the last channel first", self._reverse)
        stack(self, self.table, row(self.up, self.down, self.reverse))
        self.table.itemChanged.connect(lambda: self.answered.emit({"channel_names": self._names()}))
        self.table.itemSelectionChanged.connect(lambda: self.picked.emit(max(self.table.currentRow(), 0)))

    def set(self, order: Sequence[int], names: Sequence[str], is_named: bool) -> None:
        """Names that the user gave move with their channels. Others may be energies, which stay in place."""
        self.order, self.is_named = list(order), is_named
        self.table.blockSignals(True)
        self.table.setRowCount(len(names))
        self.table.setVerticalHeaderLabels([f" {index} " for index in order])
        for place, name in enumerate(names):
            if (item := self.table.item(place, 0)) is None or item.text() != name:
                self.table.setItem(place, 0, QTableWidgetItem(name))
        self.table.blockSignals(False)

    def _names(self) -> tuple[str, ...]:
        return tuple(self.table.item(place, 0).text() for place in range(len(self.order)))

    def _move(self, step: int) -> None:
        places, here = list(range(len(self.order))), self.table.currentRow()
        if here in places and here + step in places:
            places[here], places[here + step] = here + step, here
            self._rearrange(places)
            self.table.selectRow(here + step)

    def _reverse(self) -> None:
        self._rearrange(range(len(self.order))[::-1])

    def _rearrange(self, places: Sequence[int]) -> None:
        names = self._names()
        self.set([self.order[place] for place in places], [names[place] for place in places], self.is_named)
        named = {"channel_names": self._names()} if self.is_named else {}
        self.answered.emit({"channel_order": ",".join(map(str, self.order))} | named)
