"""What is known of the tube and the detector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self


class Exposure(NamedTuple):
    """A tube's setting. `filters` lists materials and their mm, as in "Al:2,Cu:0.1". None means unknown."""

    voltage_kv: float | None = None
    filters: str | None = None


@dataclass(frozen=True)
class Equipment:
    """There is one exposure for all channels, or one for each if each is a scan of its own. None means unknown."""

    exposures: tuple[Exposure, ...] = (Exposure(),)
    sensor: str | None = None
    sensor_mm: float | None = None

    def of_channels(self, indices: Sequence[int]) -> Self:
        if len(self.exposures) == 1:
            return self
        return replace(self, exposures=tuple(self.exposures[index] for index in indices))

    def for_each(self, channels: int) -> tuple[Exposure, ...]:
        return self.exposures * channels if len(self.exposures) == 1 else self.exposures

    def record(self) -> dict[str, Any]:
        """As a result keeps it among its fitted values. It is empty if nothing is known."""
        exposures = [list(exposure) for exposure in self.exposures]
        return {} if self == Equipment() else {"equipment": vars(self) | {"exposures": exposures}}

    @classmethod
    def of(cls, fitted: Mapping[str, Any]) -> Self:
        stored = fitted.get("equipment")
        return cls(**stored | {"exposures": tuple(map(Exposure._make, stored["exposures"]))}) if stored else cls()
