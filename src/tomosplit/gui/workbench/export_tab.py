"""Write the inspected result, or what was measured on it."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from qtpy.QtWidgets import QCheckBox, QFileDialog, QWidget

from ... import io, reports
from ...execution.progress import Progress
from ...reports.view import COLUMN_WIDTHS_MM
from ..inspect.inspect import Inspect
from ..parts.saving import suggested_path, write_figure, written
from ..parts.widgets import MainButton, button, choice, entry, label, row, stack
from .session import Session


class Format(NamedTuple):
    """`content` is also the word that a suggested name gets."""

    content: str
    ending: str
    about: str


WHOLE = "Every volume and map, the ROIs, the view, the recipe and the model. It opens here again as you left it."
COMPACT = (
    "A small file of the spectral basis and components, with the maps, ROIs, view, recipe and model. It has no FBP, "
    "which checks, standard errors, edges, elements and concentrations need. Other programs need a full export of it."
)
FIGURE = "The view with its scale bar, colour bars and ROIs, and the ROIs' spectra."
FORMATS = {
    "HDF5": Format("result", ".h5", WHOLE),
    "Compact HDF5": Format("compact", ".h5", COMPACT),
    "ImageJ TIFF, for Fiji": Format("result", ".tif", "A calibrated hyperstack for each contrast and each map."),
    "OME-TIFF": Format("result", ".ome.tif", "Every volume and map as a calibrated image, with the ROIs and the view."),
    "OME-Zarr": Format("result", ".zarr", WHOLE),
    "All maps (ImageJ TIFF)": Format("maps", ".tif", "A calibrated stack for each map, named after it."),
    **{f"Figure ({kind.upper()})": Format("figure", f".{kind}", FIGURE) for kind in ("pdf", "svg", "png")},
    "Spectra and CNR (PDF)": Format("spectra", ".pdf", "The ROIs' spectra and CNR in every contrast."),
    "Measurements (CSV)": Format(
        "spectra", ".csv", "Each ROI's spectrum and CNR. Edges and concentrations go beside it."
    ),
    "Report (HTML)": Format("report", ".html", "Pictures, checks, settings, citations and a methods paragraph."),
    "ROIs (JSON)": Format("rois", ".rois.json", "The ROIs, for Load ROIs and for tomosplit measure."),
    "ROIs (ImageJ)": Format("rois", ".zip", "The ROIs, for the ROI Manager of ImageJ and Fiji."),
    "Recipe (JSON)": Format("recipe", ".recipe.json", "The settings of this run, for it or for another scan."),
}


class ExportTab(QWidget):
    def __init__(self, session: Session, inspect: Inspect):
        super().__init__()
        self.session, self.inspect, self.suggested = session, inspect, ""
        self.format = choice(FORMATS, "What to write", self._suggest)
        widths = (f"{name.title()} column, {width_mm:g} mm" for name, width_mm in COLUMN_WIDTHS_MM.items())
        self.width_choice = choice(widths, "The figure's width on a journal's page")
        self.width_row = row("Width", self.width_choice)
        self.about, self.path = label(), entry("File", "Where to write it")
        self.overwrite = QCheckBox("Replace a file that exists")
        self.overwrite.setToolTip("An input is never replaced")
        self.export = MainButton("Export", "Write the file in the background", self._export)
        place, spare = row("File", self.path, button("…", "Choose a folder and a name", self._browse)), QWidget()
        parts = row("Format", self.format), self.about, self.width_row, place, self.overwrite, spare, self.export
        stack(self, *parts, grow=spare, margin=4)
        inspect.source_changed.connect(self._suggest)
        self._suggest()

    @property
    def chosen(self) -> Format:
        return FORMATS[self.format.currentText()]

    def _suggest(self) -> None:
        """Keep a name that the user typed, and change only its ending."""
        result, text, (content, ending, about) = self.inspect.regions.result, self.path.text().strip(), self.chosen
        self.about.setText(about)
        self.width_row.setVisible(content == "figure")
        if result and text in ("", self.suggested):
            word = "denoised" if content == "result" and result.denoised else content
            self.suggested = text = str(suggested_path(result, word, ending))
        endings = sorted((known.ending for known in FORMATS.values()), key=len, reverse=True)
        old = next((known for known in endings if text.endswith(known)), "")
        self.path.setText(text and text.removesuffix(old) + ending)

    def _browse(self) -> None:
        options, pattern = QFileDialog.Option.DontConfirmOverwrite, f"*{self.chosen.ending}"
        if path := QFileDialog.getSaveFileName(self, "Export", self.path.text(), pattern, options=options)[0]:
            self.path.setText(path)

    def _export(self) -> None:
        self._suggest()
        if (inspected := self.inspect.result()) is None:
            return
        result = replace(inspected, view={**inspected.view, "scan_files": self.session.scan_names(inspected)})
        path, content = Path(self.path.text()).expanduser(), self.chosen.content
        overwrite, decomposition = self.overwrite.isChecked(), self.inspect.materials.decomposition
        width_mm = list(COLUMN_WIDTHS_MM.values())[self.width_choice.currentIndex()]

        def work(progress: Progress) -> list[Path]:
            if content == "figure":
                return write_figure(path, result, width_mm, overwrite)
            if content == "maps":
                return reports.save_maps(path, result, overwrite, progress)
            if content == "compact":
                return io.save(path, result, overwrite, progress, compact=True)
            return reports.exporting.export(path, result, overwrite, progress, decomposition)

        def done(paths: list[Path]) -> None:
            if content in ("result", "compact"):
                self.session.remember(paths[:1])
            self.session.told.emit(written(paths))

        self.overwrite.setChecked(False)
        self.session.lane.submit(work, done)
