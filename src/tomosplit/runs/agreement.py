"""The same corrections for all scans of a series.

A correction acts where a scan's data show the need. Near its threshold, one of a dozen like scans would get it alone,
and stand out from the rest for that reason. So whatever one scan needs, all get.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from ..execution.progress import Progress
from ..pipeline import prepare
from ..recipe import Recipe
from .batch import Order, finished_header, open_scan, open_stack


def open_switches(recipe: Recipe) -> list[str]:
    """The corrections that the recipe leaves to the data."""
    switches = [item.name for item in Recipe.settings("corrections", "grating") if item.kind is bool]
    return [name for name in switches if recipe.corrections and getattr(recipe, name) is None]


def findings_of(order: Order, progress: Progress) -> Mapping[str, Any]:
    """What preparing the scan finds, or has found. A scan that fails has no say, and tells why when its turn comes."""
    try:
        if header := finished_header(order):
            return header["fitted"]
        return {} if open_stack(order) else prepare(open_scan(order), order.recipe, progress).fitted
    except Exception:
        return {}


def needed_by_any(recipe: Recipe, findings: Iterable[Mapping[str, Any]]) -> list[str]:
    acted = {name for fitted in findings for name, value in fitted.items() if value is True}
    return [name for name in open_switches(recipe) if name in acted]
