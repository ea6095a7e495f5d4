"""The buttons that make ROIs, and what a click on the canvas does."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFileDialog

from ... import analysis, io
from ...analysis.composition.objects import TOLERANCE
from ..parts.dock import ViewerWidget
from ..parts.jobs import Lane
from ..parts.widgets import button, pause, toggle
from ..viewer import canvas
from ..viewer.roi_store import free_colour, free_name
from .regions import Regions

TOOLS = {
    "Ellipse": "Drag to draw an elliptical ROI",
    "Rectangle": "Drag to draw a rectangular ROI",
    "Polygon": "Click each corner, and double-click the last",
    "Paint": "Paint a new ROI with a brush",
    "Grow": "Click a feature to make a 3D ROI of all that is connected to it and has a like spectrum",
    "Line": "Drag a line for the profile under Trust",
    "Move": "Drag an ROI, or its corners",
}
ROI_FILES = "ROIs (*.json *.csv *.txt *.tsv *.zip *.roi)"
# In screen pixels. A mouse that moves further between press and release is dragging.
CLICK_SLACK = 4


class RoiTools(QObject):
    """`clicked` carries the (z, y, x) voxel of a click that no tool took, and whether Shift was down.

    `hovered` carries the voxel under the pointer, or None.
    """

    clicked = Signal(object, bool)
    hovered = Signal(object)

    def __init__(self, owner: ViewerWidget, regions: Regions, lane: Lane):
        super().__init__(owner)
        self.viewer, self.regions, self.lane, self.tolerance = owner.viewer, regions, lane, TOLERANCE
        self.buttons = {
            name: (toggle if name == "Grow" else button)(name, tip, partial(self._choose, name))
            for name, tip in TOOLS.items()
        }
        self.load = button("Load ROIs…", "Add ROIs from a JSON, CSV or ImageJ file", self._load)
        callbacks, callback = self.viewer.mouse_drag_callbacks, self._mouse
        callbacks.append(callback)
        owner.destroyed.connect(lambda: callbacks.remove(callback))
        self._hover = pause(self, 30, lambda: self.hovered.emit(self.voxel_at(self.viewer.cursor.position)))
        owner.listen(self.viewer.cursor.events.position, self._pointer_moved)

    def _pointer_moved(self, event: Any) -> None:
        if not self._hover.isActive():
            self._hover.start()

    def voxel_at(self, world: Any) -> np.ndarray | None:
        """The (z, y, x) voxel at a point of a 2D view, if the image reaches there."""
        regions = self.regions
        if regions.volume is None or self.viewer.dims.ndisplay != 2 or len(world) < regions.image.ndim:
            return None
        at = canvas.indices_at(self.viewer, regions.image, world)[-regions.dimensions :]
        at = np.pad(at, (3 - len(at), 0))
        return at if ((at >= 0) & (at < regions.volume.shape[1:])).all() else None

    def _new_identity(self, word: str) -> tuple[str, str]:
        rois = self.regions.rois
        return free_name(word, (roi.name for roi in rois), always_numbered=True), free_colour([r.colour for r in rois])

    def _choose(self, name: str) -> None:
        store, selection = self.regions.store, self.viewer.layers.selection
        if name == "Grow":
            if selection.active is not None:
                selection.active.mode = "pan_zoom"
            return
        self.buttons["Grow"].setChecked(False)
        layer = store.start_painting(*self._new_identity("Paint")) if name == "Paint" else store.shapes()
        selection.active, layer.visible = layer, True
        if name == "Paint":
            layer.brush_size = max(2, max(layer.data.shape) // 25)
        layer.mode = {"Paint": "paint", "Move": "select"}.get(name, f"add_{name.lower()}")

    def _mouse(self, viewer: Any, event: Any) -> Iterator[None]:
        active, pressed_at, with_shift = viewer.layers.selection.active, np.array(event.pos), "Shift" in event.modifiers
        is_free = event.button == 1 and (active is None or active.mode in ("pan_zoom", "select"))
        voxel = self.voxel_at(event.position) if is_free else None
        yield
        while event.type == "mouse_move":
            yield
        if voxel is not None and np.abs(event.pos - pressed_at).max() <= CLICK_SLACK:
            if self.buttons["Grow"].isChecked() and not with_shift:
                self._grow(voxel)
            else:
                self.clicked.emit(voxel, with_shift)

    def _grow(self, voxel: np.ndarray) -> None:
        result, volume, tolerance = self.regions.result, self.regions.volume, self.tolerance
        name, colour = self._new_identity("Object")
        if result and volume:
            self.lane.submit(
                lambda _: analysis.grow(volume, voxel.tolist(), tolerance, name, smooth=not result.denoised),
                lambda roi: self.regions.add([replace(roi, colour=colour)]),
            )

    def _load(self) -> None:
        volume, path = self.regions.volume, QFileDialog.getOpenFileName(self.load, "Load ROIs", "", ROI_FILES)[0]
        if volume and path:
            self.lane.submit(
                lambda _: [roi.on(volume.placement) for roi in io.load_rois(path, volume.shape[1])], self.regions.add
            )
