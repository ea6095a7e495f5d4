"""Noise2Inverse with a mixed-scale dense network (Wirtensohn et al. 2024)."""

from ...recipe import Recipe
from ..job import Job, Outcome, Size
from ..networks.msd import MixedScaleDense
from ..presets import PRESETS
from ..published import Plan, on_splits


def denoise(job: Job) -> Outcome:
    budget = PRESETS[job.recipe.preset]
    plan = Plan(
        lambda: MixedScaleDense(budget.msd_layers), patch=64, strides=(1, 1, 16, 16), batch_size=2, rate=1e-3,
        steps=budget.published_steps, merged=False,
    )  # fmt: skip
    return on_splits(job, plan, job.splits or (2 if job.sinogram.differential else 4))


def seconds(size: Size, recipe: Recipe) -> float:
    return (recipe.steps or PRESETS[recipe.preset].published_steps) * 0.04 + size.voxels * size.channels * 5e-6
