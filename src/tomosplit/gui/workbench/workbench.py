"""The Workbench dock: from a file to a denoised layer, and on to numbers."""

import gc
from typing import Any

from qtpy.QtCore import QSize
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QTabWidget

import tomosplit

from ...analysis.trust import gain_verdict
from ...data import Result
from ...execution.hardware import may_have_gpu
from ..inspect.inspect import Inspect
from ..parts.dock import ViewerWidget
from ..parts.widgets import label, later, stack
from ..series.tab import SeriesTab
from ..viewer.layers import SAMPLE, LayerData, maps_among, shown_by
from .data_tab import DataTab
from .denoise_tab import DenoiseTab
from .export_tab import ExportTab
from .footer import Footer
from .session import Session
from .splits_tab import SplitsTab


class Workbench(ViewerWidget):
    def __init__(self, napari_viewer: Any):
        super().__init__(napari_viewer)
        self.session = session = Session(self)
        self.header, self.tabs = label(), QTabWidget()
        self.inspect = Inspect(self.viewer)
        self.data, self.splits = DataTab(session, self), SplitsTab(session)
        self.denoise, self.export = DenoiseTab(session, self.inspect.regions), ExportTab(session, self.inspect)
        self.series = SeriesTab(session, self.inspect)
        self.footer = Footer(session.lane, session.opening, self.series.values.lane, self.series.lane)
        for title in ("Data", "Splits", "Denoise", "Inspect", "Export", "Series"):
            self.tabs.addTab(getattr(self, title.lower()), title)
        stack(self, self.header, self.tabs, self.footer, grow=self.tabs, margin=2)
        self.setAcceptDrops(True)

        for tab in (self.data, self.splits):
            tab.run_asked.connect(self.run)
        busy = session.lane.busy_changed, session.opening.busy_changed
        for signal in (session.opened, session.recipe_changed, self.inspect.source_changed, *busy):
            signal.connect(self._update)
        self.inspect.presented.connect(self._presented)
        self.data.demo_asked.connect(self.demo)
        self.denoise.finished.connect(self._present)
        session.result_opened.connect(self._present)
        session.opened.connect(self._opened)
        self.tabs.currentChanged.connect(self.footer.turn_to)
        session.failed.connect(self.footer.fail)
        session.told.connect(self.footer.tell)
        self.inspect.density.setting_found.connect(session.set_settings)
        self.listen(self.viewer.layers.events.inserted, self._adopt_sample)
        self.listen(self.viewer.layers.events.removed, self._free)
        self.follow_theme()
        session.recipe_changed.emit()
        self._adopt_sample()

    def sizeHint(self) -> QSize:
        return QSize(420, 580)

    def _opened(self) -> None:
        if not self.session.came_with_result:
            self.tabs.setCurrentWidget(self.data)

    def run(self) -> None:
        self.tabs.setCurrentWidget(self.denoise)
        self.denoise.start()

    def demo(self, name: str) -> None:
        def run() -> None:
            self.tabs.setCurrentWidget(self.denoise)
            self.session.set_settings(tomosplit.simulation.DEMO_SETTINGS.get(name, {}))
            self.denoise.start(tomosplit.simulation.demo_rois(name))

        self.session.open_scan(lambda: tomosplit.simulation.demo_scan(name), run)

    def _adopt_sample(self, event: Any = None) -> None:
        """napari's sample data bring their scan with them."""
        layers = self.viewer.layers if event is None else [event.value]
        if scans := [layer.metadata[SAMPLE] for layer in layers if SAMPLE in layer.metadata]:
            self.session.open_scan(scans[-1])

    def _free(self, event: Any) -> None:
        """A removed layer refers to itself, and would keep its volumes until Python next collects everything."""
        if (shown := shown_by(event.value)) and not any(
            (other := shown_by(layer)) and other.result is shown.result for layer in self.viewer.layers
        ):
            later(self, gc.collect, 100)

    def _present(self, layers: list[LayerData]) -> None:
        self.footer.tell("Adding the layers")
        self._remove_repeated(layers)
        self.inspect.present(layers)

    def _remove_repeated(self, coming: list[LayerData]) -> None:
        """Denoised slices bring their input along, so its own layer goes, unless maps were made from it."""
        slices = self.session.stack
        if slices and any(data is slices["attenuation"].data for data, _, _ in coming):
            for layer in list(self.viewer.layers):
                if (shown := shown_by(layer)) and shown.result is slices and not maps_among(self.viewer.layers, layer):
                    self.viewer.layers.remove(layer)

    def _presented(self, result: Result) -> None:
        known = self.session.prepared.notes if self.session.prepared else ()
        news = [note for note in result.notes if note not in known]
        self.footer.tell(" ".join([gain_verdict(result) or "Done.", *news]))
        self.tabs.setCurrentWidget(self.inspect)
        self.denoise.refresh()
        self.session.reopen_scan(result)

    def _title(self) -> str:
        if scan := self.session.scan:
            return f"{scan.name}: {scan.describe()}"
        if slices := self.session.stack:
            volume = slices["attenuation"]
            return f"{slices.name}: {volume.channels.describe()}, {' x '.join(map(str, volume.shape[1:]))} voxels"
        name = self.session.asking_about
        return f"{name}: check the pictures" if name else "No scan is open"

    def _update(self) -> None:
        session = self.session
        device = next(form.values()["device"] for form in session.forms if "device" in form.fields)
        device = device if device != "auto" else "GPU if it works" if may_have_gpu() else "CPU"
        self.header.setText(
            f"{self._title()}. Device: {device}".replace(" x ", "\N{NO-BREAK SPACE}x\N{NO-BREAK SPACE}")
        )
        for tab in (self.data, self.splits, self.denoise):
            tab.run.block(session.obstacle())
        self.denoise.compare.start.setEnabled(not session.obstacle() and session.scan is not None)
        for demo in self.data.demos.values():
            demo.setEnabled(not session.lane.busy)
        self.export.export.block(
            "a job is running" if session.lane.busy else "" if self.inspect.regions.result else "no layer yet"
        )

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event:
            take = self.series.add if self.tabs.currentWidget() is self.series else self.session.open_chosen
            take([url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()])
            event.acceptProposedAction()
