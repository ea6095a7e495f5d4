"""The stage, its progress, the two ways to stop it, and the last message."""

import time
from functools import partial

from qtpy.QtWidgets import QProgressBar, QWidget

from ...execution.progress import Update
from ..parts.jobs import Lane
from ..parts.widgets import button, label, row, say, stack


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.0f} h"


class Footer(QWidget):
    """It follows the first of its lanes that is busy."""

    def __init__(self, *lanes: Lane):
        super().__init__()
        self.lanes, self.stage, self.began = lanes, "", (0.0, 0.0)
        self.painted, self.page = 0.0, 0
        # An error stays with the tab on which it came up.
        self.errors: dict[int, str] = {}
        self.followed: Lane | None = None
        self.bar = QProgressBar()
        self.bar.setRange(0, 1000)
        self.keep = button(
            "Stop and keep", "End the training now, and denoise with the best weights so far", lanes[0].stop_training
        )
        self.cancel = button("Cancel", "Abandon this job", self._cancel)
        self.working, self.status, self.error = row(self.bar, self.keep, self.cancel), label(), label()
        self.error.setObjectName("error")
        self.bar.setTextVisible(False)
        stack(self, self.status, self.error, self.working)
        for lane in lanes:
            lane.progressed.connect(partial(self._show, lane))
            lane.failed.connect(self.fail)
            lane.busy_changed.connect(self._follow)
        self.working.hide()
        self.tell("")

    def tell(self, text: str) -> None:
        say(self.status, text)
        self.fail("")

    def fail(self, text: str) -> None:
        self.errors = {self.page: text if len(text) < 400 else f"{text[:400]}…"}
        self.turn_to(self.page)

    def turn_to(self, page: int) -> None:
        self.page = page
        say(self.error, self.errors.get(page, ""))

    def _cancel(self) -> None:
        if self.followed:
            self.followed.cancel()
        self.tell("Cancelled.")

    def _follow(self) -> None:
        lane = next((lane for lane in self.lanes if lane.busy), None)
        if lane is not self.followed:
            self.followed, self.stage = lane, ""
            self.working.setVisible(lane is not None)
            self.keep.setEnabled(False)
            self.bar.setValue(0)
            self.tell("Starting" if lane else "")

    def _show(self, lane: Lane, update: Update) -> None:
        now = time.monotonic()
        # Painting takes a core from the job.
        if lane is not self.followed or (update.stage == self.stage and now < self.painted + 0.25):
            return
        self.painted = now
        if update.stage != self.stage:
            self.stage, self.began = update.stage, (now, update.fraction)
        spent, done = now - self.began[0], update.fraction - self.began[1]
        left = f", about {duration(spent * (1 - update.fraction) / done)} left" if spent > 1 and done > 0.01 else ""
        say(self.status, update.stage + left)
        self.bar.setValue(round(1000 * update.fraction))
        self.keep.setEnabled(update.training)
