"""A reconstructed contrast, and where its voxels lie."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InputError
from .arrays import Array, Box, LazyArray, channel_range
from .channels import Channels
from .factored import FactoredArray
from .marks import Mark

# White is at most this many times as far above black as the bulk of the sample. Higher shows the bulk darker, and
# clips less of what is dense.
WHITE_OVER_BULK = 3.0
# Black lies at most this share of the range below all but the darkest twentieth of the voxels, so that a bubble in a
# bath does not wash the sample out. Higher clips less of what is dark.
BLACK_BELOW_MOST = 0.5


@dataclass(frozen=True)
class Placement:
    """Where a (z, y, x) grid lies. The origin is on the rotation axis, level with the source, for any grid of a scan.

    `source_offset` counts the slices from the grid's middle up to that level. Lengths are in mm or, when `voxel_mm`
    is None, in detector pixels, of which a voxel spans `binning`.
    """

    shape: tuple[int, ...]
    voxel_mm: float | None
    source_offset: float = 0.0
    binning: int = 1

    @property
    def voxel(self) -> float:
        return self.voxel_mm or float(self.binning)

    @property
    def first_centre(self) -> np.ndarray:
        """The (z, y, x) position of voxel (0, 0, 0)."""
        origin = (np.array(self.shape) - 1) / 2 + (self.source_offset, 0, 0)
        return -origin * self.voxel


@dataclass(frozen=True, eq=False)
class Volume:
    """Values indexed (energy, z, y, x), dense, lazy or factored. It slices like an array.

    `voxel_mm` is None when lengths are uncalibrated. `source_offset` and `binning` are as in `Placement`. A result
    gives each of its volumes the `marks` that bear on it.
    """

    data: Array
    channels: Channels
    voxel_mm: float | None
    unit: str
    source_offset: float = 0.0
    binning: int = 1
    marks: tuple[Mark, ...] = ()

    @property
    def placement(self) -> Placement:
        return Placement(self.shape[1:], self.voxel_mm, self.source_offset, self.binning)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def __getitem__(self, key: Any) -> np.ndarray:
        return self.data[key]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype, copy=copy)

    def require_unit(self, unit: str, what: str) -> None:
        if self.unit != unit:
            raise InputError(f"{what} need values in {unit}, and these are {self.unit}. Give the factor or pixel size.")

    def rescaled(self, factor: float = 1.0, offset: float = 0.0, unit: str | None = None) -> "Volume":
        """factor * values + offset, without a copy."""

        def read(box: Box) -> np.ndarray:
            return self.data[box].astype(np.float32, copy=False) * np.float32(factor) + np.float32(offset)

        return replace(self, data=LazyArray(self.shape, read), unit=unit or self.unit)

    def mapped(self, data: Array, names: tuple[str, ...], unit: str) -> "Volume":
        """A volume on the same grid whose channels are named maps."""
        return replace(self, data=data, channels=Channels(names), unit=unit, marks=())

    def by_channel(self) -> dict[str, "Volume"]:
        """Each channel as a map of its own, by its label."""
        return {
            name: self.mapped(channel_range(self.data, slice(index, index + 1)), (name,), self.unit)
            for index, name in enumerate(self.channels.labels)
        }

    def statistics(self, box: Box, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's mean and standard deviation over the voxels under `mask`, which fills the (z, y, x) `box`."""
        count = int(mask.sum())
        if not count:
            return np.full(len(self.data), np.nan), np.full(len(self.data), np.nan)
        if isinstance(self.data, FactoredArray):
            spectra, amounts = self.data.voxels(box, mask)
            covariance = np.atleast_2d(np.cov(amounts, bias=True))
            variance = np.einsum("er,rs,es->e", spectra, covariance, spectra)
            return spectra @ amounts.mean(axis=1, dtype=float), np.sqrt(np.maximum(variance, 0))
        sums, squares, origin = np.zeros(len(self.data)), np.zeros(len(self.data)), None
        for z in np.flatnonzero(mask.any(axis=(1, 2))):
            values = self.data[:, box[0].start + z, box[1], box[2]][:, mask[z]].astype(np.float32, copy=False)
            # Sums about a nearby value keep float32's digits for the spread.
            origin = values[:, :1].copy() if origin is None else origin
            values -= origin
            sums += values.sum(axis=1, dtype=float)
            squares += np.einsum("ev,ev->e", values, values, dtype=float)
        assert origin is not None
        return origin[:, 0] + sums / count, np.sqrt(np.maximum(squares / count - (sums / count) ** 2, 0))

    def contrast_limits(self, channel: int | None = None) -> tuple[float, float]:
        """A display range for one channel, by default the middle one, in which the bulk of the sample is grey."""
        channel = len(self.data) // 2 if channel is None else channel
        slices = np.unique(np.linspace(0, self.shape[1] - 1, 7)[1:-1].round().astype(int))
        stride = 1 + self.shape[-1] // 256
        sample = np.array([self.data[channel, z, ::stride, ::stride] for z in slices], float)
        sample = sample[np.isfinite(sample)]
        if not sample.size or not np.ptp(sample):
            level = float(sample.max(initial=0))
            return level, level + 1
        black, dark, brightest = np.percentile(sample, [0.5, 5, 99.9])
        if brightest > dark:
            black = max(black, dark - BLACK_BELOW_MOST * (brightest - dark))
        bulk = np.median(sample[sample >= sample.mean()])
        white = min(brightest, black + WHITE_OVER_BULK * (bulk - black))
        return float(black), float(white if white > black else sample.max())
