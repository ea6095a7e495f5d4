"""Plots and pictures inside the dock. Their items are reused, because making them costs more than drawing."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QFont
from qtpy.QtWidgets import QGraphicsSimpleTextItem, QSizePolicy

# Both can be read on a dark and on a light theme.
INK, WARNING = "#8a93a0", "#e07b00"


def tinted(colour: str, alpha: int) -> QColor:
    found = QColor(colour)
    found.setAlpha(alpha)
    return found


class Plot(pg.PlotWidget):
    """Call `begin`, add lines and bands, then `end`."""

    def __init__(self, tip: str, height: int = 130):
        super().__init__(enableMenu=False)
        self.setToolTip(tip)
        self.setMinimumHeight(height)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setAntialiasing(True)
        self.curves: list[Any] = []
        self.asides: list[Any] = []
        self.fills: list[Any] = []
        self.rules: list[Any] = []
        self.used = {"curves": 0, "asides": 0, "fills": 0, "rules": 0}
        self.titles = ("", "")
        self.names: list[str] = []
        self.plotItem.layout.setContentsMargins(2, 4, 4, 5)
        for side in ("left", "bottom"):
            self.getAxis(side).enableAutoSIPrefix(False)
            self.getAxis(side).setStyle(tickFont=QFont(self.font().family(), 8), maxTextLevel=1)

    def set_colours(self, background: str, text: str) -> None:
        self.setBackground(background)
        for side in ("left", "bottom"):
            self.getAxis(side).setPen(INK)
            self.getAxis(side).setTextPen(text)

    def begin(self, x_title: str, y_title: str) -> None:
        self.used = dict.fromkeys(self.used, 0)
        if self.titles != (x_title, y_title):
            self.titles = x_title, y_title
            self.setLabel("bottom", x_title)
            self.setLabel("left", y_title)
            self.enableAutoRange()

    def name_points(self, names: list[str]) -> None:
        """Names for x = 1, 2 and so on. Without any, the axis shows numbers."""
        if names != self.names:
            self.names = names
            self.getAxis("bottom").setTicks([list(enumerate(names, 1))] if names else None)

    def _next(self, kind: str, make: Any, **options: Any) -> Any:
        pool = getattr(self, kind)
        if self.used[kind] == len(pool):
            pool.append(make())
            self.addItem(pool[-1], **options)
        self.used[kind] += 1
        pool[self.used[kind] - 1].show()
        return pool[self.used[kind] - 1]

    def line(
        self,
        x: Any,
        y: Any,
        colour: str,
        width: float = 1,
        alpha: int = 255,
        dashed: bool = False,
        dots: bool | None = None,
        aside: bool = False,
        symbol: str = "o",
    ) -> Any:
        """With `dots`, points get a symbol instead of a line. By default a few points get both.

        The axes' ranges take no notice of a curve that is `aside`.
        """
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        pen = pg.mkPen(tinted(colour, alpha), width=width, style=style)
        curve = self._next("asides" if aside else "curves", pg.PlotDataItem, ignoreBounds=aside)
        look: dict[str, Any] = {"pen": None if dots else pen, "symbol": None}
        if dots or (dots is None and len(x) <= 12):
            look |= {"symbol": symbol, "symbolBrush": pen.color(), "symbolPen": None, "symbolSize": 3 + 2 * width}
        curve.setData(np.asarray(x, float), np.asarray(y, float), connect="finite", **look)
        return curve

    def spectrum(
        self, x: np.ndarray, y: np.ndarray, unreliable: np.ndarray, colour: str, width: float = 1, alpha: int = 255
    ) -> None:
        """A line with gaps where it is unreliable, and crosses in them."""
        self.line(x, np.where(unreliable, np.nan, y), colour, width, alpha)
        if unreliable.any():
            self.line(
                x[unreliable], y[unreliable], colour, width, alpha, dots=True, symbol="x", aside=not unreliable.all()
            )

    def band(self, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
        outline = np.concatenate([x, x[::-1]]), np.nan_to_num(np.concatenate([low, high[::-1]]))
        self._next("fills", pg.PlotCurveItem).setData(
            *outline, pen=None, fillLevel="enclosed", brush=tinted(colour, 45)
        )

    def rule(self, x: float, text: str, colour: str = INK) -> None:
        """An upright line with a name."""
        options = {"position": 0.9 - 0.12 * (self.used["rules"] % 3)}
        line = self._next("rules", lambda: pg.InfiniteLine(label=" ", labelOpts=options), ignoreBounds=True)
        line.setPen(pg.mkPen(colour, style=Qt.PenStyle.DotLine))
        line.setValue(x)
        line.label.setFormat(text)
        line.label.setColor(colour)

    def end(self) -> None:
        for kind, used in self.used.items():
            for item in getattr(self, kind)[used:]:
                item.hide()


class Pictures(pg.GraphicsView):
    """Up to four titled images in a row. `clicked` gives a (row, column) of the first."""

    clicked = Signal(int, int)
    shown = 0

    def __init__(self, tip: str, height: int = 130):
        super().__init__()
        self.setToolTip(tip)
        self.setMinimumHeight(height)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.panels = []
        for _ in range(4):
            title, image = QGraphicsSimpleTextItem(), pg.ImageItem(axisOrder="row-major", autoDownsample=True)
            box = pg.ViewBox(enableMenu=False, invertY=True, defaultPadding=0)
            box.addItem(image)
            title.setFont(QFont(self.font().family(), 8))
            for item in (title, box):
                self.scene().addItem(item)
                item.hide()
            self.panels.append((title, box, image))

    def set_colours(self, background: str, text: str) -> None:
        self.setBackground(background)
        for title, _, _ in self.panels:
            title.setBrush(QColor(text))

    def show_images(
        self, images: Mapping[str, np.ndarray], square: bool | Sequence[bool] = True, shared: int = 4
    ) -> None:
        """The first `shared` images share the grey scale of the last of them. `square` is for all, or each."""
        arrays, self.shown = list(images.values()), len(images)
        for index, (title, box, _) in enumerate(self.panels):
            title.setVisible(index < self.shown)
            box.setVisible(index < self.shown)
        for index, ((title, box, item), (name, image)) in enumerate(zip(self.panels, images.items())):
            sample = arrays[min(shared, len(arrays)) - 1] if index < shared else image
            low, high = np.percentile(np.nan_to_num(sample[:: 1 + len(sample) // 200]), [0.3, 99.7])
            low = min(low, 0) if np.isclose(low, high, rtol=1e-4, atol=0) else low
            if item.image is None or item.image.shape != image.shape or title.text() != name:
                box.enableAutoRange()
            item.setImage(image, levels=(low, high if high > low else low + 1))
            title.setText(name)
            box.setAspectLocked(square if isinstance(square, bool) else square[index])
        self._arrange()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._arrange()

    def _arrange(self) -> None:
        for index in range(self.shown):
            (title, box, _), width = self.panels[index], self.width() / self.shown
            title.setPos((index + 0.5) * width - title.boundingRect().width() / 2, 0)
            box.setGeometry(index * width + 2, 16, width - 4, self.height() - 18)

    def mousePressEvent(self, event: Any) -> None:
        super().mousePressEvent(event)
        image = self.panels[0][2]
        point = image.mapFromScene(self.mapToScene(event.position().toPoint()))
        if self.shown and image.boundingRect().contains(point):
            self.clicked.emit(int(point.y()), int(point.x()))
