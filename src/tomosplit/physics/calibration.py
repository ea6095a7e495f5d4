"""A scanner as it was fitted: all that is needed to correct its scans, and to say how well."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from ..data import Channels, Equipment
from ..errors import InputError
from .counters import Counter, MeasuredCounter, MeasuredResponse
from .fitting.amounts import passing_through
from .instrument import Instrument
from .materials import mass_attenuation
from .tables import LIGHT_MATERIALS
from .voltages import TubeVoltages

# Errors are propagated by steps of this share of a standard error, over which the model is linear.
NUDGE = 1e-3


class Calibration(BaseModel):
    """`values` are the instrument's parameters, in the order of their `covariance`.

    `typical_amounts` are the g/cm2 of each of the `materials` along a typical ray, and `amount_limits` the least and
    the most along any. `misfit` is the share of the line integrals that the model leaves unexplained beyond noise, and
    `flat_misfit` that of the flat's spectrum. Channels that are tube voltages are corrected to `effective_kev`.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    kind: Literal["counter", "measured", "voltages"]
    equipment: Equipment
    values: dict[str, float]
    covariance: list[list[float]]
    materials: tuple[str, ...]
    typical_amounts: tuple[float, ...]
    amount_limits: tuple[tuple[float, ...], tuple[float, ...]]
    misfit: float
    flat_misfit: float | None = None
    effective_kev: tuple[float, ...] = ()
    response: MeasuredResponse | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if np.shape(self.covariance) != (len(self.values),) * 2 or len(self.materials) != len(self.typical_amounts):
            raise ValueError("its lists differ in length")
        if (self.kind == "measured") != bool(self.response) or (self.kind == "voltages") != bool(self.effective_kev):
            raise ValueError(f"its contents are not those of the kind {self.kind}")
        return self

    @classmethod
    def of(cls, fitted: Mapping[str, Any]) -> Self | None:
        """The one among a result's fitted values."""
        return cls.model_validate(fitted["detector"]) if "detector" in fitted else None

    @property
    def errors(self) -> dict[str, float]:
        return dict(zip(self.values, np.sqrt(np.diag(self.covariance)).tolist()))

    @property
    def elements(self) -> tuple[str, ...]:
        return tuple(name for name in self.materials if name not in LIGHT_MATERIALS)

    def instrument(self, bounds_kev: np.ndarray) -> Instrument:
        """For any bins of the same scanner."""
        if self.kind == "voltages":
            return TubeVoltages(self.equipment)
        exposure = self.equipment.exposures[0]._replace(voltage_kv=self.values["voltage_kv"])
        equipment = replace(self.equipment, exposures=(exposure,))
        if self.response:
            return MeasuredCounter(bounds_kev, equipment, self.response)
        return Counter(bounds_kev, equipment)

    def check_fits(self, channels: Channels, equipment: Equipment) -> None:
        """Refuse data that are known to come from other settings."""
        remedy = "Use a calibration from the same scanner and settings, or leave it out."
        if self.kind == "voltages" and len(channels) != len(self.effective_kev):
            raise InputError(
                f"The calibration is for {len(self.effective_kev)} tube voltages, not these channels. {remedy}"
            )
        if self.kind != "voltages" and channels.energies_kev is None:
            raise InputError("The calibration is for energy bins, and these are uncalibrated. Give the energies.")
        for own, stated in zip(self.equipment.exposures, equipment.exposures):
            if own.voltage_kv and stated.voltage_kv and abs(own.voltage_kv - stated.voltage_kv) > 0.5:
                raise InputError(
                    f"The calibration is for {own.voltage_kv:g} kV, not {stated.voltage_kv:g} kV. {remedy}"
                )

    def bounds_kev(self, channels: Channels) -> np.ndarray:
        """(channel, 2): the energies over which a corrected channel is the mean attenuation."""
        return np.transpose([self.effective_kev] * 2) if self.effective_kev else channels.bounds_kev()

    def effective_coefficients(self, materials: Sequence[str], channels: Channels) -> tuple[np.ndarray, np.ndarray]:
        """(channel, material) cm2/g as the scanner sees them along a typical ray, and their (mode, ...) errors.

        The modes are independent, and each is one standard error.
        """
        instrument = self.instrument(self.bounds_kev(channels))
        attenuation = mass_attenuation(materials, instrument.cells_kev)
        passing = self.typical_passing(instrument)
        best, *nudged = (instrument.spectra(values).slopes(passing, attenuation)[0] for values in self._nudged())
        return best, (np.array(nudged) - best) / NUDGE

    def typical_passing(self, instrument: Instrument) -> np.ndarray:
        """(1, energy): the share of the photons that pass along a typical ray."""
        return passing_through(np.array([self.typical_amounts]), mass_attenuation(self.materials, instrument.cells_kev))

    def _nudged(self) -> Iterator[dict[str, float]]:
        """The values, and then the values moved a little along each independent mode of their errors."""
        yield self.values
        for mode in np.linalg.cholesky(self.covariance).T:
            yield {name: value + NUDGE * step for (name, value), step in zip(self.values.items(), mode)}

    def describe(self) -> str:
        """The main values with their standard errors."""
        formats = {
            "voltage_kv": "tube {:.1f} ± {:.1f} kV",
            "resolution_kev": "resolution {:.1f} ± {:.1f} keV FWHM",
            "tail": "tail {:.0%} ± {:.0%}",
            "escape": "escape {:.0%} ± {:.0%}",
            "offset_kev": "thresholds {:+.1f} ± {:.1f} keV",
        }
        parts = [text.format(self.values[key], self.errors[key]) for key, text in formats.items() if key in self.values]
        if self.effective_kev:
            parts.append(f"effective energies {', '.join(f'{kev:.1f}' for kev in self.effective_kev)} keV")
        return ", ".join([*parts, f"misfit {self.misfit:.2%}"])
