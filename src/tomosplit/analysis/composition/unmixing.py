"""Concentrations of K-edge elements, whatever else is there.

    mu(E) = sum over elements of concentration (mu / rho)(E) + a smooth background

Weighted least squares makes each concentration a fixed linear filter of the channels. Unlike a non-negative fit it is
unbiased in noise, so a sum over voxels is a mass, and the same filter on the splits' difference shows its noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from ...data import Channels, LazyArray, Result, Volume
from ...data.arrays import Box
from ...data.marks import marked_alike
from ...errors import InputError
from ...physics.elements import edge_lines, symbol
from ..decomposition import Decomposition
from ..edges.finding import usable_channels
from ..edges.model import LEAST_TO_FIT, MEDIAN_DEVIATION, smooth_curves, without

# Two for the background, and one for an edge.
LEAST_CHANNELS = 3
# The slices from which each channel's noise is taken. More are steadier, and slower.
SAMPLED_SLICES = 5
# Without splits, noise is the difference between voxels this far apart. Nearer ones share it, and further ones differ.
NOISE_DISTANCE = 3
# A channel reads too low with fewer photons behind the thickest part. If it also has under this share of what the
# brighter channels have, the recovery from it would pass for an edge. Higher values leave out more channels.
LEAST_PHOTONS, STARVED_SHARE = 2, 0.5
# The share of an element's spectrum that the others must leave unexplained. Less would amplify any error 300 times.
LEAST_DISTINCT = 0.003
ELEMENT_NUMBERS = "Elements and their masses"


def has_spectra(result: Result) -> bool:
    """Whether a result can show elements at all."""
    channels = result["attenuation"].channels if "attenuation" in result else Channels(())
    return len(channels) >= LEAST_CHANNELS and channels.energies_kev is not None


def spectral_fbp(result: Result) -> Volume:
    """The attenuation that no denoiser has touched."""
    result.require_fbp(ELEMENT_NUMBERS)
    volume = result.plain.get("attenuation")
    if volume is None or len(volume.channels) < LEAST_CHANNELS:
        raise InputError("Elements show only in attenuation of three or more energies. Open a spectral scan.")
    if volume.channels.energies_kev is None:
        raise InputError("Elements are told by their energies, and these are uncalibrated. Give the energies.")
    return volume


def channel_noise(result: Result) -> np.ndarray:
    """Each channel's noise in one voxel. It is infinite for channels that are starved, dead or outlying."""
    volume, difference = spectral_fbp(result), result.difference.get("attenuation")
    slices = np.unique(((np.arange(SAMPLED_SLICES) + 0.5) * volume.shape[1] / SAMPLED_SLICES).astype(int))
    noise, mean, thickest = np.zeros((3, len(volume.channels)))
    for channel in range(len(noise)):
        planes = np.nan_to_num(np.array([volume[channel, z] for z in slices], np.float32))
        if difference is None:
            sample = (planes[..., NOISE_DISTANCE:] - planes[..., :-NOISE_DISTANCE]) / np.sqrt(2)
        else:
            sample = np.array([difference[channel, z] for z in slices])
        noise[channel], mean[channel] = robust_deviation(sample), planes.mean(dtype=float)
        thickest[channel] = max(np.percentile(planes.sum(axis=axis), 99) for axis in (1, 2))
    # A noiseless channel still has its rounding.
    noise = np.hypot(noise, 1e-4 * np.abs(mean))
    if volume.channels.open_beam is not None:
        line_integrals = thickest * (volume.voxel_mm / 10 if volume.voxel_mm else 1)
        photons = volume.channels.open_beam * np.exp(-line_integrals)
        mean[photons < min(LEAST_PHOTONS, STARVED_SHARE * np.quantile(photons, 0.75))] = np.nan
    usable = usable_channels(volume.channels, mean, noise / np.sqrt(planes.size))
    return np.where(np.isin(np.arange(len(noise)), usable), noise, np.inf)


def robust_deviation(values: np.ndarray) -> float:
    """The standard deviation of zero-mean noise, from its median size. Zeros and NaN lie outside the image."""
    sizes = np.abs(values[np.abs(values) > 0])
    return float(np.median(sizes) / MEDIAN_DEVIATION) if sizes.size else 0.0


@dataclass(frozen=True, eq=False)
class Unmixing:
    """`spectra` is (channel, element) in 1/cm per mg/ml, and `known` holds spectra that are fitted but not wanted.

    Unless `together`, each element is fitted as if the others were absent.
    """

    elements: tuple[str, ...]
    channels: Channels
    noise: np.ndarray
    spectra: np.ndarray
    known: np.ndarray
    together: bool = True

    @classmethod
    def of(cls, result: Result, elements: Sequence[str]) -> Self:
        channels = spectral_fbp(result).channels
        empty = np.zeros((len(channels), 0))
        model = cls((), channels, channel_noise(result), empty, empty).for_elements(elements)
        if lost := [name for name, row in zip(model.elements, model.filters) if np.isnan(row).any()]:
            raise InputError(
                f"These {len(channels)} channels cannot measure {', '.join(lost)}: an element needs channels on both "
                "sides of its edge, and a boundary between it and the next. Leave it out."
            )
        return model

    def for_elements(self, elements: Sequence[str], known: Sequence[str] = (), together: bool = True) -> Self:
        names = tuple(dict.fromkeys(map(symbol, elements)))
        spectra, others = (_tabulated(group, self.channels) for group in (names, known))
        return replace(self, elements=names, spectra=spectra, known=others, together=together)

    @cached_property
    def filters(self) -> np.ndarray:
        return self.filters_from(np.ones(len(self.channels), bool))

    def filters_from(self, reliable: np.ndarray) -> np.ndarray:
        """(element, channel), which give mg/ml from the `reliable` channels. A row is NaN if those cannot."""
        used = reliable & np.isfinite(self.noise)
        filters = self._solved(used)
        if 0 < used.sum() < LEAST_TO_FIT:
            # Scatter and a detector's tail lower the first of few bins most, so it is spared where that is possible.
            spared = self._solved(used & (self.channels.positions > self.channels.positions[used].min()))
            filters = np.where(np.isnan(spared), filters, spared)
        return filters

    def _solved(self, used: np.ndarray) -> np.ndarray:
        filters = np.full((len(self.elements), len(used)), np.nan)
        if not used.any():
            return filters
        spectra, nuisance = self._whitened(used)
        for index, element in enumerate(self.elements):
            rivals = np.delete(spectra, index, axis=1) if self.together else spectra[:, :0]
            own = without(np.hstack([nuisance, rivals]), spectra[:, index])
            is_distinct = np.linalg.norm(own) > LEAST_DISTINCT * np.linalg.norm(spectra[:, index])
            if is_distinct and has_edge_within(element, self.channels.positions[used]):
                filters[index] = 0
                filters[index, used] = own / (own @ own) / self.noise[used]
        return filters

    def _whitened(self, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The elements' spectra and those of everything else, in units of the noise."""
        if used.sum() >= LEAST_TO_FIT:
            background = smooth_curves(self.channels.positions[used])
        else:
            # Powers of a wide bin's central energy are too rough. Any light material is a mix of these two.
            background = _tabulated(("water", "Ca"), self.channels)[used]
        noise = self.noise[used, None]
        return self.spectra[used] / noise, np.hstack([background, self.known[used]]) / noise

    def misfit(self, spectrum: np.ndarray) -> float:
        """The root mean square of what all spectra together leave of this one, in units of a voxel's noise."""
        used = np.isfinite(spectrum) & np.isfinite(self.noise)
        design = np.hstack(self._whitened(used))
        residual = without(design, spectrum[used] / self.noise[used])
        return float(np.sqrt(residual @ residual / max(len(residual) - design.shape[1], 1)))

    def errors(self, filters: np.ndarray, channel_errors: np.ndarray) -> np.ndarray:
        """Each concentration's standard error, from those of independent channels."""
        return np.linalg.norm(filters * np.nan_to_num(channel_errors, posinf=0), axis=1)

    def maps(self, volume: Volume) -> Volume:
        """One channel for each element, computed where it is sliced from the channels that are reliable there."""

        def read(box: Box) -> np.ndarray:
            values = volume[(slice(None), *box[1:])]
            amounts = filtered(self.filters[box[0]].astype(np.float32), values)
            for reliable, voxels in marked_alike(volume.marks, volume.shape, box[1:]):
                if not reliable.all():
                    amounts[:, voxels] = filtered(self.filters_from(reliable)[box[0]], values[:, voxels])
            return amounts

        unit = "mg/ml" if volume.unit == "1/cm" else "uncalibrated"
        return volume.mapped(LazyArray((len(self.elements), *volume.shape[1:]), read), self.elements, unit)


def filtered(filters: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(element, ...) from (channel, ...). A channel that no filter uses may hold NaN."""
    used = np.nan_to_num(filters).any(axis=0)
    amounts = np.tensordot(filters[:, used], values if used.all() else values[used], 1)
    amounts[np.isnan(filters).any(axis=1)] = np.nan
    return amounts


def has_edge_within(element: str, energies_kev: np.ndarray) -> bool:
    low, high = energies_kev.min(), energies_kev.max()
    return any(line.element == element and low < line.energy_kev < high for line in edge_lines())


def _tabulated(materials: Sequence[str], channels: Channels) -> np.ndarray:
    columns = [_spectrum(name, channels) for name in materials]
    return np.reshape(columns, (len(materials), len(channels))).T


@lru_cache(maxsize=256)
def _spectrum(material: str, channels: Channels) -> np.ndarray:
    """In 1/cm per mg/ml."""
    return Decomposition.tabulated([material], channels).coefficients[:, 0] / 1e3
