"""Progress and messages. Only what a command is asked to print goes to standard output."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from ..execution.progress import Progress, Update


@contextmanager
def progress_bar() -> Iterator[Progress]:
    from rich import console, progress

    terminal = console.Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=terminal, transient=True, disable=not terminal.is_terminal) as bar:
        task = bar.add_task("Reading", total=1)

        def show(update: Update) -> None:
            if update.stage != bar.tasks[0].description:
                bar.reset(task, description=update.stage)
            bar.update(task, completed=update.fraction)

        yield show


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line, err=True)


def wrote(paths: Iterable[Path]) -> None:
    tell(f"Wrote {path}" for path in paths)
