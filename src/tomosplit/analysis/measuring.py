"""What an ROI holds, before and after denoising."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..data import Channels, Result, Roi, Volume
from ..data.arrays import Box
from ..errors import InputError
from .edges import Edge, find_edges
from .uncertainty import mean_error

CNR_FORMULA = "CNR = |mean - background mean| / (SD + background SD)"


class Spectrum(NamedTuple):
    """Each channel's mean and standard deviation over an ROI's voxels, and its CNR where there is a background."""

    mean: np.ndarray
    sd: np.ndarray
    cnr: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Measurement:
    """`values` are the result's own. `plain` is the reconstruction that they were denoised from, if they were.

    `error` is the standard error of the plain mean. An ROI without voxels has NaN for values. `marked` gives for each
    channel the causes for which its values in this ROI are unreliable, and is empty text where they are not.
    `background_marked` is the same for the background, on which the CNR also rests.
    """

    roi: Roi
    contrast: str
    channels: Channels
    voxels: int
    values: Spectrum
    plain: Spectrum | None
    marked: tuple[str, ...]
    background_marked: tuple[str, ...] = ()
    error: np.ndarray | None = None
    edges: tuple[Edge, ...] = ()
    plain_edges: tuple[Edge, ...] = ()

    @property
    def reliable(self) -> np.ndarray:
        """Which channels bear no mark in this ROI."""
        return np.array([not causes for causes in self.marked])

    @property
    def reliable_mean(self) -> np.ndarray:
        """The mean spectrum with NaN in the marked channels, which fits leave out."""
        return np.where(self.reliable, self.values.mean, np.nan)

    @property
    def caveats(self) -> tuple[str, ...]:
        """For each channel, why any of its numbers is unreliable."""
        background = self.background_marked or ("",) * len(self.marked)
        return tuple(
            "; ".join(filter(None, (own, other and f"CNR's background: {other}")))
            for own, other in zip(self.marked, background)
        )

    @property
    def warning(self) -> str:
        """The caveats as a sentence, or empty text if there are none."""
        described = describe_marks(self.channels, self.caveats)
        return described and f"Unreliable: {described}."

    @property
    def left_out(self) -> str:
        """The channels that edge fits and decompositions of this ROI go without, and why."""
        return describe_marks(self.channels, self.marked)

    @property
    def deviation(self) -> np.ndarray | None:
        """How far denoising moved each channel's mean, in standard errors."""
        if self.plain is None or self.error is None:
            return None
        return np.divide(
            self.values.mean - self.plain.mean, self.error, out=np.zeros(len(self.error)), where=self.error > 0
        )


def describe_marks(channels: Channels, causes: Sequence[str]) -> str:
    """Such as "18 keV to 20 keV, 33 keV (saturated counts)", from each channel's causes."""
    parts = []
    for cause in dict.fromkeys(filter(None, causes)):
        indices = np.flatnonzero(np.array(causes) == cause)
        runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
        ranges = [" to ".join(dict.fromkeys(channels.labels[k] for k in (run[0], run[-1]))) for run in runs]
        parts.append(f"{'all values' if len(indices) == len(causes) else ', '.join(ranges)} ({cause})")
    return " and ".join(parts)


def marked_channels(volume: Volume, box: Box, mask: np.ndarray) -> tuple[str, ...]:
    """For each channel, the causes of the marks that touch any voxel under the mask."""
    touching = [mark for mark in volume.marks if (mark.voxels(volume.shape[1:], box) & mask).any()]
    return tuple(
        ", ".join(dict.fromkeys(mark.cause for mark in touching if channel in mark.channels))
        for channel in range(len(volume.channels))
    )


def cnr(target: Spectrum, background: Spectrum) -> np.ndarray:
    """Equation 7 of Kumrular and Blumensath 2024, doi:10.3390/s24206654. It is NaN where neither region varies."""
    spread = target.sd + background.sd
    return np.divide(np.abs(target.mean - background.mean), spread, out=np.full(len(spread), np.nan), where=spread > 0)


def measure(result: Result, rois: Sequence[Roi], contrast: str | None = None) -> list[Measurement]:
    """Spectra, CNR, uncertainties and absorption edges of each ROI, in one contrast or in all."""
    if contrast and contrast not in result:
        raise InputError(f"The result has no {contrast}. Choose from {', '.join(result)}.")
    return [
        examined(result, found)
        for name in ([contrast] if contrast else result)
        for found in with_cnr([statistics(result, roi, name) for roi in rois])
    ]


def statistics(result: Result, roi: Roi, contrast: str) -> Measurement:
    """The part that is quick enough to follow the mouse."""
    volume = result[contrast]
    roi = roi.on(volume.placement)
    box, mask = roi.mask_in(volume)
    plain = result.plain.get(contrast) if result.denoised else None
    before = None if plain is None else Spectrum(*plain.statistics(box, mask))
    values = Spectrum(*volume.statistics(box, mask))
    marked = marked_channels(volume, box, mask)
    return Measurement(roi, contrast, volume.channels, int(mask.sum()), values, before, marked)


def with_cnr(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Add the CNR against the first ROI that is ticked as the background."""
    background = next((found for found in measurements if found.roi.background), None)
    if background is None:
        return list(measurements)
    return [found if found is background else _against(found, background) for found in measurements]


def _against(found: Measurement, background: Measurement) -> Measurement:
    values = found.values._replace(cnr=cnr(found.values, background.values))
    plain = found.plain and background.plain and found.plain._replace(cnr=cnr(found.plain, background.plain))
    return replace(found, values=values, plain=plain, background_marked=background.marked)


def examined(result: Result, found: Measurement) -> Measurement:
    """Add the uncertainty and the edges. Those of a denoised spectrum get the plain one's noise, not a smaller one.

    So without the FBP there are none: a denoised spectrum's own misfit says nothing of its error.
    """
    if not found.voxels or result.lacks_fbp:
        return found
    difference = result.difference.get(found.contrast)
    error = None if difference is None else mean_error(difference, *found.roi.mask_in(result[found.contrast]))

    def edges_of(spectrum: Spectrum | None) -> tuple[Edge, ...]:
        if spectrum is None or found.contrast != "attenuation":
            return ()
        return find_edges(found.channels, np.where(found.reliable, spectrum.mean, np.nan), error)

    return replace(found, error=error, edges=edges_of(found.values), plain_edges=edges_of(found.plain))
