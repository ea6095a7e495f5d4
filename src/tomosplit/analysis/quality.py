"""Image quality against a reference."""

import numpy as np
from skimage.feature import canny
from skimage.metrics import structural_similarity

from ..data import Array, Volume
from ..errors import InputError

# scikit-image's default, which published figures use.
SSIM_WINDOW = 7


def edge_preservation(image: np.ndarray, reference: np.ndarray, span: float) -> tuple[float, float]:
    """EPRa and EPRr: the edge pixels in common, over the reference's and over the image's.

    Edges are Canny's with a sigma of 1 and thresholds of 0.1 and 0.2 of `span`, the reference's range.
    """
    found, true = (canny(values / span, 1, 0.1, 0.2) for values in (image, reference))
    shared = np.sum(found & true)
    return (float(shared / true.sum()), float(shared / max(found.sum(), 1))) if true.any() else (np.nan, np.nan)


def image_quality(volume: Array | Volume, reference: Array | Volume, most_slices: int = 16) -> dict[str, np.ndarray]:
    """PSNR in dB, NRMSE, SSIM, EPRa and EPRr, each (channel, slice), in up to `most_slices` evenly spaced slices.

    All are relative to the range of the reference in that channel.
    """
    if volume.shape != reference.shape:
        raise InputError(f"The reference has shape {reference.shape} and the result {volume.shape}. Use the same grid.")
    channels, slices = volume.shape[:2]
    picked = np.unique(((np.arange(most_slices) + 0.5) * slices / most_slices).astype(int))
    figures = {name: np.full((channels, len(picked)), np.nan) for name in ("NRMSE", "SSIM", "EPRa", "EPRr")}
    for channel in range(channels):
        images, truths = (np.array([array[channel, z] for z in picked], float) for array in (volume, reference))
        span = float(np.ptp(truths))
        for index, (image, truth) in enumerate(zip(images, truths) if span else ()):
            at = channel, index
            figures["NRMSE"][at] = np.sqrt(np.mean((image - truth) ** 2)) / span
            figures["EPRa"][at], figures["EPRr"][at] = edge_preservation(image, truth, span)
            if min(image.shape) >= SSIM_WINDOW:
                figures["SSIM"][at] = structural_similarity(image, truth, win_size=SSIM_WINDOW, data_range=span)
    return {"PSNR": _psnr_db(figures["NRMSE"]), **figures}


def _psnr_db(nrmse: np.ndarray) -> np.ndarray:
    return -20 * np.log10(nrmse + 1e-15)


def per_channel(figures: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Pool the slices. Errors add as squares, and slices without edges are left out of the edge ratios."""
    pooled = {name: np.ma.masked_invalid(values).mean(axis=1).filled(np.nan) for name, values in figures.items()}
    pooled["NRMSE"] = np.sqrt(np.mean(figures["NRMSE"] ** 2, axis=1))
    return pooled | {"PSNR": _psnr_db(pooled["NRMSE"])}
