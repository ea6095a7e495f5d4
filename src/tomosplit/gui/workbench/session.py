"""The open scan and the settings, which the tabs share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QSettings, Signal
from superqt.utils import QSignalDebouncer

import tomosplit

from ... import io
from ...data import Result, Scan
from ...description import Description
from ...errors import InputError
from ...execution.progress import Progress, Update
from ...io.inputs import fingerprint
from ...io.outputs import write_bytes
from ...recipe import Recipe
from ...reports.view import View
from ..opening.reading import Reading, Source, first_reading
from ..parts.files import in_order
from ..parts.forms import Form
from ..parts.jobs import Lane
from ..parts.warming import load_methods, load_pipeline
from ..parts.widgets import later, pause
from ..viewer.layers import LayerData, result_layers

MOST_RECENT = 8
# Settings that belong to one scan, and would be silently wrong on the next.
OWN_GROUPS = ("selection", "grid", "axis", "corrections", "grating")
# The previews apply these themselves, at once.
LIVE_SETTINGS = {"axis_offset", "reverse_rotation", "filter", "cutoff"}


class Session(QObject):
    """`lane` runs the long jobs, and `checking` keeps `prepared` in step with the settings.

    Opening a scan and writing a small file have lanes of their own, so that neither ends a run. What is open is
    a `scan` or a `stack` of slices. `asked` carries a reading that waits for the user.
    """

    opened = Signal()
    asked = Signal(object)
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
        self.reading: Reading | None = None
        self.scan: Scan | None = None
        self.stack: Result | None = None
        self.prepared: tomosplit.pipeline.Prepared | None = None
        self.forms: list[Form] = []
        self._dropped: list[str] = []
        self._drop_ended = pause(self, 100, self._open_dropped)
        self._checked: Recipe | None = None
        self.came_with_result = self._wants_scan = False
        self.asking_about = ""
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

    def recipe(self, complain: bool = False) -> Recipe | None:
        """None while a setting is invalid. Only what the user just did may `complain`, so that it shows there."""
        try:
            return Recipe().changed(**{name: value for form in self.forms for name, value in form.values().items()})
        except InputError as error:
            if complain:
                self.failed.emit(str(error))
            return None

    def set_settings(self, values: dict[str, Any]) -> None:
        for form in self.forms:
            form.set(values)
        self.settings_edited()

    def settings_edited(self) -> None:
        self.failed.emit("")
        self.recipe(complain=True)
        self.recipe_changed.emit()
        self._settled.throttle()

    def recent(self) -> list[list[str]]:
        return [entry.split("\n") for entry in self.store.value("recent", [], list)]

    def last_folder(self) -> str:
        return next((str(Path(entry[0]).parent) for entry in self.recent()), "")

    def remember(self, files: Sequence[Path]) -> None:
        """Put a scan or a result at the top of the recent list."""
        entries = ["\n".join(entry) for entry in [[str(file.absolute()) for file in files], *self.recent()]]
        self.store.setValue("recent", list(dict.fromkeys(entries))[:MOST_RECENT])

    def open(self, paths: Sequence[str | Path], with_scan: bool | None = None) -> None:
        """Unless `with_scan` says otherwise, a result brings its scan along if no other is open."""
        files = [Path(path).absolute() for path in paths]

        def read(progress: Progress) -> tuple[Reading, str] | list[LayerData]:
            progress(Update(f"Reading {files[0].name}", 0))
            if io.is_result(files[0]):
                return result_layers(io.load_result(files[0]))
            return first_reading(Source(files[0].name, tuple(files))), fingerprint(files[0])

        def done(found: tuple[Reading, str] | list[LayerData]) -> None:
            self.remember(files)
            if isinstance(found, tuple):
                reading, key = found
                self.store.setValue(f"scans/{key}", "\n".join(map(str, files)))
                self._offer(reading)
            else:
                is_empty = not (self.scan or self.stack or self.asking_about)
                self._wants_scan = is_empty if with_scan is None else with_scan
                self.result_opened.emit(found)

        self.opening.submit(read, done)

    def _offer(self, reading: Reading) -> None:
        """Data that say everything are opened, and of others the user is asked."""
        if reading.is_usable and not reading.asked:
            self.adopt(reading)
        else:
            self._adopt(None, asking_about=reading.source.name)
            self.asked.emit(reading)

    def adopt(self, reading: Reading) -> None:
        self._adopt(reading.data, reading)
        if stack := self.stack:
            self.opening.submit(lambda _: result_layers(stack), self.result_opened.emit)

    def scan_names(self, result: Result) -> tuple[str, ...]:
        """The names of the files that a result was made from. A result holds no folders, which may be private."""
        if result.fingerprint is None:
            return tuple(path.name for path in result.sources)
        header = io.load_header(result.sources[0]) if result.sources[0].exists() else None
        return View.of(result).scan_files or tuple(header["sources"] if header else ())

    def reopen_scan(self, result: Result) -> None:
        """Look for an opened result's scan where this dock last saw it and beside the result, and take its settings."""
        wanted, self._wants_scan = self._wants_scan, False
        if not (wanted and result.fingerprint and (names := self.scan_names(result))) or result.is_stack:
            return
        last_seen = [Path(path) for path in self.store.value(f"scans/{result.fingerprint}", "", str).splitlines()]
        beside = [result.sources[0].parent / Path(name).name for name in names]

        def read(progress: Progress) -> Reading | None:
            for files in (last_seen, beside):
                if files and all(map(Path.exists, files)) and fingerprint(files[0]) == result.fingerprint:
                    reading = first_reading(Source(names[0], tuple(files)), Description().changed(**result.description))
                    return reading if reading.is_usable and not reading.asked else None
            return None

        def done(found: Reading | None) -> None:
            if found is None:
                self.told.emit(f"Its scan {names[0]} was not found. To run again, open it under Data.")
                return
            self._adopt(found.data, found, with_result=True)
            self.set_settings(dict(result.recipe))
            self.told.emit(f"Its scan {found.source.files[0].name} and its settings are open too.")

        self.opening.submit(read, done)

    def open_chosen(self, paths: Sequence[str]) -> None:
        self.open(in_order(paths))

    def open_with_others(self, paths: Sequence[str]) -> None:
        """napari hands over the files of one drop one by one, and they belong together."""
        self._dropped += paths
        self._drop_ended.start()

    def _open_dropped(self) -> None:
        paths, self._dropped = self._dropped, []
        self.open_chosen(list(dict.fromkeys(paths)))

    def open_array(self, array: Any, name: str) -> None:
        self.opening.submit(lambda _: first_reading(Source(name, array=array)), self._offer)

    def open_scan(self, make: Callable[[], Scan], then: Callable[[], None] = lambda: None) -> None:
        def work(progress: Progress) -> Scan:
            progress(Update("Simulating the scan", 0))
            return make()

        def done(scan: Scan) -> None:
            self._adopt(scan)
            then()

        self.opening.submit(work, done)

    def write(self, path: Path, content: Callable[[], bytes]) -> None:
        """A small file, which the user has agreed to replace if it exists."""
        inputs = data.sources if (data := self.scan or self.stack) else ()
        self.filing.submit(
            lambda _: write_bytes(path, content(), True, inputs), lambda _: self.told.emit(f"Wrote {path}")
        )

    def _adopt(
        self, data: Scan | Result | None, reading: Reading | None = None, with_result: bool = False,
        asking_about: str = "",
    ) -> None:  # fmt: skip
        if not (reading and self.reading and reading.source is self.reading.source):
            for form in self.forms:
                form.set({item.name: item.default for item in Recipe.settings(*OWN_GROUPS)})
        self.came_with_result, self.asking_about, self.reading = with_result, asking_about, reading
        self.scan, self.stack = (None, data) if isinstance(data, Result) else (data, None)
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
        if self.scan or self.stack:
            return ""
        return "answer under Data first" if self.asking_about else "open a scan first"
