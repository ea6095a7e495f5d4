"""Work in the background. A thread never touches Qt: the window polls for what it has to say."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from ...errors import InputError, out_of_memory
from ...execution.progress import Cancelled, Progress, StopTraining, Update

QUICKEST_POLL_MS, SLOWEST_POLL_MS = 10, 200


def explain(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if message := out_of_memory(error):
        return message
    logging.getLogger("tomosplit").error("A job failed", exc_info=error)
    return f"{type(error).__name__}: {error}. Try other settings, and report this with the traceback in the terminal."


@dataclass(eq=False)
class Errand:
    """A job that was asked for, and what its thread has said so far."""

    work: Callable[[Progress], Any]
    done: Callable[[Any], None]
    cancelled: bool = False
    stop_training: bool = False
    latest: Update | None = None
    checks: deque[Update] = field(default_factory=deque)
    value: Any = None
    error: str | None = None

    def report(self, update: Update) -> None:
        if self.cancelled or not threading.main_thread().is_alive():
            raise Cancelled
        if self.stop_training and update.training:
            self.stop_training = False
            raise StopTraining
        if update.loss is not None or update.preview:
            picture = update.preview() if update.preview else None
            self.checks.append(replace(update, preview=lambda: picture))
        self.latest = replace(update, preview=None)

    def run(self) -> None:
        try:
            self.value = self.work(self.report)
        except Cancelled:
            self.cancelled = True
        except Exception as error:
            self.error = explain(error)


class Lane(QObject):
    """Runs one job at a time. A new job cancels the one before, whose result is then dropped."""

    progressed = Signal(object)
    checked = Signal(object)
    failed = Signal(str)
    busy_changed = Signal(bool)

    def __init__(self, parent: QObject):
        super().__init__(parent)
        self._jobs: list[Errand] = []
        self._thread: threading.Thread | None = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        jobs = self._jobs
        self.destroyed.connect(lambda: _cancel(jobs))

    @property
    def busy(self) -> bool:
        return any(not job.cancelled for job in self._jobs)

    def submit(self, work: Callable[[Progress], Any], done: Callable[[Any], None]) -> None:
        _cancel(self._jobs)
        self._jobs.append(Errand(work, done))
        self.busy_changed.emit(True)
        self._timer.start(QUICKEST_POLL_MS)
        self._start_next()

    def cancel(self) -> None:
        _cancel(self._jobs)
        self.busy_changed.emit(False)

    def stop_training(self) -> None:
        for job in self._jobs:
            job.stop_training = True

    def _start_next(self) -> None:
        if self._thread is None:
            self._jobs[:] = [job for job in self._jobs if not job.cancelled]
            if self._jobs:
                self._thread = threading.Thread(target=self._jobs[0].run, name="tomosplit job")
                self._thread.start()
            else:
                self._timer.stop()

    def _poll(self) -> None:
        if self._thread is None:
            return
        job, finished = self._jobs[0], not self._thread.is_alive()
        while job.checks and not job.cancelled:
            self.checked.emit(job.checks.popleft())
        if job.latest and not job.cancelled:
            self.progressed.emit(job.latest)
        if not finished:
            # Each poll takes a core from the job, so a long job is asked less often.
            self._timer.setInterval(min(self._timer.interval() + 1, SLOWEST_POLL_MS))
            return
        self._thread = None
        del self._jobs[0]
        self._start_next()
        if not job.cancelled:
            self.busy_changed.emit(False)
            if job.error is None:
                job.done(job.value)
            else:
                self.failed.emit(job.error)


def _cancel(jobs: list[Errand]) -> None:
    for job in jobs:
        job.cancelled = True
