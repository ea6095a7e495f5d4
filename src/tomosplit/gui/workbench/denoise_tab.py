"""Run a method, and watch it learn."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QWidget

import tomosplit

from ... import io
from ...analysis.derived import DERIVING, check_bath, with_derived
from ...data import Result, Roi, Scan
from ...execution.progress import Progress, Update
from ...methods import METHODS
from ...recipe import Recipe
from ..inspect.regions import Regions
from ..parts.plots import INK, Pictures, Plot
from ..parts.warming import load_methods, load_pipeline
from ..parts.widgets import MainButton, button, folded, label, row, say, scrolling, stack
from ..viewer.layers import KEY, STALE, LayerData, Shown, result_layers, shown_by
from .compare_box import CompareBox
from .footer import duration
from .session import Session

STACK_METHOD = "a U-Net that learns the noise from what the energy bins of these slices do not share"


class DenoiseTab(QWidget):
    finished = Signal(object)

    def __init__(self, session: Session, regions: Regions):
        super().__init__()
        self.session, self.viewer = session, regions.viewer
        self.history: list[Update] = []
        self.last: tuple[Scan | Result, Recipe, WeakSet[Shown]] | None = None
        self.model: bytes | None = None
        self.about, self.stale = label(), label()
        self.stale.setObjectName("error")
        self.losses = Plot("Squared error relative to FBP's. Grey: training. Green: held-out blocks", 170)
        self.picture = Pictures("The middle slice as the network now denoises it", 150)
        self.live = row(self.losses, self.picture)
        self.live.hide()
        self.save_model = button("Save model…", "Keep the last run's networks for another scan", self._save_model)
        self.save_recipe = button("Save recipe…", "Write the current settings as JSON", self._save_recipe)
        files = row(
            button("Load recipe…", "Take the settings from a JSON file or a result", self._load_recipe),
            self.save_recipe,
            self.save_model,
        )
        self.save_model.setEnabled(False)
        self.compare = CompareBox(session, regions)
        self.run = MainButton("Run", "Reconstruct and denoise the scan", self.start)
        main, advanced = session.form("denoise", "device"), session.form("training", "classical", "model")
        body = scrolling(
            main,
            self.about,
            self.stale,
            self.live,
            folded("Advanced", advanced),
            folded("Compare methods", self.compare),
            files,
        )
        stack(self, body, self.run, grow=body, margin=4)
        session.lane.checked.connect(self._checked)
        session.recipe_changed.connect(self.refresh)
        session.prepared_changed.connect(self.refresh)

    def start(self, rois: tuple[Roi, ...] = ()) -> None:
        scan, recipe = self.session.scan or self.session.stack, self.session.recipe(complain=True)
        if not (scan and recipe) or self.session.obstacle():
            return

        earlier = self._denoised_already(scan, recipe)

        def work(progress: Progress) -> list[LayerData]:
            if earlier and isinstance(scan, Scan):
                check_bath(scan, recipe)
                changed = earlier.recipe.changed(**recipe.model_dump(include=DERIVING))
                return result_layers(with_derived(replace(earlier, recipe=changed, rois=rois), scan))
            load_pipeline()
            load_methods()
            if isinstance(scan, Result):
                return result_layers(tomosplit.denoise_stack(scan, recipe, progress))
            result = tomosplit.pipeline.denoise(scan, recipe, progress, first_look=True)
            return result_layers(replace(result, rois=rois))

        def done(layers: list[LayerData]) -> None:
            shown = [options["metadata"][KEY] for _, options, _ in layers if KEY in options["metadata"]]
            self.last, self.model = (scan, recipe, WeakSet(shown)), shown[0].result.model
            self.save_model.setEnabled(self.model is not None)
            self.finished.emit(layers)

        self.history = []
        self.live.hide()
        self.picture.hide()
        self.session.lane.submit(work, done)

    def _denoised_already(self, scan: Scan | Result, recipe: Recipe) -> Result | None:
        """The last result, if only the bath or the energy has changed since, which needs no training."""
        if self.last is None or self.last[0] is not scan or self.last[1] == recipe:
            return None
        alike = self.last[1].model_dump(exclude=DERIVING) == recipe.model_dump(exclude=DERIVING)
        return next((layer.metadata[KEY].result for layer in self._last_layers() if alike), None)

    def _last_layers(self) -> list[Any]:
        results = [shown.result for shown in self.last[2]] if self.last else []
        return [layer for layer in self.viewer.layers if (shown := shown_by(layer)) and shown.result in results]

    def _checked(self, update: Update) -> None:
        self.live.show()
        self.losses.setVisible(update.loss is not None)
        if update.loss is not None:
            self._plot_losses(update)
        if (volume := update.preview() if update.preview else None) is not None:
            self.picture.show()
            self.picture.show_images({"Preview": np.asarray(volume[len(volume.data) // 2, 0])})

    def _plot_losses(self, update: Update) -> None:
        self.history = [*(old for old in self.history if old.stage == update.stage), update]
        self.losses.begin("% done; green: held out", "Loss")
        done = [100 * item.fraction for item in self.history]
        self.losses.line(done, [item.loss for item in self.history], INK, dots=False)
        self.losses.line(done, [item.held_out_loss for item in self.history], "#2ec4b6", 2, dots=False)
        self.losses.end()

    def refresh(self) -> None:
        recipe, prepared = self.session.recipe(), self.session.prepared
        if recipe:
            text = STACK_METHOD if self.session.stack else METHODS[recipe.method].text
            self.about.setText(f"{text[0].upper()}{text[1:]}.")
            if prepared:
                seconds, memory = tomosplit.runs.estimates.estimate(prepared, recipe)
                self.about.setText(
                    f"{self.about.text()}\nRoughly {duration(seconds)} on two cores, and {memory / 1e9:.1f} GB."
                )
        data = self.session.scan or self.session.stack
        self._mark_stale(self.last is not None and self.last[0] is data and self.last[1] != recipe)

    def _mark_stale(self, stale: bool) -> None:
        say(self.stale, "The settings have changed since the last result." * stale)
        for layer in self._last_layers():
            if stale != layer.name.endswith(STALE):
                layer.name = layer.name.removesuffix(STALE) + STALE * stale

    def _load_recipe(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Load a recipe", "", "Recipes and results (*.json *.h5 *.tif)")[0]:
            self.session.filing.submit(
                lambda _: io.load_recipe(path), lambda recipe: self.session.set_settings(dict(recipe))
            )

    def _save_recipe(self) -> None:
        if recipe := self.session.recipe(complain=True):
            self._save(recipe.to_json().encode(), "recipe.json")

    def _save_model(self) -> None:
        self._save(self.model or b"", "model.safetensors")

    def _save(self, content: bytes, name: str) -> None:
        # The dialog has asked before it gives the name of a file that exists.
        if path := QFileDialog.getSaveFileName(self, "Save", name, f"*{Path(name).suffix}")[0]:
            self.session.write(Path(path), lambda: content)
