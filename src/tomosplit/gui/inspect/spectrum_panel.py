"""The live plot of the ROIs' spectra or CNR."""

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ...analysis.measuring import CNR_FORMULA, Measurement, statistics
from ...data import Roi
from ...data.contrasts import quantity_label
from ...errors import InputError
from ...physics.materials import Material
from ..parts.plots import INK, Plot
from ..parts.widgets import button, choice, entry, label, row, say, stack
from ..viewer.foreign import grey_limits
from .regions import Regions

PIN_COLOURS = ("#d9b38c", "#8cc2d9", "#c28cd9", "#a6c28c")


class SpectrumPanel(QWidget):
    """`channel_chosen` fires when the user drags the energy cursor."""

    channel_chosen = Signal(int)
    failed = Signal(str)

    def __init__(self, regions: Regions):
        super().__init__()
        self.regions = regions
        self.probe: np.ndarray | None = None
        self.pinned: list[np.ndarray] = []
        self.tabulated: list[np.ndarray] = []
        self.plot = Plot("Each ROI against energy. Drag the upright line to change the channel")
        self.cursor_line = pg.InfiniteLine(
            movable=True, pen=pg.mkPen(INK, width=2), hoverPen=pg.mkPen("#ffd23f", width=3)
        )
        self.plot.addItem(self.cursor_line, ignoreBounds=True)
        self.cursor_line.sigDragged.connect(self._dragged)
        self.quantity = choice(("Mean", "CNR"), "Plot the mean of each ROI, or its contrast-to-noise ratio", self.draw)
        tip = "Tabulated attenuation of materials, elements or formulas with a density in g/cm3"
        self.materials = entry("Compare with: water, PMMA, CaCO3@2.7", tip, self.tabulate)
        self.unpin = button("Unpin", "Remove the pinned spectra", self.reset_pins)
        self.legend, self.warning = label(), label()
        self.warning.setObjectName("warning")
        top = row(self.quantity, self.materials, self.unpin)
        top.layout().setStretch(1, 3)
        stack(self, top, self.plot, self.legend, self.warning, grow=self.plot, margin=2)

    def reset_pins(self) -> None:
        self.probe, self.pinned = None, []
        self.draw()

    def pin(self, voxel: np.ndarray) -> None:
        self.pinned = [*self.pinned, self._spectrum_at(voxel)][-len(PIN_COLOURS) :]
        self.draw()

    def hover(self, voxel: np.ndarray | None) -> None:
        if self.isVisible() and (voxel is not None or self.probe is not None):
            self.probe = None if voxel is None else self._spectrum_at(voxel)
            self.draw()

    def _spectrum_at(self, voxel: np.ndarray) -> np.ndarray:
        """With gaps where it is unreliable."""
        assert self.regions.result is not None
        return statistics(self.regions.result, Roi("", "labels", voxel), self.regions.contrast).reliable_mean

    def _dragged(self) -> None:
        if volume := self.regions.volume:
            self.channel_chosen.emit(int(np.argmin(np.abs(volume.channels.positions - self.cursor_line.value()))))

    def show_channel(self, channel: int) -> None:
        if volume := self.regions.volume:
            self.cursor_line.setValue(volume.channels.positions[channel])

    def tabulate(self) -> None:
        volume = self.regions.volume
        names = [name for name in self.materials.text().replace(";", ", ").split(", ") if name.strip()]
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
        volume, shown = regions.volume, [found for found in regions.plotted if found.voxels]
        self.unpin.setVisible(bool(self.pinned))
        causes = dict.fromkeys(cause for found in shown for cause in (found.caveats if as_cnr else found.marked))
        say(self.warning, f"Crosses: unreliable ({'; '.join(filter(None, causes))}). ⚠ shows where." * any(causes))
        if volume is None:
            plot.begin("", "")
            plot.end()
            self.legend.setText("Run a scan, or add an image layer.")
            return
        is_spectral, energies = len(volume.channels) > 1, volume.channels.positions
        quantity = "CNR" if as_cnr else quantity_label(regions.contrast, volume.unit)
        plot.begin(volume.channels.axis_title if is_spectral else "ROI", quantity)
        self.cursor_line.setVisible(is_spectral)
        plot.name_points([] if is_spectral else [found.roi.name[:12] for found in shown])
        for number, found in enumerate(shown, 1):
            self._draw_roi(found, energies if is_spectral else np.array([number], float), as_cnr)
        if is_spectral and not as_cnr:
            for curve in self.tabulated:
                plot.line(energies, curve, INK, dashed=True)
            for spectrum, colour in zip(self.pinned, PIN_COLOURS):
                plot.line(energies, spectrum, colour, 1.5, dashed=True)
            if not (shown or self.tabulated or self.pinned):
                # With nothing else to go by, the axes span what the grey scale does.
                plot.line(energies[[0, -1]], grey_limits(regions.image), INK, alpha=0, dots=False)
            if self.probe is not None:
                plot.line(energies, self.probe, INK, aside=True)
        plot.end()
        self.legend.setText(self._legend(as_cnr, is_spectral))

    def _draw_roi(self, found: Measurement, x: np.ndarray, as_cnr: bool) -> None:
        unreliable = np.array(found.caveats if as_cnr else found.marked) != ""
        for spectrum, width, alpha in ((found.plain, 1, 110), (found.values, 2, 255)):
            if spectrum and (values := spectrum.cnr if as_cnr else spectrum.mean) is not None:
                self.plot.spectrum(x, values, unreliable, found.roi.colour, width, alpha)
        if not as_cnr and not unreliable.all():
            x, mean, sd = (values[~unreliable] for values in (x, *found.values[:2]))
            wide = x if len(x) > 1 else x + np.array([-0.15, 0.15])
            self.plot.band(wide, np.resize(mean - sd, len(wide)), np.resize(mean + sd, len(wide)), found.roi.colour)

    def _legend(self, as_cnr: bool, is_spectral: bool) -> str:
        regions = self.regions
        pointer = "Grey: the voxel under the pointer. Shift+click pins it." * (is_spectral and not as_cnr)
        if not regions.rois:
            return f"Choose a shape above and draw on the image. {pointer}"
        if as_cnr and not any(roi.background for roi in regions.rois):
            return "Tick Bg for the background ROI."
        parts = [
            "Select rows to plot other ROIs." * (len(regions.plotted) < len(regions.measurements)),
            "Bold: denoised. Faint: FBP." * any(found.plain for found in regions.plotted),
            CNR_FORMULA if as_cnr else "Band: ± 1 SD of the voxels.",
            pointer,
        ]
        return " ".join(filter(None, parts))
