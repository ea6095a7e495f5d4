"""Jobs in a process of their own, so that one that crashes, or that the system kills for its memory, ends alone."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from .progress import Progress, Update

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def each_isolated(
    job: Callable[[Item, Progress], Answer],
    items: Sequence[Item],
    if_killed: Callable[[Item], Answer],
    progress: Progress,
) -> Iterator[Answer]:
    """Answers in order. One process serves item after item, and is replaced when it dies. `job` must not raise."""
    # A forked process would inherit the locks of torch's and numba's threads.
    context, left = multiprocessing.get_context("spawn"), list(items)
    while left:
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(job, theirs), daemon=True)
        process.start()
        theirs.close()
        try:
            while left:
                ours.send(left[0])
                while isinstance(message := ours.recv(), Update):
                    progress(message)
                left.pop(0)
                yield message
        except (EOFError, ConnectionError):
            yield if_killed(left.pop(0))
        finally:
            process.kill()
            process.join()
            ours.close()


def _serve(job: Callable[[Any, Progress], Any], connection: Any) -> None:
    # Control-C reaches both processes, and the first one ends this one.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(job(connection.recv(), lambda update: connection.send(replace(update, preview=None))))
