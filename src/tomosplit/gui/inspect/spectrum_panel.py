"""The live plot of the ROIs' spectra or CNR."""

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ...analysis.measuring import CNR_FORMULA
from ...data.contrasts import quantity_label
from ...errors import InputError
from ...physics.materials import Material
from ..parts.plots import INK, Plot
from ..parts.widgets import choice, entry, label, row, stack
from .regions import Regions


class SpectrumPanel(QWidget):
    """`channel_chosen` fires when the user drags the energy cursor."""

    channel_chosen = Signal(int)
    failed = Signal(str)

    def __init__(self, regions: Regions):
        super().__init__()
        self.regions = regions
        self.probe: np.ndarray | None = None
        self.tabulated: list[np.ndarray] = []
        self.plot = Plot("Each ROI against energy. Drag the upright line to change the channel")
        self.cursor_line = pg.InfiniteLine(
            movable=True, pen=pg.mkPen(INK, width=2), hoverPen=pg.mkPen("#ffd23f", width=3)
        )
        self.plot.addItem(self.cursor_line, ignoreBounds=True)
        self.cursor_line.sigDragged.connect(self._dragged)
        self.quantity = choice(("Mean", "CNR"), "What to plot", self.draw)
        tip = "Tabulated attenuation of materials, elements or formulas with a density in g/cm3"
        self.materials = entry("Compare with: water, PMMA, CaCO3@2.7", tip, self.tabulate)
        self.legend = label()
        top = row(self.quantity, self.materials)
        top.layout().setStretch(1, 3)
        stack(self, top, self.plot, self.legend, grow=self.plot, margin=2)

    def _dragged(self) -> None:
        if volume := self.regions.volume:
            self.channel_chosen.emit(int(np.argmin(np.abs(volume.channels.positions - self.cursor_line.value()))))

    def show_channel(self, channel: int) -> None:
        if volume := self.regions.volume:
            self.cursor_line.setValue(volume.channels.positions[channel])

    def tabulate(self) -> None:
        volume, names = (
            self.regions.volume,
            [name for name in self.materials.text().replace(";", ", ").split(", ") if name.strip()],
        )
        self.tabulated = []
        self.failed.emit("")
        try:
            if names and (volume is None or volume.channels.energies_kev is None or volume.unit != "1/cm"):
                raise InputError(
                    "Tabulated curves need calibrated energies and values in 1/cm. Calibrate the layer first."
                )
            self.tabulated = [Material.parse(name).attenuation(volume.channels.positions) for name in names if volume]
        except InputError as error:
            self.failed.emit(str(error))
        self.draw()

    def draw(self) -> None:
        regions, plot, as_cnr = self.regions, self.plot, self.quantity.currentText() == "CNR"
        volume = regions.volume
        if volume is None or regions.result is None:
            plot.begin("", "")
            plot.end()
            self.legend.setText("Run a scan, or add an image layer.")
            return
        spectral = len(volume.channels) > 1
        plot.begin(
            volume.channels.axis_title if spectral else "ROI",
            "CNR" if as_cnr else quantity_label(regions.contrast, volume.unit),
        )
        self.cursor_line.setVisible(spectral)
        plot.name_points([] if spectral else [found.roi.name[:12] for found in regions.measurements])
        for index, found in enumerate(regions.measurements):
            x, colour = volume.channels.positions if spectral else np.array([index + 1.0]), found.roi.colour
            for spectrum, width, alpha in ((found.plain, 1, 110), (found.values, 2, 255)):
                if spectrum and found.voxels and (values := spectrum.cnr if as_cnr else spectrum.mean) is not None:
                    plot.line(x, values, colour, width, alpha)
            if found.voxels and not as_cnr:
                wide = x if spectral else x + np.array([-0.15, 0.15])
                mean, sd = (np.resize(values, len(wide)) for values in (found.values.mean, found.values.sd))
                plot.band(wide, mean - sd, mean + sd, colour)
        for curve in [] if as_cnr else self.tabulated:
            plot.line(volume.channels.positions, curve, INK, dashed=True)
        if self.probe is not None and spectral and not as_cnr:
            plot.line(volume.channels.positions, self.probe, INK)
        plot.end()
        layers = "Bold: denoised. Faint: FBP. " * bool(regions.result.denoised and regions.result.plain)
        if not regions.rois:
            self.legend.setText("Choose a shape above and draw on the image. Grey: the voxel under the pointer.")
        elif as_cnr:
            self.legend.setText(
                layers + CNR_FORMULA
                if any(roi.background for roi in regions.rois)
                else "Tick Bg for the background ROI."
            )
        else:
            self.legend.setText(f"{layers}Band: ± 1 SD of the voxels.")
