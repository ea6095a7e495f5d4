"""Ask where a table or a figure of the inspected result goes, and write it in the background."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFileDialog, QWidget

from ... import reports
from ...data import Result
from ...reports.view import COLUMN_WIDTHS_MM
from .jobs import Lane

# A dialog's filter, with the ending and the width that it stands for.
FIGURES = {
    f"{kind.upper()}, {name} column, {width_mm:g} mm (*.{kind})": (f".{kind}", width_mm)
    for name, width_mm in COLUMN_WIDTHS_MM.items()
    for kind in ("pdf", "svg", "png")
}


def suggested_path(result: Result, word: str, ending: str) -> Path:
    """Beside the result's source, under a name that no file has."""
    folder = result.sources[0].absolute().parent if result.sources else Path.cwd()
    stem = re.sub(r'[\\/:*?"<>|]', "_", f"{result.name}-{word}")
    path, number = folder / f"{stem}{ending}", 1
    while path.exists():
        number += 1
        path = folder / f"{stem}-{number}{ending}"
    return path


def written(paths: Sequence[Path]) -> str:
    return f"Wrote {', '.join(path.name for path in paths)} in {paths[0].absolute().parent}"


def write_figure(path: Path, result: Result, width_mm: float, overwrite: bool) -> list[Path]:
    reports.save_figure(path, reports.view_figure(result, width_mm=width_mm), overwrite, result.sources)
    return [path]


class Saving(QObject):
    """`wrote` carries a sentence for the user."""

    wrote = Signal(str)

    def __init__(self, owner: QWidget, inspected: Callable[[], Result | None]):
        super().__init__(owner)
        self.owner, self.inspected = owner, inspected
        # Each has its own, so that saving one does not end the writing of the other.
        self.tables, self.figures = Lane(self), Lane(self)

    def table(self, rows: Any, word: str) -> None:
        if (result := self.inspected()) and (chosen := self._ask(result, word, {"CSV (*.csv)": ".csv"})):
            path, overwrite, _ = chosen
            self._write(
                self.tables, lambda: reports.exporting.write_tables(path, {"": rows}, overwrite, result.sources)
            )

    def figure(self) -> None:
        endings = {title: ending for title, (ending, _) in FIGURES.items()}
        if (result := self.inspected()) and (chosen := self._ask(result, "figure", endings)):
            path, overwrite, title = chosen
            self._write(self.figures, lambda: write_figure(path, result, FIGURES[title][1], overwrite))

    def _ask(self, result: Result, word: str, endings: dict[str, str]) -> tuple[Path, bool, str] | None:
        """The file, whether the user has agreed to replace it, and the chosen filter."""
        first = next(iter(endings))
        start = suggested_path(result, word, endings[first])
        name, title = QFileDialog.getSaveFileName(self.owner, "Save", str(start), ";;".join(endings))
        if not name:
            return None
        path, title = Path(name), title if title in endings else first
        if path.name == start.name:
            path = path.with_suffix(endings[title])
        elif path.suffix.lower() not in endings.values():
            path = path.with_name(path.name + endings[title])
        return path, path == Path(name), title

    def _write(self, lane: Lane, write: Callable[[], list[Path]]) -> None:
        self.wrote.emit("Writing…")
        lane.submit(lambda _: write(), lambda paths: self.wrote.emit(written(paths)))
