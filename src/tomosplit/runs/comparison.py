"""Run several methods on one scan, and score them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..analysis.scoring import Comparison, Entry, against_held_out, against_reference, in_rois
from ..data import Result, Roi, Scan, Volume
from ..denoising.splits import split_views
from ..errors import InputError
from ..execution.progress import Progress, Update, silent
from ..methods import COMPARED, METHODS
from ..pipeline import denoise, prepare, reconstruct
from ..recipe import Recipe


def compare(
    scan: Scan,
    methods: Sequence[str] = COMPARED,
    reference: Mapping[str, Volume] | None = None,
    rois: Sequence[Roi] = (),
    weights: Sequence[float] = (),
    recipe: Recipe | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Comparison:
    """Score against a `reference` on the same grid. Without one, denoise half the views and score against the rest.

    Methods with a penalty run once for each of `weights`, if any are given.
    """
    recipe = (recipe or Recipe()).changed(**settings)
    runs: dict[str, Recipe | None] = {"FBP": None}
    recipe = recipe.pinned(prepare(scan, recipe, progress).fitted)
    for method in methods:
        recipe.changed(method=method)  # refuses an unknown name
        swept: dict[str, float | None] = {
            f"{method} {weight:g}": weight for weight in weights if "weight" in METHODS[method].settings
        }
        runs |= {
            label: recipe.changed(method=method, weight=w) for label, w in (swept or {method: recipe.weight}).items()
        }
    held_out = None
    if reference is None:
        scan, rest = (scan.with_views(views) for views in split_views(scan.geometry, 2))
        held_out = reconstruct(rest, recipe, progress)

    entries: list[Entry] = []
    notes = []
    for label, own in runs.items():

        def report(update: Update, label: str = label) -> None:
            progress(Update(f"{label}: {update.stage}", update.fraction))

        start = time.perf_counter()
        try:
            result = denoise(scan, own, report) if own else reconstruct(scan, recipe, report)
        except InputError as error:
            if not entries:
                raise
            notes.append(f"{label} did not run. {error}")
            continue
        seconds = time.perf_counter() - start
        plain = entries[0].result if entries else result
        result = replace(result, plain=plain.plain, difference={})
        entries.append(Entry(label, result, seconds, _scores(result, reference, held_out, rois)))
    return Comparison(entries, reference, rois, notes)


def parse_weights(text: str) -> list[float]:
    try:
        return [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"The weights {text!r} are not numbers. Write them as 0.5,1,2.") from None


def _scores(
    result: Result, reference: Mapping[str, Volume] | None, held_out: Result | None, rois: Sequence[Roi]
) -> dict:
    scores = {}
    for contrast, volume in result.items():
        if held_out is not None:
            scores[contrast] = against_held_out(volume, result.plain[contrast], held_out[contrast])
        elif reference and contrast in reference:
            scores[contrast] = against_reference(volume, reference[contrast])
        else:
            continue
        scores[contrast] |= in_rois(result, contrast, rois, (reference and reference[contrast]) or None)
    if not scores:
        raise InputError(f"The reference holds none of {', '.join(result)}. Choose one of the same kind of scan.")
    return scores
