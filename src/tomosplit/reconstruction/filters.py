"""The filters along detector columns, as impulse responses."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..data import Geometry
from ..recipe import Filter

# Enough frequencies that the kernel's periodic copies change a reconstruction by under 1e-6.
FREQUENCIES = 2**17

WINDOWS: dict[Filter, Callable[[np.ndarray], np.ndarray]] = {
    "ram-lak": np.ones_like,
    "shepp-logan": lambda f: np.sinc(f / 2),
    "cosine": lambda f: np.cos(np.pi * f / 2),
    "hann": lambda f: np.cos(np.pi * f / 2) ** 2,
}


@lru_cache(maxsize=8)
def kernel(name: Filter, cutoff: float, zoom: float, differential: bool, oversampling: int) -> np.ndarray:
    """The impulse response at steps of 1 / `oversampling` column, with negative steps at the end.

    The response is |q|, or sgn(q) / (2 pi i) for differential data, times the window. Voxels wider than a column add
    the box that brings a column's width up to theirs.
    """
    q = np.fft.rfftfreq(FREQUENCIES)
    response = np.sign(q) / (2j * np.pi) if differential else q.astype(complex)
    relative = 2 * q / cutoff
    response *= np.where(relative <= 1, WINDOWS[name](relative), 0)
    if zoom > 1:
        response *= np.sinc(q * zoom) / np.sinc(q)
    if oversampling > 1:
        response[-1] /= 2
    return np.fft.irfft(response, FREQUENCIES * oversampling) * oversampling


@lru_cache(maxsize=4)
def tails(
    name: Filter, cutoff: float, zoom: float, differential: bool, oversampling: int, samples: range, geometry: Geometry
) -> np.ndarray | None:
    """(sample, 2): the filter's response to what continues the first and the last column, if anything does."""
    taps, responses = kernel(name, cutoff, zoom, differential, oversampling), []
    for edge, side in ((0, -1), (geometry.columns - 1, 1)):
        beyond = continuation(geometry, side, differential)
        columns = edge + side * np.arange(1, len(beyond) + 1)
        responses.append(taps[np.array(samples)[:, None] - oversampling * columns] @ beyond)
    return np.stack(responses, axis=1) if np.any(responses) else None


def continuation(geometry: Geometry, side: int, differential: bool) -> np.ndarray:
    """The columns beyond the first (`side` -1) or the last (+1), as multiples of its value: a disc's chords."""
    overhang, edge = geometry.overhang[side > 0], (geometry.columns - 1) * (side > 0)
    # The opposite views have seen what lies beyond an offset detector's near edge.
    if overhang < 1 or (geometry.offset_detector and side * (geometry.axis_offset or 0) > 0):
        return np.zeros(0)
    inner = abs(edge - geometry.axis_column)

    def chords(steps: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(1 - steps * (steps + 2 * inner) / (overhang * (overhang + 2 * inner)), 0))

    if not differential:
        return chords(np.arange(1, int(overhang) + 1))
    slopes = np.diff(chords(np.arange(-0.5, overhang + 1)))
    return slopes[1:] / slopes[0]


@lru_cache(maxsize=4)
def footprint(zoom: float, differential: bool, voxel_means: bool, oversampling: int) -> np.ndarray:
    """Taps, like `kernel`'s, that smooth away the voxel grid, whose harmonics start at one cycle per voxel."""
    q = np.fft.rfftfreq(FREQUENCIES, 1 / oversampling)
    # The cut starts below the voxels' Nyquist frequency and ends well before their first harmonic.
    low_pass = np.cos(np.pi / 2 * np.clip((q * zoom - 0.4) / 0.35, 0, 1)) ** 2
    # A value that is a mean over its voxel is blurred already, so only what a pixel is wider by is left to add.
    pixel, voxel, spreading = (
        np.sinc(q),
        np.sinc(np.minimum(q * zoom, 0.75) * voxel_means),
        np.sinc(q / oversampling) ** 2,
    )
    response = low_pass * pixel / voxel / spreading
    # The projector applies the adjoint, in which a derivative has the opposite sign.
    return np.fft.irfft(response * (-2j * np.pi * q if differential else 1)) * oversampling
