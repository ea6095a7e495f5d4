"""Each pixel's threshold errors, from the spectrum of its flat field.

    log(flat / typical flat) = gain + the counts that its thresholds' errors move between the bins + noise

There are more unknowns than channels, so each is estimated as its mean given the flat (a Wiener filter). How much each
cause varies from pixel to pixel is fitted to the flat's covariance between channels.
"""

import numpy as np
import scipy

# The causes' variances are fitted this many times, each weighted by the last. It settles in three.
ROUNDS = 4
# The covariance is taken from at most this many pixels.
MOST_PIXELS = 20_000
# A pixel whose flat is further than this from the typical one's, as a logarithm, is broken rather than off.
MOST_DEVIATION = 1.0
# No threshold is taken to be off by more keV, where the first order would no longer do.
MOST_ERROR_KEV = 2.5


def threshold_errors(open_beam: np.ndarray, bounds_kev: np.ndarray, per_kev: np.ndarray) -> np.ndarray:
    """(2, channel, row, column): how many keV each pixel's lower and upper thresholds lie above the detector's.

    `per_kev` is (2, channel): the share by which a channel's flat grows when either threshold rises by 1 keV.
    """
    thresholds, places = np.unique(bounds_kev, return_inverse=True)
    places, channels = places.reshape(-1, 2).T, len(open_beam)
    moves = np.zeros((channels, len(thresholds)))
    for side, shares in zip(places, per_kev):
        moves[np.arange(channels), side] += shares

    deviations = _deviations(open_beam)
    # All thresholds off alike, off in proportion to their energy, and each off by itself.
    relative = thresholds / thresholds.mean()
    patterns = [np.ones((len(thresholds),) * 2), np.outer(relative, relative), np.eye(len(thresholds))]
    # The pixel's gain, each channel's own gain, and photon noise.
    photons = open_beam.mean(axis=(1, 2))
    others = [np.ones((channels, channels)), np.eye(channels), np.diag(photons.mean() / photons)]
    causes = [moves @ pattern @ moves.T for pattern in patterns] + others

    sample = deviations[:, :: 1 + deviations.shape[1] // MOST_PIXELS]
    variances, covariance = _variance_components(sample @ sample.T / sample.shape[1], np.array(causes))
    wiener = np.tensordot(variances[: len(patterns)], patterns, 1) @ moves.T @ np.linalg.inv(covariance)
    errors = (wiener.astype(np.float32) @ deviations).clip(-MOST_ERROR_KEV, MOST_ERROR_KEV)
    return errors[places].reshape(2, *open_beam.shape)


def _deviations(open_beam: np.ndarray) -> np.ndarray:
    """(channel, pixel): the flat's logarithm less a quadratic surface, which holds the beam's own profile."""
    logs = np.log(open_beam).reshape(len(open_beam), -1)
    y, x = np.reshape(np.meshgrid(*(np.linspace(-1, 1, n) for n in open_beam.shape[1:]), indexing="ij"), (2, -1))
    surface = np.linalg.svd(np.array([np.ones_like(x), x, y, x * x, x * y, y * y]), full_matrices=False)
    basis = surface.Vh[1e-6 * surface.S[0] < surface.S].astype(np.float32)
    # The gain is free, so it is the spectrum's shape that tells a broken pixel.
    logs -= np.median(logs, axis=1, keepdims=True)
    logs[:, np.ptp(logs, axis=0) > 2 * MOST_DEVIATION] = 0
    return logs - logs @ basis.T @ basis


def _variance_components(observed: np.ndarray, causes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The non-negative variances whose sum over the causes' covariances is the observed one, and that sum.

    This is Rao's MINQUE, iterated, which converges on the maximum likelihood.
    """
    floor = (1e-6 * np.trace(observed) / len(observed) + 1e-12) * np.eye(len(observed))
    covariance = np.diag(np.diag(observed)) + floor
    for _ in range(ROUNDS):
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        design = (whitening @ causes @ whitening.T).reshape(len(causes), -1).T
        sizes = np.linalg.norm(design, axis=0) + 1e-30
        variances = scipy.optimize.nnls(design / sizes, (whitening @ observed @ whitening.T).ravel())[0] / sizes
        covariance = np.tensordot(variances, causes, 1) + floor
    return variances, covariance
