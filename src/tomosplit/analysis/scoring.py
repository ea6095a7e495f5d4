"""Score the results of several methods on one scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..data import Result, Roi, Volume
from ..preparation.noise import sample_rows
from .measuring import statistics, with_cnr
from .quality import image_quality, per_channel

HELD_OUT = "Held-out error"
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
        return [
            {"contrast": contrast, "method": entry.label, "seconds": round(entry.seconds, 1)}
            | {
                name: float(np.ma.masked_invalid(values).mean()) if np.isfinite(values).any() else np.nan
                for name, values in entry.scores[contrast].items()
            }
            for contrast in self.entries[0].scores
            for entry in self.entries
        ]


def against_reference(volume: Volume, reference: Volume) -> Scores:
    return per_channel(image_quality(volume, reference))


def against_held_out(volume: Volume, plain: Volume, held_out: Volume) -> Scores:
    """The squared difference from the other views' reconstruction, over its noise: 2 for FBP and about 1 at best."""
    size = volume.shape[-1]
    inside = np.hypot(*(np.indices((size, size)) - (size - 1) / 2)) <= max(0.4 * size, 1)
    own, noise = (
        sum(np.sum((other[:, z] - held_out[:, z])[:, inside] ** 2, axis=1) for z in sample_rows(volume.shape[1], 16))
        for other in (volume, plain)
    )
    return {HELD_OUT: np.asarray(2 * own / (noise + 1e-30))}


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
