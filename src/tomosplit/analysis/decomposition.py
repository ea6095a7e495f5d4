"""Maps of what a sample is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from ..data import Channels, LazyArray, Volume
from ..data.arrays import Box
from ..data.marks import marked_alike
from ..errors import InputError
from ..execution.progress import Progress
from ..execution.workspace import Workspace, slabs
from ..physics.materials import mass_attenuation

MOST_MATERIALS = 8
# How far spectra stray from coefficients that were measured on another sample, as a share.
UNKNOWN_MISFIT = 0.02


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Non-negative least squares against (channel, material) mass attenuation `coefficients` in cm2/g.

    `weights` say how much each channel counts, and `noise` and `hardening` how far each errs, in units of a typical
    channel's noise. `errors` is (mode, channel, material): independent ways in which the coefficients may be wrong,
    each of one standard error. `misfit` is the share by which spectra are known to stray from them, and `scatter` the
    mg/ml by which each material is. `source` says where they came from.
    """

    names: tuple[str, ...]
    coefficients: np.ndarray
    weights: np.ndarray | float = 1.0
    noise: np.ndarray | float = 1.0
    hardening: np.ndarray | float = 0.0
    errors: np.ndarray | None = None
    misfit: float = UNKNOWN_MISFIT
    scatter: np.ndarray | float = 0.0
    source: str = "your table"

    def __post_init__(self) -> None:
        channels, count = self.coefficients.shape
        if not 0 < count <= min(channels, MOST_MATERIALS):
            raise InputError(
                f"{channels} channels can separate 1 to {min(channels, MOST_MATERIALS)} materials, not {count}."
            )
        scaled = self.coefficients * np.sqrt(np.reshape(self.weights, (-1, 1)))
        scaled /= np.linalg.norm(scaled, axis=0) + 1e-300
        if not np.isfinite(scaled).all() or np.linalg.cond(scaled) > 1e5:
            raise InputError(f"The spectra of {', '.join(self.names)} are too alike to separate. Leave one out.")

    @classmethod
    def tabulated(cls, materials: Sequence[str], channels: Channels) -> Self:
        """Coefficients from the tables, averaged over each bin. They know nothing of the detector's response."""
        if channels.energies_kev is None:
            raise InputError("Tabulated coefficients need energies, and these are uncalibrated. Give the energies.")
        coefficients = mass_attenuation(materials, channels.bounds_kev())
        return cls(tuple(materials), coefficients, channels.weights, misfit=0.0, source="tables")

    @property
    def precision(self) -> np.ndarray:
        """Each channel's weight in the least squares."""
        return np.broadcast_to(self.weights / np.hypot(self.noise, self.hardening) ** 2, len(self.coefficients))

    def filters(self) -> np.ndarray:
        """(material, channel), which give mg/ml by plain least squares, and so may give less than none."""
        roots = np.sqrt(self.precision)
        return 1e3 * np.linalg.pinv(self.coefficients * roots[:, None]) * roots

    def fitted_to(self, volume: Volume) -> Self:
        """The same with the weights of a volume's channels. It refuses a volume that it cannot decompose."""
        volume.require_unit("1/cm", "Concentrations")
        self._check_channels(len(volume.channels))
        return replace(self, weights=volume.channels.weights)

    def _check_channels(self, count: int) -> None:
        if count != len(self.coefficients):
            raise InputError(f"The coefficients have {len(self.coefficients)} channels and the data {count}.")

    def concentrations(self, attenuation: np.ndarray) -> np.ndarray:
        """(material, ...) in mg/ml, from (channel, ...) attenuation in 1/cm."""
        self._check_channels(len(attenuation))
        weighted = self.coefficients.T * self.precision
        gram, count = weighted @ self.coefficients, len(self.names)
        products = weighted @ attenuation.reshape(len(attenuation), -1)
        best, explained = np.zeros(products.shape), np.zeros(products.shape[1])
        # The answer is the best plain fit to a subset of the materials that needs no negative amount.
        for subset in (list(chosen) for size in range(1, count + 1) for chosen in combinations(range(count), size)):
            amounts = np.linalg.inv(gram[np.ix_(subset, subset)]) @ products[subset]
            gain = np.einsum("mv,mv->v", amounts, products[subset])
            better = np.flatnonzero((gain > explained) & (amounts >= 0).all(axis=0))
            best[:, better], explained[better] = 0, gain[better]
            best[np.array(subset)[:, None], better] = amounts[:, better]
        best[:, np.isnan(products).any(axis=0)] = np.nan
        return 1e3 * best.reshape(count, *attenuation.shape[1:])

    def sparing(self, reliable: np.ndarray) -> Self | None:
        """The same from the `reliable` channels alone, or None if those cannot separate the materials."""
        try:
            return replace(self, weights=self.weights * reliable)
        except InputError:
            return None

    def concentrations_from(self, attenuation: np.ndarray, reliable: np.ndarray, signed: bool = False) -> np.ndarray:
        """From the `reliable` channels alone, or NaN if those are too few. `signed` ones may be negative."""
        if not (spared := self.sparing(reliable)):
            return np.full((len(self.names), *attenuation.shape[1:]), np.nan)
        values = np.where(reliable, attenuation.T, 0).T
        return np.tensordot(spared.filters(), values, 1) if signed else spared.concentrations(values)

    def maps(self, volume: Volume, signed: bool = False) -> Volume:
        """One channel for each material, computed where it is sliced from the channels that are reliable there."""
        fitted = self.fitted_to(volume)

        def read(box: Box) -> np.ndarray:
            amounts = np.empty((len(self.names), *(part.stop - part.start for part in box[1:])), np.float32)
            for index, z in enumerate(range(box[1].start, box[1].stop)):
                plane = (slice(z, z + 1), *box[2:])
                values = volume[(slice(None), *plane)]
                for reliable, voxels in marked_alike(volume.marks, volume.shape, plane):
                    amounts[:, index, voxels[0]] = fitted.concentrations_from(values[:, voxels], reliable, signed)
            return amounts[box[0]]

        return volume.mapped(LazyArray((len(self.names), *volume.shape[1:]), read), self.names, "mg/ml")


def computed_maps(maps: Volume, channels: int, progress: Progress) -> Volume:
    """Read once, in slabs whose `channels` fit in memory. Large maps go to temporary files."""
    parts = slabs((4, channels, *maps.shape[1:]))
    data = Workspace().fill("maps", maps.shape, parts, lambda slab, _: maps[:, slab], "Making the maps", progress)
    return replace(maps, data=data)


def subtraction_map(volume: Volume, below: tuple[float, float], above: tuple[float, float]) -> Volume:
    """The mean of the channels in the window `above` less that in `below`. Windows are in keV, or else channels.

    Marked channels are left out. Where a window has no other, the map is NaN.
    """
    windows = []
    for low, high in (below, above):
        inside = (volume.channels.positions >= low) & (volume.channels.positions <= high)
        windows.append(np.flatnonzero(inside & (volume.channels.weights > 0)))
        if not len(windows[-1]):
            raise InputError(f"No measured channel lies between {low:.4g} and {high:.4g}. Widen the window.")

    def window_mean(window: np.ndarray, box: Box) -> np.ndarray:
        values = volume[(window, *box)]
        mean = np.full(values.shape[1:], np.nan, np.float32)
        for reliable, voxels in marked_alike(volume.marks, volume.shape, box):
            if reliable[window].any():
                mean[voxels] = values[reliable[window]].mean(axis=0)[voxels]
        return mean

    def read(box: Box) -> np.ndarray:
        return (window_mean(windows[1], box[1:]) - window_mean(windows[0], box[1:]))[None]

    return volume.mapped(LazyArray((1, *volume.shape[1:]), read), ("subtraction",), volume.unit)
