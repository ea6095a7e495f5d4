"""Sharpness along a line, and how noise is spread over spatial frequency."""

import numpy as np
import scipy

# The 10-90% rise of a Gaussian edge, in standard deviations.
RISE = 2.563
# One step must leave less than this share of a profile's variance. Higher gives a width for messier profiles.
LARGEST_MISFIT = 0.3
# A step has four parameters, and fewer points than this cannot test them.
LEAST_POINTS = 6


def line_profile(
    image: np.ndarray, start: np.ndarray, end: np.ndarray, width: int = 3
) -> tuple[np.ndarray, np.ndarray]:
    """Distances in voxels and values between two (row, column) points, averaged over `width` voxels across."""
    from skimage.measure import profile_line

    values = profile_line(image.astype(float), start, end, width, order=1, mode="constant", cval=np.nan)
    return np.linspace(0, np.linalg.norm(np.subtract(end, start)), len(values)), values


def edge_width(distances: np.ndarray, values: np.ndarray) -> float:
    """The 10-90% width of the one step that the profile crosses, or NaN if one step does not describe it."""
    distances, values = distances[np.isfinite(values)], values[np.isfinite(values)]
    if len(values) < LEAST_POINTS or not np.ptp(values):
        return np.nan
    values = (values - values.mean()) / values.std()

    def misfit(parameters: np.ndarray) -> np.ndarray:
        middle, sigma = parameters
        design = np.stack([np.ones(len(values)), scipy.special.ndtr((distances - middle) / sigma)], axis=1)
        return values - design @ np.linalg.lstsq(design, values)[0]

    spacing, length = distances[1] - distances[0], np.ptp(distances)
    # About its mean, a step's running sum turns round at the step.
    turning_point = distances[np.argmax(np.abs(np.cumsum(values)[:-1]))]
    bounds = [distances[0], spacing / 20], [distances[-1], length]
    fit = scipy.optimize.least_squares(misfit, [turning_point + spacing / 2, spacing], bounds=bounds)
    width = float(RISE * fit.x[1])
    return width if np.mean(fit.fun**2) < LARGEST_MISFIT and width < length / 2 else np.nan


def noise_power_spectrum(noise: np.ndarray, voxel: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in cycles per unit of `voxel`, and the radial mean of the 2D power of (..., y, x) noise.

    The power integrates over the frequency plane to the variance. Each image's mean is removed and its border tapered.
    """
    height, width = noise.shape[-2:]
    window = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1])
    images = noise.reshape(-1, height, width).astype(float)
    images -= images.mean(axis=(1, 2), keepdims=True)
    periodograms = np.abs(np.fft.fft2(images * window)) ** 2
    power = periodograms.mean(axis=0) * voxel**2 / np.sum(window**2)
    size = min(height, width)
    radial_frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width))
    ring, rings = np.rint(size * radial_frequency).astype(int).ravel(), np.arange(1, size // 2 + 1)
    radial_mean = np.bincount(ring, power.ravel())[rings] / np.bincount(ring)[rings]
    return rings / (size * voxel), radial_mean
