"""Compiling kernels and running them on all cores."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from ..data.arrays import Array, Box, blocks, moved
from .hardware import usable_cores

T = TypeVar("T")
CORES = min(numba.config.NUMBA_NUM_THREADS, usable_cores())  # type: ignore[attr-defined]
# Values that one core computes at once when reading. Smaller pieces stay in its cache, and cost more calls.
PIECE_VALUES = 2**20
# Values that a core takes through several steps at once, so that they stay in its cache in between.
CACHED_VALUES = 2**18
POOL_NAME = "tomosplit-core"
_BLAS_LOCK = threading.Lock()
_BLAS_LIMITS: list[Any] = []


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that releases the GIL. numba's own `parallel=True` aborts when two threads enter it."""
    options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS has one setting for the process, so the first caller in sets it and the last one out restores it."""
    with _BLAS_LOCK:
        _BLAS_LIMITS.append(None if _BLAS_LIMITS else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _BLAS_LOCK:
            if limit := _BLAS_LIMITS.pop():
                limit.restore_original_limits()


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Keep BLAS and torch to the calling thread.

    Their own threads wait for each other by spinning, which takes the cores from ours and from other programs.
    """
    torch = sys.modules.get("torch")
    with ExitStack() as restore:
        restore.enter_context(_one_blas_thread())
        if torch and (threads := torch.get_num_threads()) > 1:
            torch.set_num_threads(1)
            restore.callback(torch.set_num_threads, threads)
        yield


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(CORES, POOL_NAME)


def in_parallel(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """The function's value for each item, computed on all cores. A call from within another keeps to its thread."""
    items = list(items)
    if threading.current_thread().name.startswith(POOL_NAME):
        return [function(item) for item in items]
    with one_thread_each():
        return list((map if min(CORES, len(items)) < 2 else _pool(os.getpid()).map)(function, items))


def read_in_parallel(array: Array, box: Box, axis: int) -> np.ndarray:
    """array[box], with each core computing a part of a lazy array along one axis."""
    shape = [part.stop - part.start for part in box]
    if isinstance(array, np.ndarray) or math.prod(shape) < 2 * PIECE_VALUES:
        return array[box]
    values, axis = np.empty(shape, array.dtype), axis % len(shape)

    def read(part: slice) -> None:
        values[(*[slice(None)] * axis, part)] = array[(*box[:axis], moved(part, box[axis].start), *box[axis + 1 :])]

    in_parallel(read, blocks(shape[axis], shape[axis] * PIECE_VALUES / math.prod(shape)))
    return values
