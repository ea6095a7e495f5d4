"""What both docks share: the theme, and an end to listening when they go."""

from collections.abc import Callable
from typing import Any

from napari.utils.theme import get_theme
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QSizePolicy, QWidget
from superqt import QCollapsible

from .plots import WARNING, Pictures, Plot


def delete_if_orphaned(widget: QWidget, event: QEvent) -> None:
    """napari closes a dock by taking its widget out.

    That would leave its jobs running until Python collects it, which it cannot do safely while Qt signals its end.
    """
    if event.type() == QEvent.Type.ParentChange and widget.parent() is None:
        widget.deleteLater()


class ViewerWidget(QWidget):
    def __init__(self, viewer: Any):
        super().__init__()
        # napari's proxy wraps every value that it hands out, which is slow and defeats `is`.
        self.viewer = getattr(viewer, "__wrapped__", viewer)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._listening: list[tuple[Any, Callable[..., Any]]] = []
        listening = self._listening
        self.destroyed.connect(lambda: [event.disconnect(callback) for event, callback in listening])

    def changeEvent(self, event: QEvent) -> None:
        delete_if_orphaned(self, event)
        super().changeEvent(event)

    def listen(self, event: Any, callback: Callable[..., Any]) -> None:
        event.connect(callback)
        self._listening.append((event, callback))

    def forget(self, layer: Any) -> None:
        """Stop listening to a layer that was removed."""
        for event, callback in [pair for pair in self._listening if pair[0].source is layer]:
            event.disconnect(callback)
            self._listening.remove((event, callback))

    def follow_theme(self) -> None:
        self.listen(self.viewer.events.theme, self._apply_theme)
        self._apply_theme()

    def _apply_theme(self, event: Any = None) -> None:
        theme = get_theme(self.viewer.theme)
        background, text, accent = (colour.as_hex() for colour in (theme.background, theme.text, theme.current))
        error = "#ff8a80" if theme.type == "dark" else "#b3261e"
        self.setStyleSheet(
            f"QPushButton#main:enabled {{background: {accent}; font-weight: bold}} QLabel#error {{color: {error}}}"
            f"QPushButton:checked {{background: {accent}}} QLabel#warning {{color: {WARNING}}}"
            "QTabBar::tab {min-width: 30px; padding: 3px 6px} QTableView {border: none}"
            f"QTableView::indicator {{border: 1px solid {theme.secondary.as_hex()}}}"
            f"QTableView::indicator:checked {{background: {text}}}"
        )
        for kind in (Plot, Pictures):
            for plot in self.findChildren(kind):
                plot.set_colours(background, text)
        for box in self.findChildren(QCollapsible):
            box.setCollapsedIcon(_glyph("▶", text))
            box.setExpandedIcon(_glyph("▼", text))


def _glyph(character: str, colour: str) -> QIcon:
    pixmap = QPixmap(16, 16)
    pixmap.fill(Qt.GlobalColor.transparent)
    painter = QPainter(pixmap)
    painter.setPen(QColor(colour))
    painter.drawText(pixmap.rect(), Qt.AlignmentFlag.AlignCenter, character)
    painter.end()
    return QIcon(pixmap)
