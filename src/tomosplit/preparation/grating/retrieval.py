"""Transmission, differential phase and visibility ratio from stepping curves."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

from ...data import LazyArray, Scan, Stepping
from ...data.arrays import Box, widen
from ...data.grating import TrueSteps
from ...errors import InputError
from ..gaps import fill_gaps
from ..intensity import dark_level
from .signals import phasor

# Pixels whose reference shows less than this share of the median visibility are masked. Their phase is five times as
# noisy as the others'.
LEAST_VISIBILITY = 0.2
# A reference with less visibility than this holds no fringe, only rounding.
NO_FRINGES = 1e-4
# A real grating's higher harmonics leave up to this share of the wave's power in a curve's residual.
HARMONICS = 0.1
# A reference whose fitted steps lie more than this many periods from the stated ones was stepped in another way.
FARTHEST_STEP = 0.25
# A frame is taken for photon counts, whose variance is their mean, if it exceeds this. Below, it was normalised.
LEAST_COUNTS = 10
Points = tuple[np.ndarray, np.ndarray]


class Curves(NamedTuple):
    """Fits of a (1 + V cos(2 pi position + phi)): the `mean` a, and the complex `wave` a V exp(i phi)."""

    mean: np.ndarray
    wave: np.ndarray


@dataclass(frozen=True, eq=False)
class SteppedScan:
    """A scan with the true steps of its views and of its references, where they are not the stated ones."""

    scan: Scan
    views: TrueSteps | None = None
    references: TrueSteps | None = None


def fit(counts: np.ndarray, steps: TrueSteps) -> Curves:
    """Least squares along the first axis of (step, series, row, column) counts."""
    by_series = counts.reshape(*counts.shape[:2], -1).swapaxes(0, 1)
    mean, real, imaginary = (steps.solver @ by_series).swapaxes(0, 1).reshape(3, *counts.shape[1:])
    return Curves(mean, real + np.complex64(1j) * imaginary)


def residuals(counts: np.ndarray, steps: TrueSteps) -> np.ndarray:
    """(step, series, row, column) counts less their fitted curves."""
    mean, wave = fit(counts, steps)
    return counts - np.einsum("ski,isrc->ksrc", steps.design.astype(np.float32), [mean, wave.real, wave.imag])


def check_fringes(visibility: np.ndarray) -> None:
    if not visibility.size or np.median(visibility) < NO_FRINGES:
        raise InputError("The reference shows no fringes. Check that its first axis holds the phase steps.")


class Retrieval:
    """Reads a stepping scan as three contrasts, in that order along the first axis of `signals`.

    A `patch` above 1 fits one curve to that many pixels a side (patchwise phase retrieval).
    """

    def __init__(self, stepped: SteppedScan, patch: int = 1):
        scan = stepped.scan
        assert scan.stepping is not None and scan.flat is not None
        self.scan, self.patch, self.dark = scan, patch, dark_level(scan)
        self.stated = scan.stepping.positions
        self.view_steps = stepped.views or TrueSteps.nominal(self.stated, len(scan.geometry))
        self.reference_steps = stepped.references or TrueSteps.nominal(self.stated, scan.flat.shape[1])
        places = np.zeros(scan.flat.shape[1]) if scan.flat_views is None else scan.flat_views
        self.places, block_of = np.unique(places, return_inverse=True)
        blocks = [self._mean_reference(np.flatnonzero(block_of == block)) for block in range(len(self.places))]
        self.references = Curves(*(np.stack(parts) for parts in zip(*blocks)))
        self.mean, amplitude = self.references.mean.mean(axis=0), np.abs(self.references.wave).mean(axis=0)
        self.visibility = np.divide(amplitude, self.mean, out=np.zeros_like(amplitude), where=self.mean > 0)
        check_fringes(self.visibility[self.mean > 0])
        self._check_steps(self._reference_counts(0), amplitude)
        self.masked = ~(self.visibility > LEAST_VISIBILITY * np.median(self.visibility[self.mean > 0]))
        self.signals = LazyArray((3, *scan.data.shape[1:]), self._read)

    def _reference_counts(self, series: int) -> np.ndarray:
        assert self.scan.flat is not None
        return np.nan_to_num(self.scan.flat[:, series : series + 1].astype(np.float32) - self.dark[:, None])

    def _mean_reference(self, block: np.ndarray) -> Curves:
        """(row, column): the mean of some series. Their fringes are lined up first, or a drift would blur them."""
        mean, wave, turns = np.zeros((), np.float32), np.zeros((), np.complex64), []
        for series in block:
            own = fit(self._reference_counts(series), self.reference_steps[series : series + 1])
            turns.append(np.angle(np.sum(own.wave[0] * wave.conj())))
            mean, wave = mean + own.mean[0], wave + own.wave[0] * phasor(-turns[-1])
        return Curves(mean / len(block), wave * phasor(np.unwrap(turns).mean(dtype=np.float32)) / len(block))

    def _check_steps(self, first: np.ndarray, amplitude: np.ndarray) -> None:
        """Refuse a reference that the stated steps do not describe, which would give wrong values without a sign."""
        spare = len(self.stated) - 3
        misfit = np.median(np.sum(residuals(first, self.reference_steps[:1]) ** 2, axis=0)) / max(spare, 1)
        photon_noise = np.median(self.mean) if self.mean.max() > LEAST_COUNTS else 0
        astray = np.abs(self.reference_steps.positions - self.stated).max() > FARTHEST_STEP
        if astray or (spare and misfit > HARMONICS * np.median(amplitude**2) + 3 * photon_noise):
            raise InputError(
                f"The reference's {len(self.stated)} steps do not follow a sine at the stated positions. "
                "Give the number of periods, whether the end point is included, or the step positions."
            )

    def reference_at(self, views: slice, rows: slice) -> Curves:
        """The reference for some views. Mean, amplitude and phase are interpolated between those taken."""
        mean, wave = self.references.mean[:, rows], self.references.wave[:, rows]
        if len(mean) == 1:
            return Curves(mean, wave)
        at = np.interp(np.arange(views.start, views.stop), self.places, np.arange(len(mean)))
        before = np.minimum(at.astype(int), len(mean) - 2)
        share = (at - before).astype(np.float32)[:, None, None]
        # Pixels turn about the whole fringe's turn, so that near half a period they all go the same way round.
        beat, common = wave[1:] * wave[:-1].conj(), self._turns[:, None, None]
        turns = common + np.angle(beat * phasor(-common))
        phase = np.angle(wave)[before] + share * turns[before]
        mean, amplitude = ((1 - share) * values[before] + share * values[before + 1] for values in (mean, np.abs(wave)))
        return Curves(mean, amplitude * phasor(phase))

    @cached_property
    def _turns(self) -> np.ndarray:
        """The radians by which the fringe moved from each block of references to the next."""
        wave = self.references.wave
        return np.angle(np.sum(wave[1:] * wave[:-1].conj(), axis=(1, 2)))

    def counts(self, views: slice, rows: slice) -> np.ndarray:
        """(step, view, row, column), less the dark level."""
        return self.scan.data[:, views, rows].astype(np.float32) - self.dark[:, None, rows]

    def curves_at(self, view: int, row: int, column: int) -> list[tuple[Points, Points]]:
        """For the reference and for a view: a pixel's true positions and its counts at equal flux, and their fit."""
        assert self.scan.flat is not None
        fine, curves = np.linspace(self.stated.min(), max(self.stated.max(), self.stated.min() + 1), 100), []
        for frames, steps, series in (
            (self.scan.flat, self.reference_steps, 0),
            (self.scan.data, self.view_steps, view),
        ):
            counts = frames[:, series, row, column] - self.dark[:, row, column]
            fitted = Stepping(fine).design @ steps.solver[series] @ counts
            curves.append(((steps.positions[series], counts / steps.flux[series]), (fine, fitted)))
        return curves

    def misfits(self, row: int) -> list[np.ndarray]:
        """(view, column), for the stated and for the fitted steps: the curves' rms residual over their amplitude.

        Three steps leave no residual, and give the visibility ratio in its place.
        """
        counts, visibility = self.counts(slice(None), slice(row, row + 1)), self.visibility[row]
        amplitude = np.maximum(counts.mean(axis=0) * visibility, np.float32(1e-20))
        found = []
        for steps in (TrueSteps.nominal(self.stated, counts.shape[1]), self.view_steps):
            shown = residuals(counts, steps).std(axis=0) if len(counts) > 3 else np.abs(fit(counts, steps).wave)
            found.append(np.where(self.masked[row], 0, shown / amplitude)[:, 0])
        return found

    def _read(self, box: Box) -> np.ndarray:
        rows, inner = widen(box[2], self.patch // 2, self.scan.geometry.rows)
        sample = fit(self.counts(box[1], rows), self.view_steps[box[1]])
        reference = self.reference_at(box[1], rows)
        blind = ~(reference.mean > 0) | ~np.isfinite(sample.mean)
        masked = blind | self.masked[rows]
        # Products with the reference line up the pixels' fringes, and weight each by its visibility.
        beat, power = sample.wave * reference.wave.conj(), np.abs(reference.wave) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            transmission = self._patch_mean(sample.mean, blind) / self._patch_mean(reference.mean, blind)
            fringe = self._patch_mean(beat, masked) / self._patch_mean(power, masked) / transmission
        fill_gaps(transmission, blind | ~np.isfinite(transmission), 1.0)
        # The complex fringe is filled, since the mean of two phases may be half a turn from both.
        fill_gaps(fringe, masked | ~np.isfinite(fringe), 1.0)
        signals = np.stack([transmission, np.angle(fringe), np.abs(fringe)], dtype=np.float32)
        return signals[box[0], :, inner, box[3]]

    def _patch_mean(self, values: np.ndarray, missing: np.ndarray) -> np.ndarray:
        if self.patch == 1:
            return values
        return uniform_filter(np.where(missing, 0, values), self.patch, axes=(1, 2), mode="nearest")
