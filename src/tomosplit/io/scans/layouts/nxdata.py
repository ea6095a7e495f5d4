"""NeXus files whose NXdata group says what lies along each axis of its signal."""

import re
from dataclasses import replace
from typing import NamedTuple

import h5py

from ...hdf5 import dataset_at, first_of, text, texts, units
from ...units import factor
from ..axes import SCAN_SPELLINGS
from ..containers.hdf5 import frames_of, read_layout
from ..contents import UNKNOWN, Contents, Request

SUFFIXES = (".nxs", ".nx")


class Axis(NamedTuple):
    """One of ours or UNKNOWN, and the dataset that holds its values."""

    name: str
    values: str | None = None


def read(request: Request) -> Contents | None:
    return read_layout(request, _describe)


def _describe(file: h5py.File, contents: Contents, dataset: str | None) -> bool:
    signals = [(signal, axes) for signal, axes in signals_in(file) if dataset is None or signal == file.get(dataset)]
    signals = [(signal, axes) for signal, axes in signals if signal.ndim > 1 and "theta" in dict(axes)]
    if len({signal for signal, _ in signals}) != 1:
        return False
    signal, axes = signals[0]
    contents.format = "NeXus"
    contents.data = replace(frames_of(signal, contents), axes=tuple(axis.name for axis in axes))
    state_energies(contents, axes, signal.shape)
    if angles := dict(axes)["theta"]:
        contents.stated["angles"] = contents.listed(angles)
    return True


def state_energies(contents: Contents, axes: list[Axis], shape: tuple[int, ...]) -> None:
    """An axis with one value more than the data holds the bins' edges. One without a unit only numbers the channels."""
    for axis, length in zip(axes, shape):
        listed = contents.listed(axis.values) if axis.name == "energy" and axis.values else None
        if listed and listed.unit:
            contents.stated["bin_edges" if len(listed.values) == length + 1 else "energies"] = listed


def signals_in(root: h5py.Group) -> list[tuple[h5py.Dataset, list[Axis]]]:
    """The signal of every NXdata group, with its axes."""
    groups: list[h5py.Group] = []

    def collect(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Group) and text(item.attrs.get("NX_class", "")) == "NXdata":
            groups.append(item)

    root.visititems(collect)
    signals = [(group, dataset_at(group, text(group.attrs.get("signal", "data")))) for group in groups]
    return [(signal, _axes(group, signal)) for group, signal in signals if signal is not None and signal.ndim]


def _axes(group: h5py.Group, signal: h5py.Dataset) -> list[Axis]:
    """Older files name the axes on the signal, in one string. A dot stands for an axis without values."""
    names = re.findall(r"[^:,\s\[\]'\"]+", ":".join(texts(group.attrs.get("axes", signal.attrs.get("axes", "")))))
    if len(names) != signal.ndim:
        return [Axis(UNKNOWN)] * signal.ndim
    axes = [_axis(group, name) for name in names]
    if signal.ndim > 2 and [axis.name for axis in axes[-2:]] == [UNKNOWN, UNKNOWN]:
        axes[-2:] = Axis("y"), Axis("x")
    found = [axis.name for axis in axes]
    return [axis if found.count(axis.name) == 1 else Axis(UNKNOWN) for axis in axes]


def _axis(group: h5py.Group, name: str) -> Axis:
    """By its unit, or else by a word of its name."""
    values = first_of(group, name)
    unit, path = ("", None) if values is None else (units(values), f"{group.name}/{name}")
    if factor(unit, "angle") or re.search("angle|theta|omega", name, re.I):
        return Axis("theta", path)
    if factor(unit, "energy"):
        return Axis("energy", path)
    meanings = (SCAN_SPELLINGS.get(word) for word in re.findall(r"[a-z]+", name.casefold()))
    meaning = next(filter(None, meanings), UNKNOWN)
    # The frames' numbers are no angles.
    return Axis(meaning, path if meaning == "energy" else None)
