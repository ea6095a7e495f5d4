"""Dectris master files, whose channels count all photons above a threshold."""

import h5py

from ..hdf5 import StoredArray, dataset_at, measured
from .contents import Contents, Frames

DETECTOR = "entry/instrument/detector"


def describe(file: h5py.File, contents: Contents, dataset: str | None) -> bool:
    data = dataset_at(file, "entry/data/data")
    if data is None or data.ndim != 4 or dataset not in (None, "entry/data/data"):
        return False
    names = [f"{DETECTOR}/threshold_{index + 1}_channel/threshold_energy" for index in range(min(data.shape[1], 16))]
    if names[0] not in file:
        return False
    contents.format, contents.facts["quantity"] = "Dectris", "counts"
    contents.data = Frames(StoredArray(data), ("theta", "energy", "y", "x"))
    if pixel := measured(file, f"{DETECTOR}/x_pixel_size", "length", contents.notes):
        contents.facts["pixel_mm"] = pixel
    thresholds = [found for name in names if (found := measured(file, name, "energy", contents.notes))]
    if len(thresholds) == data.shape[1] and thresholds == sorted(set(thresholds)):
        bins = [f"{low:g}-{high:g} keV" for low, high in zip(thresholds, thresholds[1:])]  # noqa: RUF007
        contents.facts |= {"cumulative": True, "labels": [*bins, f"above {thresholds[-1]:g} keV"]}
        contents.notes.append(
            "The last bin has no upper edge. To calibrate, give the bin edges, ending at the tube's kV."
        )
    else:
        contents.notes.append("The channels are not all rising thresholds, and were left as they are.")
    return True
