"""The scans of a series and the settings that they share. Nothing here needs a window."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ...description import Description
from ...errors import InputError
from ...execution.progress import Progress, Update
from ...io.scans.readers import SUFFIXES
from ...recipe import Recipe

WAITING, RUNNING, DONE, FAILED = "waiting", "running", "done", "failed"
ENDING = "-denoised.h5"


class QueuedScan(BaseModel):
    scan: Path
    state: str = WAITING
    message: str = ""


class Queue(BaseModel):
    """`recipe` and `description` are those that the series began with. With `replaces`, it overwrites older results."""

    version: int = 1
    entries: list[QueuedScan] = []
    folder: str = ""
    recipe: str = ""
    description: dict[str, Any] = {}
    notes: list[str] = []
    carries_model: bool = False
    replaces: bool = False

    @classmethod
    def restored(cls, text: str) -> "Queue":
        """A scan that was running waits again, and so does one whose result has gone."""
        try:
            queue = cls.model_validate_json(text)
        except ValidationError:
            return cls()
        for entry in queue.entries:
            if entry.state == RUNNING or (entry.state == DONE and not queue.output(entry).exists()):
                entry.state, entry.message = WAITING, ""
        return queue

    @property
    def has_begun(self) -> bool:
        return any(entry.state == DONE for entry in self.entries)

    def add(self, scans: Sequence[Path]) -> None:
        known = {entry.scan for entry in self.entries}
        self.entries += [QueuedScan(scan=scan) for scan in dict.fromkeys(scans) if scan not in known]
        if self.entries and not self.folder:
            self.folder = str(self.entries[0].scan.parent / "results")

    def output(self, entry: QueuedScan) -> Path:
        return Path(self.folder).expanduser() / f"{entry.scan.stem}{ENDING}"

    def run(self, progress: Progress, changed: Callable[[], None]) -> None:
        """Bring every scan's result up to date. `changed` is called, in this thread, whenever a state has."""
        from ...runs.batch import Order
        from ...runs.series import fulfil_each, in_agreement, one_order_each

        if not self.folder:
            raise InputError("The series has no folder for its results. Choose one.")
        entries, output = list(self.entries), Path(self.folder).expanduser() / f"{{}}{ENDING}"
        order = Order(
            tuple(entry.scan for entry in entries),
            output,
            Recipe.from_json(self.recipe),
            Description().changed(**self.description),
            overwrite=self.replaces,
        )
        orders, self.notes = in_agreement(one_order_each(order, self.carries_model), progress)
        heading = ""
        # Without `training`, since another process cannot be asked to stop and keep.
        receipts = fulfil_each(orders, lambda update: progress(Update(heading + update.stage, update.fraction)))
        for number, entry in enumerate(entries, 1):
            before, entry.state, heading = entry.state, RUNNING, f"Scan {number} of {len(entries)}. "
            changed()
            try:
                worked, lines = next(receipts)
            except BaseException:
                entry.state = before
                raise
            entry.state, entry.message = DONE if worked else FAILED, "\n".join(lines)
            changed()


def scans_in(folder: Path, results: str) -> list[Path]:
    """Each file of a known format, and each subfolder but that of the results."""
    spared = (Path(results).expanduser(), folder / "results")
    found = (path for path in folder.glob("[!.]*") if path not in spared and not path.name.endswith(ENDING))
    return [path for path in found if path.is_dir() or path.name.lower().endswith(SUFFIXES)]
