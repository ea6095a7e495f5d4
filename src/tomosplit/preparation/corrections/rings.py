"""Find each pixel's constant error, which reconstructs as a ring.

The mean over all views is the sample's smooth profile plus those errors. How rough the sample's own share is at a
pixel shows in how much arcs of views disagree there. Only a round structure centred on the axis is the same in all
arcs too, and it gives itself away by appearing on both sides of the axis and in the next row.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from ...data import Geometry, Sinogram
from ...data.contrasts import contrast_title
from ..correction import Context, Corrected
from ..overview import SECTORS

# The third difference, which a smooth profile hardly passes, and the factor by which it raises white noise's variance.
TAPS = np.array([-1.0, 3.0, -3.0, 1.0])
GAIN = float(TAPS @ TAPS)
# The median of a squared normal deviate, widened for a variance that is itself estimated.
CHANCE = 0.55
# Standard deviations from which one pixel's roughness is a ring of its own, and from which two facing ones are a wall.
OUTLIER, FACING = 6.0, 3.5
# A round sample's profile is rough by up to this share of its slope. Larger values miss faint rings.
CURVING = 0.03
# On fewer columns than this, a centred sample's own curvature would pass for broad rings.
LEAST_COLUMNS = 128


def rings(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    """First the error that all channels share, then what each group of channels has beyond that."""
    overview, geometry = context.overview(sinogram), sinogram.geometry
    offsets = np.zeros((len(sinogram.values), 1, geometry.rows, geometry.columns), np.float32)
    if (shared := ring_offsets(overview.line_integrals(overview.pooled()), geometry, context.forced)) is not None:
        offsets += shared
    for group, sectors, share in zip(overview.groups, overview.sectors, overview.shares):
        if 0 < share < 0.999:
            rest = overview.line_integrals(sectors, share / SECTORS) - offsets[group.start]
            offsets[group] += 0 if (own := ring_offsets(rest, geometry)) is None else own
    offsets[sinogram.channel_weights() == 0] = 0
    if not offsets.any():
        return None
    return Corrected(sinogram.minus(offsets), f"Rings were removed from {contrast_title(sinogram.contrast)}.")


def ring_offsets(sectors: np.ndarray, geometry: Geometry, forced: bool = False) -> np.ndarray | None:
    """(row, column) errors from (sector, row, column) line integrals, or None where they are within the noise."""
    offsets = _at_one_scale(sectors, geometry, forced)
    # Where there are rings, a wide detector is searched for broader ones too.
    for width in (width for width in (2, 4) if offsets is not None and geometry.columns >= LEAST_COLUMNS * width):
        count = geometry.columns // width
        binned = (sectors - offsets)[..., : count * width].reshape(*sectors.shape[:2], count, width).mean(axis=3)
        axis_offset = np.clip((geometry.axis_column + 0.5) / width - count / 2, 1 - count / 2, count / 2 - 1)
        if (broad := _at_one_scale(binned, replace(geometry, columns=count, axis_offset=axis_offset))) is not None:
            spread = ndimage.zoom(broad, (1, width), order=3, mode="nearest", grid_mode=True)
            offsets = np.pad(spread, [(0, 0), (0, geometry.columns % width)], "edge") + offsets
    return offsets


def _at_one_scale(sectors: np.ndarray, geometry: Geometry, forced: bool = False) -> np.ndarray | None:
    if geometry.columns < 16 or len(sectors) < 4:
        return None
    mean, own = _roughness(sectors)
    common = max(float(np.median(mean**2 / CHANCE - own)), 0.0)
    centred = _centred(np.abs(mean) / np.sqrt(own + common), geometry)
    outliers = (mean**2 > OUTLIER**2 * (own + common)) & ~centred
    if not (forced or _is_widespread(sectors, mean, own, centred)):
        common = 0.0
        if not (outliers & (mean**2 > 4 * OUTLIER**2 * own)).any():
            return None
    terms = [(mean, np.where(centred, 0, 4 / own))]
    if geometry.rows >= 8:
        across, spread = _roughness(sectors.mT)
        # A level face is the same in all views too, and shows by running along the row.
        level = ndimage.median_filter(across, (5, 1), mode="mirror") ** 2
        terms.append((across, 4 / (spread + 16 * np.maximum(level - spread - common, 0))))
    # An outlier's size is unknown, so its variance starts large and then follows its estimate.
    suspect = ndimage.maximum_filter1d(np.pad(outliers * mean**2, [(0, 0), (1, 2)]), 4, axis=1)
    least = common / GAIN + 1e-6 * own.min()
    offsets = _solve(terms, least + suspect, np.zeros(suspect.shape))
    for _ in range(6 * bool(outliers.any())):
        offsets = _solve(terms, least + (suspect > 0) * offsets**2, offsets)
    return offsets.astype(np.float32)


def _is_widespread(sectors: np.ndarray, roughness: np.ndarray, variance: np.ndarray, centred: np.ndarray) -> bool:
    """Whether most pixels are rougher than noise and the sample explain. Few pixels can be so by chance."""
    slope = np.diff(sectors.mean(axis=0))[:, 1:-1]
    scores = (roughness**2 / (variance + (CURVING * slope) ** 2))[~centred]
    return len(scores) > 0 and bool(np.median(scores) > CHANCE * max(2, 1 + 20 / np.sqrt(len(scores))))


def _roughness(sectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean third difference along the last axis, and the variance that the sample and the noise give it."""
    rough = np.diff(sectors, 3)
    own = ndimage.uniform_filter1d(rough.var(axis=0, ddof=1, dtype=float) / len(sectors), 5)
    own = np.maximum(own, np.quantile(own, 0.3, axis=1, keepdims=True)).clip(min=0)
    return rough.mean(axis=0, dtype=float), own + 1e-10 * np.ptp(sectors) ** 2 + 1e-60


def _centred(scores: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Where the roughness, in standard deviations, belongs to something round about the axis."""
    strong = ndimage.maximum_filter1d(scores, 3)
    mirrored = np.rint(2 * geometry.axis_column - 3 - np.arange(scores.shape[1])).astype(int)
    seen = (mirrored >= 0) & (mirrored < scores.shape[1])
    opposite = strong[:, np.clip(mirrored, 0, scores.shape[1] - 1)] * seen
    both = (np.minimum(strong, opposite) > FACING) & (np.minimum(strong, opposite) > 0.1 * np.maximum(strong, opposite))
    # Where bad pixels abound, some face each other by chance.
    if len(scores) > 1 and np.sum((strong > FACING) & ~both) > 2 * both.sum():
        both &= ndimage.maximum_filter(both, footprint=[[1, 1, 1], [0, 0, 0], [1, 1, 1]], mode="mirror")
    return ndimage.maximum_filter1d(both, 3)


def _solve(terms: list[tuple[np.ndarray, np.ndarray]], variances: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Minimise sum(s ** 2 / variances) + sum(weights * (roughness - third difference of s) ** 2).

    `terms` has the roughness and weights along the rows, and perhaps transposed ones along the columns. The first
    alone is a banded system, which preconditions the whole.
    """
    shape, weights = variances.shape, terms[0][1]
    bands = np.zeros((4, *shape))
    for first, second in combinations_with_replacement(range(4), 2):
        bands[second - first, :, first : first + weights.shape[1]] += TAPS[first] * TAPS[second] * weights
    prior = 1 / variances + 1e-10 * bands[0]
    bands[0] += prior + sum(_back(weights, TAPS**2).T for _, weights in terms[1:])
    factor = linalg.cholesky_banded(bands.reshape(4, -1), lower=True, check_finite=False), True

    def total(values: list[np.ndarray]) -> np.ndarray:
        along, *across = (_back(weights * part, TAPS) for (_, weights), part in zip(terms, values))
        return (along + sum(part.T for part in across)).ravel()

    def normal(flat: np.ndarray) -> np.ndarray:
        return total([np.diff(flat.reshape(shape), 3), np.diff(flat.reshape(shape).T, 3)]) + prior.ravel() * flat

    system, inverse = (
        LinearOperator((variances.size,) * 2, function, dtype=float)
        for function in (normal, lambda flat: linalg.cho_solve_banded(factor, flat, check_finite=False))
    )
    right = total([roughness for roughness, _ in terms])
    return cg(system, right, start.ravel(), rtol=1e-3, maxiter=30, M=inverse)[0].reshape(shape)


def _back(values: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The transpose of a difference along the last axis."""
    return ndimage.convolve1d(np.pad(values, [(0, 0), (0, 3)]), taps, mode="constant", origin=-2)
