"""What a method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data import Array, Sinogram, Volume
from ..data.contrasts import contrast_title
from ..execution.progress import Progress
from ..execution.workspace import Workspace, slabs
from ..recipe import Recipe
from ..reconstruction import Reconstructor
from .networks.model import Model


@dataclass(frozen=True, eq=False)
class Job:
    """One contrast to denoise. `noise` is the plain reconstruction's standard deviation in each channel.

    `contrasts` counts the jobs of the run, which share the preset's training budget. `reference` is a high-dose
    volume, by which the published methods may pick their weights.
    """

    sinogram: Sinogram
    plain: Volume
    noise: np.ndarray
    reconstruct: Reconstructor
    recipe: Recipe
    progress: Progress
    workspace: Workspace = field(default_factory=Workspace)
    contrasts: int = 1
    model: Model | None = None
    reference: Volume | None = None

    @property
    def splits(self) -> int | None:
        """The number of splits that the recipe asks for in this contrast."""
        return self.recipe.splits_for(self.sinogram.differential)

    def chose_splits(self, count: int) -> dict[str, int]:
        return {"phase_splits" if self.sinogram.differential else "splits": count}

    @property
    def training_stage(self) -> str:
        return f"Training: {contrast_title(self.sinogram.contrast)}"

    def reconstruct_splits(self, sinogram: Sinogram, reconstruct: Reconstructor, views: list[np.ndarray]) -> Array:
        """(split, channel, z, y, x)."""

        def compute(slab: slice, report: Progress) -> np.ndarray:
            return reconstruct.splits(sinogram, views, slab, report)

        shape = (len(views), len(sinogram.values), *reconstruct.grid.shape)
        return self.workspace.fill("splits", shape, slabs(shape), compute, "Reconstructing the splits", self.progress)


@dataclass(frozen=True, eq=False)
class Outcome:
    """`chosen` holds the settings that were picked from the data, and `diagnostics` plain numbers and lists."""

    data: Array
    chosen: dict[str, Any] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    model: Model | None = None


Method = Callable[[Job], Outcome]
