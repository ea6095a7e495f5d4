"""Three planes through one voxel, which follow the canvas and steer it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
import scipy
from qtpy.QtCore import QEvent, QObject, QSize, Qt, Signal
from qtpy.QtGui import QFont
from qtpy.QtWidgets import QDockWidget, QGraphicsSimpleTextItem, QSizePolicy

from ...data import Result, Roi, Volume
from ...reports.composite import composite, plane
from ...reports.view import AXES, PLANES, View
from ..parts.dock import ViewerWidget, delete_if_orphaned
from ..parts.jobs import Lane
from ..parts.widgets import later, pause

# Outlines are drawn into an image enlarged to about this many pixels, so that they stay thin.
OUTLINE_PIXELS = 200
# The width of the planes beside the canvas.
COLUMN_PIXELS = 210


class PlanesDock(QObject):
    """Puts the planes beside the canvas, and takes them away. `closed` fires if the user closes them."""

    picked = Signal(object)
    closed = Signal()

    def __init__(self, owner: ViewerWidget, inspected: Callable[[], Result | None]):
        super().__init__(owner)
        self.viewer, self.inspected, self.owners_width = owner.viewer, inspected, 0
        self.widget: ThreePlanes | None = None

    def set_shown(self, shown: bool) -> None:
        if shown and self.widget is None:
            self.widget = ThreePlanes(self.inspected)
            self.widget.picked.connect(self.picked)
            dock = self.viewer.window.add_dock_widget(self.widget, name="Planes", area="right")
            self._put_beside_owner(dock)
            dock.destroyed.connect(self._gone)
            self.destroyed.connect(dock.deleteLater)
        elif not shown and self.widget is not None:
            widget, self.widget = self.widget, None
            widget.parentWidget().destroyed.disconnect(self._gone)
            self.viewer.window.remove_dock_widget(widget)
            self._give_back_room()

    def _put_beside_owner(self, dock: Any) -> None:
        """As a column of their own, the planes take no height from the tables."""
        window, own = dock.parentWidget(), self._owners_dock()
        if own is not None and window.dockWidgetArea(own) == window.dockWidgetArea(dock):
            self.owners_width = own.width()
            window.splitDockWidget(dock, own, Qt.Orientation.Horizontal)
            self._resize_soon({dock: COLUMN_PIXELS, own: self.owners_width})

    def _owners_dock(self) -> Any:
        own = self.parent()
        while own is not None and not isinstance(own, QDockWidget):
            own = own.parentWidget()
        return None if own is None or own.isFloating() else own

    def _resize_soon(self, widths: dict[Any, int]) -> None:
        """Qt takes sizes only once it has laid the docks out."""
        first = next(iter(widths))
        sizes = list(widths), list(widths.values()), Qt.Orientation.Horizontal
        later(first, lambda: first.parentWidget().resizeDocks(*sizes), 10)

    def _gone(self) -> None:
        self.widget = None
        self._give_back_room()
        self.closed.emit()

    def _give_back_room(self) -> None:
        if (own := self._owners_dock()) is not None and self.owners_width:
            self._resize_soon({own: self.owners_width})

    def refresh(self) -> None:
        if self.widget is not None:
            self.widget.refresh()


class ThreePlanes(pg.GraphicsView):
    """`picked` carries a (z, y, x) voxel. `inspected` gives the result, with its maps, ROIs and view."""

    picked = Signal(object)
    # pyqtgraph resizes the view before it has any.
    panels: tuple["_Panel", ...] = ()

    def __init__(self, inspected: Callable[[], Result | None]):
        super().__init__(background="black")
        self.inspected, self.lane = inspected, Lane(self)
        self.position: tuple[int, ...] = (0, 0, 0)
        self.setToolTip("Click or drag to move the crosshair. The canvas follows")
        self.setMinimumSize(150, 150)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.panels = tuple(_Panel(self.scene(), normal) for normal in range(3))
        self.soon = pause(self, 25, self._render)

    def changeEvent(self, event: QEvent) -> None:
        delete_if_orphaned(self, event)
        super().changeEvent(event)

    def sizeHint(self) -> QSize:
        return QSize(COLUMN_PIXELS, 3 * COLUMN_PIXELS)

    def refresh(self) -> None:
        if not self.soon.isActive():
            self.soon.start()

    def _render(self) -> None:
        if self.lane.busy:
            self.soon.start()
        elif result := self.inspected():
            self.lane.submit(lambda _: _rendered(result), self._show)

    def _show(self, rendered: tuple[tuple[int, ...], tuple[int, ...], list[np.ndarray]]) -> None:
        shape, self.position, images = rendered
        for panel, image in zip(self.panels, images):
            panel.show(image, shape, self.position)
        self.resizeEvent(None)

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        is_tall = self.height() > self.width()
        width, height = (self.width(), self.height() / 3) if is_tall else (self.width() / 3, self.height())
        for index, panel in enumerate(self.panels):
            left, top = (0, index * height) if is_tall else (index * width, 0)
            panel.title.setPos(left + (width - panel.title.boundingRect().width()) / 2, top)
            panel.box.setGeometry(left + 2, top + 16, width - 4, height - 18)

    def mousePressEvent(self, event: Any) -> None:
        at = self.mapToScene(event.position().toPoint())
        for normal, panel in enumerate(self.panels):
            if panel.image.sceneBoundingRect().contains(at):
                point = panel.box.mapSceneToView(at)
                self.picked.emit(np.insert([round(point.y()), round(point.x())], normal, self.position[normal]))

    def mouseMoveEvent(self, event: Any) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.mousePressEvent(event)


class _Panel:
    def __init__(self, scene: Any, normal: int):
        self.normal, self.title, self.image = normal, QGraphicsSimpleTextItem(), pg.ImageItem(axisOrder="row-major")
        self.title.setBrush(Qt.GlobalColor.white)
        self.title.setFont(QFont(self.title.font().family(), 8))
        self.box = pg.ViewBox(enableMenu=False, invertY=True, defaultPadding=0, lockAspect=True, enableMouse=False)
        self.hairs = [pg.InfiniteLine(angle=angle, pen=pg.mkPen("#ffd23f90")) for angle in (0, 90)]
        self.box.addItem(self.image)
        for hair in self.hairs:
            self.box.addItem(hair, ignoreBounds=True)
        for item in (self.title, self.box):
            scene.addItem(item)

    def show(self, image: np.ndarray, shape: tuple[int, ...], position: tuple[int, ...]) -> None:
        height, width = np.delete(shape, self.normal)
        self.image.setImage(image, levels=(0, 255), rect=(-0.5, -0.5, width, height))
        for hair, at in zip(self.hairs, np.delete(position, self.normal)):
            hair.setValue(at)
        self.title.setText(f"{PLANES[self.normal]}, {AXES[self.normal]} {position[self.normal]}")


def _rendered(result: Result) -> tuple[tuple[int, ...], tuple[int, ...], list[np.ndarray]]:
    view = View.of(result)
    settled = view.settled(result)
    volume = result.plain.get(settled.contrast) if view.layout == "FBP" else None
    volume, images = volume or result[settled.contrast], []
    for normal, index in enumerate(settled.position):
        image = (255 * composite(result, volume, settled, plane(normal, index))).astype(np.uint8)
        images.append(_outlined(image, result.rois, volume, normal, index))
    return volume.shape[1:], settled.position, images


def _outlined(image: np.ndarray, rois: Sequence[Roi], volume: Volume, normal: int, index: int) -> np.ndarray:
    zoom = max(1, round(OUTLINE_PIXELS / max(volume.shape[1:])))
    image = image.repeat(zoom, axis=0).repeat(zoom, axis=1)
    for roi in rois:
        if cut := roi.section(volume, normal, index):
            box, flat = cut
            flat = flat.repeat(zoom, axis=0).repeat(zoom, axis=1)
            part = image[tuple(slice(own.start * zoom, own.stop * zoom) for own in box)]
            part[flat & ~scipy.ndimage.binary_erosion(flat)] = list(bytes.fromhex(roi.colour[1:7]))
    return image
