"""Concentrations with their errors, their calibration, and the volumes that follow from them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMenu, QWidget

from ....analysis.calibration import calibrate_channels
from ....analysis.concentrations import choosing, volumes
from ....analysis.concentrations.estimates import Concentrations, estimate
from ....analysis.concentrations.vials import VialCalibration, with_vials
from ....analysis.decomposition import Decomposition
from ....data import Result, Volume
from ....execution.progress import Progress, Update, track
from ....io.text.calibrations import save_calibration, with_calibration
from ....io.text.coefficients import load_coefficients
from ....io.text.lists import in_kev, parse_list
from ....physics.tables import LIGHT_MATERIALS
from ...parts.jobs import Lane
from ...parts.plots import Plot
from ...parts.saving import suggested_path, written
from ...parts.tables import ResultTable
from ...parts.widgets import button, entry, label, row, say, scrolling, stack, toggle
from ...viewer.maps import lay_over
from ..regions import Regions, outline_key
from .vials import VialsDialog

# A layer's metadata keeps under this key the fitted values that its result has gained here.
FITTED = "tomosplit_fitted"
TABLE_ENDINGS = (".csv", ".txt", ".tsv")
# In pixels. A lower panel shows either the table or the plot.
ROOM_FOR_BOTH = 380


class MaterialsPanel(QWidget):
    """`calibrated` carries new channels."""

    calibrated = Signal(object)

    def __init__(self, regions: Regions, lane: Lane):
        super().__init__()
        self.regions, self.lane = regions, lane
        self.fitting, self.estimating, self.calibrating = Lane(self), Lane(self), Lane(self)
        self.decomposition: Decomposition | None = None
        self.estimates: dict[tuple[Any, ...], Concentrations] = {}
        self.suggested, self.is_asked, self.chosen = "", False, ""
        tip = "Materials to separate, such as water, bone, I. Empty chooses them from the data"
        self.materials = entry("Materials, such as: water, bone, I", tip, self.decompose)
        self.maps = button("Maps", "Add a map in mg/ml for each material", lambda: self.decompose(with_maps=True))
        self.kev = entry("keV", "The energies of the monoenergetic images. Empty chooses one")
        self.kev.setMaximumWidth(44)
        tip = "Add monoenergetic images in 1/cm and HU, a non-contrast image, effective Z and electron density"
        self.derive = button("Derive", tip, self._derive)
        self.calibrate = button("Calibrate", "Vials, saved calibrations, tables of coefficients, and energies")
        self.calibrate.setMenu(self._calibration_menu())
        self.table, self.about = ResultTable("Each ROI's concentrations"), label()
        self.table.row_clicked.connect(self._choose)
        self.plot = Plot("The ROIs' mean spectra as dots, and their fits as lines. Click a row to see one alone", 110)
        self.fitting.failed.connect(self.about.hide)
        self.vials = VialsDialog(self)
        self.vials.asked.connect(self._use_vials)
        self.calibrating.failed.connect(lambda text: say(self.vials.summary, text))
        top = row(self.materials, self.maps, self.derive, self.kev, self.calibrate)
        self.show_fit = toggle("Fit", "Draw the fit over the data, in place of the table", self._arrange)
        views = stack(QWidget(), self.table, self.plot, grow=self.plot)
        views.layout().setStretch(0, 1)
        self.spectral = stack(QWidget(), top, views, row(self.about, self.show_fit), grow=views)
        body = scrolling(self.spectral, grow=self.spectral)
        stack(self, body, grow=body, margin=2)

    def _calibration_menu(self) -> QMenu:
        menu = QMenu(self)
        actions = {
            "On vials of known contents…": self._offer_vials,
            "Open a calibration or a table of coefficients…": self._browse,
            "Save the calibration…": self._save,
            "Energies, from ROIs named after their elements": self._calibrate,
        }
        for title, action in actions.items():
            menu.addAction(title).triggered.connect(lambda _=False, action=action: action())
        return menu

    def resizeEvent(self, event: Any) -> None:
        self._arrange()

    def _arrange(self) -> None:
        has_room = self.height() >= ROOM_FOR_BOTH
        self.show_fit.setVisible(not has_room)
        self.table.setVisible(has_room or not self.show_fit.isChecked())
        self.plot.setVisible(has_room or self.show_fit.isChecked())

    def result(self) -> Result | None:
        """The inspected one, with the calibration that it has gained."""
        result, image = self.regions.result, self.regions.image
        return result and replace(result, fitted=image.metadata.get(FITTED, result.fitted))

    def reset(self) -> None:
        """For another layer. A typed list is kept where it can apply."""
        if self.materials.text() == self.suggested:
            self.materials.clear()
        self.suggested, self.chosen, self.is_asked = "", "", False
        self.vials.hide()
        self.calibrating.cancel()
        self._show(None)
        if self.materials.text():
            self.decompose()

    def decompose(self, with_maps: bool = False) -> None:
        def add_maps(result: Result, model: Decomposition) -> None:
            # The light materials would tint everything, and start hidden.
            self._lay_over(
                lambda progress: volumes.material_maps(result, model, progress), lambda name: name in LIGHT_MATERIALS
            )

        self._with_model(add_maps if with_maps else None)

    def _derive(self) -> None:
        def add_volumes(result: Result, model: Decomposition) -> None:
            text = self.kev.text()
            self._lay_over(
                lambda progress: volumes.derived_volumes(result, model, _energies(text), progress),
                lambda name: not name.startswith("CT number"),
            )

        self._with_model(add_volumes)

    def _lay_over(self, make: Callable[[Progress], dict[str, Volume]], is_hidden: Callable[[str], bool]) -> None:
        lay_over(self.regions.viewer, self.regions.image, self.regions.dimensions, self.lane, make, is_hidden)

    def _with_model(self, then: Callable[[Result, Decomposition], None] | None) -> None:
        """Find the coefficients for the list as it stands, in the background."""
        result, text, image = self.result(), self.materials.text().strip(), self.regions.image
        self.is_asked = True
        self._show(None)
        if not result or not (then or _can_decompose(result, text)):
            return

        def done(found: tuple[Result, Decomposition]) -> None:
            image.metadata[FITTED] = found[0].fitted
            if not text and not self.materials.text():
                self.suggested = ", ".join(found[1].names)
                self.materials.setText(self.suggested)
                self.materials.setCursorPosition(0)
            self._show(found[1])
            if then:
                then(*found)

        self.fitting.submit(lambda progress: _model(result, text, progress), done)
        say(self.about, "Finding the coefficients…")

    def _show(self, decomposition: Decomposition | None) -> None:
        self.fitting.cancel()
        self.estimating.cancel()
        self.decomposition, self.estimates = decomposition, {}
        self.draw()

    def _choose(self, index: int) -> None:
        self.chosen = self.table.source.rows[index][0]
        self.draw()

    def draw(self) -> None:
        regions, model = self.regions, self.decomposition
        self.spectral.setEnabled(regions.volume is not None and len(regions.volume.channels) > 1)
        if self.isVisible() and not self.is_asked:
            self.decompose()
            return
        rois = [roi for roi in regions.rois if outline_key(roi) in self.estimates]
        found = [replace(self.estimates[outline_key(roi)], roi=roi) for roi in rois]
        self._fill(found)
        shown = [each for each in found if each.roi.name == self.chosen] or found[-len(regions.plotted) :]
        self._plot(shown)
        if not self.fitting.busy:
            remarks = [
                f"{', '.join(each.roi.name for each in found if each.remark == remark)}: {remark}."
                for remark in dict.fromkeys(each.remark for each in found if each.remark)
            ]
            source = choosing.describe_source(result, model) if model and (result := self.result()) else ""
            self.about.setToolTip(source)
            hint = "Concentrations need values in 1/cm, and energies or a calibration." * (not self.materials.text())
            say(self.about, "\n".join(remarks) or source or hint)
        self._estimate()

    def _fill(self, found: list[Concentrations]) -> None:
        columns = _columns(self.decomposition.names if self.decomposition else (), found)
        rows = list(zip(*(cells for _, cells in columns.values())))
        self.table.fill({title: tip for title, (tip, _) in columns.items()}, rows, [each.roi.colour for each in found])

    def _plot(self, found: list[Concentrations]) -> None:
        if volume := self.regions.volume:
            self.plot.begin(volume.channels.axis_title, volume.unit)
            for each in found:
                self.plot.line(volume.channels.positions, each.spectrum, each.roi.colour, 0.5, dots=True)
                self.plot.line(
                    volume.channels.positions, each.fit, each.roi.colour, dots=False, dashed=each.is_withheld
                )
            self.plot.end()

    def _estimate(self) -> None:
        """Those of the ROIs that have come to rest."""
        result, model, regions = self.regions.result, self.decomposition, self.regions
        rested = [each for each in regions.measurements if regions.is_examined(each.roi)]
        left = {outline_key(each.roi): each for each in rested if outline_key(each.roi) not in self.estimates}
        if not (result and model and left and self.isVisible()) or self.estimating.busy:
            return

        def done(found: list[Concentrations]) -> None:
            in_use = set(map(outline_key, regions.rois))
            self.estimates = {key: own for key, own in self.estimates.items() if key in in_use} | dict(zip(left, found))
            self.draw()

        self.estimating.submit(
            lambda progress: [estimate(result, each, model) for each in track(list(left.values()), "", progress)], done
        )

    def _offer_vials(self) -> None:
        if result := self.result():
            self.vials.offer([roi.name for roi in self.regions.rois], VialCalibration.of(result.fitted))
            self.vials.show()

    def _use_vials(self, contents: dict[str, str]) -> None:
        rois = self.regions.rois

        def without_vials(result: Result) -> Result:
            return replace(result, fitted={key: value for key, value in result.fitted.items() if key != "vials"})

        self._recalibrate(lambda result: with_vials(result, contents, rois) if contents else without_vials(result))

    def _recalibrate(self, change: Callable[[Result], Result]) -> None:
        def done(changed: Result) -> None:
            self.regions.image.metadata[FITTED] = changed.fitted
            self.vials.show_calibration(VialCalibration.of(changed.fitted))
            if _is_table(self.materials.text()):
                self.materials.clear()
            self.decompose()

        if result := self.result():
            self.calibrating.submit(lambda _: change(result), done)

    def _browse(self) -> None:
        kinds = "Calibrations and tables in cm2/g (*.json *.csv *.txt *.tsv)"
        if _is_table(path := QFileDialog.getOpenFileName(self, "Calibration", "", kinds)[0]):
            self.materials.setText(path)
            self.decompose()
        elif path:
            self._recalibrate(lambda result: with_calibration(result, path))

    def _save(self) -> None:
        if not (result := self.result()):
            return
        start = str(suggested_path(result, "calibration", ".json"))
        if name := QFileDialog.getSaveFileName(self, "Save the calibration", start, "Calibration (*.json)")[0]:
            path = Path(name if name.lower().endswith(".json") else f"{name}.json")
            self.calibrating.submit(
                lambda _: save_calibration(path, result, path == Path(name)), lambda _: say(self.about, written([path]))
            )

    def _calibrate(self) -> None:
        if volume := self.regions.volume:
            found = [item for item in self.regions.measurements if item.voxels and not item.roi.background]
            spectra = {item.roi.name: item.reliable_mean for item in found}
            self.lane.submit(lambda _: calibrate_channels(volume.channels, spectra), self.calibrated.emit)


def _columns(names: Sequence[str], found: Sequence[Concentrations]) -> dict[str, tuple[str, list[Any]]]:
    """Each title's tooltip and cells. The agents come first, since the panel is narrow."""
    order = sorted(enumerate(names), key=lambda item: item[1] in LIGHT_MATERIALS)
    columns: dict[str, tuple[str, list[Any]]] = {"ROI": ("", [each.roi.name for each in found])}
    for k, name in order:
        columns[f"{name} (mg/ml)"] = "Empty where it is withheld", [each.mg_per_ml[k] for each in found]
        columns[f"± {name}"] = "Standard error in mg/ml, with the calibration's", [each.error[k] for each in found]
    columns["Misfit (%)"] = "What the fit leaves beyond noise", [100 * each.misfit for each in found]
    for k, name in order:
        columns[f"{name} limit (mg/ml)"] = "The detection limit", [each.detection_limit[k] for each in found]
        columns[f"{name} FBP (mg/ml)"] = "Before denoising", [each.plain[k] for each in found]
    columns["Remark"] = "", [each.remark for each in found]
    columns["Left out"] = "Unreliable channels", [each.left_out for each in found]
    return columns


def _is_table(text: str) -> bool:
    return Path(text).suffix.lower() in TABLE_ENDINGS


def _can_decompose(result: Result, text: str) -> bool:
    """A typed list gets the reason why not. An empty one is filled only where that can work."""
    if "attenuation" not in result or len(result["attenuation"].channels) < 2:
        return False
    volume = result["attenuation"]
    is_known = volume.channels.energies_kev is not None or "detector" in result.fitted or "vials" in result.fitted
    return bool(text) or (volume.unit == "1/cm" and is_known)


def _model(result: Result, text: str, progress: Progress) -> tuple[Result, Decomposition]:
    if _is_table(text):
        volume = next(iter(result.values()))
        return result, load_coefficients(Path(text), volume.channels).fitted_to(volume)
    names = choosing.material_names(text or "auto")
    result = choosing.with_detector(result, names, lambda: progress(Update("Fitting the detector", 0)))
    return result, choosing.decomposition_for(result, names)


def _energies(text: str) -> list[float]:
    return in_kev(parse_list(text, "energy", "the list of keV")).tolist() if text.strip() else []
