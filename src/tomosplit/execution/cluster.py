"""Share slabs, or whole scans, among the workers of a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from ..data.arrays import Box
from ..errors import InputError
from .progress import Progress, Update, silent
from .workspace import Arrays, Runner, Task


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A cluster needs Dask's distributed package. Get it with: pip install distributed") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        yield client


def each(
    client: Any,
    function: Callable[..., Any],
    items: Sequence[Any],
    stage: str,
    progress: Progress,
    if_killed: Callable[[Any], Any] | None = None,
) -> Iterator[Any]:
    """Results in order. Only a few run ahead, so that finished ones do not pile up on the workers.

    `if_killed` gives the result for an item on which worker after worker dies. Without it, that ends the work.
    """
    import cloudpickle
    from distributed import KilledWorker

    # The function and the data that it closes over travel once, and the scheduler can rebuild them on any worker.
    shared = client.submit(cloudpickle.loads, cloudpickle.dumps(function), pure=False)
    waiting, running = iter(items), deque[Any]()
    try:
        for index, item in enumerate(items):
            room = max(0, 2 * max(1, len(client.nthreads())) - len(running))
            running.extend(client.submit(_call, shared, later, pure=False) for later in islice(waiting, room))
            failure = _wait(running[0], Update(stage, index / len(items)), progress)
            future = running.popleft()
            if not isinstance(failure, KilledWorker):
                yield future.result()
            elif if_killed:
                yield if_killed(item)
            else:
                raise InputError("Several workers died on the same task. Give each more memory, say 4 GB.") from failure
    finally:
        client.cancel([shared, *running])


def _wait(future: Any, update: Update, progress: Progress) -> BaseException | None:
    """Report while waiting, since that is how a run is cancelled."""
    while True:
        progress(update)
        with suppress(TimeoutError):
            return future.exception(timeout=0.3)


def _call(function: Callable[..., Any], item: Any) -> Any:
    return function(item, silent)


def slab_runner(client: Any) -> Runner:
    def run(task: Task, parts: Sequence[Box], stage: str, progress: Progress) -> Iterator[Arrays]:
        return each(client, task, parts, stage, progress) if parts else iter(())

    return run
