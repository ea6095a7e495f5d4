"""Line integrals of one contrast."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .channels import Channels
from .geometry import Geometry

# The photons of a channel that saw no beam. It reads 0 without any noise.
NO_BEAM = 1e12


@dataclass(frozen=True, eq=False)
class Sinogram:
    """Values indexed (energy, view, row, column). For delta they are the line integrals' derivative along columns.

    Attenuation also keeps `transmission`, which unlike its logarithm is unbiased at any count, and `photons`, the
    (energy, row, column) open-beam counts that its noise corresponds to. `calibrated` is false for a phase that could
    not be converted to a refraction angle. `logged` says that the values came as line integrals, and `blind` marks the
    (row, column) pixels that measured nothing. `precision` is proportional to one over a value's variance.
    """

    contrast: str
    values: Array
    geometry: Geometry
    channels: Channels
    transmission: Array | None = None
    photons: np.ndarray | None = None
    calibrated: bool = True
    logged: bool = False
    precision: Array | None = None
    blind: np.ndarray | None = None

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
    def pitch(self) -> float:
        """The pitch at the axis in the reconstruction's unit of length. A derivative has divided it out already."""
        return 1.0 if self.differential or not self.geometry.pitch_mm else self.geometry.pitch_mm / 10

    def open_beam(self) -> np.ndarray | None:
        """Each channel's mean open-beam count, which is 0 where it saw no beam."""
        if self.photons is None:
            return None
        means = self.photons.mean(axis=(1, 2), dtype=float)
        return np.where(means < NO_BEAM / 10, means, 0)

    def with_values(self, values: Array) -> "Sinogram":
        """Other line integrals along the same rays, such as components or residuals."""
        channels = self.channels if len(values) == len(self.channels) else Channels.uncalibrated(len(values))
        return Sinogram(self.contrast, values, self.geometry, channels, calibrated=self.calibrated)
