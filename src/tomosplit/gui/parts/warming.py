"""Import the heavy libraries in a job's thread without stalling the window."""

import ctypes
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
    import_module("tomosplit.runs.preview")
    import_module("tomosplit.io.scans.loading")


@cache
def load_methods() -> None:
    import_module("tomosplit.denoising.methods.default")


def _preload(package: str, library: str) -> None:
    """Python holds its lock while it loads a library, but not during a foreign call. Failing here does no harm."""
    if sys.platform == "linux" and (found := find_spec(package)) and found.origin:
        ctypes.CDLL(None).dlopen(os.fsencode(Path(found.origin).parent / library), os.RTLD_NOW)
