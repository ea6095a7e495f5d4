"""A spectrum as a smooth background and steps.

    mu(E) = polynomial(1 / E) + sum over edges of jump (E / E0)^-2.7 Phi((E - E0) / width)

Phi is the normal distribution function, and a bin's own width adds to the blur.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from ...data import Channels

# Photoelectric absorption falls with about this power of the energy above a K edge.
FALL_OFF = -2.7
# With fewer bins there is too little to fit, and an edge is a rise from one bin to the next.
LEAST_TO_FIT = 16
# In standard errors. Noise alone passes this somewhere in a spectrum well under once in a hundred.
SIGNIFICANCE = 4.5
# The share of a value by which the model misses even a noiseless spectrum. Higher hides weak edges.
MODEL_ERROR = 0.002
# The median of |x| for a standard normal x.
MEDIAN_DEVIATION = 0.6745


@dataclass(frozen=True, eq=False)
class Bins:
    """Some channels of a spectrum in order of energy. `error` is each value's standard error, if that is known."""

    energies_kev: np.ndarray
    bounds_kev: np.ndarray
    values: np.ndarray
    error: np.ndarray | None

    @classmethod
    def of(cls, channels: Channels, spectrum: np.ndarray, error: np.ndarray | None) -> Self:
        return cls(channels.positions, channels.bounds_kev(), spectrum.astype(float), error)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, kept: np.ndarray) -> "Bins":
        error = None if self.error is None else self.error[kept]
        return Bins(self.energies_kev[kept], self.bounds_kev[kept], self.values[kept], error)

    @property
    def widths_kev(self) -> np.ndarray:
        return self.bounds_kev[:, 1] - self.bounds_kev[:, 0]

    def steps(self, positions_kev: np.ndarray, widths_kev: np.ndarray) -> np.ndarray:
        """(channel, edge), for a jump of 1."""
        energies = self.energies_kev[:, None]
        blur = np.sqrt(widths_kev**2 + self.widths_kev[:, None] ** 2 / 12)
        above = scipy.special.ndtr((energies - positions_kev) / blur)
        # Far below the edge the power would outgrow the blur's tail.
        return above * (energies / positions_kev).clip(min=0.8) ** FALL_OFF


def smooth_curves(energies_kev: np.ndarray) -> np.ndarray:
    """(channel, curve): what attenuation without an edge is made of.

    Few bins afford only Compton scattering and photoelectric absorption. Many get a polynomial in 1 / E, which also
    follows beam hardening and a detector's tail, and needs more terms over a wide range.
    """
    low, high = energies_kev.min(), energies_kev.max()
    if len(energies_kev) < LEAST_TO_FIT:
        return np.stack([(energies_kev / low) ** -0.2, (energies_kev / low) ** -3.0], axis=1)
    inverse = np.interp(1 / energies_kev, [1 / high, 1 / low], [-1, 1])
    return np.polynomial.legendre.legvander(inverse, 3 if high < 3 * low else 5)


def without(known: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """What is left of `columns` after a least-squares fit of the `known` ones."""
    basis = np.linalg.qr(known).Q
    return columns - basis @ (basis.T @ columns)


def roughness(values: np.ndarray) -> np.ndarray:
    """|second difference|, scaled so that its median is the standard deviation of white noise."""
    return np.abs(np.diff(values, 2)) / (MEDIAN_DEVIATION * np.sqrt(6))


def noise_from_roughness(values: np.ndarray) -> np.ndarray:
    """Each channel's noise, from how rough the spectrum is around it."""
    rough = np.pad(roughness(values), 1, "edge")
    local = scipy.ndimage.median_filter(rough, max(15, len(values) // 5), mode="mirror")
    level = np.maximum(np.abs(values), np.median(np.abs(values)))
    return np.hypot(np.maximum(local, np.median(rough)), MODEL_ERROR * level) + 1e-9 * np.ptp(values)
