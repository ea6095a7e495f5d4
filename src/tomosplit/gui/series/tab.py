"""Queue scans, run them with one recipe, and see how each one stands."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QFileDialog, QTabWidget, QWidget

from ...execution.progress import Progress
from ..inspect.inspect import Inspect
from ..parts.files import FILES, in_order
from ..parts.jobs import Lane
from ..parts.tables import ResultTable
from ..parts.warming import load_pipeline
from ..parts.widgets import MainButton, button, entry, label, row, say, stack
from ..workbench.session import Session
from .queue import DONE, FAILED, RUNNING, WAITING, Queue, QueuedScan, scans_in
from .values import ValuesPanel

STATE_COLOURS = {WAITING: "#8a93a0", RUNNING: "#4ea8de", DONE: "#2ec4b6", FAILED: "#e63946"}
COLUMNS = {"Scan": "A file or a folder", "State": "Click a scan to read what its run said"}


class SeriesTab(QWidget):
    # It comes from the job's thread, and Qt hands it to the window's.
    states_changed = Signal()

    def __init__(self, session: Session, inspect: Inspect):
        super().__init__()
        self.session, self.lane = session, Lane(self)
        self.queue = Queue.restored(session.store.value("series", "", str))
        self.values = ValuesPanel(inspect, session)
        self.add_files = button("Add…", "Choose files, of which each is a scan. They can be dropped too", self._add)
        self.add_all = button("Add all in…", "Choose a folder whose files or subfolders are scans", self._add_all)
        self.remove = button("Remove", "Take the selected scans out of the queue, or all. Results stay", self._remove)
        self.view = button("View", "Open the selected scan's result, or the first, to draw ROIs on it", self._view)
        self.table, self.message, self.about = ResultTable("The scans in the order in which they run"), label(), label()
        self.table.setSortingEnabled(False)
        self.folder = entry("Folder", "Where the results are written", self._edited)
        self.carry = QCheckBox("Start each scan from the last one's model")
        self.carry.setToolTip("Quicker for like scans, but each result then depends on those before it")
        self.anew = button("Start over", "Run all with the present settings, and replace the results", self._start_over)
        self.run = MainButton("Run series", "Denoise every scan that has no result yet", self.start)
        self.place = row("Results in", self.folder, button("…", "Choose a folder", self._browse))
        buttons = row(self.add_files, self.add_all, self.remove, self.view)
        parts = buttons, self.table, self.message, self.place, self.carry, row(self.about, self.anew), self.run
        self.pages = QTabWidget()
        self.pages.addTab(stack(QWidget(), *parts, grow=self.table, margin=2), "Queue")
        self.pages.addTab(self.values, "Table and plot")
        stack(self, self.pages, grow=self.pages, margin=2)

        self.carry.clicked.connect(self._edited)
        self.table.row_clicked.connect(lambda index: say(self.message, self.queue.entries[index].message[:400]))
        for signal in (self.states_changed, self.lane.busy_changed, session.opened):
            signal.connect(self._update)
        self.carry.setChecked(self.queue.carries_model)
        self._update()

    def add(self, paths: Sequence[str]) -> None:
        if not self.lane.busy:
            self.queue.add([Path(path).absolute() for path in in_order(paths)])
            self._update()

    def _add(self) -> None:
        self.add(QFileDialog.getOpenFileNames(self, "Add scans", self.session.last_folder(), FILES)[0])

    def _add_all(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Add all scans in a folder", self.session.last_folder()):
            self.add([str(path) for path in scans_in(Path(folder), self.queue.folder)])

    def _selected(self) -> list[QueuedScan]:
        chosen = [self.queue.entries[index.row()] for index in self.table.selectionModel().selectedRows()]
        return chosen or list(self.queue.entries)

    def _remove(self) -> None:
        chosen = self._selected()
        self.queue.entries = [each for each in self.queue.entries if each not in chosen]
        self.queue = self.queue if self.queue.entries else Queue(carries_model=self.carry.isChecked())
        self._update()

    def _view(self) -> None:
        if done := [each for each in self._selected() if each.state == DONE]:
            self.session.open([self.queue.output(done[0])], with_scan=False)

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Where to write the results", self.queue.folder):
            self.folder.setText(folder)
            self._edited()

    def _edited(self) -> None:
        if not self.lane.busy:
            self.queue.folder, self.queue.carries_model = self.folder.text().strip(), self.carry.isChecked()
            self.queue = Queue.restored(self.queue.model_dump_json())
            self._update()

    def _start_over(self) -> None:
        self.queue.entries = [QueuedScan(scan=each.scan) for each in self.queue.entries]
        self.queue.replaces = True
        self._update()

    def start(self) -> None:
        queue, reading = self.queue, self.session.reading
        if not queue.has_begun:
            if (recipe := self.session.recipe(complain=True)) is None:
                return
            queue.recipe = recipe.for_another_scan().to_json()
            queue.description = reading.description.given() if reading and self._describes_the_series() else {}

        def work(progress: Progress) -> None:
            load_pipeline()
            queue.run(progress, self._tell_window)

        def done(_: None) -> None:
            failed = sum(each.state == FAILED for each in queue.entries)
            hint = f", and {failed} failed. Click one to read why" * bool(failed)
            self.session.told.emit(f"{len(queue.entries) - failed} scans are done{hint}.")

        self.lane.submit(work, done)

    def _describes_the_series(self) -> bool:
        """What was said of an unrelated scan must not override these files."""
        files = self.session.reading.source.files if self.session.reading else ()
        return any(files == (each.scan,) for each in self.queue.entries)

    def _tell_window(self) -> None:
        # The dock may have been closed.
        with suppress(RuntimeError):
            self.states_changed.emit()

    def _update(self) -> None:
        queue, busy = self.queue, self.lane.busy
        self.session.store.setValue("series", queue.model_dump_json())
        states = [WAITING if each.state == RUNNING and not busy else each.state for each in queue.entries]
        rows = [(each.scan.name, state) for each, state in zip(queue.entries, states)]
        self.table.fill(COLUMNS, rows, [STATE_COLOURS[state] for state in states])
        self.folder.setText(queue.folder)
        say(self.message, next((each.message[:400] for each in queue.entries if each.state == FAILED), ""))
        self.about.setText(self._about())
        for widget in (self.add_files, self.add_all, self.remove, self.place, self.anew):
            widget.setEnabled(not busy)
        self.carry.setEnabled(not (busy or queue.has_begun))
        self.anew.setVisible(queue.has_begun or FAILED in states)
        self.view.setEnabled(queue.has_begun)
        self.run.title = "Resume series" if queue.has_begun and not busy else "Run series"
        self.run.block("it is running" if busy else "" if queue.entries else "add scans first")
        results = {each.scan.stem: queue.output(each) if each.state == DONE else None for each in queue.entries}
        self.values.set_results(results)

    def _about(self) -> str:
        if self.queue.has_begun or self.lane.busy:
            return " ".join(["The series keeps the settings that it began with.", *self.queue.notes])
        if self._describes_the_series():
            return "All scans get the other tabs' settings, and the open scan's description."
        return "All scans get the other tabs' settings. To describe their files, open one under Data."
