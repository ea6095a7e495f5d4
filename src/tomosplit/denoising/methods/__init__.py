"""One module for each entry of `tomosplit.methods`."""

from importlib import import_module
from typing import Any

from ...methods import METHODS


def implementation(name: str) -> Any:
    return import_module(f"{__name__}.{METHODS[name].module}")
