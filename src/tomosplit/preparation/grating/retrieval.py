"""Transmission, differential phase and visibility ratio from stepping curves."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

from ...data import LazyArray, Scan, Stepping
from ...data.arrays import Box, widen
from ...errors import InputError
from ..gaps import fill_gaps
from ..intensity import dark_level

# Pixels whose reference shows less than this share of the median visibility are masked.
LEAST_VISIBILITY = 0.2
Points = tuple[np.ndarray, np.ndarray]


class Curves(NamedTuple):
    """Fits of a (1 + V cos(2 pi position + phi)): the `mean` a, and the complex `wave` a V exp(i phi)."""

    mean: np.ndarray
    wave: np.ndarray


class Retrieval:
    """Reads a stepping scan as three contrasts, in that order along the first axis of `signals`.

    A `patch` above 1 fits one curve to that many pixels a side (patchwise phase retrieval).
    """

    def __init__(self, scan: Scan, patch: int = 1):
        assert scan.stepping is not None and scan.flat is not None
        self.scan, self.patch, self.dark = scan, patch, dark_level(scan)
        self.solver = np.linalg.pinv(scan.stepping.design).astype(np.float32)
        references = self.fit(np.nan_to_num(scan.flat[:].astype(np.float32) - self.dark[:, None]))
        # Repeated references may have drifted, so their amplitudes are averaged apart from their phases.
        self.mean, amplitude = references.mean.mean(axis=0), np.abs(references.wave).mean(axis=0)
        self.visibility = np.divide(amplitude, self.mean, out=np.zeros_like(amplitude), where=self.mean > 0)
        self._check_fringes(scan.flat[:, 0].astype(np.float32) - self.dark, references)
        self.masked = ~(self.visibility > LEAST_VISIBILITY * np.median(self.visibility[self.mean > 0]))
        self.references = references
        if scan.flat_views is None:
            direction = np.exp(1j * np.angle(references.wave.sum(axis=0)))
            self.references = Curves(self.mean[None], (amplitude * direction).astype(np.complex64)[None])
        self.signals = LazyArray((3, *scan.data.shape[1:]), self._read)

    def fit(self, steps: np.ndarray) -> Curves:
        """Least squares along the first axis, which for equal steps is the Fourier transform."""
        mean, real, imaginary = np.tensordot(self.solver, steps, 1)
        return Curves(mean, real + np.complex64(1j) * imaginary)

    def _check_fringes(self, steps: np.ndarray, references: Curves) -> None:
        """Refuse a reference that the stated steps do not describe, which would give wrong values without a sign."""
        assert self.scan.stepping is not None
        if not (self.mean > 0).any() or np.median(self.visibility[self.mean > 0]) < 1e-4:
            raise InputError("The reference shows no fringes. Check that its first axis holds the phase steps.")
        wave = references.wave[0]
        fitted = np.tensordot(self.scan.stepping.design, [references.mean[0], wave.real, wave.imag], 1)
        spare = len(steps) - 3
        misfit = np.nanmedian(np.sum((steps - fitted) ** 2, axis=0)) / max(spare, 1)
        # Photon noise, and the higher harmonics of a real grating, leave a misfit too.
        if spare and misfit > 0.1 * np.median(np.abs(wave) ** 2) + 3 * np.median(self.mean) * (self.mean.max() > 10):
            raise InputError(
                f"The reference's {len(steps)} steps do not follow a sine at the stated positions. "
                "Give the number of periods, whether the end point is included, or the step positions."
            )

    def reference_at(self, views: slice, rows: slice) -> Curves:
        """The reference for some views. Mean, amplitude and phase are interpolated between those taken."""
        mean, wave = self.references.mean[:, rows], self.references.wave[:, rows]
        if self.scan.flat_views is None or len(mean) == 1:
            return Curves(mean, wave)
        order = np.argsort(self.scan.flat_views, kind="stable")
        at = np.interp(np.arange(views.start, views.stop), self.scan.flat_views[order], np.arange(len(order)))
        index = np.minimum(at.astype(int), len(order) - 2)
        before, after, share = order[index], order[index + 1], (at - index).astype(np.float32)[:, None, None]
        turn = np.angle(wave[before]) + share * np.angle(wave[after] * wave[before].conj())
        amplitude = (1 - share) * np.abs(wave[before]) + share * np.abs(wave[after])
        return Curves((1 - share) * mean[before] + share * mean[after], amplitude * np.exp(1j * turn))

    def curves_at(self, row: int, column: int) -> list[tuple[Points, Points]]:
        """For the reference and for the first view: a pixel's positions and counts, as measured and as fitted."""
        assert self.scan.stepping is not None and self.scan.flat is not None
        positions, curves = self.scan.stepping.positions, []
        fine = np.linspace(positions.min(), max(positions.max(), positions.min() + 1), 100)
        for frames in (self.scan.flat, self.scan.data):
            counts = frames[:, 0, row, column] - self.dark[:, row, column]
            curves.append(((positions, counts), (fine, Stepping(fine).design @ self.solver @ counts)))
        return curves

    def _read(self, box: Box) -> np.ndarray:
        rows, inner = widen(box[2], self.patch // 2, self.scan.geometry.rows)
        sample = self.fit(self.scan.data[:, box[1], rows].astype(np.float32) - self.dark[:, None, rows])
        reference = self.reference_at(box[1], rows)
        blind = ~(reference.mean > 0) | ~np.isfinite(sample.mean)
        masked = blind | self.masked[rows]
        # Products with the reference line up the pixels' fringes, and weight each by its visibility.
        beat, power = sample.wave * reference.wave.conj(), np.abs(reference.wave) ** 2
        terms = [sample.mean, reference.mean, beat, power]
        if self.patch > 1:
            terms = [
                self._patch_mean(np.where(gone, 0, term)) for term, gone in zip(terms, (blind, blind, masked, masked))
            ]
        with np.errstate(divide="ignore", invalid="ignore"):
            transmission = terms[0] / terms[1]
            every = [transmission, np.angle(terms[2]), np.abs(terms[2]) / terms[3] / transmission]
            signals = [values.astype(np.float32) for values in every[box[0].start : box[0].stop]]
        for index, values in zip(range(3)[box[0]], signals):
            fill_gaps(values, (masked if index else blind) | ~np.isfinite(values), float(index != 1))
        return np.stack(signals)[:, :, inner, box[3]]

    def _patch_mean(self, values: np.ndarray) -> np.ndarray:
        return uniform_filter(values, self.patch, axes=(1, 2), mode="nearest")
