"""Noise2Inverse on blocks of four channels (Kumrular and Blumensath 2024)."""

from ...recipe import Recipe
from ..job import Job, Outcome, Size
from ..networks.block_unet import BLOCK, BlockUNet
from ..presets import PRESETS
from ..published import Plan, on_splits

# A 3D block has sixteen times the voxels, so it gets this share of the steps.
VOLUMETRIC_SHARE = 0.1
# Adam's rate in the paper, which trains for some 700,000 steps, and the highest rate of a preset's few thousand.
PAPER_RATE, SHORTENED_RATE = 1e-4, 2e-3


def plan(job: Job) -> Plan:
    """Blocks overlap by 75% in energy, and in space by 75% in 2D and 50% in 3D. `epochs` trains as published."""
    channels, slices = job.plain.shape[:2]
    volumetric = slices >= BLOCK
    steps = PRESETS[job.recipe.preset].published_steps * (VOLUMETRIC_SHARE if volumetric else 1)
    strides = (1, 8, 8, 8) if volumetric else (1, 1, 4, 4)
    paper = Plan(lambda: BlockUNet(min(channels, 4), volumetric), BLOCK, strides, 32, PAPER_RATE, steps, merged=True)
    return paper if job.recipe.epochs else paper._replace(rate=SHORTENED_RATE, shortened=True)


def denoise(job: Job) -> Outcome:
    return on_splits(job, plan(job), job.splits or (4 if job.plain.shape[1] == 1 else 2))


def seconds(size: Size, recipe: Recipe) -> float:
    inference = size.voxels * size.channels * (3e-6 if size.slices >= BLOCK else 6e-7)
    return (recipe.steps or PRESETS[recipe.preset].published_steps) * 0.04 + inference
