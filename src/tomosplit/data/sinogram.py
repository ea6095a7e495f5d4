"""Line integrals of one contrast."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .arrays import Array, LazyArray
from .channels import Channels
from .geometry import Geometry
from .noise import NoiseModel, PhotonCounts


@dataclass(frozen=True, eq=False)
class Sinogram:
    """Values indexed (energy, view, row, column). For delta they are the line integrals' derivative along columns.

    `noise` is None where nothing is known about it. `calibrated` is false for a phase that could not be converted to
    a refraction angle. `blind` marks the (row, column) pixels that measured nothing.
    """

    contrast: str
    values: Array
    geometry: Geometry
    channels: Channels
    noise: NoiseModel | None = None
    calibrated: bool = True
    blind: np.ndarray | None = None

    @classmethod
    def from_counts(cls, counts: PhotonCounts, geometry: Geometry, channels: Channels) -> Self:
        return cls("attenuation", counts.line_integrals(), geometry, channels, counts)

    @property
    def counts(self) -> PhotonCounts | None:
        """The noise model, if it is that of counted photons."""
        return self.noise if isinstance(self.noise, PhotonCounts) else None

    @property
    def differential(self) -> bool:
        return self.contrast == "delta"

    @property
    def unit(self) -> str:
        """The unit of the reconstruction."""
        if self.differential:
            return "1" if self.calibrated else "uncalibrated"
        return "1/cm" if self.geometry.pixel_mm else "1/pixel"

    @property
    def measured(self) -> Array:
        """The form in which noise averages to zero: transmission where photons were counted, or else the values."""
        return self.counts.transmission if self.counts else self.values

    def open_beam(self) -> np.ndarray | None:
        """Each channel's mean count without the sample."""
        return self.counts.open_beam.mean(axis=(1, 2), dtype=float) if self.counts else None

    def channel_weights(self) -> np.ndarray:
        """Each channel's share in a mean over channels: its share of the photons, if that is known."""
        photons = self.open_beam()
        weights = np.ones(len(self.values)) if photons is None else photons
        return weights / weights.sum()

    def with_values(self, values: Array) -> "Sinogram":
        """Other line integrals along the same rays, such as components or residuals."""
        channels = self.channels if len(values) == len(self.channels) else Channels.uncalibrated(len(values))
        return Sinogram(self.contrast, values, self.geometry, channels, calibrated=self.calibrated)

    def with_counts(self, counts: PhotonCounts) -> Self:
        return replace(self, values=counts.line_integrals(), noise=counts)

    def mended(self, mend: Callable[[Array], Array]) -> Self:
        """With `measured` passed through a function, such as one that fills some rays from their neighbours."""
        if self.counts:
            return self.with_counts(replace(self.counts, transmission=mend(self.counts.transmission)))
        return replace(self, values=mend(self.values))

    def minus(self, offsets: np.ndarray) -> Self:
        """Less line integrals of four axes that broadcast against the sinogram. No photon is gained or lost."""
        shape, before = self.values.shape, self.measured
        if not self.counts:
            return replace(
                self, values=LazyArray(shape, lambda box: before[box] - np.broadcast_to(offsets, shape)[box])
            )
        gains = np.exp(offsets, dtype=np.float32)
        transmission = LazyArray(shape, lambda box: before[box] * np.broadcast_to(gains, shape)[box])
        open_beam = self.counts.open_beam * (1 / gains).mean(axis=1)
        return self.with_counts(replace(self.counts, transmission=transmission, open_beam=open_beam))
