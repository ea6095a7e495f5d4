"""The Inspect dock: ROIs and live measurements on any image layer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QTabWidget

from ...data import Channels, Result
from ...errors import InputError
from ...reports.view import View
from ..parts.dock import ViewerWidget
from ..parts.jobs import Lane
from ..parts.saving import Saving
from ..parts.tables import ROW_HEIGHT
from ..parts.widgets import choice, folded, label, later, refill, row, say, scrolling, stack
from ..viewer import canvas, maps, view_state
from ..viewer.foreign import as_result, calibrated_result, is_spectral
from ..viewer.layers import LayerData, freely_named, map_of, shown_by
from ..viewer.planes import PlanesDock
from .calibration import CalibrationForm
from .density_panel import DensityPanel
from .edges_panel import EdgesPanel
from .elements_panel import ElementsPanel
from .materials.panel import FITTED, MaterialsPanel
from .objects_panel import ObjectsPanel
from .regions import Regions
from .roi_table import RoiTable
from .roi_tools import RoiTools
from .spectrum_panel import SpectrumPanel
from .trust_panel import TrustPanel
from .view_bar import ViewBar

# In pixels: what the buttons and a panel need. The ROI table may take the rest of the height.
ROOM_FOR_THE_REST = 430


class Inspect(ViewerWidget):
    source_changed = Signal()
    presented = Signal(object)

    def __init__(self, napari_viewer: Any):
        super().__init__(napari_viewer)
        self.regions, self.lane, self.channel = Regions(self), Lane(self), 0
        self.images: list[Any] = []
        self.source = choice((), "The layer to measure", self._choose)
        self.bar, self.tools = ViewBar(self, self.regions), RoiTools(self, self.regions, self.lane)
        self.planes, self.saving = PlanesDock(self, self.result), Saving(self, self.result)
        top = row(self.source, self.bar.layout, self.bar.fbp)
        top.layout().setStretch(0, 2)
        self.calibration = CalibrationForm()
        self.calibrating = folded("Calibrate this layer", self.calibration)
        self.plane_row = row(*self.bar.planes, self.bar.three, self.bar.marks, self.tools.load)
        self.tool_row = row(*self.tools.buttons.values())
        self.table, self.message, self.panels = RoiTable(self.regions), label(), QTabWidget()
        self.spectrum, self.trust = SpectrumPanel(self.regions), TrustPanel(self.regions)
        self.elements, self.objects = ElementsPanel(self.regions), ObjectsPanel(self.regions)
        self.edges, self.materials = EdgesPanel(self.regions, self.lane), MaterialsPanel(self.regions, self.lane)
        self.density = DensityPanel(self.regions, self.lane)
        for title in ("Spectrum", "Elements", "Objects", "Edges", "Materials", "Density", "Trust"):
            self.panels.addTab(getattr(self, title.lower()), title)
        parts = top, self.calibrating, self.plane_row, self.tool_row, self.table, self.panels
        body = scrolling(*parts, grow=self.panels)
        stack(self, body, self.message, grow=body, margin=2)
        self.setMinimumWidth(400)
        self._connect()
        self.follow_theme()
        self._list_layers()

    def _connect(self) -> None:
        self.tools.hovered.connect(self.spectrum.hover)
        self.calibration.changed.connect(self._recalibrated)
        self.regions.changed.connect(self._draw)
        self.bar.changed.connect(self._follow_sliders)
        self.tools.clicked.connect(self._clicked)
        self.planes.picked.connect(self.regions.go_to)
        self.bar.three.toggled.connect(self._show_planes)
        self.planes.closed.connect(lambda: self.bar.three.setChecked(False))
        self.panels.currentChanged.connect(self._draw)
        self.panels.currentChanged.connect(lambda: self._fail(""))
        self.spectrum.channel_chosen.connect(self._go_to_channel)
        self.materials.calibrated.connect(self._recalibrate)
        self.elements.found.connect(self.objects.set_elements)
        self.elements.figure_asked.connect(self.saving.figure)
        self.objects.tolerance.valueChanged.connect(lambda percent: setattr(self.tools, "tolerance", percent / 100))
        for panel in (self.elements, self.objects):
            panel.table_asked.connect(self.saving.table)
        self.saving.wrote.connect(partial(self._say, kind=""))
        for widget in (self.spectrum, self.table):
            widget.failed.connect(self._fail)
        for lane in self.findChildren(Lane):
            lane.failed.connect(self._fail)
        for lane in (
            self.lane,
            self.elements.lane,
            self.objects.lane,
            self.objects.cutting,
            self.materials.fitting,
            self.materials.calibrating,
        ):
            lane.busy_changed.connect(lambda busy: self._fail("") if busy else None)
        for event in (self.viewer.layers.events.inserted, self.viewer.layers.events.removed):
            self.listen(event, self._list_layers)
        self.listen(self.viewer.layers.events, self._layer_changed)
        self.listen(self.viewer.dims.events.point, self._follow_sliders)

    def _say(self, text: str, kind: str) -> None:
        self.message.setObjectName(kind)
        self.message.style().polish(self.message)
        say(self.message, text)

    def _fail(self, text: str) -> None:
        self._say(text, "error")

    def resizeEvent(self, event: Any) -> None:
        self.table.most_rows = max(4, (self.height() - ROOM_FOR_THE_REST) // ROW_HEIGHT)
        self.table.show_channel(self.channel)

    def result(self) -> Result | None:
        """What is being inspected, with its ROIs, its maps and the view of it."""
        result, image, layers = self.materials.result(), self.regions.image, self.viewer.layers
        if result is None:
            return None
        view = View.of(result).changed(
            layout=self.bar.chosen,
            three_planes=self.bar.three.isChecked(),
            elements=self.elements.elements,
            materials=self.materials.materials.text(),
            lines=[ends.tolist() for ends in self.regions.lines],
        )
        view = view_state.place_of(self.viewer, image, self.regions.dimensions, view)
        view = view_state.colours_of(layers, image, view)
        shown_maps = {} if map_of(image) else view_state.maps_of(layers, image)
        return replace(result, rois=tuple(self.regions.rois), maps=shown_maps, view=view.model_dump())

    def present(self, layers: Sequence[LayerData]) -> None:
        """Add a result's layers, one at a time so that the window stays alive, and inspect the one in view."""
        self._add_next(freely_named(layers, self.viewer.layers), [])

    def _add_next(self, left: Sequence[LayerData], added: list[Any]) -> None:
        if left:
            later(self, lambda: self._add_next(left[1:], [*added, canvas.add_layer(self.viewer, left[0])]))
        else:
            later(self, lambda: self._show_added(added))

    def _show_added(self, added: Sequence[Any]) -> None:
        images = [layer for layer in added if layer in self.images and shown_by(layer)]
        for layer in images:
            if (plain := canvas.relatives(self.viewer, layer).get("plain", layer)) is not layer:
                self.viewer.layers.link_layers([plain, layer], ["contrast_limits"])
        if not images or not (shown := shown_by(images[-1])):
            return
        result, view = shown.result, View.of(shown.result)
        if result.rois and self.regions.result and self.regions.result is not result:
            # The last result's own ROIs make way. Those that the user drew or moved stay.
            self.regions.discard(self.regions.result.rois)
        self.source.setCurrentIndex(self.images.index(images[-1]))
        self.bar.restore(view)
        settled = view.settled(result)
        canvas.move_sliders(self.viewer, images[-1], dict(zip(range(-4, 0), (settled.channel, *settled.position))))
        self.bar.fit()
        # The canvas takes a moment to make room for the planes.
        later(self, partial(self._add_stored, result, view), 150 * view.three_planes)
        self.presented.emit(result)

    def _add_stored(self, result: Result, view: View) -> None:
        if self.regions.result is not result:
            return
        view_state.restore_camera(self.viewer, self.regions.image, view)
        self.regions.add(result.rois)
        if view.lines and not self.regions.lines:
            self.regions.store.add_lines(view.lines)

    def _layer_changed(self, event: Any) -> None:
        if event.type == "name":
            self._list_layers()
        elif event.type in ("scale", "translate", "rotate", "affine"):
            self.regions.refresh(event)
        elif event.type in ("visible", "inserted", "removed", "moved") and self.regions.image in self.viewer.layers:
            maps.dress(self.viewer, self.regions.image)
            self._follow_sliders()
            self._draw()
        elif event.type in ("contrast_limits", "colormap"):
            self.planes.refresh()
        elif event.type == "data" and self.regions.image in event.sources:
            self._recalibrated()

    def _list_layers(self, event: Any = None) -> None:
        grey = [layer for layer in self.viewer.layers if isinstance(layer, Image) and not layer.rgb and layer.ndim <= 4]
        listed = [layer for layer in reversed(grey) if (shown := shown_by(layer)) is None or shown.is_main]
        self.images = sorted(listed, key=lambda layer: map_of(layer) is not None)
        refill(self.source, [layer.name for layer in self.images])
        kept = self.regions.image in self.images
        self.source.blockSignals(True)
        self.source.setCurrentIndex(self.images.index(self.regions.image) if kept else 0)
        self.source.blockSignals(False)
        if not kept:
            self._inspect()

    def _choose(self) -> None:
        before = self.regions.volume
        self._inspect()
        self.bar.show_layout()
        if self.regions.volume is not None:
            canvas.move_into(self.viewer, self.regions.image)
            if before is None or before.placement != self.regions.volume.placement:
                self.bar.fit()

    def _inspect(self) -> None:
        layer = self.images[self.source.currentIndex()] if self.images else None
        shown = None if layer is None else shown_by(layer)
        self.lane.cancel()
        self._fail("")
        self.channel, self.spectrum.tabulated, self.materials.decomposition = 0, [], None
        self.spectrum.probe, self.spectrum.pinned = None, []
        self.calibrating.setVisible(layer is not None and not shown and not map_of(layer))
        self.calibration.show_layer(None if shown else layer)
        for widget in (self.tool_row, self.plane_row):
            widget.setEnabled(layer is not None)
        if layer is None:
            self.regions.inspect(None, None)
            canvas.caption(self.viewer, None, "", "")
        elif shown:
            self.regions.inspect(layer, shown.result, shown.contrast)
        else:
            self._inspect_other(layer)
        self._reset_panels(View.of(shown.result) if shown else View())
        self.source_changed.emit()

    def _reset_panels(self, stored: View) -> None:
        self.bar.offer()
        self.elements.reset(stored.elements)
        self.objects.reset(self.elements.elements)
        if self.spectrum.materials.text():
            self.spectrum.tabulate()
        if stored.materials:
            self.materials.materials.setText(stored.materials)
        self.materials.reset()
        self.density.reset()
        is_grating = "delta" in (self.regions.result or ())
        for panel in (self.density, self.elements, self.edges, self.materials):
            self.panels.setTabVisible(self.panels.indexOf(panel), (panel is self.density) == is_grating)

    def _inspect_other(self, layer: Any) -> None:
        try:
            result, problem = calibrated_result(layer), ""
        except InputError as error:
            result, problem = as_result(layer, is_spectral(layer)), str(error)
        self.regions.inspect(layer, result, "attenuation", min(3, layer.ndim - is_spectral(layer)))
        if problem:
            # After the panels have reset, which clears old messages.
            later(self, partial(self._fail, problem))

    def _recalibrate(self, channels: Channels) -> None:
        canvas.recalibrate(self.viewer, self.regions.image, channels)
        self._recalibrated()

    def _recalibrated(self) -> None:
        """What was found at other energies or values no longer holds."""
        self.elements.searches.pop(self.regions.image, None)
        self.regions.image.metadata.pop(FITTED, None)
        self._inspect()

    def _go_to_channel(self, channel: int) -> None:
        canvas.move_sliders(self.viewer, self.regions.image, {-self.regions.image.ndim: channel})

    def _follow_sliders(self, event: Any = None) -> None:
        layer, volume = self.regions.image, self.regions.volume
        if volume is None or layer not in self.viewer.layers or self.viewer.dims.ndim < layer.ndim:
            return
        self.channel = int(np.clip(canvas.indices_at(self.viewer, layer)[0], 0, len(volume.channels) - 1))
        self.trust.channel, name = self.channel, volume.channels.labels[self.channel] * (len(volume.channels) > 1)
        canvas.caption(self.viewer, layer, name, self.bar.chosen, is_deep=volume.shape[1] > 1)
        self.spectrum.show_channel(self.channel)
        self.table.show_channel(self.channel)
        self.planes.refresh()
        if self.panels.currentWidget() is self.trust:
            self.trust.draw()

    def _show_planes(self, shown: bool) -> None:
        self.planes.set_shown(shown)
        self.planes.refresh()
        later(self, self.bar.fit, 100)

    def _clicked(self, voxel: np.ndarray, with_shift: bool) -> None:
        if with_shift:
            self.panels.setCurrentWidget(self.spectrum)
            self.spectrum.pin(voxel)
        elif self.bar.three.isChecked():
            self.regions.go_to(voxel.tolist())

    def _draw(self) -> None:
        self.table.show_channel(self.channel)
        self.planes.refresh()
        self.panels.currentWidget().draw()
