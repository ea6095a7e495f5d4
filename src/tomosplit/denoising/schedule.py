"""How the default method's steps of training are shared between Noise2Inverse and two rounds of rescans."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from .job import Job
from .noise2inverse import split_covariance
from .presets import PRESETS, training_steps
from .rescans.error import steepness
from .spectral.whitening import Components
from .training.loop import History

# In the standard preset: the steps of Noise2Inverse and of the first round. They only prepare the last round's
# stand-ins, so further steps are better spent there.
FIRST_STEPS = 120, 180
# Where those two end, as shares of the steps that a user gives, and of the progress bar.
FIRST_ENDS = 0.25, 0.5
# The last round has the fewest steps while under this share of the voxels has detail, as the edges of even regions
# give, and the most from this share on, as with texture all over.
LAST_STEPS, DETAILED = (250, 1400), (0.3, 0.52)
# A single component needs at least so many, since no other shows the network where its edges are.
ALONE_STEPS = 450
# From few views there is one round, on joint TV's estimate. A longer one teaches TV's patchy look.
FEW_VIEWS_STEPS = 700
# The squared gradient, in units of the noise, from which a voxel has detail.
DETAIL = 0.1
# Steps beyond this many times the root of the voxels would only learn the same stand-ins again.
STEPS_PER_ROOT = 3
# A contrast whose variance is under this many times its noise's, as dark field's often is, gets this share of steps.
EMPTY, EMPTY_SHARE = 1.1, 0.2

Stretch = tuple[int, tuple[float, float]]


@dataclass(frozen=True)
class Schedule:
    """`total` is the user's number of steps. Without one, `effort` scales the standard preset's.

    Each method gives a stretch of training: its steps, and its part of the progress bar.
    """

    total: int | None
    effort: float
    rescans: bool
    voxels: int
    least_last: int

    @classmethod
    def of(cls, job: Job, components: Components) -> Self:
        recipe, voxels = job.recipe, math.prod(job.A.shape)
        total = (recipe.steps or 0) if job.model else recipe.steps
        if total is None and not recipe.rescans:
            total = training_steps(recipe.preset, voxels, job.contrasts)
        empty = split_covariance(components.splits)[1].var(axis=(1, 2, 3)).max() < EMPTY
        effort = PRESETS[recipe.preset].steps * (EMPTY_SHARE if empty else 1)
        return cls(
            total,
            effort,
            recipe.rescans and total != 0,
            voxels,
            LAST_STEPS[0] if len(components.weights) > 1 else ALONE_STEPS,
        )

    def noise2inverse(self) -> Stretch:
        end = FIRST_ENDS[0] if self.rescans else 1
        return round(FIRST_STEPS[0] * self.effort**0.5 if self.total is None else self.total * end), (0, end)

    def on_rescans(self, round_: int, history: History, pieces: list[np.ndarray], few_views: bool) -> Stretch:
        """After this `history`, whose estimate is in `pieces`."""
        part = (FIRST_ENDS[1], 1) if round_ else (FIRST_ENDS[0] * bool(history.done), FIRST_ENDS[1])
        if self.total is not None:
            return round(self.total * part[1]) - history.done, part
        if few_views:
            return round(FEW_VIEWS_STEPS * self.effort) * round_, (0, 1)
        if not round_:
            return round(FIRST_STEPS[1] * self.effort**0.5), part
        detailed = np.mean([np.mean(steepness(piece[:, ::4]) > DETAIL) for piece in pieces])
        steps = min(np.interp(detailed, DETAILED, LAST_STEPS), STEPS_PER_ROOT * self.voxels**0.5)
        return round(max(steps, self.least_last) * self.effort), part
