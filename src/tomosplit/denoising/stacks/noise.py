"""More noise like a stack's own, modelled as a stationary field times an amplitude that varies slowly."""

from typing import NamedTuple, Self

import numpy as np
import scipy.fft
from scipy import ndimage

# In voxels. Coarser structure is not counted as noise, and is never removed. Smaller leaves more blotches.
COARSE = 10.0
# In voxels: the reach over which the noise's amplitude is averaged. Smaller follows it closer, but less steadily.
NEIGHBOURHOOD = 20.0
# An edge has this many times the squared slope of the most even quarter of an image. Larger counts more as noise.
EDGE = 10.0


def coarse(values: np.ndarray) -> np.ndarray:
    """The part of (channel, z, y, x) values that changes slowly within each slice."""
    return ndimage.gaussian_filter(values, COARSE, axes=(2, 3), truncate=3)


def flatness(image: np.ndarray) -> np.ndarray:
    """Weights for a (z, y, x) image, near 1 where it is even and near 0 at edges. Their mean square is 1.

    Bins differ at edges by more than noise, since each has its own blur, and that must not count as noise.
    """
    slopes = ndimage.gaussian_gradient_magnitude(image.astype(np.float32), 1.0, axes=(1, 2))
    steepness = ndimage.gaussian_filter(slopes**2, 2.0, axes=(1, 2))
    if not steepness.any():
        return np.ones_like(steepness)
    weights = 1 / (1 + steepness / (EDGE * np.quantile(steepness[steepness > 0], 0.25))) ** 2
    return weights / np.sqrt(np.mean(weights**2))


class StackNoise(NamedTuple):
    """`amplitude` is the (z, y, x) standard deviation, and `fields` are samples of the noise with a variance of 1."""

    amplitude: np.ndarray
    fields: np.ndarray

    @classmethod
    def of(cls, empty: np.ndarray, image: np.ndarray) -> Self:
        """From the (spectrum, z, y, x) amounts of spectra that hold no signal, and an image that shows the edges."""
        # A stack may be masked outside its field of view, which holds no noise to learn from.
        weights = flatness(image) * empty.any(axis=0)
        fine = (empty - coarse(empty)) * weights
        power, coverage = ndimage.gaussian_filter(
            np.stack([np.mean(fine**2, axis=0), weights**2]), (0, 1, NEIGHBOURHOOD, NEIGHBOURHOOD)
        )
        amplitude = np.sqrt(np.divide(power, coverage, out=np.zeros_like(power), where=weights > 0))
        fields = np.divide(fine, amplitude, out=np.zeros_like(fine), where=amplitude > 0)
        is_noisy = amplitude > 0
        return cls(amplitude, fields / np.float32(np.sqrt(np.mean(weights**2 * is_noisy)) or 1))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent samples: the fields' power spectrum with random phases, times the amplitude."""
        shape, axes = self.amplitude.shape, (1, 2, 3)
        power = np.mean(np.abs(scipy.fft.rfftn(self.fields, axes=axes, norm="ortho")) ** 2, axis=0)
        white = scipy.fft.rfftn(rng.standard_normal((count, *shape), np.float32), axes=axes)
        return scipy.fft.irfftn(white * np.sqrt(power), shape, axes) * self.amplitude
