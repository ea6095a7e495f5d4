"""Answers that are given by a click."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QGridLayout, QWidget

from ..parts.widgets import choice, label, row, stack, toggle


class OneOf(QWidget):
    """A row of buttons of which one, or none yet, is down. `options` maps each value to a title and a tooltip."""

    chosen = Signal(object)

    def __init__(self, options: Mapping[Any, tuple[str, str]]):
        super().__init__()
        self.buttons = {value: toggle(*texts, partial(self._click, value)) for value, texts in options.items()}
        stack(self, holder := row(*self.buttons.values()), grow=holder)

    def _click(self, value: Any) -> None:
        self.set(value)
        self.chosen.emit(value)

    def set(self, value: Any) -> None:
        for own, widget in self.buttons.items():
            widget.setChecked(own == value)


class Roles(QWidget):
    """A role for each of a few things, such as an array's axes. Taking another's role hands it one's own."""

    changed = Signal(str)

    def __init__(self, tip: str, most: int, in_a_row: bool):
        super().__init__()
        self.roles: list[str] = []
        self.in_a_row = in_a_row
        self.captions = [label() for _ in range(most)]
        self.boxes = [choice((), tip) for _ in range(most)]
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        for column in (0, 1):
            grid.setColumnStretch(column, 1)
        for index, (caption, box) in enumerate(zip(self.captions, self.boxes)):
            for line, widget in enumerate((caption, box)):
                grid.addWidget(widget, *((line, index) if in_a_row else (index, line)))
            box.activated.connect(lambda _, index=index: self._choose(index))

    def set(self, captions: Sequence[str], roles: Sequence[str], titles: Mapping[str, str]) -> None:
        """`titles` are the words for the roles on offer."""
        self.roles = [*roles, *[""] * len(captions)][: len(captions)]
        for index, (caption, box) in enumerate(zip(self.captions, self.boxes)):
            for widget in (caption, box):
                widget.setVisible(index < len(captions))
            if self.in_a_row:
                self.layout().setColumnStretch(index, index < len(captions))
            if index < len(captions):
                caption.setText(captions[index])
                box.clear()
                for role, title in titles.items():
                    box.addItem(title, role)
                box.setCurrentIndex(box.findData(self.roles[index]))

    def _choose(self, index: int) -> None:
        old, new = self.roles[index], self.boxes[index].currentData()
        self.roles = [old if role == new else role for role in self.roles]
        self.roles[index] = new
        for box, role in zip(self.boxes, self.roles):
            box.setCurrentIndex(box.findData(role))
        self.changed.emit(",".join(self.roles))
