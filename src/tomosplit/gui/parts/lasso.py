"""A plot of points, around which the mouse can draw a loop."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QFont

from .plots import INK, WARNING, Plot, tinted

# It stands out from grey points, on a dark and on a light theme.
CROSS = "#ff3b30"


class LassoPlot(Plot):
    """A drag with the left button gives `looped` its (n, 2) corners. The wheel zooms, and the middle button pans."""

    looped = Signal(object)

    def __init__(self, tip: str, height: int):
        super().__init__(tip, height)
        self.clouds: list[Any] = []
        self.tags: list[Any] = []
        self.used |= {"clouds": 0, "tags": 0}
        self.corners: list[tuple[float, float]] = []
        self.loop = pg.PlotCurveItem(pen=pg.mkPen(WARNING, width=2))
        self.loop.setZValue(10)
        self.addItem(self.loop, ignoreBounds=True)

    def cloud(self, points: np.ndarray, colour: str, alpha: int, size: int = 3) -> None:
        item = self._next("clouds", lambda: pg.ScatterPlotItem(antialias=False))
        item.setData(pos=points, brush=tinted(colour, alpha), pen=None, size=size)

    def tag(self, point: np.ndarray, text: str) -> None:
        """A named cross."""
        options = {"symbol": "+", "size": 9, "movable": False, "pen": CROSS, "brush": CROSS, "label": " "}
        item = self._next("tags", lambda: pg.TargetItem(**options, labelOpts={"offset": (3, 0), "color": INK}))
        item.setZValue(5)
        item.setPos(*point)
        item.label().setFont(QFont(self.font().family(), 8))
        item.label().setFormat(lambda *_: text)

    def _add_corner(self, event: Any) -> None:
        point = self.plotItem.vb.mapSceneToView(self.mapToScene(event.position().toPoint()))
        self.corners.append((point.x(), point.y()))
        self.loop.setData(*np.transpose([*self.corners, self.corners[0]]))

    def mousePressEvent(self, event: Any) -> None:
        place = self.mapToScene(event.position().toPoint())
        on_reset = self.plotItem.autoBtn.isVisible() and self.plotItem.autoBtn.sceneBoundingRect().contains(place)
        if event.button() == Qt.MouseButton.LeftButton and not on_reset:
            self._add_corner(event)
        else:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        if self.corners:
            self._add_corner(event)
        else:
            super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: Any) -> None:
        corners, self.corners = np.array(self.corners), []
        self.loop.setData([], [])
        if len(corners) >= 3:
            self.looped.emit(corners)
        elif not len(corners):
            super().mouseReleaseEvent(event)
