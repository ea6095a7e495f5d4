"""Find the elements, list where they are, and show them in colour."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ... import analysis, reports
from ...analysis.composition.unmixing import ELEMENT_NUMBERS, has_spectra
from ...execution.progress import Update
from ..parts.jobs import Lane
from ..parts.tables import ResultTable
from ..parts.widgets import button, label, row, say, stack, toggle
from ..viewer.layers import maps_among
from ..viewer.maps import lay_over
from ..viewer.roi_store import free_colour
from .regions import Regions

if TYPE_CHECKING:
    from ...analysis import Finding

COLUMNS = {
    "Place": "The element, and the number of this place",
    "x": "In voxels",
    "y": "In voxels",
    "z": "In voxels",
    "mm³": "The volume within half the place's concentration",
    "µg": "The element's mass, from the FBP",
    "± µg": "The mass's standard error from photon noise",
    "\N{GREEK SMALL LETTER SIGMA}": "Significance: how many standard errors the FBP's concentration is above zero",
}
INVITATION = "Search the whole volume for K edges. It needs no ROI and no list."
NO_SPECTRA = "This needs three or more calibrated energies."


class ElementsPanel(QWidget):
    """`found` carries the elements of a search. `table_asked` carries rows to save, and a word for the file's name."""

    found = Signal(object)
    table_asked = Signal(object, str)
    figure_asked = Signal()

    def __init__(self, regions: Regions):
        super().__init__()
        self.regions, self.lane = regions, Lane(self)
        # By image layer.
        self.searches: WeakKeyDictionary[Any, list[Finding]] = WeakKeyDictionary()
        self.stored: tuple[str, ...] = ()
        self.find = button("Find elements", INVITATION, self._find_or_stop)
        self.find.setObjectName("main")
        self.colour = toggle("Show in colour", "Lay each element's map over the grey image", self._show_in_colour)
        self.summary, self.warning = label(), label()
        self.warning.setObjectName("warning")
        self.table = ResultTable("Each place that holds an element. Click one to go there and make it an ROI")
        self.save_table = button("Save table…", "Write these places and their masses as CSV", self._save_table)
        self.save_figure = button("Save figure…", "Write the view and the ROIs' spectra", self.figure_asked.emit)
        top, bottom = row(self.find, self.colour), row(self.save_table, self.save_figure)
        stack(self, top, self.summary, self.table, self.warning, bottom, grow=self.table, margin=2)
        self.table.row_clicked.connect(self._visit)
        self.lane.progressed.connect(self._show_progress)
        self.lane.busy_changed.connect(self.draw)
        self.reset()

    @property
    def findings(self) -> "list[Finding] | None":
        return None if self.regions.image is None else self.searches.get(self.regions.image)

    @property
    def elements(self) -> tuple[str, ...]:
        """Those that were found, now or before the result was saved."""
        return self.stored if self.findings is None else self.findings[0].content.elements if self.findings else ()

    def reset(self, stored: tuple[str, ...] = ()) -> None:
        """For another layer."""
        self.stored = stored
        self.lane.cancel()
        self._fill()

    def _find_or_stop(self) -> None:
        if self.lane.busy:
            self.lane.cancel()
        else:
            self._search(lambda: None)

    def _search(self, then: Callable[[], None]) -> None:
        result, image = self.regions.result, self.regions.image

        def done(findings: "list[Finding]") -> None:
            # The rarest element is the news, and would otherwise be at the end of a long list.
            places = Counter(finding.element for finding in findings)
            self.searches[image] = sorted(findings, key=lambda finding: places[finding.element])
            self._fill()
            self.found.emit(self.elements)
            then()

        if result:
            self.lane.submit(lambda progress: analysis.find_elements(result, progress), done)

    def _show_progress(self, update: Update) -> None:
        self.summary.setText(f"{update.stage}: {update.fraction:.0%}")

    def _map_layers(self) -> list[Any]:
        maps = {} if self.regions.image is None else maps_among(self.regions.viewer.layers, self.regions.image)
        return [maps[element] for element in self.elements if element in maps]

    def _show_in_colour(self) -> None:
        layers, wanted = self._map_layers(), self.colour.isChecked()
        if self.elements and (len(layers) == len(self.elements) or not wanted):
            for layer in layers:
                layer.visible = wanted
        elif self.findings is None and not self.elements:
            self._search(self._add_maps)
        else:
            self._add_maps()

    def _add_maps(self) -> None:
        regions, elements = self.regions, self.elements
        if regions.result and elements:
            make = partial(analysis.element_maps, regions.result, elements)
            lay_over(regions.viewer, regions.image, regions.dimensions, self.lane, make)
        self.draw()

    def _visit(self, index: int) -> None:
        if self.findings and self.regions.result:
            finding, colour = self.findings[index], free_colour([roi.colour for roi in self.regions.rois])
            self.regions.add([finding.roi(self.regions.result, colour)])
            self.regions.go_to(finding.position.tolist())

    def _save_table(self) -> None:
        if self.findings and self.regions.volume:
            self.table_asked.emit(reports.object_tables.finding_rows(self.findings, self.regions.volume), "elements")

    def _fill(self) -> None:
        rows, volume = [], self.regions.volume
        in_mm = bool(volume and volume.voxel_mm)
        for finding in self.findings or ():
            held, own = finding.content, finding.content.elements.index(finding.element)
            name, size = "⚠ " * bool(held.left_out) + held.name, held.volume_mm3 if in_mm else held.voxels
            mass = held.mass_ug[own], held.mass_error_ug[own]
            rows.append([name, *finding.position[::-1].round(), size, *mass, round(finding.significance, 1)])
        titles = {title if in_mm else title.replace("mm³", "Voxels"): tip for title, tip in COLUMNS.items()}
        self.table.fill(titles, rows)
        left_out = dict.fromkeys(finding.content.left_out for finding in self.findings or ())
        say(self.warning, f"⚠ Without {' or '.join(filter(None, left_out))}." * any(left_out))
        self.draw()

    def draw(self) -> None:
        result, is_busy = self.regions.result, self.lane.busy
        can_search = result is not None and self.regions.contrast == "attenuation" and has_spectra(result)
        self.find.setText("Stop" if is_busy else "Find elements")
        obstacle = result.why_no(ELEMENT_NUMBERS) if result and can_search else NO_SPECTRA
        self.find.setEnabled(not obstacle)
        self.colour.setEnabled(bool(not obstacle or self._map_layers()) and not is_busy)
        self.colour.setChecked(any(layer.visible for layer in self._map_layers()))
        self.save_table.setEnabled(bool(self.findings))
        self.save_figure.setEnabled(result is not None)
        if not is_busy:
            self.summary.setText(obstacle or self._summary())

    def _summary(self) -> str:
        if self.findings is None:
            return (
                f"Saved with {', '.join(self.stored)}. Search again to list the places." if self.stored else INVITATION
            )
        counts, parts = Counter(finding.element for finding in self.findings), []
        for element, others in {finding.element: finding.look_alikes for finding in self.findings}.items():
            doubt = f" (or {', '.join(others)})" * bool(others)
            parts.append(f"{element}{doubt} in {counts[element]} place{'s' * (counts[element] > 1)}")
        return f"{', '.join(parts)}. Click a row to go there." if parts else "No K edge stands out of the FBP's noise."
