"""Runs of lost rays along the rows, and what the good pixels on their flanks measured."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..signals import Band, Noise
from .finding import Verdicts

# Sums over nearby runs are taken in cells of these (views, rows, columns).
CELL = (4, 1, 2)
# The window of cells in which runs are taken for the same edge.
SAME_EDGE = (1, 5, 1)
# A visibility ratio that stands for none at all.
NO_VISIBILITY = 0.05
# A round rim within the first pixel gives that pixel under this share of the line integral three columns farther in.
GRAZING = 0.45


class Jumps(NamedTuple):
    """The changes of the phase and of the attenuation's gradient across each run, and the variances of their noise."""

    phase: np.ndarray
    gradient: np.ndarray
    phase_variance: np.ndarray
    gradient_variance: np.ndarray

    def mismatch(self, ratio: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The radians of each jump that this ratio leaves unexplained, and the variance that noise gives them."""
        return self.phase - ratio * self.gradient, self.phase_variance + ratio**2 * self.gradient_variance


class Flanks(NamedTuple):
    """(side, run) values between the two pixels before each run, and the two after it, if both were `measured`."""

    phase: np.ndarray
    gradient: np.ndarray
    phase_variance: np.ndarray
    gradient_variance: np.ndarray
    measured: np.ndarray

    def jumps(self) -> Jumps:
        """They are zero for a run that lacks a flank."""
        both = self.measured.all(axis=0)
        phase, gradient = (both * (values[1] - values[0]) for values in (self.phase, self.gradient))
        return Jumps(phase, gradient, both * self.phase_variance.sum(axis=0), both * self.gradient_variance.sum(axis=0))


@dataclass(frozen=True, eq=False)
class Runs:
    """Each run's view and row in a band, its first column, and the one after its last."""

    band: Band
    verdicts: Verdicts
    noise: Noise
    view: np.ndarray
    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def of(cls, band: Band, verdicts: Verdicts, noise: Noise) -> "Runs":
        view, row, column = np.nonzero(np.diff(verdicts.lost, prepend=False, append=False))
        return cls(band, verdicts, noise, view[::2], row[::2], column[::2], column[1::2])

    def __len__(self) -> int:
        return len(self.view)

    @cached_property
    def rays(self) -> tuple[np.ndarray, ...]:
        """The view, row and column of each lost ray."""
        return np.nonzero(self.verdicts.lost)

    @cached_property
    def of_rays(self) -> np.ndarray:
        """The run that each lost ray belongs to."""
        return np.repeat(np.arange(len(self)), self.stop - self.start)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Each run's sum of the values of its rays."""
        return np.bincount(self.of_rays, values, len(self))

    def beside(self, values: np.ndarray, distance: int, in_air: float | None = None) -> np.ndarray:
        """(side, run): the values that many columns before and after each run.

        Beyond the detector they are `in_air` where the sample ends within view, and else those at the edge.
        """
        found = values[self.view, self.row, np.clip(self._columns(distance), 0, values.shape[2] - 1)]
        return found if in_air is None else np.where(self._is_beyond(distance) & self._ends_in_air, in_air, found)

    def phase_beside(self, distance: int) -> np.ndarray:
        return self.beside(self.verdicts.phase, distance, 0.0)

    def attenuation_beside(self, distance: int) -> np.ndarray:
        return self.beside(self.band.attenuation, distance, 0.0)

    def is_good(self, distance: int) -> np.ndarray:
        return np.where(self._is_beyond(distance), self._ends_in_air, ~self.beside(self.verdicts.lost, distance))

    def _is_beyond(self, distance: int) -> np.ndarray:
        columns = self._columns(distance)
        return (columns < 0) | (columns >= self.band.phase.shape[2])

    @cached_property
    def _ends_in_air(self) -> np.ndarray:
        """(side, run): whether the detector's edge on that side sees far less of the sample than the other flank."""
        at_edges = self.band.attenuation[self.view, self.row, [[0], [-1]]]
        return np.abs(at_edges) < GRAZING * np.abs(self.beside(self.band.attenuation, 1)[::-1])

    def flanks(self, distance: int = 1) -> Flanks:
        """The difference of two pixels' line integrals matches their mean phase, less a twelfth of its curvature."""
        band, pair = self.band, (distance, distance + 1)
        near, far, farther = (self.phase_beside(distance + step).astype(float) for step in range(3))
        curvature = (near - 2 * far + farther) * self.is_good(distance + 2)
        line_integrals = np.array([self.attenuation_beside(own) for own in pair], float)
        dimness, visibility = (
            np.array([self.beside(v, own, 1.0) for own in pair]) for v in (band.dimness, band.visibility)
        )
        return Flanks(
            (near + far) / 2 - curvature / 12,
            (line_integrals[1] - line_integrals[0]) * [[-1], [1]],
            self.noise.phase * np.sum(dimness / np.maximum(visibility, NO_VISIBILITY) ** 2, axis=0) / 4,
            self.noise.attenuation * np.exp(line_integrals.clip(max=20)).sum(axis=0),
            self.is_good(distance) & self.is_good(distance + 1),
        )

    @cached_property
    def steady_flanks(self) -> Flanks:
        """Means over the same edge in the next rows and views, with so much less noise."""
        own = self.flanks()
        count, *sums = self.pooled(
            np.vstack([own.measured, *(own.measured * values for values in own[:4])]), SAME_EDGE
        ).reshape(5, 2, -1)
        count = np.maximum(count, 1)
        return Flanks(
            sums[0] / count, sums[1] / count, np.abs(sums[2]) / count**2, np.abs(sums[3]) / count**2, own.measured
        )

    def pooled(self, values: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
        """For each run, the sums of (quantity, run) values over the runs within a window of cells."""
        places = self.view, self.row, (self.start + self.stop - 1) // 2
        cells = tuple(-(-length // size) for length, size in zip(self.band.phase.shape, CELL))
        index = np.ravel_multi_index([place // size for place, size in zip(places, CELL)], cells)
        sums = []
        for quantity in values:
            totals = np.bincount(index, quantity, int(np.prod(cells))).reshape(cells)
            sums.append(ndimage.uniform_filter(totals, window, mode="constant").ravel()[index])
        return np.array(sums) * np.prod(window)

    def _columns(self, distance: int) -> np.ndarray:
        return np.stack([self.start - distance, self.stop - 1 + distance])
