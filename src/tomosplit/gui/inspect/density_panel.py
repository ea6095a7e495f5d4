"""A grating result's delta against its attenuation, its effective Z, and its calibration on a known material."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ...analysis import two_contrasts
from ...analysis.calibration import calibrating_setting
from ...data import Result, Roi
from ...data.contrasts import quantity_label
from ...errors import InputError
from ...execution.progress import Progress
from ..parts.jobs import Lane
from ..parts.lasso import LassoPlot
from ..parts.plots import INK
from ..parts.widgets import button, entry, label, row, say, scrolling, stack
from ..viewer.maps import lay_over
from ..viewer.roi_store import free_colour
from .regions import Regions, outline_key

MATERIALS = "water, PMMA"
# The voxels that are plotted for the whole volume. More draw slower.
BACKGROUND_POINTS = 3000
# A calibrated delta is plotted in this unit, which gives tissue a value of a few.
DELTA_UNIT = 1e-7


class Backdrop(NamedTuple):
    """What is plotted behind the ROIs: points from the whole volume, and the tabulated materials."""

    points: np.ndarray
    materials: dict[str, tuple[float, float]]


class Sampled(NamedTuple):
    """An ROI's points, and its composition in words if the result has one."""

    points: np.ndarray
    text: str


class DensityPanel(QWidget):
    """`setting_found` carries the recipe's setting that calibrates the result."""

    setting_found = Signal(object)

    def __init__(self, regions: Regions, lane: Lane):
        super().__init__()
        self.regions, self.lane, self.sampling, self.tabulating = regions, lane, Lane(self), Lane(self)
        self.backdrop: Backdrop | None = None
        self.sampled: dict[tuple[object, ...], Sampled] = {}
        self._asked: tuple[Result, str] | None = None
        self.plot = LassoPlot("Draw a loop to make an ROI of all voxels with those values. Scroll to zoom", 150)
        self.materials = entry("such as: water, C2H4@0.94", "Tabulated materials to mark in the plot", self.draw)
        self.materials.setText(MATERIALS)
        self.z_map = button("Z map", "Add a map of the effective atomic number", self._add_map)
        self.values, self.found = label(), label()
        self.known = entry("such as: PMMA in water", "The first ROI's material, and the bath if there was one")
        self.calibrate = button("Calibrate", "Find the energy or the scale that gives it its density", self._calibrate)
        self.marking = row("Mark", self.materials, self.z_map)
        calibrating = row("First ROI is", self.known, self.calibrate)
        body = scrolling(self.plot, self.marking, calibrating, self.found, self.values, grow=self.plot)
        stack(self, body, grow=body, margin=2)
        self.plot.looped.connect(self._lasso)

    def reset(self) -> None:
        """For another layer."""
        self.sampling.cancel()
        self.tabulating.cancel()
        self.backdrop, self.sampled, self._asked = None, {}, None
        self.plot.enableAutoRange()
        say(self.found, "")
        self.draw()

    def showEvent(self, event: Any) -> None:
        self.draw()

    def draw(self) -> None:
        result = self.regions.result
        has_both = result is not None and "delta" in result and "attenuation" in result
        for widget in (self.plot, self.marking, self.values):
            widget.setVisible(has_both)
        if result is None or not (has_both and self.isVisible()):
            return
        rois = [found.roi for found in self.regions.plotted if found.voxels]
        self._ask_backdrop(result)
        if not self._ask_samples(result, rois):
            self._show(result, rois)

    def _ask_backdrop(self, result: Result) -> None:
        if (asked := (result, self.materials.text())) == self._asked:
            return
        self._asked, names = asked, [name.strip() for name in asked[1].split(",") if name.strip()]

        def work(progress: Progress) -> Backdrop:
            points = two_contrasts.cloud(result, most=BACKGROUND_POINTS)
            return Backdrop(points, two_contrasts.tabulated_points(result, names))

        def done(backdrop: Backdrop) -> None:
            self.backdrop = backdrop
            self.draw()

        self.tabulating.submit(work, done)

    def _ask_samples(self, result: Result, rois: list[Roi]) -> bool:
        """Whether some are still to come. An ROI that is being dragged is sampled again as soon as one is in."""
        missing = [roi for roi in rois if outline_key(roi) not in self.sampled]

        def work(progress: Progress) -> list[Sampled]:
            has_z = not two_contrasts.why_no_z(result)
            return [
                Sampled(
                    two_contrasts.cloud(result, roi), str(two_contrasts.roi_composition(result, roi)) if has_z else ""
                )
                for roi in missing
            ]

        def done(found: list[Sampled]) -> None:
            known = self.sampled | dict(zip(map(outline_key, missing), found))
            self.sampled = {key: known[key] for key in map(outline_key, rois) if key in known}
            self._show(result, rois)
            if [*map(outline_key, rois)] != [outline_key(item.roi) for item in self.regions.plotted if item.voxels]:
                self.draw()

        if missing and not self.sampling.busy:
            self.sampling.submit(work, done)
        return bool(missing)

    def _show(self, result: Result, rois: list[Roi]) -> None:
        units, reason = _units(result), two_contrasts.why_no_z(result)
        delta_title = "Delta (10⁻⁷)" if units[1] != 1 else quantity_label("delta", result["delta"].unit)
        self.plot.begin(quantity_label("attenuation", result["attenuation"].unit), delta_title)
        if self.backdrop:
            self.plot.cloud(self.backdrop.points / units, INK, 70, 2)
            for name, point in self.backdrop.materials.items():
                self.plot.tag(point / units, name)
        shown = [(roi, self.sampled[key]) for roi in rois if (key := outline_key(roi)) in self.sampled]
        for roi, sampled in shown:
            self.plot.cloud(sampled.points / units, roi.colour, 150)
        self.plot.end()
        self.z_map.setEnabled(not reason)
        layer = "denoised" if result.lacks_fbp else "FBP"
        say(self.values, reason or "\n".join(f"{roi.name}, {layer}: {sampled.text}" for roi, sampled in shown))

    def _lasso(self, corners: np.ndarray) -> None:
        if result := self.regions.result:
            outline, colour = corners * _units(result), free_colour([roi.colour for roi in self.regions.rois])
            self.lane.submit(
                lambda progress: two_contrasts.lasso(result, outline, progress=progress),
                lambda roi: self.regions.add([replace(roi, colour=colour)]),
            )

    def _add_map(self) -> None:
        regions = self.regions
        if result := regions.result:
            lay_over(
                regions.viewer, regions.image, regions.dimensions, self.lane,
                lambda _: two_contrasts.effective_z_map(result).by_channel(),
            )  # fmt: skip

    def _calibrate(self) -> None:
        result, rois = self.regions.result, self.regions.rois
        material, _, bath = self.known.text().strip().partition(" in ")

        def work(progress: Progress) -> dict[str, float]:
            if not material:
                raise InputError("Type what the first ROI is made of, such as PMMA in water.")
            if not (result and rois):
                raise InputError("Draw an ROI in the known material first.")
            return calibrating_setting(result, rois[0], material, bath or None)

        def done(setting: dict[str, float]) -> None:
            ((name, value),) = setting.items()
            found = f"effective energy is {value:.2f} keV" if name == "energy_kev" else f"density scale is {value:.5g}"
            say(self.found, f"The {found}. Run again to apply it, which needs no training.")
            self.setting_found.emit({name: float(f"{value:.5g}")})

        self.lane.submit(work, done)


def _units(result: Result) -> np.ndarray:
    """Of the plot's two axes."""
    return np.array([1, DELTA_UNIT if result["delta"].unit == "1" else 1])
