"""The questions that a reading leaves open, in the user's words. All other settings of its kind are folded away."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFormLayout, QWidget

from ...data import Channels, Result, Scan
from ...description import ENERGY_SETTINGS, Description
from ...errors import InputError
from ...io.scans.axes import SCAN_SPELLINGS, STACK_SPELLINGS, parse_axes
from ...io.scans.channels import REORDERED, parse_order
from ..parts.forms import CHOICE_TITLES, Form
from ..parts.widgets import choice, folded, stack
from .channel_list import ChannelList
from .choices import OneOf, Roles
from .reading import Reading

AXES = {
    "spectral": {"energy": "energy", "theta": "views", "y": "rows", "x": "columns"},
    "grating": {"step": "steps", "contrast": "contrasts", "theta": "views", "y": "rows", "x": "columns"},
    "slices": {"energy": "energy", "z": "z", "y": "y", "x": "x"},
}
CONTRASTS = {
    name: CHOICE_TITLES.get(name, name)
    for name in ("transmission", "line_integral", "differential_phase", "visibility_ratio", "dark_field")
}
BEAMS = {
    "parallel": ("Parallel", "As at a synchrotron. It needs no distances"),
    "divergent": ("Fan or cone", "From an X-ray tube. It needs the pixel size and two distances"),
}
COUNTS = {
    True: (
        "Counts above each threshold",
        "Each channel counts all photons above its threshold, so the next is subtracted",
    ),
    False: ("Counts in each bin", "Each channel counts the photons between two thresholds"),
}
DISTANCES = ("source_axis_mm", "axis_detector_mm")
# These may be asked by a field of the first form.
TYPED = ("quantity", "flat", "total_rotation_deg", "pixel_mm", *DISTANCES, "bin_edges", "voxel_mm", "factor")
# The groups of settings that mean nothing for each kind.
FOREIGN_GROUPS = {"spectral": ("stepping", "stack"), "grating": ("energy", "channels", "stack")}
STACK_GROUPS = ("energy", "channels", "equipment", "stack")


def channels_of(data: Scan | Result | None) -> Channels | None:
    if isinstance(data, Result):
        return data["attenuation"].channels
    return None if data is None or data.is_grating else data.channels


class Questions(QWidget):
    """`answered` carries the settings that the user has just changed, as typed."""

    answered = Signal(dict)

    def __init__(self) -> None:
        super().__init__()
        # A question stays once it is answered.
        self.asked: set[str] = set()
        self.dataset = choice((), "Which of the file's arrays holds the data")
        self.axes = Roles("What runs along this axis of the array", 5, in_a_row=True)
        self.contrasts = Roles("What these values are", 3, in_a_row=False)
        self.beam, self.cumulative, self.channels = OneOf(BEAMS), OneOf(COUNTS), ChannelList()
        self.clicked = {name: getattr(self, name) for name in ("dataset", "axes", "contrasts", "cumulative", "beam")}
        settings = {item.name: item for item in Description.settings() if item.name != "reconstructed"}
        self.form = Form([settings[name] for name in TYPED], "unknown")
        self.more = Form(list(settings.values()), "as in the file")
        self.rows: QFormLayout = self.form.rows
        self.rows.insertRow(0, "Array", self.dataset)
        for place, widget in ((1, self.axes), (2, self.contrasts), (5, self.cumulative)):
            self.rows.insertRow(place, widget)
        self.rows.insertRow(7, "Beam", self.beam)
        self.ordering = folded("Order and name the channels", self.channels)
        more = folded("More about the file", self.more)
        stack(self, self.form, self.ordering, more, grow=more)

        self.dataset.activated.connect(lambda: self._answer("dataset", self.dataset.currentData()))
        for name in ("axes", "contrasts"):
            self.clicked[name].changed.connect(partial(self._answer, name))
        for name in ("beam", "cumulative"):
            self.clicked[name].chosen.connect(partial(self._answer, name))
        for signal in (self.form.edited, self.more.edited, self.channels.answered):
            signal.connect(self.answered)

    def _answer(self, name: str, value: Any) -> None:
        self.answered.emit({name: value})

    def show_values(self, values: Mapping[str, Any]) -> None:
        for form in (self.form, self.more):
            form.set(values)

    def show_reading(self, reading: Reading) -> None:
        said, contents = reading.description, reading.contents
        self.asked |= reading.asked | _worth_asking(reading)
        self.dataset.clear()
        for name, shape in contents.datasets.items():
            self.dataset.addItem(f"{name} {shape}", name)
        self.dataset.setCurrentIndex(self.dataset.findData(said.dataset))
        self.axes.set(*_axes_of(reading), AXES[reading.kind])
        contrasts = (said.contrasts or "").replace(",", " ").split()
        self.contrasts.set(_contrast_captions(reading, len(contrasts)), contrasts, CONTRASTS)
        self.beam.set(said.beam or ("divergent" if said.source_axis_mm else None))
        self.cumulative.set(said.cumulative)
        self._show_channels(reading)
        self._show_rows(reading)

    def _show_channels(self, reading: Reading) -> None:
        channels, said = channels_of(reading.data), reading.description
        if reading.data is None:
            return
        # Energies that were typed out of order have settled the order already.
        self.ordering.setVisible(channels is not None and len(channels) > 1 and REORDERED not in reading.data.notes)
        if channels:
            order = parse_order(said.channel_order).tolist() if said.channel_order else range(len(channels))
            self.channels.set(order, channels.labels, bool(said.channel_names))

    def _show_rows(self, reading: Reading) -> None:
        said, shown = reading.description, set(self.asked)
        if shown & {"quantity", "contrasts"}:
            shown = shown - {"quantity", "contrasts"} | {"contrasts" if said.contrasts else "quantity"}
        if "angles" in shown and not (said.angles or said.angle_step_deg):
            shown.add("total_rotation_deg")
        if "beam" in shown and (said.beam == "divergent" or (said.source_axis_mm and not said.beam)):
            shown |= {"pixel_mm", *DISTANCES}
        for name, widget in self.clicked.items():
            self.rows.setRowVisible(widget, name in shown)
        self.form.show_only(shown)
        self.more.show_only(_settings_of(reading.kind) - (shown & {*TYPED, *self.clicked}))


def _settings_of(kind: str) -> set[str]:
    if kind == "slices":
        return {"dataset", "axes", *(item.name for item in Description.settings(*STACK_GROUPS))}
    foreign = {"contrasts" if kind == "spectral" else "cumulative"}
    return {item.name for item in Description.settings() if item.group not in FOREIGN_GROUPS[kind]} - foreign


def _worth_asking(reading: Reading) -> set[str]:
    """What the data can be used without, though not in keV, mm or 1/cm, and what the user has said before."""
    data, channels, given = reading.data, channels_of(reading.data), set(reading.description.given())
    lacking = {"bin_edges": channels and len(channels) > 1 and channels.energies_kev is None}
    if isinstance(data, Result):
        lacking |= {"voxel_mm": not data["attenuation"].voxel_mm, "factor": data["attenuation"].unit == "uncalibrated"}
    elif data is not None:
        lacking |= {"pixel_mm": not data.geometry.pixel_mm, "flat": data.quantity == "counts" and data.flat is None}
    said_before = given - ENERGY_SETTINGS - {"angles"} | given & {"bin_edges"}
    return {name for name, is_lacking in lacking.items() if is_lacking} | said_before & _settings_of(reading.kind)


def _axes_of(reading: Reading) -> tuple[list[str], list[str]]:
    """The lengths of the array's long axes, and their names so far."""
    if (frames := reading.contents.data) is None:
        return [], []
    names = (reading.survey and reading.survey.axes) or ("",) * len(frames.shape)
    with suppress(InputError):
        spellings = STACK_SPELLINGS if reading.kind == "slices" else SCAN_SPELLINGS
        names = parse_axes(reading.description.axes or "", frames.shape, spellings)
    long = [axis for axis, length in enumerate(frames.shape) if length > 1]
    return [f"Axis of {frames.shape[axis]}" for axis in long], [names[axis] for axis in long]


def _contrast_captions(reading: Reading, count: int) -> list[str]:
    files = reading.source.files
    return [file.name for file in files] if len(files) == count else [f"Entry {index}" for index in range(count)]
