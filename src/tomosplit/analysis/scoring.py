"""Score the results of several methods on one scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..data import Result, Roi, Volume
from ..preparation.noise import sample_rows
from .measuring import statistics, with_cnr
from .quality import image_quality, per_channel

HELD_OUT = "Held-out error"
# As a share of the grid's width. Further out, voxels are seen by too few views to be a fair test.
SCORED_RADIUS = 0.4
# More slices steady a score, and take longer to read.
SCORED_SLICES = 16
Scores = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Entry:
    """One method's result, and for each contrast its figures in each channel."""

    label: str
    result: Result
    seconds: float
    scores: Mapping[str, Scores]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The first entry is the plain reconstruction. `notes` name the methods that could not run."""

    entries: Sequence[Entry]
    reference: Mapping[str, Volume] | None
    rois: Sequence[Roi]
    notes: Sequence[str]

    def rows(self) -> list[dict[str, object]]:
        """Each method's figures, averaged over the channels."""
        rows: list[dict[str, object]] = []
        for contrast in self.entries[0].scores:
            for entry in self.entries:
                means = {name: _finite_mean(values) for name, values in entry.scores[contrast].items()}
                rows.append({"contrast": contrast, "method": entry.label, "seconds": round(entry.seconds, 1), **means})
        return rows


def _finite_mean(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else np.nan


def against_reference(volume: Volume, reference: Volume) -> Scores:
    return per_channel(image_quality(volume, reference))


def against_held_out(volume: Volume, plain: Volume, held_out: Volume) -> Scores:
    """The squared difference from the other views' reconstruction, over its noise: 2 for FBP and about 1 at best."""
    size = volume.shape[-1]
    radius = np.hypot(*(np.indices((size, size)) - (size - 1) / 2))
    inside, slices = radius <= max(SCORED_RADIUS * size, 1), sample_rows(volume.shape[1], SCORED_SLICES)

    def squared_difference(other: Volume) -> np.ndarray:
        return np.sum([np.sum((other[:, z] - held_out[:, z])[:, inside] ** 2, axis=1) for z in slices], axis=0)

    # Two FBPs differ by twice the noise of one.
    noise = squared_difference(plain) / 2
    return {HELD_OUT: squared_difference(volume) / (noise + 1e-30)}


def in_rois(result: Result, contrast: str, rois: Sequence[Roi], reference: Volume | None) -> Scores:
    scores = {}
    for found in with_cnr([statistics(result, roi, contrast) for roi in rois]):
        name = found.roi.name + " (unreliable)" * bool(found.warning)
        scores[f"SD in {name}"] = found.values.sd
        if found.values.cnr is not None:
            scores[f"CNR of {name}"] = found.values.cnr
        if reference is not None:
            true, _ = reference.statistics(*found.roi.mask_in(result[contrast]))
            scores[f"Squared spectrum error in {name}"] = (found.values.mean - true) ** 2
    return scores
