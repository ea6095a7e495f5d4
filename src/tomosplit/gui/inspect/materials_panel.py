"""Concentrations, and energies from materials that are known to be in the sample."""

from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QWidget

from ...analysis.calibration import calibrate_channels
from ...analysis.decomposition import Decomposition
from ...execution.progress import Progress
from ...io.text.coefficients import load_coefficients
from ..parts.jobs import Lane
from ..parts.widgets import button, entry, label, row, say, scrolling, stack
from .edges_panel import add_maps
from .regions import Regions


class MaterialsPanel(QWidget):
    """`calibrated` carries new channels."""

    calibrated = Signal(object)

    def __init__(self, regions: Regions, lane: Lane):
        super().__init__()
        self.regions, self.lane = regions, lane
        self.decomposition: Decomposition | None = None
        self.suggested = ""
        tip = "Materials to separate, or a table of their coefficients in cm2/g"
        self.materials = entry("such as: water, I", tip, self.decompose)
        self.maps = button("Maps", "Add a map in mg/ml for each material", lambda: self.decompose(with_maps=True))
        self.amounts = label()
        self.spectral = stack(
            QWidget(),
            row(
                "Concentrations of",
                self.materials,
                button("…", "Choose a table of coefficients", self._browse),
                self.maps,
            ),
            self.amounts,
            button(
                "Calibrate energies from edges", "Name each ROI after its element, such as I or Ba", self._calibrate
            ),
        )
        body = scrolling(self.spectral)
        stack(self, body, grow=body, margin=2)

    def _browse(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Coefficients in cm2/g", "", "Tables (*.csv *.txt *.tsv)")[0]:
            self.materials.setText(path)
            self.decompose()

    def decompose(self, with_maps: bool = False) -> None:
        volume, text = self.regions.volume, self.materials.text().strip()
        self.decomposition = None
        self.draw()
        if volume is None or not (with_maps or (text and len(volume.channels) > 1)):
            return

        def work(progress: Progress) -> Decomposition:
            if Path(text).suffix.lower() in (".csv", ".txt", ".tsv"):
                return load_coefficients(Path(text), volume.channels).fitted_to(volume)
            names = [name.strip() for name in text.split(",") if name.strip()]
            return Decomposition.tabulated(names, volume.channels).fitted_to(volume)

        def done(found: Decomposition) -> None:
            self.decomposition = found if text == self.materials.text().strip() else None
            self.draw()
            if with_maps:
                add_maps(self.lane, self.regions, found.maps)

        self.lane.submit(work, done)

    def _suggest(self) -> None:
        """Water and the elements whose edges were found, until the user types a list."""
        regions = self.regions
        settled = regions.volume is not None and all(map(regions.is_examined, regions.rois))
        if not settled or self.materials.text() != self.suggested or self.materials.hasFocus():
            return
        lines = [edge.lines[0] for found in regions.measurements for edge in found.edges if edge.lines]
        elements = dict.fromkeys(line.element for line in sorted(lines, key=lambda line: line.energy_kev))
        usable = regions.volume is not None and regions.volume.unit == "1/cm" and elements
        if (text := ", ".join(["water", *elements]) if usable else "") != self.suggested:
            self.suggested = text
            self.materials.setText(text)
            self.decompose()

    def reset(self) -> None:
        """For another layer. A typed list is kept where it can apply."""
        if self.materials.text() == self.suggested:
            self.suggested = ""
            self.materials.clear()
        self.decompose()

    def draw(self) -> None:
        if self.isVisible():
            self._suggest()
        model = self.decomposition
        self.spectral.setEnabled(self.regions.volume is not None and len(self.regions.volume.channels) > 1)
        lines = []
        for found in self.regions.measurements:
            if model and found.voxels:
                amounts = zip(model.names, model.concentrations_from(found.values.mean, found.reliable))
                text = ", ".join(f"{name} {amount:.1f}" for name, amount in amounts)
                lines.append(f"{found.roi.name}: {text} mg/ml" + (found.left_out and f", without {found.left_out}"))
        say(self.amounts, "\n".join([*lines, "Anything else in an ROI is counted as one of these."]) * bool(lines))

    def _calibrate(self) -> None:
        if volume := self.regions.volume:
            found = [item for item in self.regions.measurements if item.voxels and not item.roi.background]
            spectra = {item.roi.name: item.reliable_mean for item in found}
            self.lane.submit(lambda _: calibrate_channels(volume.channels, spectra), self.calibrated.emit)
