"""What stops the photons."""

from dataclasses import dataclass

from ..errors import InputError
from .materials import Material
from .parameters import Parameter


@dataclass(frozen=True)
class Fluorescence:
    """One element of a sensor: its K edge, and the mean energies of its K-alpha and K-beta lines."""

    edge_kev: float
    alpha_kev: float
    beta_kev: float


@dataclass(frozen=True)
class Sensor:
    """`escape` is the share of photons that usually lose a K photon. A scintillator `integrates` their energy."""

    name: str
    material: Material
    usual_mm: float
    fluorescence: tuple[Fluorescence, ...] = ()
    escape: float = 0.0
    integrates: bool = False

    def thickness(self, stated_mm: float | None) -> Parameter:
        mm = stated_mm or self.usual_mm
        return Parameter("sensor_mm", mm, (0.1 if stated_mm else 0.5) * mm, 0.2 * mm)


CADMIUM_TELLURIUM = Fluorescence(26.71, 23.11, 26.17), Fluorescence(31.81, 27.38, 31.11)
GALLIUM_ARSENIC = Fluorescence(10.37, 9.24, 10.26), Fluorescence(11.87, 10.53, 11.73)
SENSORS = (
    Sensor("CdTe", Material("CdTe", 5.85), 1.0, CADMIUM_TELLURIUM, 0.2),
    Sensor("CZT", Material("Cd0.9Zn0.1Te", 5.78), 2.0, CADMIUM_TELLURIUM, 0.2),
    Sensor("GaAs", Material("GaAs", 5.32), 0.5, GALLIUM_ARSENIC, 0.06),
    Sensor("Si", Material("Si", 2.33), 0.45),
    Sensor("CsI", Material("CsI", 4.51), 0.3, integrates=True),
    Sensor("GOS", Material("Gd2O2S", 4.5), 0.15, integrates=True),
)
SPELLINGS = {"cdznte": "czt", "silicon": "si", "gadox": "gos", "gd2o2s": "gos", "scintillator": "csi", "csitl": "csi"}
SPELLINGS |= {"cadmiumtelluride": "cdte", "galliumarsenide": "gaas", "gaascr": "gaas"}


def sensor_named(name: str) -> Sensor:
    key = "".join(filter(str.isalnum, name.casefold()))
    for sensor in SENSORS:
        if sensor.name.casefold() == SPELLINGS.get(key, key):
            return sensor
    raise InputError(f"The sensor {name!r} is unknown. Use one of {', '.join(sensor.name for sensor in SENSORS)}.")
