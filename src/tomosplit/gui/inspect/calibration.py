"""The form for what the user says about a layer from elsewhere. The layer keeps it in its metadata."""

from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QWidget

from ...description import Description
from ..parts.forms import Form
from ..parts.widgets import entry, stack
from ..viewer.foreign import is_spectral
from ..viewer.layers import CALIBRATION


class CalibrationForm(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.layer: Any = None
        self.spectral = QCheckBox("The first of three axes is energy")
        self.spectral.setToolTip("Tick for one slice in several channels")
        self.energies = Form(Description.settings("energy"), "uncalibrated")
        self.factor = entry("uncalibrated", "What the layer's values are multiplied by to give 1/cm", self._edited)
        self.energies.rows.addRow("Factor to 1/cm", self.factor)
        stack(self, self.spectral, self.energies)
        self.spectral.clicked.connect(self._edited)
        self.energies.changed.connect(self._edited)

    def show_layer(self, layer: Any) -> None:
        self.layer = layer
        said = {} if layer is None else layer.metadata.get(CALIBRATION, {})
        self.energies.set(dict.fromkeys(self.energies.fields) | said.get("energies", {}))
        self.factor.setText(said.get("factor", ""))
        self.spectral.setChecked(layer is not None and is_spectral(layer))
        self.spectral.setVisible(layer is not None and layer.ndim == 3)

    def _edited(self) -> None:
        if self.layer is None:
            return
        energies, said = self.energies.values(), self.layer.metadata.get(CALIBRATION, {})
        spectral = self.spectral.isChecked() or any(energies.values())
        # Energies that were found from edges stand until others are typed.
        same = energies == said.get("energies", dict.fromkeys(energies)) and spectral == said.get("spectral", False)
        self.layer.metadata[CALIBRATION] = {
            "energies": energies,
            "spectral": spectral,
            "factor": self.factor.text().strip(),
            "channels": said.get("channels") if same else None,
        }
        self.changed.emit()
