"""Open a scan, see what was read, and put right what was not."""

from functools import partial
from pathlib import Path

from napari.layers import Image
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMenu, QStackedWidget, QWidget

from ...io.summary import describe_survey
from ..opening.panel import OpeningPanel
from ..opening.reading import Reading
from ..parts.dock import ViewerWidget
from ..parts.files import FILES
from ..parts.widgets import MainButton, button, folded, label, row, scrolling, stack
from .data_preview import DataPreview
from .session import Session

WELCOME = "Open projections or reconstructed slices, or drop their files here. Several files become channels."
STACK = "Run denoises these slices, with their energy bins in place of the splits."


class DataTab(QWidget):
    run_asked = Signal()
    demo_asked = Signal(str)

    def __init__(self, session: Session, owner: ViewerWidget):
        super().__init__()
        self.session, self.viewer = session, owner.viewer
        self.shape: tuple[int, ...] = ()
        self.open = button("Open…", "Choose a scan, the files of its channels, or a saved result", self._open_files)
        self.folder = button("Folder…", "Choose a folder of frames or slices, or a Zarr", self._open_folder)
        self.more = button("More", "Recent files, and an image layer as the scan")
        self.menu = QMenu(self)
        self.menu.aboutToShow.connect(self._fill_menu)
        self.more.setMenu(self.menu)
        tip = "Simulate a scan and denoise it"
        self.demos = {
            name: button(f"{name.title()} demo", tip, partial(self.demo_asked.emit, name))
            for name in ("spectral", "grating")
        }
        self.summary, self.preview, self.opening = label(WELCOME), DataPreview(session), OpeningPanel()
        self.describe = button("Describe the data…", "Change the axes, the geometry or the channels", self._describe)
        self.selection = session.form("selection")
        self.grating = folded("Grating", session.form("grating"))
        self.sections = stack(
            QWidget(),
            folded("Crop and bin", self.selection),
            folded("Corrections", session.form("corrections", "response")),
            self.grating,
            folded("Grid and filter", session.form("grid")),
        )
        self.run = MainButton("Run", "Denoise with the settings of the Denoise tab", self.run_asked.emit)
        top = row(self.open, self.folder, self.more, *self.demos.values())
        body = scrolling(self.preview, self.summary, self.describe, self.sections)
        self.pages, self.overview = QStackedWidget(), stack(QWidget(), body, self.run, grow=body)
        for page in (self.overview, self.opening):
            self.pages.addWidget(page)
        stack(self, top, self.pages, grow=self.pages, margin=4)
        session.opened.connect(self._opened)
        session.asked.connect(self._ask)
        session.prepared_changed.connect(self._summarise)
        self.opening.accepted.connect(session.adopt)
        self.opening.abandoned.connect(lambda: self.pages.setCurrentWidget(self.overview))
        self.opening.told.connect(session.told)
        self._opened()

    def _open_files(self) -> None:
        if paths := QFileDialog.getOpenFileNames(self, "Open a scan", self.session.last_folder(), FILES)[0]:
            self.session.open_chosen(paths)

    def _open_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Open a folder", self.session.last_folder()):
            self.session.open([path])

    def _fill_menu(self) -> None:
        self.menu.clear()
        layer = self.viewer.layers.selection.active
        action = self.menu.addAction("Use the selected layer as the scan")
        action.setEnabled(isinstance(layer, Image))
        action.triggered.connect(
            lambda: self.session.open_array(layer.data[0] if layer.multiscale else layer.data, layer.name)
        )
        self.menu.addSeparator()
        for paths in self.session.recent():
            title = Path(paths[0]).name.replace("&", "&&") + f" and {len(paths) - 1} more" * (len(paths) > 1)
            self.menu.addAction(title).triggered.connect(
                lambda checked=False, paths=paths: self.session.open(paths, True)
            )

    def _ask(self, reading: Reading, is_open: bool = False) -> None:
        self.pages.setCurrentWidget(self.opening)
        self.opening.begin(reading, is_open)

    def _describe(self) -> None:
        if self.session.reading:
            self._ask(self.session.reading, is_open=True)

    def _opened(self) -> None:
        scan = self.session.scan
        self.opening.end()
        self.pages.setCurrentWidget(self.overview)
        self.describe.setVisible(self.session.reading is not None)
        for widget in (self.preview, self.sections):
            widget.setVisible(scan is not None)
        if scan and scan.data.shape != self.shape:
            self.shape = scan.data.shape
            for name, length in zip(("channel_range", "row_range", "column_range"), (self.shape[0], *self.shape[2:])):
                self.selection.set_length(name, length)
        self.grating.setVisible(bool(scan and scan.is_grating))
        self._summarise()

    def _summarise(self) -> None:
        scan, reading, prepared = self.session.scan, self.session.reading, self.session.prepared
        lines = ["A simulated scan."] if scan else [WELCOME]
        if slices := self.session.stack:
            volume = slices["attenuation"]
            voxel = f"{volume.voxel_mm:.4g} mm" if volume.voxel_mm else "uncalibrated"
            lines = [f"Values: {volume.unit}", f"Voxel size: {voxel}", *slices.notes, STACK]
        elif reading and reading.survey:
            lines = describe_survey(reading.survey)
        lines += list(prepared.notes[len(prepared.scan.notes) :]) if prepared else []
        self.summary.setText("\n".join(line for line in lines if not line.startswith("Scan")))
