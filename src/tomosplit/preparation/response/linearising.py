"""What to add to each ray's line integrals to make them true.

    corrected = measured + (ideal model - distorted model)

The models are taken at the ray's own amounts, so no view lends its noise to another, and whatever they leave
unexplained stays in the data. Solving for the amounts would be slow. So the difference is tabulated as a polynomial in
a few weighted sums of the ray's line integrals, which is fitted to rays that the model itself makes.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from typing import Self

import numpy as np
import scipy

from ...physics.calibration import Calibration
from ...physics.counters import Counter
from ...physics.elements import edge_lines
from ...physics.fitting.amounts import passing_through
from ...physics.fitting.pooling import Pooling
from ...physics.materials import mass_attenuation

# Channels are summed into about this many windows, whose logarithms are less biased and fewer.
WINDOWS = 10
# Neighbouring columns are summed until a typical window has this many counts. Higher blurs the correction.
LEAST_COUNTS = 10.0
# The polynomial has the highest degree that needs at most this many terms. More are closer to the model, and slower.
MOST_TERMS, MOST_DEGREE = 70, 5
# Some training rays are far thicker than any that was seen, for a dense speck. They count less, to spare the others.
TRAINING_RAYS, FAR_SHARE, FAR_WEIGHT = 2000, 0.2, 0.03
# Keeps a factor within float32.
MOST_OFFSET = 40.0
# Derivatives are taken over this much of a line integral, about a ray's noise.
NUDGE = 0.01


@dataclass(frozen=True, eq=False)
class Linearisation:
    """`sums` is (feature, window), and `limits` (2, feature, 1) the range of the features that was trained.

    `offsets` is (channel, term). `per_kev` is (2, channel, term): what a channel's lower or upper threshold adds to its
    line integral when it is 1 keV too high. `typical` are a typical ray's features.
    """

    windows: Pooling
    width: int
    sums: np.ndarray
    limits: np.ndarray
    offsets: np.ndarray
    per_kev: np.ndarray | None
    window_shares: np.ndarray
    typical: np.ndarray

    @classmethod
    def of(cls, calibration: Calibration, bounds_kev: np.ndarray, open_beam: np.ndarray) -> Self:
        """For channels of these (lower, upper) energies and these counts without the sample."""
        instrument = calibration.instrument(bounds_kev)
        spectra, attenuation = (
            instrument.spectra(calibration.values),
            mass_attenuation(calibration.materials, instrument.cells_kev),
        )
        typical = calibration.typical_passing(instrument)
        typical_counts = open_beam * np.exp(-spectra.line_integrals(typical)[0])
        windows = _windows(bounds_kev, open_beam, typical_counts, calibration)
        window_counts = windows.members @ typical_counts
        width = 2 * int(np.clip(np.ceil((LEAST_COUNTS / np.median(window_counts) - 1) / 2), 0, 10)) + 1

        # The features are the typical ray's least-squares amounts, turned so that their noise is independent.
        window_shares = windows.members * typical_counts / window_counts[:, None]
        slopes = window_shares @ spectra.slopes(typical, attenuation)[0]
        roots = np.sqrt(window_counts / window_counts.sum())
        sums = np.linalg.qr(slopes * roots[:, None]).Q.T * roots

        amounts, weights = _training_amounts(calibration, roots**2 @ slopes)
        passing = passing_through(amounts, attenuation)
        measured = spectra.line_integrals(passing)
        beam = width * windows.members @ open_beam
        features = sums @ _noisy_logs(width * (open_beam * np.exp(-measured)) @ windows.members.T, beam)
        limits = np.array([features.min(axis=(0, 2)), features.max(axis=(0, 2))])[:, :, None]
        limits = np.array([np.minimum(limits[0], -0.1 * limits[1]), np.maximum(limits[1], -0.1 * limits[0])])
        # Terms that are averaged over the noise make the polynomial right on average, at any count.
        terms = np.mean([_terms(draw, limits, _degree(len(sums))) for draw in features], axis=0)
        solver = weights[:, None] * np.linalg.pinv(terms * weights, rcond=1e-7)

        used = windows.members.max(axis=0)[:, None]
        offsets = used * (amounts @ mass_attenuation(calibration.materials, bounds_kev).T - measured).T @ solver
        per_kev = None
        if isinstance(instrument, Counter):
            gained = instrument.threshold_spectra(calibration.values)
            changes = gained.sum(axis=2, keepdims=True) - gained @ passing.T / (spectra.weights @ passing.T)
            quadratic = terms[: comb(len(sums) + 2, 2)]
            per_kev = (used * changes * weights @ np.linalg.pinv(quadratic * weights)).astype(np.float32)
        middle = sums @ np.log(windows.members @ open_beam / window_counts)
        sums, limits, offsets = (each.astype(np.float32) for each in (sums, limits, offsets))
        return cls(windows, width, sums, limits, offsets, per_kev, window_shares.astype(np.float32), middle)

    def coupling(self) -> np.ndarray:
        """(channel, channel): the derivative of a typical ray's corrected line integrals by its measured ones.

        Where columns are summed, the part that acts on one ray is the smaller by their number.
        """
        nudges = NUDGE * np.eye(len(self.typical))
        above, below = (self._offsets(self.typical[:, None] + sign * nudges) for sign in (1, -1))
        slopes = (above - below) / (2 * NUDGE) @ self.sums @ self.window_shares
        return (np.eye(len(slopes)) + slopes / self.width).astype(np.float32)

    def factors(self, transmission: np.ndarray, open_beam: np.ndarray, errors_kev: np.ndarray | None) -> np.ndarray:
        """What makes a (channel, view, row, column) transmission true, given each pixel's threshold errors."""
        counts, beam = self.windows.counts(transmission, open_beam)
        if self.width > 1:
            counts, beam = (self.width * scipy.ndimage.uniform_filter1d(each, self.width) for each in (counts, beam))
        features = self.sums @ np.log(beam / (np.maximum(counts, 0) + np.float32(0.5))).reshape(len(counts), -1)
        excess: np.ndarray | float = 0.0
        if errors_kev is not None and self.per_kev is not None:
            terms = _terms(features, self.limits, 2)
            lower, upper = ((side @ terms).reshape(transmission.shape) for side in self.per_kev)
            excess = lower * errors_kev[0, :, None] + upper * errors_kev[1, :, None]
            features -= self.sums @ self.window_shares @ np.reshape(excess, (len(transmission), -1))
        offsets = self._offsets(features).reshape(transmission.shape)
        return np.exp(np.clip(excess - offsets, -MOST_OFFSET, MOST_OFFSET))

    def _offsets(self, features: np.ndarray) -> np.ndarray:
        """(channel, ray). Beyond the limits, they grow in proportion to the features."""
        beyond = np.maximum(np.maximum(features / self.limits[0], features / self.limits[1]).max(axis=0), 1)
        return beyond * (self.offsets @ _terms(features / beyond, self.limits, _degree(len(features))))


def _windows(bounds_kev: np.ndarray, open_beam: np.ndarray, counts: np.ndarray, calibration: Calibration) -> Pooling:
    """Windows of about equal counts, which are also cut at the elements' edges."""
    channels = Pooling.of(bounds_kev, open_beam, len(open_beam))
    if len(channels) <= WINDOWS:
        return channels
    own, centres = channels.members @ counts, channels.bounds_kev.mean(axis=1)
    edges = [line.energy_kev for line in edge_lines() if line.element in calibration.materials and line.level == "K"]
    cuts = (np.diff(np.floor(WINDOWS * (np.cumsum(own) - own / 2) / own.sum())) > 0) | (
        np.diff(np.searchsorted(sorted(edges), centres)) != 0
    )
    members = np.add.reduceat(channels.members, np.r_[0, np.flatnonzero(cuts) + 1])
    return Pooling(members, bounds_kev, open_beam)


def _training_amounts(calibration: Calibration, mean_attenuation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(ray, material) amounts about the typical ray's, from none to more than was seen, and each ray's weight."""
    rng, shape = np.random.default_rng(0), (TRAINING_RAYS, len(mean_attenuation))
    typical, (least, most) = np.array(calibration.typical_amounts), np.array(calibration.amount_limits)
    thickness = abs(typical @ mean_attenuation) / mean_attenuation
    is_far = rng.uniform(size=(TRAINING_RAYS, 1)) < FAR_SHARE
    upper = np.where(is_far, 1.5 * most + thickness, 1.1 * most + 0.05 * thickness)
    towards = np.where(rng.uniform(size=shape) < 0.5, least - 0.01 * thickness, upper)
    amounts = typical + rng.uniform(size=shape) ** 1.5 * (towards - typical)
    thinning = np.minimum(rng.uniform(-0.1, 2, (TRAINING_RAYS, 1)), 1).clip(min=0)
    return amounts * thinning, np.where(is_far[:, 0], FAR_WEIGHT, 1)


def _noisy_logs(expected: np.ndarray, open_beam: np.ndarray) -> np.ndarray:
    """(draw, window, ray) line integrals, from (ray, window) counts with exactly Poisson's mean and covariance.

    The root of a count has the variance 1/4, and the columns of a Hadamard matrix are uncorrelated signs.
    """
    signs = scipy.linalg.hadamard(2 ** int(np.ceil(np.log2(expected.shape[1]))))[:, : expected.shape[1], None]
    deviations = np.concatenate([signs, -signs]) * np.sqrt(np.minimum(expected.T / 2, 0.25))
    counts = (np.sqrt(expected.T - deviations**2) + deviations) ** 2
    return np.log(open_beam[:, None] / (counts + 0.5))


def _degree(features: int) -> int:
    return max(
        degree for degree in range(2, MOST_DEGREE + 1) if degree == 2 or comb(features + degree, degree) <= MOST_TERMS
    )


def _terms(features: np.ndarray, limits: np.ndarray, degree: int) -> np.ndarray:
    """(term, ray) products of (feature, ray) features, in rising order."""
    scaled = np.clip((2 * features - limits[0] - limits[1]) / (limits[1] - limits[0]), -1, 1)
    indices = range(len(features))
    products = [each for order in range(degree + 1) for each in combinations_with_replacement(indices, order)]
    rows = {product: row for row, product in enumerate(products)}
    terms = np.ones((len(products), features.shape[1]), features.dtype)
    for row, product in enumerate(products[1:], 1):
        np.multiply(terms[rows[product[:-1]]], scaled[product[-1]], out=terms[row])
    return terms
