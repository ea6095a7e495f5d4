"""The spectrum of a tungsten tube behind its filters.

    N(E) = (V / E - 1) / (1 + mu_W(E) x(E)) + K lines

This is Kramers' law, less what the anode absorbs. An electron that can still emit E has gone to a depth that follows
the Thomson-Whiddington law, x(E) = x0 (1 - E^2 / V^2). With the constants below, it is 6% (RMS) from SpekPy's spectra
of a 12 degree anode between 40 and 160 kV. A fit's tilt and bow take up what is left, and other anode angles.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import InputError
from .materials import Material
from .parameters import Parameter, Values

# x0 in g/cm2 at 100 kV, and the power of the voltage with which it grows.
ANODE_DEPTH, DEPTH_POWER = 0.027, 1.15
# Tungsten's K edge, and its lines' energies and shares.
K_EDGE_KEV, K_LINES = 69.525, {57.98: 0.288, 59.32: 0.501, 67.15: 0.167, 69.04: 0.044}
# The lines hold LINE_YIELD x K edge x (V / K edge - 1)^LINE_POWER photons, in the units of N(E) dE.
LINE_YIELD, LINE_POWER = 0.135, 1.63
ALUMINIUM, COPPER = Material("Al", 2.699), Material("Cu", 8.96)


def parse_filters(text: str) -> list[tuple[Material, float]]:
    """Materials and their thickness in mm, from such as "Al:2, Cu:0.1" or "none"."""
    filters = []
    for part in re.split(r",(?!\d)|\+", text):
        if part.strip().casefold() in ("", "none"):
            continue
        match = re.fullmatch(r"(.+?)\s*[: ]\s*(\d*[.,]?\d+)\s*(?:mm)?", part.strip())
        if not match:
            raise InputError(f"The filter {part.strip()!r} is not understood. Give material and mm, as in Al:2,Cu:0.1.")
        name = match[1].title() if len(match[1]) <= 2 else match[1]
        filters.append((Material.parse(name), float(match[2].replace(",", "."))))
    return filters


def stated_voltage(kv: float) -> Parameter:
    """A generator is right to a few percent."""
    return Parameter("voltage_kv", kv, 0.015 * kv, 0.9 * kv, 1.1 * kv)


@dataclass(frozen=True, eq=False)
class Tube:
    """`cells_kev` is (energy, 2): the bounds of the model's energies. `filters` is None if they are unknown."""

    cells_kev: np.ndarray
    voltage: Parameter
    filters: str | None

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        shape = Parameter("tube_lines", 1, 0.3, 0), Parameter("tube_tilt", 0, 0.15), Parameter("tube_bow", 0, 0.1)
        if self.filters is None:
            return self.voltage, *shape, Parameter("aluminium_mm", 2, 3, 0), Parameter("copper_mm", 0, 0.15, 0)
        # The window, the air and the detector's cover are never listed.
        return self.voltage, *shape, Parameter("filter_scale", 1, 0.25, 0.1), Parameter("aluminium_mm", 0, 0.4, 0)

    @cached_property
    def _absorbers(self) -> dict[str, np.ndarray]:
        """The line integral of one unit of each filter parameter."""
        filters = parse_filters(self.filters or "")
        listed = sum(material.mean_attenuation(self.cells_kev) * mm for material, mm in filters)
        per_cm = {
            "filter_scale": listed,
            "aluminium_mm": ALUMINIUM.mean_attenuation(self.cells_kev),
            "copper_mm": COPPER.mean_attenuation(self.cells_kev),
        }
        return {name: np.asarray(values) / 10 for name, values in per_cm.items()}

    @cached_property
    def _anode(self) -> tuple[np.ndarray, np.ndarray]:
        """Tungsten's cm2/g, and the share of its lines in each cell."""
        energies = self.cells_kev.mean(axis=1)
        # A line is shared between the two nearest cells, so that its mean energy is kept.
        places = np.interp(list(K_LINES), energies, np.arange(len(energies)))
        nearness = np.maximum(1 - np.abs(np.arange(len(energies))[:, None] - places), 0)
        return Material("W").mean_attenuation(self.cells_kev), nearness @ list(K_LINES.values())

    def photons(self, values: Values) -> np.ndarray:
        """The photons in each cell, up to a factor."""
        voltage, (tungsten, lines) = values["voltage_kv"], self._anode
        low, high = np.minimum(self.cells_kev, voltage).T
        kramers = voltage * np.log(high / low) - (high - low)
        depth = ANODE_DEPTH * (voltage / 100) ** DEPTH_POWER * (1 - ((low + high) / 2 / voltage) ** 2)
        line_photons = LINE_YIELD * K_EDGE_KEV * max(voltage / K_EDGE_KEV - 1, 0) ** LINE_POWER
        emitted = kramers / (1 + tungsten * depth) + values["tube_lines"] * line_photons * lines

        octaves = np.log2(self.cells_kev.mean(axis=1) / (voltage / 2))
        reshaping = values["tube_tilt"] * octaves + values["tube_bow"] * octaves**2
        filtration = sum(values.get(name, 0) * absorber for name, absorber in self._absorbers.items())
        return emitted * np.exp(reshaping - filtration)
