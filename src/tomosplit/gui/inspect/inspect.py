"""The Inspect dock: ROIs and live measurements on any image layer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QFileDialog, QTabWidget

from ...data import Channels, Result
from ...errors import InputError
from ...io import load_rois
from ..parts.dock import ViewerWidget
from ..parts.jobs import Lane
from ..parts.widgets import button, choice, folded, label, later, refill, row, say, scrolling, stack
from ..viewer import canvas
from ..viewer.foreign import as_result, calibrated_result, is_spectral
from ..viewer.layers import CALIBRATION, KEY, LayerData, placement, shown_by, with_channels
from .calibration import CalibrationForm
from .edges_panel import EdgesPanel
from .materials_panel import MaterialsPanel
from .regions import Regions
from .roi_table import RoiTable
from .spectrum_panel import SpectrumPanel
from .trust_panel import TrustPanel

TOOLS = {
    "Ellipse": "Drag to draw an elliptical ROI",
    "Rectangle": "Drag to draw a rectangular ROI",
    "Polygon": "Click each corner, and double-click the last",
    "Paint": "Paint a new ROI with a brush",
    "Line": "Drag a line for the profile under Trust",
    "Move": "Drag an ROI, or its corners",
}


class Inspect(ViewerWidget):
    source_changed = Signal()
    presented = Signal(object)

    def __init__(self, napari_viewer: Any):
        super().__init__(napari_viewer)
        self.regions, self.lane, self.channel = Regions(self), Lane(self), 0
        self.images: list[Any] = []
        self.source = choice((), "The layer to measure", self._choose)
        self.view = choice(canvas.VIEWS, "How to show it on the canvas", self._show_view)
        self.flip = button("Flip", "Switch between the denoised image and the FBP", self._flip)
        self.tools = {name: button(name, tip, partial(self._tool, name)) for name, tip in TOOLS.items()}
        self.tool_row = row(*self.tools.values(), button("Load…", "Add ROIs from a JSON or CSV file", self._load))
        self.calibration = CalibrationForm()
        self.calibrating = folded("Calibrate this layer", self.calibration)
        self.table, self.message = RoiTable(self.regions), label()
        self.message.setObjectName("error")
        self.spectrum, self.trust = SpectrumPanel(self.regions), TrustPanel(self.regions)
        self.edges, self.materials = EdgesPanel(self.regions, self.lane), MaterialsPanel(self.regions, self.lane)
        self.panels = QTabWidget()
        for title, panel in {
            "Spectrum": self.spectrum,
            "Edges": self.edges,
            "Materials": self.materials,
            "Trust": self.trust,
        }.items():
            self.panels.addTab(panel, title)
        top = row(self.source, self.view, self.flip)
        top.layout().setStretch(0, 2)
        body = scrolling(top, self.calibrating, self.tool_row, self.table, self.panels, self.message, grow=self.panels)
        stack(self, body, grow=body, margin=2)
        self.setMinimumWidth(400)
        self._connect()
        self.follow_theme()
        self._list_layers()
        self._fail("")

    def _connect(self) -> None:
        self._hover = QTimer(self)
        self._hover.setSingleShot(True)
        self._hover.setInterval(30)
        self._hover.timeout.connect(self._probe)
        self.calibration.changed.connect(self._inspect)
        self.regions.changed.connect(self._draw)
        self.panels.currentChanged.connect(self._draw)
        self.spectrum.channel_chosen.connect(self._go_to_channel)
        self.materials.calibrated.connect(self._recalibrate)
        for signal in (self.lane.failed, self.regions.lane.failed, self.spectrum.failed):
            signal.connect(self._fail)
        self.lane.busy_changed.connect(lambda busy: self._fail("") if busy else None)
        for event in (self.viewer.layers.events.inserted, self.viewer.layers.events.removed):
            self.listen(event, self._list_layers)
        self.listen(self.viewer.layers.events, self._layer_changed)
        self.listen(self.viewer.dims.events.point, self._follow_sliders)
        self.listen(self.viewer.cursor.events.position, self._pointer_moved)

    def _fail(self, text: str) -> None:
        say(self.message, text)

    def result(self) -> Result | None:
        """What is being inspected, with its ROIs."""
        return self.regions.result and replace(self.regions.result, rois=tuple(self.regions.rois))

    def present(self, layers: Sequence[LayerData], added: Sequence[Any] = ()) -> None:
        """Add a result's layers, one at a time so that the window stays alive, and inspect the top one."""
        if layers:
            later(self, lambda: self.present(layers[1:], [*added, canvas.add_layer(self.viewer, layers[0])]))
        else:
            later(self, lambda: self._show_added(added))

    def _show_added(self, added: Sequence[Any]) -> None:
        for layer in (layer for layer in added if layer in self.images):
            if (plain := canvas.relatives(self.viewer, layer).get("plain", layer)) is not layer:
                canvas.link_contrast(plain, layer)
        if added[-1] in self.images and (shown := shown_by(added[-1])):
            if shown.result.rois and self.regions.result and self.regions.image is not added[-1]:
                # The last result's own ROIs make way. Those that the user drew or moved stay.
                self.regions.discard(self.regions.result.rois)
            self.view.setCurrentIndex(0)
            self.source.setCurrentIndex(self.images.index(added[-1]))
            self._show_view()
            for axis, length in zip((-4, -3), added[-1].data.shape):
                canvas.move_slider(self.viewer, added[-1], axis, length // 2)
            self.viewer.reset_view()
            later(self, partial(self.regions.add, shown.result.rois))
            self.presented.emit(shown.result)

    def _layer_changed(self, event: Any) -> None:
        if event.type == "name":
            self._list_layers()
        elif event.type in ("scale", "translate", "rotate", "affine"):
            self.regions.refresh(event)
        elif event.type in ("visible", "inserted", "removed", "moved"):
            self._follow_sliders()
        elif event.type == "data" and self.regions.image in event.sources:
            self._inspect()

    def _list_layers(self, event: Any = None) -> None:
        images = (
            layer for layer in self.viewer.layers if isinstance(layer, Image) and not layer.rgb and layer.ndim <= 4
        )
        self.images = [layer for layer in images if (shown := shown_by(layer)) is None or shown.is_main][::-1]
        refill(self.source, [layer.name for layer in self.images])
        kept = self.regions.image in self.images
        self.source.blockSignals(True)
        self.source.setCurrentIndex(self.images.index(self.regions.image) if kept else 0)
        self.source.blockSignals(False)
        if not kept:
            self._inspect()

    def _choose(self) -> None:
        self._inspect()
        self._show_view()
        if self.regions.image is not None:
            canvas.move_into(self.viewer, self.regions.image)

    def _inspect(self) -> None:
        layer = self.images[self.source.currentIndex()] if self.images else None
        self.lane.cancel()
        shown, self.channel, self.spectrum.probe = layer is not None and shown_by(layer), 0, None
        self.spectrum.tabulated, self.materials.decomposition = [], None
        self.calibrating.setVisible(layer is not None and not shown)
        self.calibration.show_layer(None if shown else layer)
        self.tool_row.setEnabled(layer is not None)
        self.flip.setEnabled(bool(shown and shown.result.denoised and shown.result.plain))
        if layer is None:
            self.regions.inspect(None, None)
            canvas.caption(self.viewer, None, "", "")
        elif shown:
            self.regions.inspect(layer, shown.result, shown.contrast)
        else:
            self._inspect_other(layer)
        self._follow_sliders()
        if self.spectrum.materials.text():
            self.spectrum.tabulate()
        self.materials.reset()
        self.source_changed.emit()

    def _inspect_other(self, layer: Any) -> None:
        try:
            result = calibrated_result(layer)
            self._fail("")
        except InputError as error:
            result = as_result(layer, is_spectral(layer))
            self._fail(str(error))
        self.regions.inspect(layer, result, "attenuation", min(3, layer.ndim - is_spectral(layer)))

    def _recalibrate(self, channels: Channels) -> None:
        layer = self.regions.image
        if shown := shown_by(layer):
            result = with_channels(shown.result, channels)
            for other in canvas.relatives(self.viewer, layer).values():
                other.metadata[KEY].result, other.metadata["energies_kev"] = result, channels.energies_kev
                for name, value in placement(result[shown.contrast]).items():
                    setattr(other, name, value)
        else:
            layer.metadata[CALIBRATION] = layer.metadata.get(CALIBRATION, {}) | {"channels": channels}
        self._inspect()

    def _show_view(self) -> None:
        if self.regions.image is not None:
            canvas.show_view(self.viewer, self.regions.image, self.view.currentText())
            self._follow_sliders()

    def _flip(self) -> None:
        self.view.setCurrentIndex(int(self.view.currentIndex() == 0))

    def _tool(self, name: str) -> None:
        layer = self.regions.layer_for(Labels if name == "Paint" else Shapes)
        self.viewer.layers.selection.active, layer.visible = layer, True
        if name == "Paint":
            layer.selected_label, layer.brush_size = (
                min(int(layer.data.max()) + 1, 255),
                max(2, max(layer.data.shape) // 25),
            )
        layer.mode = {"Paint": "paint", "Move": "select"}.get(name, f"add_{name.lower()}")

    def _load(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Load ROIs", "", "ROIs (*.json *.csv *.txt *.tsv)")[0]:
            self.lane.submit(lambda _: load_rois(path), self.regions.add)

    def _go_to_channel(self, channel: int) -> None:
        canvas.move_slider(self.viewer, self.regions.image, -self.regions.image.ndim, channel)

    def _follow_sliders(self, event: Any = None) -> None:
        layer, volume = self.regions.image, self.regions.volume
        if volume is None or layer not in self.viewer.layers or self.viewer.dims.ndim < layer.ndim:
            return
        self.channel = int(np.clip(canvas.indices_at(self.viewer, layer)[0], 0, len(volume.channels) - 1))
        self.trust.channel, name = self.channel, volume.channels.labels[self.channel] * (len(volume.channels) > 1)
        canvas.caption(self.viewer, layer, name, self.view.currentText())
        self.spectrum.show_channel(self.channel)
        self.table.show_channel(self.channel)
        if self.panels.currentWidget() is self.trust:
            self.trust.draw()

    def _pointer_moved(self, event: Any) -> None:
        if not self._hover.isActive() and self.spectrum.isVisible():
            self._hover.start()

    def _probe(self) -> None:
        volume, probe = self.regions.volume, None
        if (
            volume is not None
            and self.viewer.dims.ndisplay == 2
            and len(self.viewer.cursor.position) >= self.regions.image.ndim
        ):
            at = canvas.indices_at(self.viewer, self.regions.image, self.viewer.cursor.position)[
                -self.regions.dimensions :
            ]
            at = np.pad(at, (3 - len(at), 0))
            probe = volume[(slice(None), *at)] if ((at >= 0) & (at < volume.shape[1:])).all() else None
        if probe is not None or self.spectrum.probe is not None:
            self.spectrum.probe = probe
            self.spectrum.draw()

    def _draw(self) -> None:
        self.table.show_channel(self.channel)
        self.panels.currentWidget().draw()
