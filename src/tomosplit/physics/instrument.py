"""What each channel of a scanner sees. Behind the amounts a_m of materials, its line integral is

    p_b = -log( sum_E w_b(E) exp(-sum_m a_m mu_m(E)) )

where w_b, the channel's effective spectrum, is the tube's spectrum times the detector's response, with a sum of one.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .parameters import Parameter, Values

# Softer photons do not leave a tube or reach a sensor.
SOFTEST_KEV = 5.0


@dataclass(frozen=True, eq=False)
class Spectra:
    """`weights` is w, indexed (channel, energy). `open_beam` is each channel's share of the counts without a sample.

    A share `pile_up` of the open beam's counts are two photons, which fall into the channels as `sums` says.
    """

    weights: np.ndarray
    open_beam: np.ndarray
    pile_up: float = 0.0
    sums: np.ndarray | float = 0.0

    @classmethod
    def of(cls, counts: np.ndarray, pile_up: float = 0.0, sums: np.ndarray | float = 0.0) -> "Spectra":
        counts = np.maximum(counts, 0) + 1e-12 * counts.sum(axis=0) + 1e-200
        totals = counts.sum(axis=1)
        return cls(counts / totals[:, None], totals / totals.sum(), pile_up, sums)

    @property
    def flat(self) -> np.ndarray:
        """Each channel's share of a flat field's counts."""
        counts = self._piled_up(self.open_beam)
        return counts / counts.sum()

    def line_integrals(self, passing: np.ndarray) -> np.ndarray:
        """(ray, channel), from the (ray, energy) share of the photons that pass the sample."""
        transmission = passing @ self.weights.T
        if self.pile_up:
            transmission = self._piled_up(transmission * self.open_beam) / self._piled_up(self.open_beam)
        return -np.log(transmission + 1e-200)

    def slopes(self, passing: np.ndarray, attenuation: np.ndarray) -> np.ndarray:
        """(ray, channel, material): the effective cm2/g, from the (energy, material) tables, behind each ray."""
        weighted = self.weights[:, None] * attenuation.T
        sums = (passing @ weighted.reshape(-1, len(attenuation)).T).reshape(len(passing), *weighted.shape[:2])
        singles = passing @ self.weights.T + 1e-200
        if not self.pile_up:
            return sums / singles[:, :, None]
        counts, losses = singles * self.open_beam, sums * self.open_beam[:, None]
        rate = counts.sum(axis=1, keepdims=True)
        by_rate = 2 * self.pile_up * (rate * self.sums - counts)
        losses = losses * (1 - 2 * self.pile_up * rate[:, :, None]) + by_rate[:, :, None] * losses.sum(axis=1)[:, None]
        return losses / self._piled_up(counts)[:, :, None]

    def hardening(self, attenuation: np.ndarray, absorber: np.ndarray) -> np.ndarray:
        """(channel, any): how the means of (energy, any) `attenuation` change behind a thin (energy,) line integral.

        To first order, that is minus the covariance of the two over each channel's spectrum.
        """
        return (self.weights @ attenuation) * (self.weights @ absorber)[:, None] - self.weights * absorber @ attenuation

    def _piled_up(self, counts: np.ndarray) -> np.ndarray:
        """To first order in the count rate, two photons are lost and one is counted at the sum of their energies."""
        rate = counts.sum(axis=-1, keepdims=True)
        return counts * np.maximum(1 - 2 * self.pile_up * rate, 0.1) + self.pile_up * rate**2 * self.sums


class Instrument(ABC):
    """`cells_kev` is (energy, 2): the bounds of the energies that the model sums over."""

    cells_kev: np.ndarray
    parameters: tuple[Parameter, ...] = ()

    @abstractmethod
    def spectra(self, values: Values) -> Spectra: ...

    def usual_spectra(self) -> Spectra:
        return self.spectra({parameter.name: parameter.usual for parameter in self.parameters})


class Fixed(Instrument):
    """An instrument with nothing left to fit."""

    def __init__(self, cells_kev: np.ndarray, spectra: Spectra):
        self.cells_kev, self._spectra = cells_kev, spectra

    def spectra(self, values: Values) -> Spectra:
        return self._spectra


def cells_between(edges_kev: np.ndarray) -> np.ndarray:
    return np.stack([edges_kev[:-1], edges_kev[1:]], axis=1)
