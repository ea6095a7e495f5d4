"""Noise models: what is known about the noise of a sinogram's rays."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from .arrays import Array, Box, LazyArray


@dataclass(frozen=True, eq=False)
class PhotonCounts:
    """Poisson noise: a ray counted `transmission` times `open_beam` photons.

    `transmission` is (channel, view, row, column), and unlike its logarithm is unbiased at any count. `open_beam` is
    (channel, row, column), and zero in a channel that saw no beam. `logged` says that the file held line integrals.

    Undoing a detector's response changes the noise in two ways. `rescaling` is a factor for each ray that
    `transmission` includes, and the counted photons did not. And as that factor follows the ray's own counts, the
    Poisson noise of its line integrals is multiplied by the (channel, channel) `coupling`, which is a typical ray's.
    """

    transmission: Array
    open_beam: np.ndarray
    logged: bool = False
    rescaling: Array | None = None
    coupling: np.ndarray | None = None

    @property
    def precision(self) -> Array:
        """Proportional, within a channel, to one over a line integral's variance: the share of photons that passed."""
        if (rescaling := self.rescaling) is None:
            return self.transmission
        return LazyArray(self.transmission.shape, lambda box: self.transmission[box] / rescaling[box])

    def coupled(self, noise: np.ndarray) -> np.ndarray:
        """The (channel, ...) noise of the line integrals, from that of independent counts."""
        return noise if self.coupling is None else np.tensordot(self.coupling, noise, 1)

    def line_integrals(self) -> LazyArray:
        """-log((counts + 1/2) / open beam), which is finite at zero counts and under 0.01 off from 3 counts up.

        Line integrals that came as such stay as they are, and only infinite ones get the half count.
        """

        def read(box: Box) -> np.ndarray:
            return self.minus_log(self.transmission[box], self.half_count(box), np)

        return LazyArray(self.transmission.shape, read)

    def half_count(self, box: Box) -> np.ndarray:
        """The transmission that half a photon stands for."""
        photons = self.open_beam[box[0], None, box[2], box[3]]
        half = np.divide(0.5, photons, out=np.zeros_like(photons), where=photons > 0)
        return half if self.rescaling is None else half * self.rescaling[box]

    def minus_log(self, transmission: Any, half_count: Any, library: ModuleType) -> Any:
        """`line_integrals` of some rays, for arrays of a `library` that is NumPy or torch."""
        values = transmission.clip(min=0)
        values += half_count * (values == 0) if self.logged else half_count
        return library.negative(library.log(values, out=values), out=values)


@dataclass(frozen=True, eq=False)
class RayPrecision:
    """Gaussian noise. `precision` has the sinogram's shape, and is proportional to one over each ray's variance."""

    precision: Array


NoiseModel = PhotonCounts | RayPrecision
