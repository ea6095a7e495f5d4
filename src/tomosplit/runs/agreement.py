"""The same corrections and one calibration for the scans of a series.

A correction acts where a scan's data show the need. Near its threshold, one of a dozen like scans would get it alone,
and stand out from the rest for that reason. So whatever one scan needs, all get.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data import Result
from ..execution.progress import Progress
from ..io.text.calibrations import save_calibration
from ..pipeline import prepare
from ..recipe import Recipe
from .batch import Order, finished_header, open_scan, open_stack

# Open beams whose spectra agree to this share of their peak come from one setting of one scanner. Larger lets a
# calibration pass to scans that it fits less well.
SAME_BEAM = 0.03


class Needs(NamedTuple):
    """What preparing a scan found. `calibration` is the file that its finished result was made with."""

    fitted: Mapping[str, Any] = {}
    channels: Sequence[str] = ()
    open_beam: Any = None
    calibration: str | None = None

    def has_beam_of(self, other: "Needs") -> bool:
        if self.channels != other.channels or self.open_beam is None or other.open_beam is None:
            return False
        own, others = (np.divide(needs.open_beam, np.sum(needs.open_beam)) for needs in (self, other))
        return bool(np.abs(own - others).max() <= SAME_BEAM * others.max())


def open_switches(recipe: Recipe) -> list[str]:
    """The corrections that the recipe leaves to the data."""
    switches = [item.name for item in Recipe.settings("corrections", "grating") if item.kind is bool]
    return [name for name in switches if recipe.corrections and getattr(recipe, name) is None]


def needs_of(order: Order, progress: Progress) -> Needs:
    """A scan that fails has no say, and tells why when its turn comes."""
    try:
        if header := finished_header(order):
            volume, calibration = next(iter(header["volumes"].values())), header["recipe"]["calibration"]
            return Needs(header["fitted"], tuple(volume["labels"]), volume["open_beam"], calibration)
        if open_stack(order):
            return Needs()
        found = prepare(open_scan(order), order.recipe, progress)
        sinogram = next(iter(found.sinograms.values()))
        return Needs(found.fitted, sinogram.channels.labels, sinogram.open_beam())
    except Exception:
        return Needs()


def with_corrections_of_any(orders: Sequence[Order], needs: Sequence[Needs]) -> tuple[list[Order], list[str]]:
    """The orders, and what to tell the user. The detector's response is shared as a calibration instead."""
    acted = {name for own in needs for name, value in own.fitted.items() if value is True} - {"response"}
    needed = [item for item in Recipe.settings() if item.name in acted & set(open_switches(orders[0].recipe))]
    agreed = orders[0].recipe.changed(**{item.name: True for item in needed})
    note = f"All scans get these corrections: {', '.join(item.title.lower() for item in needed)}."
    return [replace(order, recipe=agreed) for order in orders], [note] * bool(needed)


def with_one_calibration(orders: Sequence[Order], needs: Sequence[Needs]) -> tuple[list[Order], list[str]]:
    """The detector that was fitted to the scan with the most elements, for every scan with the same open beam."""
    fitted = [(order, own) for order, own in zip(orders, needs) if own.fitted.get("detector")]
    if orders[0].recipe.calibration or not fitted:
        return list(orders), []
    donor, its = max(fitted, key=lambda pair: (bool(pair[1].calibration), len(pair[1].fitted["detector"]["materials"])))
    is_like = [own.has_beam_of(its) for own in needs]
    if sum(is_like) < 2:
        return list(orders), []
    file = its.calibration or _saved(donor, its)
    shared = [
        replace(order, recipe=order.recipe.changed(calibration=file)) if like else order
        for order, like in zip(orders, is_like)
    ]
    unlike = [order.scans[0].name for order, own, like in zip(orders, needs, is_like) if own.channels and not like]
    notes = [f"The scans share {Path(file).name}."]
    return shared, notes + [f"These have another open beam, and keep their own: {', '.join(unlike)}."] * bool(unlike)


def _saved(order: Order, needs: Needs) -> str:
    """Beside the results, under a name that follows from its contents."""
    key = hashlib.sha256(repr(needs.fitted["detector"]).encode()).hexdigest()[:8]
    file = order.output.with_name(f"calibration-{key}.json")
    if not file.exists():
        save_calibration(file, Result({}, order.recipe, name=order.scans[0].stem, fitted=needs.fitted))
    return str(file)
