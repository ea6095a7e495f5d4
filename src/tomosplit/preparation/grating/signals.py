"""The retrieved signals of a grating scan, on which its corrections act."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data import Array, Geometry, blocks
from ..noise import sample_rows, view_noise
from .robust import spread

# What holds for a whole scan is fitted on this many bands of this many rows.
BANDS, BAND_ROWS = 4, 4
Views = np.ndarray | slice | None


class Fate(IntEnum):
    """What became of a ray's phase. It is lost where it varies by radians within a pixel, or the fringe has faded."""

    MEASURED = 0
    UNWRAPPED = 1
    LOST_AT_EDGE = 2
    FADED = 3


class Band(NamedTuple):
    """(view, row, column) signals, with the views in order of angle. What the scan lacks is as without a sample.

    The fringe's noise has a variance in proportion to `dimness`.
    """

    attenuation: np.ndarray
    phase: np.ndarray
    visibility: np.ndarray
    dimness: np.ndarray

    @property
    def fringe(self) -> np.ndarray:
        """The sample's wave over the reference's: the visibility ratio times exp(i phase)."""
        return self.visibility * phasor(self.phase)


class Noise(NamedTuple):
    """The variances of the line integral and of the phase, for a typical pixel in the free beam."""

    attenuation: float
    phase: float


@dataclass(frozen=True, eq=False)
class Signals:
    """Line integrals of the attenuation, differential phase and visibility ratio, each (channel, view, row, column).

    `reference_precision` is (row, column), in proportion to counts times visibility squared without the sample.
    `fates` holds a `Fate` for each ray, and `drift` each view's phase offset, once those corrections have acted.
    """

    geometry: Geometry
    attenuation: Array | None
    phase: Array | None
    visibility: Array | None
    reference_precision: np.ndarray
    fates: Array | None = None
    drift: np.ndarray | None = None

    def read(self, signal: Array, rows: slice, views: Views = None) -> np.ndarray:
        """(view, row, column) of the first channel: these views, or else all in order of angle."""
        if views is None:
            return signal[0, :, rows][self.geometry.angle_order]
        # A lazy array reads all that lies between the views, which an interlaced scan takes far apart.
        if isinstance(views, slice) or np.ptp(views) < 2 * len(views):
            return signal[0, views, rows]
        return np.stack([signal[0, view, rows] for view in views])

    def band(self, rows: slice, views: Views = None) -> Band:
        count = np.arange(len(self.geometry))[slice(None) if views is None else views].size
        shape = (count, *self.reference_precision[rows].shape)
        attenuation, phase, visibility = (
            np.full(shape, blank, np.float32) if signal is None else self.read(signal, rows, views)
            for signal, blank in ((self.attenuation, 0), (self.phase, 0), (self.visibility, 1))
        )
        precision = self.reference_precision[rows] / np.median(self.reference_precision[self.reference_precision > 0])
        # The bounds keep rays without photons finite.
        dimness = np.exp(attenuation.clip(-20, 20)) / np.maximum(precision, 1e-3, dtype=np.float32)
        return Band(attenuation, phase, visibility, dimness)

    @cached_property
    def sample(self) -> list[Band]:
        return [self.band(rows) for rows in sample_bands(self.geometry.rows)]

    @cached_property
    def noise(self) -> Noise:
        """From differences between neighbouring views, in a few rows."""
        bands = [self.band(slice(row, row + 1)) for row in sample_rows(self.geometry.rows, BANDS)]
        band = Band(*(np.concatenate(parts, axis=1) for parts in zip(*bands)))
        in_order = self.geometry[self.geometry.angle_order]
        attenuation, fringe = (view_noise(values[None], in_order, 2)[0] for values in (band.attenuation, band.fringe))
        middle = slice(1, 1 + len(fringe))
        along_the_circle = (fringe * phasor(-band.phase[middle])).imag
        return Noise(
            spread(attenuation * np.exp(-band.attenuation[middle].clip(-20, 20) / 2)) ** 2,
            spread(along_the_circle / np.sqrt(band.dimness[middle])) ** 2,
        )


def sample_bands(rows: int) -> list[slice]:
    """A few ranges of rows, spread over the detector."""
    if rows <= BANDS * BAND_ROWS:
        return blocks(rows, BAND_ROWS)
    return [slice(middle - BAND_ROWS // 2, middle + BAND_ROWS // 2) for middle in sample_rows(rows, BANDS)]


def either_side(steps: np.ndarray) -> np.ndarray:
    """The pixels on both sides of each marked step along the columns."""
    padded = np.pad(steps, [(0, 0), (0, 0), (1, 1)])
    return padded[..., 1:] | padded[..., :-1]


def wrap(phase: np.ndarray) -> np.ndarray:
    """Into -pi to pi."""
    return phase - np.float32(2 * np.pi) * np.round(phase / np.float32(2 * np.pi))


def phasor(phase: np.ndarray) -> np.ndarray:
    """exp(i phase), which NumPy computes several times faster from its parts."""
    return np.cos(phase) + np.complex64(1j) * np.sin(phase)
