"""Each ROI's volume and masses, and objects from a map's threshold."""

from typing import TYPE_CHECKING, Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QSpinBox, QWidget

from ... import analysis, reports
from ...analysis.composition.objects import TOLERANCE
from ...data import Roi
from ...errors import InputError
from ...execution.progress import Progress
from ..parts.jobs import Lane
from ..parts.tables import ResultTable
from ..parts.widgets import button, choice, entry, label, pause, refill, row, say, stack
from ..viewer.view_state import maps_of, tints_of
from .regions import Regions, outline_key

if TYPE_CHECKING:
    from ...analysis import Content


class ObjectsPanel(QWidget):
    """`table_asked` carries rows to save, and a word for the file's name."""

    table_asked = Signal(object, str)

    def __init__(self, regions: Regions):
        super().__init__()
        self.regions, self.lane, self.cutting = regions, Lane(self), Lane(self)
        self.contents: list[Content] = []
        self.thresholded: list[Roi] = []
        self._weighed: Any = None
        self.elements = entry("such as: I, Ba", "The elements to weigh. Find elements fills this in", self.draw)
        self.tolerance = QSpinBox()
        self.tolerance.setRange(1, 100)
        self.tolerance.setValue(round(100 * TOLERANCE))
        self.tolerance.setSuffix(" %")
        self.tolerance.setToolTip("How far a spectrum may differ from the clicked one, for Grow to take its voxel")
        self.map = choice((), "The map to threshold", self._suggest_level)
        self.level = entry("level", "The value above which a voxel belongs to an object, in the map's unit")
        self.cut = button("List objects", "Make an ROI of each connected part above this level", self._threshold)
        self.table, self.note = ResultTable("The ROIs, with the mass of each element in the FBP"), label()
        self.save_table = button("Save table…", "Write these volumes and masses as CSV", self._save_table)
        rows = row("Masses of", self.elements), row(self.map, "above", self.level, self.cut)
        bottom = row("Grow within", self.tolerance, self.save_table)
        stack(self, *rows, self.table, self.note, bottom, grow=self.table, margin=2)
        self.table.row_clicked.connect(self._visit)
        self._rest = pause(self, 200, self._weigh)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.elements.text().replace(",", " ").split())

    @property
    def why_no_masses(self) -> str:
        return self.regions.result.why_no("Masses") if self.regions.result else ""

    def set_elements(self, elements: tuple[str, ...]) -> None:
        self.elements.setText(", ".join(elements))
        self.draw()

    def reset(self, elements: tuple[str, ...]) -> None:
        """For another layer."""
        self.cutting.cancel()
        self.lane.cancel()
        self._weighed = None
        self._show([])
        self.set_elements(elements)

    def draw(self) -> None:
        regions = self.regions
        maps = list(maps_of(regions.viewer.layers, regions.image)) if regions.image is not None else []
        if maps != [self.map.itemText(index) for index in range(self.map.count())]:
            refill(self.map, maps)
            self._suggest_level()
        for widget in (self.map, self.level, self.cut):
            widget.setEnabled(bool(maps))
        if self.isVisible():
            self._rest.start()

    def _suggest_level(self) -> None:
        """Half the top of the map's colour bar."""
        if name := self.map.currentText():
            tint = tints_of(self.regions.viewer.layers, self.regions.image, hidden_too=True).get(name)
            self.level.setText(f"{tint.limits[1] / 2:.2g}" if tint else "")

    def _threshold(self) -> None:
        name, text = self.map.currentText(), self.level.text().replace(",", ".")
        volume = maps_of(self.regions.viewer.layers, self.regions.image)[name]

        def work(progress: Progress) -> list[Roi]:
            try:
                level = float(text)
            except ValueError:
                raise InputError(f"The level {text!r} is no number. Type one in {volume.unit}.") from None
            if objects := analysis.threshold_objects(volume, level, f"{name} object", progress=progress):
                return objects
            raise InputError(f"No object lies above {level:g} {volume.unit}. Lower the level.")

        def done(objects: list[Roi]) -> None:
            self.regions.discard([roi for roi in self.thresholded if roi.name.startswith(f"{name} object")])
            self.thresholded += objects
            self.regions.add(objects)

        self.cutting.submit(work, done)

    def _weigh(self) -> None:
        result, names = self.regions.result, () if self.why_no_masses else self.names
        rois = list(self.regions.rois)
        wanted = names, [(outline_key(roi), roi.name) for roi in rois]
        if result and wanted != self._weighed:
            self._weighed = wanted
            self._show([])
            say(self.note, "Weighing…" if rois else self.note.text())
            self.lane.submit(lambda progress: analysis.weigh(result, rois, names, progress), self._show)

    def _show(self, contents: "list[Content]") -> None:
        self.contents, rows = contents, []
        in_mm = bool(self.regions.volume and self.regions.volume.voxel_mm)
        columns = {"ROI": "The ROI's name", "mm³" if in_mm else "Voxels": "Its volume"}
        for element in contents[0].elements if contents else ():
            columns[f"{element} µg"] = f"The mass of {element}. That of an object includes its blurred rim"
            columns[f"± {element}"] = "The mass's standard error from photon noise, in µg"
        for held in contents:
            masses = [value for pair in zip(held.mass_ug, held.mass_error_ug) for value in pair]
            rows.append(["⚠ " * bool(held.left_out) + held.name, held.volume_mm3 if in_mm else held.voxels, *masses])
        self.table.fill(columns, rows)
        self.save_table.setEnabled(bool(rows))
        left_out = dict.fromkeys(held.left_out for held in contents)
        notes = {
            "Draw or grow an ROI, or list the objects of a map.": not rows,
            "Volumes and masses need a voxel size, and masses values in 1/cm.": rows and not in_mm,
            f"⚠ Without {' or '.join(filter(None, left_out))}.": any(left_out),
            self.why_no_masses: self.why_no_masses,
        }
        say(self.note, " ".join(note for note, applies in notes.items() if applies))

    def _visit(self, index: int) -> None:
        if self.contents[index].voxels:
            self.regions.go_to(self.contents[index].centre.tolist())

    def _save_table(self) -> None:
        if self.regions.volume:
            self.table_asked.emit(reports.object_tables.mass_rows(self.contents, self.regions.volume), "masses")
