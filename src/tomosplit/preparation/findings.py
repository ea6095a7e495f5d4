"""What preparation found out about a scan."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..recipe import Recipe


@dataclass(frozen=True, eq=False)
class Doubt:
    """Rays whose values cannot be made right. They become a `Mark` once the geometry and the grid are settled.

    `errors` is a coarse (view, row, column) guess at how wrong the values are, in their own unit, stretched over the
    detector and with the views in order of angle. Without it every voxel is in doubt. Without `contrast` or `channels`,
    all of them are. `until_fitted` is for rays that a fit of the counts across channels gets right.
    """

    cause: str
    contrast: str | None = None
    channels: tuple[int, ...] | None = None
    errors: np.ndarray | None = None
    until_fitted: bool = False


@dataclass
class Findings:
    """A record that steps add to.

    `notes` tell the user what was found, `steps` say what was done in the words of a paper's methods, and `fitted`
    holds what belongs to this one scan, under the recipe's name for it where there is one.
    """

    recipe: Recipe
    notes: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    fitted: dict[str, Any] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def step(self, sentence: str) -> None:
        if sentence not in self.steps:
            self.steps.append(sentence)

    def allows(self, correction: str) -> bool:
        """A correction's own switch overrides the one for all."""
        switch = getattr(self.recipe, correction)
        return self.recipe.corrections if switch is None else switch

    def forces(self, correction: str) -> bool:
        """Whether the user wants a correction even where the data show no need for it."""
        return bool(getattr(self.recipe, correction))
