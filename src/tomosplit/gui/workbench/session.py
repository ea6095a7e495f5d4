"""The open scan and the settings, which the tabs share."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QSettings, Signal
from superqt.utils import QSignalDebouncer

import tomosplit

from ... import io
from ...data import Scan
from ...description import Description
from ...errors import InputError
from ...execution.progress import Progress, Update
from ...io.outputs import write_bytes
from ...io.scans.assembly import Survey
from ...recipe import Recipe
from ..parts.forms import Form
from ..parts.jobs import Lane
from ..parts.warming import load_methods, load_pipeline
from ..parts.widgets import later
from ..viewer.layers import LayerData, result_layers

MOST_RECENT = 8
# Settings that belong to one scan, and would be silently wrong on the next.
OWN_GROUPS = ("selection", "grid", "axis", "corrections", "grating")
# The previews apply these themselves, at once.
LIVE_SETTINGS = {"axis_offset", "reverse_rotation", "filter", "cutoff"}


class Session(QObject):
    """`lane` runs the long jobs, and `checking` keeps `prepared` in step with the settings.

    Opening a scan and writing a small file have lanes of their own, so that neither ends a run.
    """

    opened = Signal()
    prepared_changed = Signal()
    recipe_changed = Signal()
    result_opened = Signal(object)
    failed = Signal(str)
    told = Signal(str)

    def __init__(self, parent: QObject):
        super().__init__(parent)
        self.lane, self.opening, self.filing, self.checking, self.warming = (Lane(self) for _ in range(5))
        for lane in (self.filing, self.checking):
            lane.failed.connect(self.failed)
        self.paths: list[Path] = []
        self.survey: Survey | None = None
        self.scan: Scan | None = None
        self.prepared: tomosplit.pipeline.Prepared | None = None
        self.forms: list[Form] = []
        self._reread: Callable[[Description], Survey] | None = None
        self._checked: Recipe | None = None
        self._settled = QSignalDebouncer(parent=self)
        self._settled.setTimeout(250)
        self._settled.triggered.connect(self._prepare)
        self.store = QSettings("tomosplit", "tomosplit")
        # While the user looks for a file.
        later(self, lambda: self.warming.submit(lambda _: load_pipeline(), lambda _: None), 300)

    def form(self, *groups: str) -> Form:
        self.forms.append(form := Form(Recipe.settings(*groups)))
        form.changed.connect(self.settings_edited)
        return form

    def recipe(self) -> Recipe | None:
        """None, with a message, while a setting is invalid."""
        try:
            return Recipe().changed(**{name: value for form in self.forms for name, value in form.values().items()})
        except InputError as error:
            self.failed.emit(str(error))
            return None

    def set_settings(self, values: dict[str, Any]) -> None:
        for form in self.forms:
            form.set(values)
        self.settings_edited()

    def settings_edited(self) -> None:
        self.failed.emit("")
        self.recipe_changed.emit()
        self._settled.throttle()

    def recent(self) -> list[list[str]]:
        return [entry.split("\n") for entry in self.store.value("recent", [], list)]

    def open(self, paths: Sequence[str | Path]) -> None:
        files = [Path(path).absolute() for path in paths]

        def read(progress: Progress) -> Survey | list[LayerData]:
            progress(Update(f"Reading {files[0].name}", 0))
            if io.is_result(files[0]):
                return result_layers(io.load_result(files[0]))
            return io.loading.survey_to_correct(files, io.loading.stored_description(files))

        def done(found: Survey | list[LayerData]) -> None:
            entries = ["\n".join(entry) for entry in [list(map(str, files)), *self.recent()]]
            self.store.setValue("recent", list(dict.fromkeys(entries))[:MOST_RECENT])
            if isinstance(found, Survey):
                self._adopt(found.scan, found, partial(io.loading.survey_to_correct, files), files)
            else:
                self.result_opened.emit(found)

        self.opening.submit(read, done)

    def open_chosen(self, paths: Sequence[str]) -> None:
        """Files that were picked or dropped come in no order, so they are put in that of their names and numbers."""
        self.open(sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.casefold())))

    def open_array(self, array: Any, name: str) -> None:
        reread = partial(io.loading.survey_array, array, name)
        self.opening.submit(lambda _: reread(Description()), lambda found: self._adopt(found.scan, found, reread))

    def open_scan(self, make: Callable[[], Scan], then: Callable[[], None] = lambda: None) -> None:
        def work(progress: Progress) -> Scan:
            progress(Update("Simulating the scan", 0))
            return make()

        def done(scan: Scan) -> None:
            self._adopt(scan)
            then()

        self.opening.submit(work, done)

    def describe(self, values: dict[str, Any]) -> None:
        """Read the same data again with another description. Until that works there is no scan to run on."""
        if (reread := self._reread) is None:
            return
        self.scan = None
        self._prepare()
        self.opening.submit(
            lambda _: reread(Description().changed(**values)),
            lambda found: self._adopt(found.scan, found, reread, self.paths),
        )

    def write(self, path: Path, content: Callable[[], bytes]) -> None:
        """A small file, which the user has agreed to replace if it exists."""
        inputs = self.scan.sources if self.scan else ()
        self.filing.submit(
            lambda _: write_bytes(path, content(), True, inputs), lambda _: self.told.emit(f"Wrote {path}")
        )

    def _adopt(
        self, scan: Scan | None, found: Survey | None = None, reread: Callable[[Description], Survey] | None = None,
        paths: Sequence[Path] = (),
    ) -> None:  # fmt: skip
        if reread is None or reread is not self._reread:
            for form in self.forms:
                form.set({item.name: item.default for item in Recipe.settings(*OWN_GROUPS)})
        self.scan, self.survey, self._reread, self.paths = scan, found, reread, list(paths)
        self._checked = self.prepared = None
        self.opened.emit()
        self.recipe_changed.emit()
        self._prepare()

    def _prepare(self) -> None:
        scan, recipe = self.scan, self.recipe()
        names = {item.name for item in Recipe.settings(*OWN_GROUPS)} - LIVE_SETTINGS
        wanted = Recipe().changed(**recipe.model_dump(include=names)) if scan and recipe else None
        if wanted is not None and wanted == self._checked:
            return
        self._checked, self.prepared = wanted, None
        self.checking.cancel()
        self.prepared_changed.emit()

        def check(progress: Progress) -> "tomosplit.pipeline.Prepared":
            assert scan is not None
            load_pipeline()
            return tomosplit.pipeline.prepare(scan, wanted, progress)

        if scan and wanted:
            self.checking.submit(check, self._keep)

    def _keep(self, prepared: "tomosplit.pipeline.Prepared") -> None:
        self.prepared = prepared
        self.prepared_changed.emit()

    def warm_up(self) -> None:
        """torch takes a second or two to import, which need not come after Run. No thread can start meanwhile."""
        self.warming.submit(lambda _: load_methods(), lambda _: None)

    def obstacle(self) -> str:
        """Why nothing can be run now, if so."""
        if self.lane.busy or self.opening.busy:
            return "a job is running"
        return "" if self.scan else "describe the file first" if self.survey else "open a scan first"
