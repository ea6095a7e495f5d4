"""What a method is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data import Array, Sinogram, Volume
from ..data.arrays import Box
from ..data.contrasts import contrast_title
from ..execution.devices import CPU, fill
from ..execution.progress import Progress
from ..execution.workspace import Workspace
from ..preparation.prepared import Prepared
from ..recipe import Recipe
from ..reconstruction import Operator, fbp_cuts, fbp_of_splits
from ..reconstruction.engines.choice import torch_device
from .networks.model import Model


@dataclass(frozen=True, eq=False)
class Job:
    """One contrast of a prepared scan to denoise. `plain` is its FBP, `difference` a sample of that one's noise,
    and `noise` its standard deviation in each channel.

    `reference` is a high-dose volume, by which the published methods may pick their weights.
    """

    prepared: Prepared
    sinogram: Sinogram
    A: Operator
    plain: Volume
    difference: Volume
    noise: np.ndarray
    recipe: Recipe
    progress: Progress
    workspace: Workspace
    model: Model | None = None
    reference: Volume | None = None

    @property
    def contrasts(self) -> int:
        """The jobs of the run, which share the preset's training budget."""
        return len(self.prepared.sinograms)

    @property
    def device(self) -> torch.device:
        """Where fits and networks run."""
        return torch_device(self.recipe.device)

    @property
    def splits(self) -> int | None:
        """The number of splits that the recipe asks for in this contrast."""
        return self.recipe.splits_for(self.sinogram.differential)

    def fitted_splits(self, count: int) -> dict[str, int]:
        return {"phase_splits" if self.sinogram.differential else "splits": count}

    @property
    def training_stage(self) -> str:
        return f"Training: {contrast_title(self.sinogram.contrast)}"

    def reconstruct_splits(
        self, A: Operator, values: Array, views: list[np.ndarray], keep_on: torch.device = CPU
    ) -> Array:
        """(split, channel, z, y, x)."""

        def compute(tile: Box, report: Progress) -> Tensor:
            return fbp_of_splits(A, values, views, report, tile)

        cuts = fbp_cuts(A, len(views), len(values))
        return fill(self.workspace, "splits", cuts, compute, "Reconstructing the splits", self.progress, keep_on)


@dataclass(frozen=True, eq=False)
class Outcome:
    """`fitted` holds the settings that were picked from the data, and `diagnostics` plain numbers and lists.

    `steps` are sentences for a paper's methods. `fits_counts` says that starved channels were estimated from all
    channels' counts. `stopped_after` is the step at which the user ended the training. `uncertainty` is each voxel's
    standard error, as one channel.
    """

    data: Array
    fitted: dict[str, Any] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    model: Model | None = None
    steps: tuple[str, ...] = ()
    fits_counts: bool = False
    stopped_after: int | None = None
    uncertainty: Array | None = None


class Size(NamedTuple):
    """What one contrast's time depends on. `fbp_seconds` is that of reconstructing all its channels on two cores."""

    channels: int
    slices: int
    voxels: float
    contrasts: int
    fbp_seconds: float
