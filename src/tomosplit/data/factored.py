"""A spectral volume held as a few components."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import Array, Box, LazyArray


@dataclass(frozen=True, eq=False)
class Inclusion:
    """Adds (energy, n) `spectra` times (n, z, y, x) `weights` in a small box that starts at `corner`."""

    corner: tuple[int, ...]
    spectra: np.ndarray
    weights: np.ndarray

    def overlap(self, box: Box) -> tuple[Box, np.ndarray]:
        """Where the inclusion lies within a (z, y, x) box that it meets, and its weights there."""
        low = np.maximum(self.corner, [part.start for part in box])
        high = np.minimum(np.add(self.corner, self.weights.shape[1:]), [part.stop for part in box])
        within = tuple(slice(a - part.start, b - part.start) for a, b, part in zip(low, high, box))
        own = tuple(slice(a - c, b - c) for a, b, c in zip(low, high, self.corner))
        return (slice(None), *within), self.weights[(slice(None), *own)]


class FactoredArray(LazyArray):
    """(energy, z, y, x) as an (energy, component) `basis` times `components`, plus inclusions for what is rare."""

    def __init__(self, basis: np.ndarray, components: Array, inclusions: Sequence[Inclusion] = ()):
        super().__init__((len(basis), *components.shape[1:]), self._expand)
        self.basis = basis.astype(np.float32)
        self.components = components
        self.inclusions = tuple(inclusions)
        self._low = np.reshape([inclusion.corner for inclusion in inclusions], (-1, 3))
        self._high = self._low + np.reshape([inclusion.weights.shape[1:] for inclusion in inclusions], (-1, 3))

    def _meeting(self, box: Box) -> list[Inclusion]:
        meets = (self._low < [part.stop for part in box]) & (self._high > [part.start for part in box])
        return [self.inclusions[index] for index in np.flatnonzero(meets.all(axis=1))]

    def _expand(self, box: Box) -> np.ndarray:
        values = _combine(self.basis[box[0]], self.components[(slice(None), *box[1:])])
        for inclusion in self._meeting(box[1:]):
            within, weights = inclusion.overlap(box[1:])
            values[within] += _combine(inclusion.spectra[box[0]], weights)
        return values

    def voxels(self, box: Box, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The voxels under `mask` in a (z, y, x) box, as (energy, n) and (n, voxel) factors."""
        spectra, amounts = [self.basis], [self.components[(slice(None), *box)][:, mask]]
        for inclusion in self._meeting(box):
            within, weights = inclusion.overlap(box)
            spread = np.zeros((len(weights), *mask.shape), np.float32)
            spread[within] = weights
            spectra.append(inclusion.spectra)
            amounts.append(spread[:, mask])
        return np.concatenate(spectra, axis=1), np.concatenate(amounts)


def _combine(spectra: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Summed in double precision, so that a voxel's value does not depend on the box in which it is read."""
    values = np.empty((len(spectra), *amounts.shape[1:]), np.float32)
    for z in range(amounts.shape[1]):
        values[:, z] = np.tensordot(spectra.astype(float), amounts[:, z].astype(float), 1)
    return values
