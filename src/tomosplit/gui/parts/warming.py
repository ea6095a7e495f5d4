"""Import the heavy libraries in a job's thread without stalling the window."""

import ctypes
import gc
import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path


@cache
def load_pipeline() -> None:
    _preload("torch", "lib/libtorch.so")
    _preload("llvmlite", "binding/libllvmlite.so")
    _import("tomosplit.runs.preview")
    _import("tomosplit.io.scans.loading")


@cache
def load_methods() -> None:
    _import("tomosplit.denoising.methods.default")


def _preload(package: str, library: str) -> None:
    """Python holds its lock while it loads a library, but not during a foreign call. Failing here does no harm."""
    if sys.platform == "linux" and (found := find_spec(package)) and found.origin:
        ctypes.CDLL(None).dlopen(os.fsencode(Path(found.origin).parent / library), os.RTLD_NOW)


def _import(module: str) -> None:
    import_module(module)
    # This makes the modules' objects old at once. Growing old one by one, they would set off a full collection.
    gc.freeze()
    gc.unfreeze()
