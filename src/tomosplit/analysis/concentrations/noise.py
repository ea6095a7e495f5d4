"""The noise of an ROI's spectrum, and of anything that is linear in it."""

from dataclasses import replace

import numpy as np

from ...data import LazyArray, Result, Roi, Volume
from ...data.arrays import Box
from ...errors import InputError
from ..decomposition import Decomposition
from ..uncertainty import mean_error

# Without splits, an ROI is cut into this many sectors, whose means are nearly independent. More share their noise.
SECTORS = 12


def spectral_volume(result: Result) -> Volume:
    if "attenuation" not in result:
        raise InputError("Concentrations need attenuation, which this result lacks. Leave the materials out.")
    volume = result["attenuation"]
    volume.require_unit("1/cm", "Concentrations")
    return volume


def weighted_for(decomposition: Decomposition, result: Result) -> Decomposition:
    """With each channel weighted by its noise, where the result knows that."""
    fitted = decomposition.fitted_to(spectral_volume(result))
    noise = np.array(result.diagnostics.get("attenuation", {}).get("noise", [np.nan]), float)
    if not (np.isfinite(noise).all() and np.median(noise) > 0):
        return fitted
    # A channel without beam has no noise either.
    return replace(fitted, noise=np.maximum(noise / np.median(noise), 0.3))


def filtered_errors(result: Result, roi: Roi, filters: np.ndarray) -> np.ndarray:
    """The standard errors of (any, channel) `filters` times the mean spectrum of an ROI in the FBP.

    The filters act on a sample of the noise, since correcting a detector correlates the channels.
    """
    volume, difference = result["attenuation"], result.difference.get("attenuation")
    box, mask = roi.mask_in(volume)
    if difference is None:
        means = np.nan_to_num(_sector_means(result.plain["attenuation"], box, mask)) @ filters.T
        return means.std(axis=0, ddof=1) / np.sqrt(len(means)) if len(means) > 2 else np.full(len(filters), np.nan)

    def read(part: Box) -> np.ndarray:
        return np.tensordot(filters[part[0]].astype(np.float32), np.nan_to_num(difference[(slice(None), *part[1:])]), 1)

    noise = LazyArray((len(filters), *difference.shape[1:]), read)
    return mean_error(difference.mapped(noise, ("",) * len(filters), ""), box, mask)


def _sector_means(volume: Volume, box: Box, mask: np.ndarray) -> np.ndarray:
    """(sector, channel). An uneven ROI adds to their scatter."""
    _, y, x = np.nonzero(mask)
    sectors = np.full(mask.shape, -1)
    sectors[mask] = np.arctan2(y - y.mean(), x - x.mean()) / (2 * np.pi) % 1 * SECTORS
    return np.array([volume.statistics(box, sectors == sector)[0] for sector in np.unique(sectors[mask])])
