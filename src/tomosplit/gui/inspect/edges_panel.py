"""Absorption edges, and the maps that follow from them."""

from collections.abc import Callable

import numpy as np
import pyqtgraph as pg
from qtpy.QtWidgets import QWidget

from ...analysis.decomposition import subtraction_map
from ...analysis.measuring import Measurement
from ...data import Volume
from ...data.contrasts import quantity_label
from ...physics.elements import edge_lines
from ..parts.jobs import Lane
from ..parts.plots import Plot, tinted
from ..parts.widgets import button, entry, label, row, scrolling, stack
from ..viewer.maps import lay_over
from .regions import Regions


def add_maps(lane: Lane, regions: Regions, make: Callable[[Volume], Volume]) -> None:
    """Lay each channel of what `make` gives over the image."""
    if volume := regions.volume:
        lay_over(regions.viewer, regions.image, regions.dimensions, lane, lambda _: make(volume).by_channel())


class EdgesPanel(QWidget):
    def __init__(self, regions: Regions, lane: Lane):
        super().__init__()
        self.regions, self.lane, self.placed = regions, lane, (0, False)
        self.plot = Plot("Drag the two windows below and above an edge, then press Subtract", 110)
        self.windows = [
            pg.LinearRegionItem(brush=tinted(colour, 40), pen=tinted(colour, 160)) for colour in ("#5aa9ff", "#ff5e5b")
        ]
        for window in self.windows:
            self.plot.addItem(window, ignoreBounds=True)
        self.elements = entry(
            "Show the edges of: I, Ba", "Show the tabulated K and L edges of these elements", self.draw
        )
        self.subtract = button("Subtract", "Add a map of the red window's mean less the blue one's", self._subtract)
        self.found = label()
        body = scrolling(row(self.elements, self.subtract), self.plot, self.found, grow=self.plot)
        stack(self, body, grow=body, margin=2)

    def _subtract(self) -> None:
        below, above = (window.getRegion() for window in self.windows)
        add_maps(self.lane, self.regions, lambda volume: subtraction_map(volume, below, above))

    def draw(self) -> None:
        regions, volume, lines = self.regions, self.regions.volume, []
        self.subtract.setEnabled(volume is not None and len(volume.channels) > 1)
        if volume is None:
            return
        x, calibrated = volume.channels.positions, volume.channels.energies_kev is not None
        self.plot.begin(volume.channels.axis_title, quantity_label(regions.contrast, volume.unit))
        rules: dict[str, float] = {}
        for found in (found for found in regions.plotted if found.voxels):
            self.plot.spectrum(x, found.values.mean, ~found.reliable, found.roi.colour, 2)
            lines += self._described(found)
            rules |= {str(line): line.energy_kev for edge in found.edges for line in edge.lines[:1]}
        if wanted := self.elements.text().casefold().replace(",", " ").split():
            rules |= {str(line): line.energy_kev for line in edge_lines() if line.element.casefold() in wanted}
        for name, energy in rules.items() if calibrated else ():
            self.plot.rule(energy, name)
        self.plot.end()
        self._place_windows(volume, next(iter(rules.values()), None))
        text = (regions.result and regions.result.why_no("Edge fits")) or "\n".join(lines) or "Draw an ROI."
        self.found.setText(text if calibrated else "Edges need energies, and these are uncalibrated.")

    def _described(self, found: Measurement) -> list[str]:
        none = "…" if not self.regions.is_examined(found.roi) else "no edge" if found.reliable.any() else "unreliable"
        if found.roi.background and not (found.edges or found.plain_edges):
            return []
        lines = [f"{found.roi.name}: {edge}" for edge in found.edges or [none]]
        lines += [f"    FBP: {edge}" for edge in found.plain_edges]
        return lines + [f"    Without {found.left_out}"] * bool(found.left_out)

    def _place_windows(self, volume: Volume, edge: float | None) -> None:
        """Around the first edge that is found, and then wherever the user puts them."""
        if self.placed in ((id(volume), True), (id(volume), edge is not None)):
            return
        self.placed, x = (id(volume), edge is not None), volume.channels.positions
        step = np.ptp(x) / max(len(x) - 1, 1)
        for window, side in zip(self.windows, (-1, 1)):
            window.setRegion(
                sorted(
                    (np.median(x) if edge is None else edge)
                    + side * np.array([0.2 * step, max(1.2 * step, np.ptp(x) / 10)])
                )
            )
