"""The small datasets and attributes that describe a scan."""

from typing import Any

import h5py
import numpy as np

from ..units import Dimension, factor
from .storage import is_written


def texts(value: Any) -> list[str]:
    """An attribute or a small dataset of strings."""
    if isinstance(value, h5py.Dataset):
        value = value[()] if (value.size or 0) <= 2**20 else ()
    words = (item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in np.ravel(value))
    return [word.strip() for word in words]


def text(value: Any) -> str:
    return next(iter(texts(value)), "")


def units(dataset: h5py.Dataset) -> str:
    return text(dataset.attrs.get("units", dataset.attrs.get("unit", "")))


def dataset_at(group: h5py.Group, name: str) -> h5py.Dataset | None:
    """None also for a link that dangles."""
    found = group.get(name)
    return found if isinstance(found, h5py.Dataset) else None


def first_of(group: h5py.Group, *names: str) -> h5py.Dataset | None:
    """The first of these datasets that holds anything."""
    found = (dataset_at(group, name) for name in names)
    return next((dataset for dataset in found if dataset is not None and is_written(dataset)), None)


def all_datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    names: list[str] = []
    group.visit_links(names.append)
    return {name: found for name in names if (found := dataset_at(group, name)) is not None}


def measured(group: h5py.Group, name: str, dimension: Dimension, notes: list[str]) -> float | None:
    """A single value in mm, keV or seconds. Without a unit it is left out, since a guess would give wrong numbers."""
    dataset = first_of(group, name)
    if dataset is None:
        return None
    scale = factor(units(dataset), dimension)
    if scale is None:
        notes.append(f"{dataset.name} has no known unit and was not used.")
        return None
    return float(dataset[(0,) * dataset.ndim]) * scale
