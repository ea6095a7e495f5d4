"""Pictures of the open scan, and the axis to nudge."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QWidget

import tomosplit

from ...execution.progress import Progress, Update
from ...recipe import Recipe
from ..parts.jobs import Lane
from ..parts.plots import Pictures, Plot
from ..parts.widgets import button, choice, label, refill, row, say, stack
from .grating_previews import STEPPING_CURVE, Preview, previews_of
from .session import Session

KINDS = ("Slice", "Sinogram and projection", "Corrections: before and after")
NUDGE = 0.25


class DataPreview(QWidget):
    def __init__(self, session: Session):
        super().__init__()
        self.session, self.lane = session, Lane(self)
        self.pixel: tuple[int, int] | None = None
        self.lane.failed.connect(session.failed)
        self.kind = choice(KINDS, "What to preview", self.refresh)
        self.contrast = choice((), "Which contrast to preview", self.refresh)
        self.pictures = Pictures("Scroll to zoom, and drag to pan. On the visibility map, click a pixel", 190)
        self.plot = Plot("Counts per pixel", 170)
        self.axis = session.form("axis")
        self.nudges = [
            button(sign, f"Move the axis by {step:+} columns", partial(self._nudge, step))
            for sign, step in (("◀", -NUDGE), ("▶", NUDGE))
        ]
        self.status = label()
        stack(
            self,
            row(self.kind, self.contrast),
            self.status,
            row(self.pictures, self.plot),
            row(self.axis, *self.nudges),
        )
        for widget in (self.plot, self.contrast, self.status):
            widget.hide()
        session.checking.progressed.connect(self._checking)
        session.checking.busy_changed.connect(self._checking)
        self.pictures.clicked.connect(self._pick)
        session.prepared_changed.connect(self._prepared)
        session.recipe_changed.connect(self.refresh)

    def _checking(self, update: Update | bool) -> None:
        if isinstance(update, Update):
            say(self.status, f"{update.stage}: {update.fraction:.0%}" if update.fraction else update.stage)
        else:
            say(self.status, "Checking the scan" * update)

    def _prepared(self) -> None:
        prepared, self.pixel = self.session.prepared, None
        for widget in self.nudges:
            widget.setEnabled(prepared is not None)
        if prepared:
            refill(self.kind, [*KINDS, *(previews_of(prepared.grating) or ["Open beam"])])
            refill(self.contrast, prepared.sinograms)
            self.contrast.setVisible(len(prepared.sinograms) > 1)
            self.axis.fields["axis_offset"].native.setPlaceholderText(
                f"auto: {prepared.fitted['axis_offset']:+.2f} columns"
            )
        self.refresh()

    def _nudge(self, step: float) -> None:
        recipe, prepared = self.session.recipe(), self.session.prepared
        if recipe and prepared:
            offset = prepared.fitted["axis_offset"] if recipe.axis_offset is None else recipe.axis_offset
            self.kind.setCurrentIndex(0)
            self.session.set_settings({"axis_offset": round((offset or 0) + step, 3)})

    def _pick(self, row: int, column: int) -> None:
        if self.kind.currentText() == STEPPING_CURVE:
            self.pixel = row, column
            self.refresh()

    def refresh(self) -> None:
        prepared, recipe, scan = self.session.prepared, self.session.recipe(), self.session.scan
        if not (prepared and recipe and scan):
            self.lane.cancel()
            self.pictures.show_images({})
            return
        kind, contrast, pixel = self.kind.currentIndex(), self.contrast.currentText(), self.pixel
        of_grating, geometry = previews_of(prepared.grating).get(self.kind.currentText()), prepared.scan.geometry

        def work(progress: Progress) -> Callable[[], Any]:
            if of_grating and prepared.grating:
                middle = geometry.rows // 2, geometry.columns // 2
                return partial(self._show_grating, of_grating(prepared.grating, pixel or middle))
            if kind == len(KINDS):
                return self._open_beam(prepared)
            values = tomosplit.runs.preview.pooled(prepared.sinograms[contrast]).values
            if kind == 1:
                images = {"Middle row": values[0, :, values.shape[2] // 2], "First view": values[0, 0]}
                return partial(self._show, images, square=False)
            images = {"Middle slice, FBP": tomosplit.runs.preview.middle_slice(prepared, contrast, recipe)}
            if kind == 2:
                raw: Recipe = prepared.recipe.pinned(prepared.fitted).with_corrections(False)
                images = {
                    "Before": tomosplit.runs.preview.middle_slice(
                        tomosplit.pipeline.prepare(scan, raw, progress), contrast, recipe
                    ),
                    "After": images.popitem()[1],
                }
            return partial(self._show, images)

        def done(draw: Callable[[], Any]) -> None:
            draw()
            self.session.warm_up()

        self.lane.submit(work, done)

    def _show(self, images: dict[str, np.ndarray], square: bool = True, with_plot: bool = False) -> None:
        self.pictures.setVisible(bool(images))
        self.plot.setVisible(with_plot)
        say(self.status, "")
        self.pictures.show_images(images, square)

    def _open_beam(self, prepared: "tomosplit.pipeline.Prepared") -> Callable[[], None]:
        sinogram = next(iter(prepared.sinograms.values()))
        counts = sinogram.open_beam()

        def draw() -> None:
            self._show({}, with_plot=True)
            self.plot.begin(
                sinogram.channels.axis_title,
                "Unknown for these data" if counts is None else "Open-beam counts per pixel",
            )
            if counts is not None:
                self.plot.line(sinogram.channels.positions, counts, "#2ec4b6", 2)
            self.plot.end()

        return draw

    def _show_grating(self, preview: Preview) -> None:
        self._show(preview.images, False, bool(preview.curves))
        say(self.status, preview.text)
        if preview.levels:
            for _, _, image in self.pictures.panels:
                image.setLevels(preview.levels)
        self.plot.begin(*preview.titles)
        for x, y, colour, dots in preview.curves:
            self.plot.line(x, y, colour, 0 if dots and len(x) > 50 else 1, dots=dots)
        self.plot.end()
