"""Find each pixel's error, constant or drifting, which reconstructs as a ring.

The mean over all views is the sample's smooth profile plus those errors. How rough the sample's own share is at a
pixel shows in how much arcs of views disagree there. Only a round structure centred on the axis is the same in all
arcs too, and it gives itself away by appearing on both sides of the axis and in the next row.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from ...data import Array, Geometry, LazyArray, Sinogram
from ...data.arrays import Box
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
# Where the other pixels are sound, an outlier must stand out by this many standard deviations to start a correction.
LONE_OUTLIER = 12.0
# Rings are widespread from this many times the roughness that chance gives. Lower values change clean scans.
WIDESPREAD = 2.0
# The fainter side of a wall has at least this share of the other's roughness, however the pixels happen to cut it.
FAINTER_SIDE = 0.1
# Over this many pixels, the two sides of a wall look alike in spite of aliasing and of a slightly wrong axis.
MIRROR_PIXELS = 1.5
# A row of eight arcs gives a noisy variance, so none is taken to be below this quantile of its row.
LEAST_VARIANCE_QUANTILE = 0.3
# How far the fit trusts the roughness beyond its variance. Larger values remove broader rings, and more of the sample.
ROUGHNESS_WEIGHT = 4.0
# Roughness that runs along a row counts this many times as the sample's. Smaller values blur level faces.
LEVEL_FACE = 16.0
# Rounds in which the outliers' variances follow their estimates.
REWEIGHTINGS = 6


def rings(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    """First the error that all channels share, then what each group of channels has beyond that, then drift."""
    overview, geometry = context.overview(sinogram), sinogram.geometry
    offsets = np.zeros((len(sinogram.values), 1, geometry.rows, geometry.columns), np.float32)
    pooled = overview.line_integrals(overview.pooled())
    if (shared := ring_offsets(pooled, geometry, context.forced)) is not None:
        offsets += shared
    for group, sectors, share in zip(overview.groups, overview.sectors, overview.shares):
        if 0 < share < 0.999:
            rest = overview.line_integrals(sectors, share / SECTORS) - offsets[group.start]
            offsets[group] += 0 if (own := ring_offsets(rest, geometry)) is None else own
    offsets[sinogram.channel_weights() == 0] = 0
    if not offsets.any():
        return None
    steady, note = sinogram.minus(offsets), f"Rings were removed from {contrast_title(sinogram.contrast)}."
    if (drift := _drift(pooled, geometry)) is None:
        return Corrected(steady, note)
    sentence = "Rings were suppressed by subtracting from each pixel a fitted offset that changed linearly with angle."
    return Corrected(_less_drift(steady, drift), note, sentence=sentence)


def _progress(count: int) -> np.ndarray:
    """How far through the scan each of `count` equal arcs lies, from -1 to 1."""
    return (2 * np.arange(count, dtype=np.float32) + 1) / count - 1


def _drift(sectors: np.ndarray, geometry: Geometry) -> np.ndarray | None:
    """(row, column): by how much each error grows from the middle of the scan to its end, if most pixels drift.

    Each pixel's slope over the arcs is smooth but for that growth, just as its mean is but for the constant error.
    """
    if len(sectors) < SECTORS:
        return None
    time = _progress(len(sectors))
    slope = np.tensordot(time / (time @ time), sectors, 1)
    scatter = sectors - sectors.mean(axis=0) - time[:, None, None] * slope
    # Pseudo-arcs, whose mean is the slope and whose standard error is the slope's.
    widening = np.sqrt(len(time) / (time @ time) * (len(time) - 1) / (len(time) - 2))
    return _at_one_scale(slope + widening * scatter, geometry, lone=False)


def _less_drift(sinogram: Sinogram, drift: np.ndarray) -> Sinogram:
    time = _progress(len(sinogram.geometry))[sinogram.geometry.angle_ranks]
    lit = (sinogram.channel_weights() > 0).astype(np.float32)

    def mend(values: Array) -> LazyArray:
        def read(box: Box) -> np.ndarray:
            error = lit[box[0], None, None, None] * (time[box[1], None, None] * drift[box[2], box[3]])
            return values[box] * np.exp(error) if sinogram.counts else values[box] - error

        return LazyArray(values.shape, read)

    return sinogram.mended(mend)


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


def _at_one_scale(
    sectors: np.ndarray, geometry: Geometry, forced: bool = False, lone: bool = True
) -> np.ndarray | None:
    """Errors a pixel wide. `lone` says that a few clear outliers are reason enough to correct."""
    if geometry.columns < 16 or len(sectors) < 4:
        return None
    roughness, variance = _roughness(sectors)
    common = max(float(np.median(roughness**2 / CHANCE - variance)), 0.0)
    centred = _centred(roughness, variance + common, geometry)
    outliers = (roughness**2 > OUTLIER**2 * (variance + common)) & ~centred
    if not (forced or _is_widespread(sectors, roughness, variance, centred)):
        common = 0.0
        if not (lone and (outliers & (roughness**2 > LONE_OUTLIER**2 * variance)).any()):
            return None
    terms = [(roughness, np.where(centred, 0, ROUGHNESS_WEIGHT / variance))]
    if geometry.rows >= 8:
        terms.append(_along_columns(sectors, common))
    return _fitted_errors(terms, common / GAIN + 1e-6 * variance.min(), outliers * roughness**2)


def _along_columns(sectors: np.ndarray, common: float) -> tuple[np.ndarray, np.ndarray]:
    """The (column, row) roughness from row to row, and its weights. `common` is the variance that rings give it."""
    roughness, variance = _roughness(sectors.mT)
    # A level face is the same in all views too, and shows by running along the row.
    level = ndimage.median_filter(roughness, (5, 1), mode="mirror") ** 2
    return roughness, ROUGHNESS_WEIGHT / (variance + LEVEL_FACE * np.maximum(level - variance - common, 0))


def _fitted_errors(terms: list[tuple[np.ndarray, np.ndarray]], usual: float, outlying: np.ndarray) -> np.ndarray:
    """Most errors have the `usual` variance. An outlier's starts at `outlying`, then follows its estimate."""
    # Any of the four pixels in a third difference may be the one.
    suspect = ndimage.maximum_filter1d(np.pad(outlying, [(0, 0), (1, 2)]), 4, axis=1)
    errors = _solve(terms, usual + suspect, np.zeros(suspect.shape))
    for _ in range(REWEIGHTINGS if suspect.any() else 0):
        errors = _solve(terms, usual + (suspect > 0) * errors**2, errors)
    return errors.astype(np.float32)


def _is_widespread(sectors: np.ndarray, roughness: np.ndarray, variance: np.ndarray, centred: np.ndarray) -> bool:
    """Whether most pixels are rougher than noise and the sample explain. Few pixels can be so by chance."""
    slope = np.diff(sectors.mean(axis=0))[:, 1:-1]
    scores = (roughness**2 / (variance + (CURVING * slope) ** 2))[~centred]
    return len(scores) > 0 and bool(np.median(scores) > CHANCE * max(WIDESPREAD, 1 + 20 / np.sqrt(len(scores))))


def _roughness(sectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean third difference along the last axis, and the variance that the sample and the noise give it."""
    rough = np.diff(sectors, 3)
    own = ndimage.uniform_filter1d(rough.var(axis=0, ddof=1, dtype=float) / len(sectors), 5)
    own = np.maximum(own, np.quantile(own, LEAST_VARIANCE_QUANTILE, axis=1, keepdims=True)).clip(min=0)
    return rough.mean(axis=0, dtype=float), own + 1e-10 * np.ptp(sectors) ** 2 + 1e-60


def _centred(roughness: np.ndarray, variance: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Where the roughness belongs to something round about the axis."""
    strong = ndimage.maximum_filter1d(roughness**2 > FACING**2 * variance, 3)
    size = ndimage.maximum_filter1d(np.abs(roughness), 3)
    # A third difference lies 1.5 pixels beyond its first one.
    mirrored = 2 * (geometry.axis_column - 1.5) - np.arange(roughness.shape[1])
    opposite = _sampled(size * strong, np.rint(mirrored))
    both = strong & (np.minimum(size, opposite) > FAINTER_SIDE * np.maximum(size, opposite))
    # Where bad pixels abound, some face each other by chance. A wall goes on in the next row, and mirrors itself.
    unpaired = np.sum(strong & ~both)
    if geometry.rows > 1 and unpaired > 2 * both.sum():
        both &= ndimage.maximum_filter(both, footprint=[[1, 1, 1], [0, 0, 0], [1, 1, 1]], mode="mirror")
    elif geometry.rows == 1 and unpaired > both.sum() / 2:
        both &= _mirrors_itself(roughness, mirrored)
    return ndimage.maximum_filter1d(both, 3)


def _mirrors_itself(roughness: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """Where the roughness has nearly the shape of that across the axis. Mirroring negates a third difference."""
    own = ndimage.gaussian_filter1d(roughness, MIRROR_PIXELS)
    opposite = -_sampled(own, mirrored)
    shared, power = (ndimage.uniform_filter1d(part, 9) for part in (2 * own * opposite, own**2 + opposite**2))
    return shared > power / 2


def _sampled(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each row at these columns, and zero beyond its ends."""
    return np.array([np.interp(columns, np.arange(len(line)), line, left=0, right=0) for line in values])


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
