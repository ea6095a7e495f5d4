"""What lies along the first axis."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

ENOUGH_PHOTONS = 50


@dataclass(frozen=True, eq=False)
class Channels:
    """A label for each channel and, when calibrated, its energy. A tube's kV is a label, not an energy.

    A result's channels also know their `open_beam`, the photons per pixel without the sample.
    """

    labels: tuple[str, ...]
    energies_kev: np.ndarray | None = None
    edges_kev: np.ndarray | None = None
    open_beam: np.ndarray | None = None

    @classmethod
    def uncalibrated(cls, count: int) -> Self:
        return cls(tuple(f"channel {index}" for index in range(count)))

    @classmethod
    def from_energies(cls, energies_kev: ArrayLike, edges_kev: ArrayLike | None = None) -> Self:
        energies = _monotonic(energies_kev, "Energies")
        edges = None if edges_kev is None else _monotonic(edges_kev, "Bin edges")
        return cls(tuple(f"{energy:.4g} keV" for energy in energies), energies, edges)

    @classmethod
    def from_edges(cls, edges_kev: ArrayLike) -> Self:
        edges = _monotonic(edges_kev, "Bin edges")
        return cls.from_energies((edges[1:] + edges[:-1]) / 2, edges)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, part: slice) -> "Channels":
        start, stop, _ = part.indices(len(self))
        energies = None if self.energies_kev is None else self.energies_kev[start:stop]
        edges = None if self.edges_kev is None else self.edges_kev[start : stop + 1]
        beam = None if self.open_beam is None else self.open_beam[start:stop]
        return Channels(self.labels[start:stop], energies, edges, beam)

    @property
    def step_kev(self) -> float | None:
        """The spacing of the energies, when they rise evenly."""
        if self.energies_kev is None or len(self) < 2:
            return None
        steps = np.diff(self.energies_kev)
        return float(steps.mean()) if steps[0] > 0 and np.allclose(steps, steps.mean(), rtol=1e-3) else None

    @property
    def positions(self) -> np.ndarray:
        """What to plot against: the energies, or else the indices."""
        return np.arange(len(self), dtype=float) if self.energies_kev is None else self.energies_kev

    @property
    def weights(self) -> np.ndarray:
        """How much each channel counts in a fit. With few photons, and far fewer than the rest, it reads too low."""
        if self.open_beam is None or not self.open_beam.any():
            return np.ones(len(self))
        enough = min(ENOUGH_PHOTONS, 0.2 * np.quantile(self.open_beam[self.open_beam > 0], 0.75))
        return np.minimum(self.open_beam / enough, 1) ** 2

    @property
    def axis_title(self) -> str:
        return "Channel (energy uncalibrated)" if self.energies_kev is None else "Energy (keV)"

    def bounds_kev(self) -> np.ndarray:
        """(channel, 2): each bin's lower and upper edge, halfway between the centres unless they were given."""
        edges, centres = self.edges_kev, self.positions
        if edges is None:
            outer = np.pad(centres, 1, "reflect", reflect_type="odd")
            edges = (outer[1:] + outer[:-1]) / 2
        return np.sort(np.stack([edges[:-1], edges[1:]], axis=1), axis=1)

    def describe(self) -> str:
        if self.energies_kev is None:
            return f"{len(self)} channel{'s' * (len(self) > 1)}, energy uncalibrated"
        if len(self) == 1:
            return self.labels[0]
        return f"{len(self)} bins, {self.energies_kev.min():.4g}-{self.energies_kev.max():.4g} keV"


def _monotonic(values: ArrayLike, what: str) -> np.ndarray:
    array = np.asarray(values, float).ravel()
    steps = np.diff(array)
    if not (np.isfinite(array).all() and (array >= 0).all() and ((steps > 0).all() or (steps < 0).all())):
        raise InputError(f"{what} must be finite, not negative, and in order without repeats. Check the energy list.")
    return array
