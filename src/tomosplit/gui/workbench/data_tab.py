"""Open a scan, see what was read, and put right what was not."""

from functools import partial
from pathlib import Path

from napari.layers import Image
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMenu, QWidget

from ...description import Description, sidecar_path
from ...io.summary import describe_survey
from ..parts.dock import ViewerWidget
from ..parts.forms import Form
from ..parts.widgets import MainButton, button, folded, label, row, say, scrolling, stack
from .data_preview import DataPreview
from .session import Session

FILES = "Scans and results (*.h5 *.hdf5 *.hdf *.nxs *.nx *.mat *.tif *.tiff *.npy *.npz *.hxt);;All files (*)"
WELCOME = "Open a scan, or drop its files here. Several files become the channels of one scan."


class DataTab(QWidget):
    run_asked = Signal()
    demo_asked = Signal(str)

    def __init__(self, session: Session, owner: ViewerWidget):
        super().__init__()
        self.session, self.viewer = session, owner.viewer
        self.shape: tuple[int, ...] = ()
        self.open = button("Open…", "Choose a scan, the files of its channels, or a saved result", self._open_files)
        self.more = button("More", "Recent files, and an image layer as the scan")
        self.menu = QMenu(self)
        self.menu.aboutToShow.connect(self._fill_menu)
        self.more.setMenu(self.menu)
        tip = "Simulate a scan and denoise it"
        self.demos = {
            name: button(f"{name.title()} demo", tip, partial(self.demo_asked.emit, name))
            for name in ("spectral", "grating")
        }
        self.summary, self.missing, self.preview = label(WELCOME), label(), DataPreview(session)
        self.missing.setObjectName("error")
        self.description = Form(Description.settings(), "as in the file")
        self.description.changed.connect(lambda: session.describe(self.description.values()))
        self.keep = button(
            "Keep beside the data", "Save this description in a TOML file that is read with the scan", self._keep
        )
        self.describing = folded("Describe the file", self.description, self.keep)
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
        top = row(
            self.open,
            button("Folder…", "Choose a folder of TIFF or hxt files, or a Zarr", self._open_folder),
            self.more,
            *self.demos.values(),
        )
        body = scrolling(self.missing, self.preview, self.summary, self.describing, self.sections)
        stack(self, top, body, self.run, grow=body, margin=4)
        session.opened.connect(self._opened)
        session.prepared_changed.connect(self._summarise)
        self._opened()

    def _folder(self) -> str:
        return next((str(Path(entry[0]).parent) for entry in self.session.recent()), "")

    def _open_files(self) -> None:
        if paths := QFileDialog.getOpenFileNames(self, "Open a scan", self._folder(), FILES)[0]:
            self.session.open_chosen(paths)

    def _open_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Open a folder", self._folder()):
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

    def _keep(self) -> None:
        values = self.description.values()
        self.session.write(sidecar_path(self.session.paths), lambda: Description().changed(**values).to_toml().encode())

    def _opened(self) -> None:
        scan, survey = self.session.scan, self.session.survey
        self.describing.setVisible(survey is not None)
        self.keep.setEnabled(bool(self.session.paths))
        for widget in (self.preview, self.sections):
            widget.setVisible(scan is not None)
        if survey:
            self.description.set(dict(survey.description))
            if scan is None:
                self.describing.expand(animate=False)
        if scan and scan.data.shape != self.shape:
            self.shape = scan.data.shape
            for name, length in zip(("channel_range", "row_range", "column_range"), (self.shape[0], *self.shape[2:])):
                self.selection.set_length(name, length)
        self.grating.setVisible(bool(scan and scan.is_grating))
        self._summarise()

    def _summarise(self) -> None:
        scan, survey, prepared = self.session.scan, self.session.survey, self.session.prepared
        lines = describe_survey(survey) if survey else ["A simulated scan."] if scan else [WELCOME]
        lines += list(prepared.notes[len(prepared.scan.notes) :]) if prepared else []
        missing = [line for line in lines if line.startswith("Missing")]
        say(self.missing, "\n".join(missing) or (survey.conflict if survey else ""))
        self.summary.setText("\n".join(line for line in lines if not line.startswith(("Missing", "Scan"))))
