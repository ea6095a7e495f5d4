"""See how the views are split, and what the network will be given."""

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QWidget
from superqt import QLabeledSlider

import tomosplit

from ...data.roi import COLOURS
from ..parts.jobs import Lane
from ..parts.plots import Pictures, Plot
from ..parts.widgets import MainButton, choice, label, refill, row, scrolling, stack
from .session import Session


class SplitsTab(QWidget):
    run_asked = Signal()

    def __init__(self, session: Session):
        super().__init__()
        self.session, self.lane = session, Lane(self)
        self.lane.failed.connect(session.failed)
        self.form = session.form("splits")
        self.contrast = choice((), "Which contrast to preview", self.refresh)
        self.channel, self.slice = (QLabeledSlider(Qt.Orientation.Horizontal) for _ in range(2))
        for slider, name in ((self.channel, "channel"), (self.slice, "slice")):
            slider.setToolTip(f"The {name} to preview, counted from 0")
            slider.valueChanged.connect(self.refresh)
        self.views = Plot("Each view's angle, coloured by its split", 90)
        self.views.setAspectLocked(True)
        self.views.setFixedWidth(100)
        for side in ("left", "bottom"):
            self.views.hideAxis(side)
        self.sinograms = Pictures("The sinograms of the first splits", 110)
        self.images = Pictures(
            "The network learns to predict the target from the input. Their difference should be only noise", 150
        )
        self.verdict = label("Open a scan to preview its splits.")
        self.run = MainButton("Run", "Denoise with these splits", self.run_asked.emit)
        sliders = row(self.contrast, "Channel", self.channel, "Slice", self.slice)
        body = scrolling(self.form, sliders, row(self.views, self.sinograms), row(self.images), self.verdict)
        stack(self, body, self.run, grow=body, margin=4)
        session.prepared_changed.connect(self._prepared)
        session.recipe_changed.connect(self.refresh)
        self._prepared()

    def _prepared(self) -> None:
        prepared = self.session.prepared
        refill(self.contrast, prepared.sinograms if prepared else ())
        self.contrast.setVisible(self.contrast.count() > 1)
        self.form.rows.setRowVisible(1, bool(prepared and prepared.scan.is_grating))
        if prepared:
            channels = len(next(iter(prepared.sinograms.values())).values)
            for slider, length in ((self.channel, channels), (self.slice, prepared.grid.slices)):
                if slider.maximum() != length - 1:
                    slider.setRange(0, length - 1)
                    slider.setValue(length // 2)
                slider.setEnabled(length > 1)
        self.refresh()

    def showEvent(self, event: object) -> None:
        self.refresh()

    def refresh(self) -> None:
        prepared, recipe = self.session.prepared, self.session.recipe()
        if prepared and recipe and self.isVisible():
            place = self.contrast.currentText(), recipe, self.channel.value(), self.slice.value()
            self.lane.submit(lambda _: tomosplit.runs.preview.split_preview(prepared, *place), self._show)
        else:
            self.lane.cancel()
            if self.session.stack:
                self.verdict.setText("Slices have no views to split. Their energy bins stand in for the splits.")

    def _show(self, preview: "tomosplit.runs.preview.SplitPreview") -> None:
        self.views.begin("", "")
        for index, views in enumerate(preview.views):
            angles, radius = (
                np.deg2rad(preview.angles_deg[views[:: 1 + len(views) // 200]]),
                1 - 0.5 * index / len(preview.views),
            )
            self.views.line(
                radius * np.cos(angles), radius * np.sin(angles), COLOURS[index % len(COLOURS)], 0, dots=True
            )
        self.views.end()
        for side in ("left", "bottom"):
            self.views.hideAxis(side)
        self.sinograms.show_images(
            {f"Split {k + 1}": preview.sinogram[views] for k, views in enumerate(preview.views[:4])}, square=False
        )
        self.images.show_images(dict(zip(("Input", "Target", "Difference"), preview.images)), shared=2)
        self.verdict.setText("\n".join(preview.verdicts))
