"""Photon-counting scanners: a tube, and a detector whose response is modelled or was measured."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..data.equipment import Equipment, Exposure
from .instrument import SOFTEST_KEV, Instrument, Spectra, cells_between
from .parameters import Parameter, Values
from .response import REFERENCE_KEV, counted_above, response_parameters
from .sensor import sensor_named
from .tube import Tube, stated_voltage

# Up to this many channels, each has a comparator of its own, and so a threshold that errs by itself.
MOST_COMPARATORS = 12
# How far such a threshold is off: on a well calibrated detector, and on one that was set roughly.
EQUALISED_KEV, ROUGH_KEV = 0.15, 1.0
# Piled-up pulses are added in this many steps of energy. More are slower.
PULSE_STEPS = 32
ENERGY_SCALE = Parameter("offset_kev", 0, 0.6, -3, 3), Parameter("gain", 1, 0.015, 0.9, 1.1)
PILE_UP = Parameter("pile_up", 0, 0.03, 0, 0.25)


class Counter(Instrument):
    """A detector whose (channel, 2) `bounds_kev` are its nominal thresholds."""

    def __init__(self, bounds_kev: np.ndarray, equipment: Equipment, threshold_error_kev: float = EQUALISED_KEV):
        self.sensor = sensor_named(equipment.sensor or "CdTe")
        self.tube = _tube(bounds_kev, equipment.exposures[0])
        self.bounds_kev, self.cells_kev = bounds_kev, self.tube.cells_kev
        self.thresholds_kev, places = np.unique(bounds_kev, return_inverse=True)
        self._lower, self._upper = places.reshape(-1, 2).T
        self._pulses_kev = np.linspace(0, self.cells_kev.max(), PULSE_STEPS + 1)
        self._sensor_per_mm = self.sensor.material.mean_attenuation(self.cells_kev) / 10

        names = (f"threshold_{kev:g}_kev" for kev in self.thresholds_kev)
        self._errors = [Parameter(name, 0, threshold_error_kev, -2.5, 2.5) for name in names]
        own_errors = self._errors if len(bounds_kev) <= MOST_COMPARATORS else []
        response = response_parameters(self.sensor, float(np.median(np.diff(bounds_kev))))
        self._reading = (*response, *ENERGY_SCALE, *own_errors)
        self.parameters = (*self.tube.parameters, self.sensor.thickness(equipment.sensor_mm), PILE_UP, *self._reading)
        # A fit changes the tube's parameters one by one while the response stays.
        self._cached_response = lru_cache(2)(self._response)

    def spectra(self, values: Values) -> Spectra:
        in_bins, in_pulses = self._cached_response(tuple((p.name, values.get(p.name, p.usual)) for p in self._reading))
        absorbed = self._absorbed(values)
        counts = in_bins * absorbed
        return Spectra.of(counts, values["pile_up"], self._sums(in_pulses @ absorbed / counts.sum()))

    def threshold_spectra(self, values: Values) -> np.ndarray:
        """(2, channel, energy): what w gains when a channel's lower, or its upper, threshold rises by 1 keV."""
        thresholds, step = self._true_thresholds(values), 0.05
        below, above = (counted_above(thresholds + s, self.cells_kev, self.sensor, values) for s in (-step, step))
        per_kev = (below - above) / (2 * step) * self._absorbed(values)
        counts = (below + above)[self._lower] / 2 - (below + above)[self._upper] / 2
        totals = counts @ self._absorbed(values)
        return np.stack([-per_kev[self._lower], per_kev[self._upper]]) / (totals[:, None] + 1e-9 * totals.max())

    def _absorbed(self, values: Values) -> np.ndarray:
        return self.tube.photons(values) * -np.expm1(-self._sensor_per_mm * values["sensor_mm"])

    def _true_thresholds(self, values: Values) -> np.ndarray:
        scaled = REFERENCE_KEV + values["gain"] * (self.thresholds_kev - REFERENCE_KEV) + values["offset_kev"]
        return scaled + [values.get(error.name, 0) for error in self._errors]

    def _response(self, named_values: tuple[tuple[str, float], ...]) -> tuple[np.ndarray, np.ndarray]:
        """The counts for one absorbed photon, by (channel, energy) and by (pulse height, energy)."""
        values = dict(named_values)
        thresholds = np.concatenate([self._true_thresholds(values), self._pulses_kev])
        above = counted_above(thresholds, self.cells_kev, self.sensor, values)
        return above[self._lower] - above[self._upper], -np.diff(above[-len(self._pulses_kev) :], axis=0)

    def _sums(self, pulses: np.ndarray) -> np.ndarray:
        """The pairs of pulses that add up to each channel's energies. Pulses under the lowest threshold take part."""
        pairs = np.convolve(pulses, pulses) / pulses.sum()
        tops_kev = (np.arange(len(pairs)) + 1.5) * self._pulses_kev[1]
        return np.diff(np.interp(self.bounds_kev, tops_kev, np.cumsum(pairs)))[:, 0]


@dataclass(frozen=True)
class MeasuredResponse:
    """`counts` is (reading, energy): what one incident photon of each energy gives in each range of readings."""

    energies_kev: tuple[float, ...]
    readings_kev: tuple[tuple[float, float], ...]
    counts: tuple[tuple[float, ...], ...]

    def in_bins(self, bounds_kev: np.ndarray, energies_kev: np.ndarray) -> np.ndarray:
        """(channel, energy). A range of readings is shared between the bins that it overlaps."""
        low, high = np.transpose(self.readings_kev)
        overlaps = np.minimum(bounds_kev[:, 1:], high) - np.maximum(bounds_kev[:, :1], low)
        binned = overlaps.clip(min=0) / (high - low) @ np.array(self.counts)
        return np.array([np.interp(energies_kev, self.energies_kev, row, left=0) for row in binned])


class MeasuredCounter(Instrument):
    """Only the tube is left to fit."""

    def __init__(self, bounds_kev: np.ndarray, equipment: Equipment, response: MeasuredResponse):
        self.tube = _tube(bounds_kev, equipment.exposures[0])
        self.cells_kev, self.parameters = self.tube.cells_kev, self.tube.parameters
        self._in_bins = response.in_bins(bounds_kev, self.cells_kev.mean(axis=1))

    def spectra(self, values: Values) -> Spectra:
        return Spectra.of(self._in_bins * self.tube.photons(values))


def _tube(bounds_kev: np.ndarray, exposure: Exposure) -> Tube:
    """Without a stated voltage, it is likely to lie a little above the last bin."""
    top = float(bounds_kev.max())
    voltage = Parameter("voltage_kv", 1.1 * top, 0.25 * top, 0.4 * top, 2.5 * top)
    voltage = stated_voltage(exposure.voltage_kv) if exposure.voltage_kv else voltage
    return Tube(_energy_cells(bounds_kev, voltage.high), voltage, exposure.filters)


def _energy_cells(bounds_kev: np.ndarray, highest_kev: float) -> np.ndarray:
    """(energy, 2). Cells are about half as wide as the bins, and 3% wide above the last one."""
    lowest, top = float(bounds_kev.min()), min(float(bounds_kev.max()), highest_kev)
    step = float(np.clip(np.median(np.diff(bounds_kev)) / 2, top / 250, top / 90))
    fine = np.arange(max(SOFTEST_KEV, 0.8 * lowest - 2), 1.05 * top + step, step)
    coarse = fine[-1] * 1.03 ** np.arange(1, np.log(highest_kev / fine[-1]) / np.log(1.03) + 1)
    return cells_between(np.concatenate([fine, coarse]))
