"""An integrating detector that took one scan at each of several tube voltages."""

from dataclasses import replace

import numpy as np

from ..data.equipment import Equipment
from .instrument import SOFTEST_KEV, Instrument, Spectra, cells_between
from .parameters import Values
from .sensor import sensor_named
from .tube import Tube, stated_voltage

CELLS = 100
# The scans share the tube, and each has its own of these.
OWN_PARAMETERS = ("voltage_kv", "filter_scale", "aluminium_mm", "copper_mm")


class TubeVoltages(Instrument):
    """A scintillator weights each photon by its energy. A counter with one threshold counts each once."""

    def __init__(self, equipment: Equipment):
        self.sensor = sensor_named(equipment.sensor or "CsI")
        voltages = [stated_voltage(exposure.voltage_kv or 0) for exposure in equipment.exposures]
        self.cells_kev = cells_between(np.geomspace(SOFTEST_KEV, max(each.high for each in voltages), CELLS + 1))
        self._tubes = [Tube(self.cells_kev, kv, each.filters) for kv, each in zip(voltages, equipment.exposures)]
        named = {
            _name(parameter.name, channel): parameter
            for channel, tube in enumerate(self._tubes)
            for parameter in tube.parameters
        }
        of_tubes = [replace(parameter, name=name) for name, parameter in named.items()]
        self.parameters = (*of_tubes, self.sensor.thickness(equipment.sensor_mm))
        self._sensor_per_mm = self.sensor.material.mean_attenuation(self.cells_kev) / 10

    def spectra(self, values: Values) -> Spectra:
        signal = -np.expm1(-self._sensor_per_mm * values["sensor_mm"])
        if self.sensor.integrates:
            signal = signal * self.cells_kev.mean(axis=1)
        photons = [
            tube.photons({parameter.name: values[_name(parameter.name, channel)] for parameter in tube.parameters})
            for channel, tube in enumerate(self._tubes)
        ]
        return Spectra.of(np.array(photons) * signal)


def _name(parameter: str, channel: int) -> str:
    return f"{parameter}_{channel}" if parameter in OWN_PARAMETERS else parameter
