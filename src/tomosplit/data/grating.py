"""A grating interferometer, and how its grating was stepped."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..errors import InputError

ELECTRON_RADIUS_NM = 2.8179403e-6
HC_KEV_NM = 1.23984198


@dataclass(frozen=True)
class Interferometer:
    """`g1_sample_mm` is positive behind G1 and negative in front of it, where `g0_g1_mm` is needed too."""

    g2_period_um: float
    g1_g2_mm: float
    g1_sample_mm: float
    g0_g1_mm: float | None = None
    energy_kev: float | None = None

    def __post_init__(self) -> None:
        if self.g1_sample_mm < 0 and not self.g0_g1_mm:
            raise InputError("With the sample in front of G1, the G0-G1 distance is needed. Give it.")
        if not (self.g2_period_um > 0 and self.g1_g2_mm > 0 and self.lever_mm > 0):
            raise InputError("The G2 period and G1-G2 distance must be positive, with the sample between G0 and G2.")

    @property
    def lever_mm(self) -> float:
        """The effective distance over which a refraction angle shifts the fringes."""
        if self.g1_sample_mm < 0 and self.g0_g1_mm:
            return self.g1_g2_mm * (1 + self.g1_sample_mm / self.g0_g1_mm)
        return self.g1_g2_mm - self.g1_sample_mm

    @property
    def refraction_per_radian(self) -> float:
        """The refraction angle that shifts the stepping curve by one radian."""
        return self.g2_period_um * 1e-3 / (2 * math.pi * self.lever_mm)


def electrons_per_delta(energy_kev: float) -> float:
    """Electrons per cubic nanometre for a delta of 1, from delta = r_e lambda^2 rho_e / (2 pi)."""
    return 2 * math.pi / (ELECTRON_RADIUS_NM * (HC_KEV_NM / energy_kev) ** 2)


@dataclass(frozen=True, eq=False)
class Stepping:
    """The grating's position at each step, in periods. Step k reads a (1 + V cos(2 pi positions[k] + phi))."""

    positions: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "positions", np.asarray(self.positions, float).ravel())
        if len(self) < 3:
            raise InputError(f"Phase retrieval needs at least 3 steps, but the scan has {len(self)}. Check its axes.")
        if not np.isfinite(self.positions).all() or np.linalg.cond(self.design) > 100:
            raise InputError(
                "The steps do not sample three different phases of the fringe. "
                "Check the step positions, the number of periods and whether the end point is included."
            )

    @classmethod
    def regular(cls, steps: int, periods: float = 1.0, end_included: bool = False) -> Self:
        return cls(np.linspace(0, periods, steps, endpoint=end_included))

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def design(self) -> np.ndarray:
        """(step, 3): a curve is this times (a, a V cos phi, a V sin phi)."""
        return _design(self.positions)


@dataclass(frozen=True, eq=False)
class TrueSteps:
    """Where each frame was taken, in periods, and its flux relative to the reference's. Both are (series, step).

    A series is the steps of one view, or of one reference.
    """

    positions: np.ndarray
    flux: np.ndarray

    @classmethod
    def nominal(cls, positions: np.ndarray, series: int) -> Self:
        return cls(np.tile(positions, (series, 1)), np.ones((series, len(positions))))

    def __getitem__(self, series: np.ndarray | slice) -> Self:
        return type(self)(self.positions[series], self.flux[series])

    @property
    def design(self) -> np.ndarray:
        """(series, step, 3), as for `Stepping`."""
        return self.flux[..., None] * _design(self.positions)

    @property
    def solver(self) -> np.ndarray:
        """(series, 3, step): the least-squares fit of a curve, which for equal steps is its Fourier transform."""
        return np.linalg.pinv(self.design).astype(np.float32)


def _design(positions: np.ndarray) -> np.ndarray:
    angles = 2 * np.pi * positions
    return np.stack([np.ones_like(angles), np.cos(angles), -np.sin(angles)], axis=-1)
