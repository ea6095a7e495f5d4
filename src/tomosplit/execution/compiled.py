"""Compiling kernels and running them on all cores."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
CORES: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_ALL_CORES = threading.Lock()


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


def in_parallel(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """BLAS is kept to one thread meanwhile, since its own threads spin after each product and take the cores."""
    with _ALL_CORES, _blas().limit(limits=1), ThreadPoolExecutor(min(CORES, os.cpu_count() or 1), "tomosplit") as pool:
        return list(pool.map(function, items))
