"""Forms that derive from the recipe and the description."""

from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import Any

from magicgui import widgets
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFileDialog, QFormLayout, QWidget
from superqt import QLabeledRangeSlider

from ...recipe import Setting
from .widgets import button, row

FILE_SETTINGS = {"flat", "dark", "energies", "bin_edges", "angles", "step_positions", "model", "calibration"}
CHOICE_TITLES = {
    "X:1": "Predict one split from the rest (X:1)",
    "1:X": "Predict the rest from one split (1:X)",
    "line_integral": "line integrals, -log",
    "differential_phase": "differential phase",
    "visibility_ratio": "dark field, as visibility ratio",
    "dark_field": "dark field, as -log of that ratio",
    "divergent": "fan or cone",
}
# By the last word of a setting's name.
UNITS = {"mm": "mm", "um": "µm", "kev": "keV", "kv": "kV", "deg": "degrees"}
UNITS |= {"energies": "keV", "edges": "keV", "angles": "degrees"}


class Form(QWidget):
    """An empty field stands for None. Values are checked by whoever builds the settings from them.

    `edited` comes with `changed`, and carries the values that differ from before.
    """

    changed = Signal()
    edited = Signal(dict)

    def __init__(self, settings: Sequence[Setting], unset: str = "auto"):
        super().__init__()
        self.settings, self.unset = {item.name: item for item in settings}, unset
        self.fields: dict[str, Any] = {}
        self._holders: dict[str, QWidget] = {}
        self._reported: dict[str, Any] = {}
        self.rows = QFormLayout(self)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.rows.setVerticalSpacing(3)
        for item in settings:
            self.fields[item.name] = field = self._field(item)
            native = getattr(field, "native", field)
            native.setToolTip(item.description)
            if item.name in FILE_SETTINGS:
                native = row(native, button("…", "Choose a file", partial(self._browse, field)))
            unit = UNITS.get(item.name.rpartition("_")[2])
            self.rows.addRow(f"{item.title} ({unit})" if unit else item.title, native)
            self._holders[item.name] = native
        self.set({item.name: item.default for item in settings})

    def _field(self, item: Setting) -> Any:
        if item.name.endswith("_range"):
            slider = QLabeledRangeSlider(Qt.Orientation.Horizontal)
            slider.setHandleLabelPosition(QLabeledRangeSlider.LabelPosition.NoLabel)
            slider.setEdgeLabelMode(QLabeledRangeSlider.EdgeLabelMode.LabelIsValue)
            slider.valueChanged.connect(self._report)
            return slider
        field: Any
        if item.choices or (item.kind is bool and item.optional):
            choices: list[Any] = [(CHOICE_TITLES.get(name, name), name) for name in item.choices]
            choices = choices or [("on", True), ("off", False)]
            field = widgets.ComboBox(choices=[(self.unset, "")] * item.optional + choices)
        elif item.kind is bool:
            field = widgets.CheckBox()
        else:
            line = widgets.LineEdit()
            line.native.setPlaceholderText(self.unset if item.optional else str(item.default))
            line.native.editingFinished.connect(self._report)
            return line
        field.changed.connect(self._report)
        return field

    def _browse(self, field: widgets.LineEdit) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a file")[0]:
            field.value = path
            self._report()

    def _report(self) -> None:
        if (values := self.values()) != self._reported:
            before, self._reported = self._reported, values
            self.changed.emit()
            self.edited.emit({name: value for name, value in values.items() if value != before.get(name)})

    def show_only(self, names: Container[str]) -> None:
        for name, holder in self._holders.items():
            self.rows.setRowVisible(holder, name in names)

    def values(self) -> dict[str, Any]:
        values = {}
        for name, field in self.fields.items():
            item = self.settings[name]
            if isinstance(field, QLabeledRangeSlider):
                value = "" if field.value() == (0, field.maximum()) else "{}:{}".format(*field.value())
            else:
                value = field.value.strip() if isinstance(field.value, str) else field.value
            if item.kind is float and isinstance(value, str):
                value = value.replace(",", ".")
            values[name] = item.default if value == "" else value
        return values

    def set(self, values: Mapping[str, Any]) -> None:
        """Show these of the form's values, without a signal."""
        reported = self._reported
        self.blockSignals(True)
        for name in self.fields.keys() & values.keys():
            field, value = self.fields[name], values[name]
            if isinstance(field, QLabeledRangeSlider):
                start, _, stop = (value or ":").replace(" ", "").partition(":")
                field.setMaximum(max(field.maximum(), int(stop or 0)))
                field.setValue((int(start or 0), int(stop or field.maximum())))
            elif isinstance(field, widgets.LineEdit):
                field.value = (
                    "" if value is None else ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
                )
            else:
                field.value = "" if value is None else value
        # What is being typed in another field is still to be reported.
        self._reported = reported | {name: value for name, value in self.values().items() if name in values}
        self.blockSignals(False)

    def set_length(self, name: str, length: int) -> None:
        """Let a range run over `length` entries, and choose them all."""
        self.blockSignals(True)
        self.fields[name].setRange(0, length)
        self.fields[name].setEnabled(length > 1)
        self.set({name: None})
