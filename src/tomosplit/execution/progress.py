"""One callback reports progress, and stops the work by raising."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


class Cancelled(Exception):
    """Raise from a progress callback to abandon the run."""


class StopTraining(Exception):
    """Raise from a progress callback, while `Update.training` is true, to finish with the best weights so far."""


@dataclass(frozen=True)
class Update:
    """How far a stage has come.

    Losses are relative to the plain estimate's, so below 1 is a gain. `preview` makes the denoised middle slice as a
    `Volume`; call it inside the callback, because it reads the weights that are being trained.
    """

    stage: str
    fraction: float
    training: bool = False
    loss: float | None = None
    held_out_loss: float | None = None
    preview: Callable[[], Any] | None = None


Progress = Callable[[Update], None]


def silent(update: Update) -> None:
    """The callback that shows nothing and never cancels."""


def track(items: Sequence[T], stage: str, progress: Progress) -> Iterator[T]:
    """Yield `items`, reporting before each."""
    for index, item in enumerate(items):
        progress(Update(stage, index / len(items)))
        yield item


def part_of(stage: str, index: int, count: int, progress: Progress) -> Progress:
    """A callback for an inner job that is part `index` of `count` of a stage."""
    return lambda update: progress(Update(stage, (index + update.fraction) / count))
