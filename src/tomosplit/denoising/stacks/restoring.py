"""Give back whatever of the sample the denoising took away with the noise."""

import numpy as np
from scipy import ndimage

from .noise import coarse

# In voxels: the widths of the Gaussians by which inclusions are looked for. `coarse` covers larger ones.
SCALES = (0.8, 2.0)
# Standard deviations from which a place holds an inclusion. Higher loses fainter ones, and lower gives back noise.
SIGMAS = 6.0
# A residual may have this many times the noise's variance before any is given back. Larger removes more at edges.
MOST_POWER = 1.5
# Edges are given back over this reach in voxels, where they stand this far above the noise. Lower gives back noise too.
EDGE_REACH, EDGE_SIGMAS = 3.5, 3.0


def only_noise(residual: np.ndarray, amplitude: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The part of a whitened (channel, z, y, x) residual that can be noise of this `amplitude`.

    `image` is the strongest component, denoised.
    """
    for scale in SCALES:
        residual = residual - _inclusions(residual, amplitude, scale)
    # Where more was taken than there is noise, the noise's share of it is noise / total (Lee 1980).
    power = ndimage.gaussian_filter(np.mean(residual**2, axis=0), 1.5, axes=(1, 2))
    residual = residual * np.minimum(1, MOST_POWER * amplitude**2 / (power + 1e-30))
    residual = residual - _edges(residual, amplitude, image)
    # Noise hardly changes the mean of a large region, so all of that is kept as it was.
    return (residual - coarse(ndimage.gaussian_filter1d(residual, 1, axis=1))) * (amplitude > 0)


def _edges(residual: np.ndarray, amplitude: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The residual's local regression on the image's detail (Chen and Fomel 2015, doi:10.1190/geo2014-0227.1)."""

    def local_mean(values: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(values, EDGE_REACH, axes=(-2, -1), truncate=3)

    detail = image - local_mean(image)
    return detail * local_mean(residual * detail) / (local_mean(detail**2) + (EDGE_SIGMAS * amplitude) ** 2 + 1e-30)


def _inclusions(residual: np.ndarray, amplitude: np.ndarray, scale: float) -> np.ndarray:
    """Where the local mean spectrum m fails a chi-square test, the residual r along it: m (m . r) / (m . m)."""
    mean = ndimage.gaussian_filter(residual, scale, axes=(1, 2, 3), truncate=2.5, mode="constant")
    power, is_noisy = np.einsum("e...,e...->...", mean, mean), amplitude > 0
    if not is_noisy.any():
        return np.zeros_like(residual)
    # The cube root of a chi-square is nearly normal (Wilson and Hilferty 1931). Inclusions leave its lower half alone.
    score = np.cbrt(np.divide(power, amplitude**2, out=np.zeros_like(power), where=is_noisy))
    low, median = np.quantile(score[is_noisy], [0.16, 0.5])
    found = ndimage.binary_dilation(score > median + SIGMAS * (median - low))
    share = np.einsum("ev,ev->v", mean[:, found], residual[:, found]) / (power[found] + 1e-30)
    restored = np.zeros_like(residual)
    restored[:, found] = mean[:, found] * share
    return restored
