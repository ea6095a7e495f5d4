"""A factored volume in an HDF5 group: its basis, its components, and all its inclusions in three arrays."""

import math
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from ...data import FactoredArray, Inclusion
from ..hdf5 import StoredArray
from ..inputs import file_array, loaded_if_small


def small_arrays(factored: FactoredArray) -> dict[str, np.ndarray]:
    """All but the components, by name. A dataset for each inclusion would take more room than its values."""
    return {"basis": factored.basis} | (_packed(factored.inclusions) if factored.inclusions else {})


def _packed(inclusions: Sequence[Inclusion]) -> dict[str, np.ndarray]:
    return {
        "inclusions/boxes": np.array([(*each.corner, *each.weights.shape) for each in inclusions]),
        "inclusions/spectra": np.concatenate([each.spectra for each in inclusions], axis=1),
        "inclusions/weights": np.concatenate([each.weights.ravel() for each in inclusions]),
    }


def read_factors(group: h5py.Group, path: Path) -> FactoredArray:
    stored = StoredArray(group["components"])
    components = loaded_if_small(file_array(path, stored.shape, stored.__getitem__, stored.dtype))
    inclusions = _unpacked(group["inclusions"]) if "inclusions" in group else []
    return FactoredArray(StoredArray(group["basis"])[()], components, inclusions)


def _unpacked(group: h5py.Group) -> list[Inclusion]:
    boxes, spectra, weights = (StoredArray(group[name])[()] for name in ("boxes", "spectra", "weights"))
    corners, shapes = boxes[:, :3].tolist(), boxes[:, 3:].tolist()
    each_spectra = np.split(spectra, np.cumsum([shape[0] for shape in shapes])[:-1], axis=1)
    each_weights = np.split(weights, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return [
        Inclusion(tuple(corner), own_spectra, own_weights.reshape(shape))
        for corner, shape, own_spectra, own_weights in zip(corners, shapes, each_spectra, each_weights)
    ]
