"""Write the inspected result, or what was measured on it."""

import re
from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QFileDialog, QWidget

from ... import reports
from ..inspect.inspect import Inspect
from ..parts.widgets import MainButton, button, choice, entry, label, row, stack
from .session import Session

# Title: ending, and what the file holds.
FORMATS = {
    "HDF5": (".h5", "Every volume, the ROIs, the recipe and the model. It opens here again, whole."),
    "ImageJ TIFF, for Fiji": (".tif", "The denoised volume as a calibrated hyperstack, in one file per contrast."),
    "OME-TIFF": (".ome.tif", "Every volume as a calibrated image, with the ROIs and the recipe."),
    "OME-Zarr": (".zarr", "Every volume, the ROIs, the recipe and the model, in a folder of chunks."),
    "Measurements (CSV)": (".csv", "Each ROI's spectrum and CNR. Edges and concentrations get files beside it."),
    "Report (HTML)": (".html", "Pictures, checks, settings, versions, citations and a methods paragraph."),
    "Figure (PNG)": (".png", "The ROIs' spectra and CNR, or without ROIs the middle slice."),
    "Figure (SVG)": (".svg", "The ROIs' spectra and CNR, or without ROIs the middle slice."),
    "Figure (PDF)": (".pdf", "The ROIs' spectra and CNR, or without ROIs the middle slice."),
    "ROIs (JSON)": (".rois.json", "The ROIs, for Load and for tomosplit measure."),
    "Recipe (JSON)": (".recipe.json", "The settings with every choice filled in, which replay this run."),
}


class ExportTab(QWidget):
    def __init__(self, session: Session, inspect: Inspect):
        super().__init__()
        self.session, self.inspect, self.suggested = session, inspect, ""
        self.format = choice(FORMATS, "What to write", self._suggest)
        self.about, self.path = label(), entry("File", "Where to write it")
        self.overwrite = QCheckBox("Replace a file that exists")
        self.overwrite.setToolTip("An input is never replaced")
        self.export = MainButton("Export", "Write the file in the background", self._export)
        place, spare = row("File", self.path, button("…", "Choose a folder and a name", self._browse)), QWidget()
        stack(
            self,
            row("Format", self.format),
            self.about,
            place,
            self.overwrite,
            spare,
            self.export,
            grow=spare,
            margin=4,
        )
        inspect.source_changed.connect(self._suggest)
        self._suggest()

    def _ending(self) -> str:
        return FORMATS[self.format.currentText()][0]

    def _suggest(self) -> None:
        """Keep a name that the user typed, and change only its ending."""
        result, text = self.inspect.regions.result, self.path.text().strip()
        self.about.setText(FORMATS[self.format.currentText()][1])
        if result and text in ("", self.suggested):
            folder = result.sources[0].absolute().parent if result.sources else Path.cwd()
            name = re.sub(r'[\\/:*?"<>|]', "_", result.name) + ("-denoised" if result.denoised else "-export")
            self.suggested = text = str(folder / name) + self._ending()
        endings = sorted((ending for ending, _ in FORMATS.values()), key=len, reverse=True)
        self.path.setText(
            text and text.removesuffix(next((e for e in endings if text.endswith(e)), "")) + self._ending()
        )

    def _browse(self) -> None:
        options = QFileDialog.Option.DontConfirmOverwrite
        if path := QFileDialog.getSaveFileName(self, "Export", self.path.text(), f"*{self._ending()}", options=options)[
            0
        ]:
            self.path.setText(path)

    def _export(self) -> None:
        self._suggest()
        result, path = self.inspect.result(), Path(self.path.text()).expanduser()
        overwrite, decomposition = self.overwrite.isChecked(), self.inspect.materials.decomposition
        if result:
            self.overwrite.setChecked(False)
            self.session.lane.submit(
                lambda progress: reports.exporting.export(path, result, overwrite, progress, decomposition),
                lambda paths: self.session.told.emit(
                    f"Wrote {', '.join(written.name for written in paths)} in {path.absolute().parent}"
                ),
            )
