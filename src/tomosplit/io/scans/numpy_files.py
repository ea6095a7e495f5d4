"""NumPy's .npy and .npz files. Pickled objects are never loaded."""

from pathlib import Path

import numpy as np

from ...data import LazyArray
from .contents import Contents


def read(path: Path) -> Contents:
    if path.suffix.lower() == ".npy":
        file, array = path.absolute(), np.load(path, mmap_mode="r")
        arrays = {path.stem: LazyArray(array.shape, lambda box: np.array(np.load(file, "r")[box]), array.dtype)}
    else:
        with np.load(path) as archive:
            arrays = dict(archive)
    shapes = {name: array.shape for name, array in arrays.items()}
    return Contents(path, "NumPy", datasets=shapes, member=lambda name: (arrays[name], "") if name in arrays else None)
