"""Decompose, draw noise, train, infer, restore.

Noise2Inverse needs two images of one sample with independent noise. With y a stack's spectral components and n a fresh
sample of their noise, y + n and y - n are such a pair (Pang et al. 2021, doi:10.1109/CVPR46437.2021.00208).
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ...data import Array, Result, Volume
from ...data.arrays import widen
from ...errors import InputError
from ...execution.devices import CPU, to_device, to_host
from ...execution.progress import Progress, Update, silent
from ...execution.workspace import Workspace, slabs
from ...preparation.noise import sample_rows
from ...recipe import Recipe
from ...reconstruction.engines.choice import torch_device
from ..networks.inference import apply
from ..networks.network import seeded
from ..networks.unet import UNet
from ..presets import PRESETS
from ..training.loop import History, remembered, train
from ..training.optimiser import Optimiser
from ..training.patches import Patches
from .bins import BinSpace
from .noise import StackNoise
from .restoring import only_noise

# Two bins hold two materials, and leave no spectrum that shows the noise alone.
LEAST_BINS = 3
# Smaller slices hold too little noise to learn it from.
LEAST_WIDTH = 32
# More steps take longer, and have gained next to nothing.
STANDARD_STEPS = 540
# Samples of the noise, each used with both signs. With fewer, the network starts to learn them by heart.
DRAWS = 3
# The spectra are fitted to about this many values, and the network to this many voxels from the stack's middle.
SAMPLED_VALUES, TRAINING_VOXELS = 2**23, 2**21
# Slices on either side of a slab that the network and the search for inclusions look at.
HALO = 4
STEP = (
    "The reconstructed slices were denoised in {count} spectral components by a U-Net, trained on pairs of them that "
    "were recorrupted with the noise of the signal-free components. Inclusions and regional means were restored from "
    "the residual."
)
NOTE = "Slices hold no views, so streaks, rings and bias that the bins share remain, and ROI means get no error."


def denoise_stack(
    stack: Result | Volume,
    recipe: Recipe | None = None,
    progress: Progress = silent,
    workspace: Workspace | None = None,
    **settings: Any,
) -> Result:
    """Denoise slices in three or more energy bins. Keywords are `preset`, `steps`, `components`, `device` or `seed`."""
    progress(Update("Starting", 0))
    recipe, workspace = (recipe or Recipe()).changed(**settings), workspace or Workspace()
    source = stack if isinstance(stack, Result) else Result({"attenuation": stack}, Recipe(), name="stack")
    plain = _checked(source, recipe)
    slices, voxels = plain.shape[1], plain.shape[2] * plain.shape[3]

    def fit() -> dict[str, np.ndarray]:
        sampled = sample_rows(slices, max(1, SAMPLED_VALUES // (len(plain.data) * voxels)))
        sample = np.concatenate([_read(plain.data, slice(z, z + 1)) for z in sampled], axis=1)
        return BinSpace.of(sample, recipe.components)._asdict()

    spectra = BinSpace(**workspace.remember("spectra", fit))
    network, steps, history = _trained(plain, spectra, recipe, progress, workspace)
    compute = partial(_denoised_slab, plain.data, spectra, network, PRESETS[recipe.preset].orientations)
    data = workspace.fill("denoised", plain.shape, slabs(plain.shape, 4 * HALO), compute, "Denoising", progress)

    count = spectra.signal.shape[1]
    stopped = f"Training was stopped after {history.stopped_after} steps, so the recipe will not replay this run."
    return replace(
        source,
        recipe=recipe,
        denoised={"attenuation": replace(plain, data=data)},
        diagnostics={"attenuation": {**source.diagnostics.get("attenuation", {}), "history": asdict(history)}},
        description=source.description if source.is_imported and source.description else {"reconstructed": True},
        fitted={**source.fitted, "components": count, "steps": steps},
        steps=(*source.steps, STEP.format(count=count)),
        notes=(*source.notes, NOTE, *[stopped] * history.stopped),
        maps={},
    )


def _checked(source: Result, recipe: Recipe) -> Volume:
    if source.denoised:
        raise InputError(f"{source.name} is denoised already. Give its scan, or a plain reconstruction.")
    if recipe.method != "auto" or recipe.model:
        raise InputError("Other methods and saved models need projections. For slices, leave both at their defaults.")
    plain = source.plain.get("attenuation")
    if plain is None or len(source) > 1 or len(plain.data) < LEAST_BINS:
        raise InputError(
            f"Slices can be denoised only in {LEAST_BINS} or more energy bins, which stand in for the splits. "
            "Check which axis is energy, or open the projections."
        )
    if min(plain.shape[2:]) < LEAST_WIDTH:
        raise InputError(f"Slices must be {LEAST_WIDTH} voxels wide and high to be denoised. Check the axes.")
    return plain


def _read(data: Array, slab: slice) -> np.ndarray:
    return np.nan_to_num(np.array(data[:, slab], np.float32), copy=False, posinf=0, neginf=0)


def _squared(values: np.ndarray) -> np.ndarray:
    """The network's patches and tiles are cut from square slices."""
    size = max(values.shape[-2:])
    return np.pad(values, [(0, 0)] * (values.ndim - 2) + [(0, size - n) for n in values.shape[-2:]], "symmetric")


def _trained(
    plain: Volume, spectra: BinSpace, recipe: Recipe, progress: Progress, workspace: Workspace
) -> tuple[UNet, int, History]:
    device, budget, (_, slices, *plane) = torch_device(recipe.device), PRESETS[recipe.preset], plain.shape
    count, depth = spectra.signal.shape[1], int(np.clip(TRAINING_VOXELS // np.prod(plane), 5, None))
    middle = slice(max(slices - depth, 0) // 2, (slices + depth) // 2)
    with seeded(recipe.seed):
        width = budget.network_width // 2 * (1 if count <= 4 else 2)
        network = UNet(count, min(slices // 2, 1), (width, *[width + 16] * 3))
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    steps = round(STANDARD_STEPS * budget.steps) if recipe.steps is None else recipe.steps

    def training() -> History:
        values, rng = _read(plain.data, middle), np.random.default_rng(recipe.seed)
        components = spectra.amounts(spectra.signal, values)
        noise = StackNoise.of(spectra.amounts(spectra.empty, values), components[0])
        draws = (noise.draw(count, rng) for _ in range(DRAWS))
        splits = _squared(np.stack([components + sign * drawn for drawn in draws for sign in (1, -1)]))
        # Each split is an input, and the one with the opposite sign its target.
        inputs = np.eye(len(splits), dtype=np.float32)
        patches = Patches(splits, (inputs, inputs[np.arange(len(splits)) ^ 1]), network, 32, device, rng)
        network.fit_range(patches.volumes.mean(dim=0))
        hidden = [weight for weight in network.parameters() if weight.ndim == 4 and weight is not network.last.weight]
        optimiser = Optimiser(list(network.parameters()), 3e-3, hidden, 0.02)
        draw, preview = (
            partial(patches.random, budget.batch_voxels // 512),
            _preview(plain, spectra, network, components),
        )
        return train(network, patches, optimiser, steps, draw, "Training", progress, preview)

    return network, steps, remembered(workspace, network, training)


def _preview(plain: Volume, spectra: BinSpace, network: UNet, components: np.ndarray) -> Callable[[], Volume]:
    def middle_slice() -> Volume:
        near, own = widen(slice(components.shape[1] // 2, components.shape[1] // 2 + 1), 1, components.shape[1])
        denoised = _inferred(network, components[:, near], 1, silent)[:, own]
        return replace(plain, data=np.tensordot(spectra.signal * spectra.noise[:, None], denoised, 1))

    return middle_slice


def _inferred(network: UNet, components: np.ndarray, orientations: int, progress: Progress) -> np.ndarray:
    padded = np.pad(_squared(components), [(0, 0), (network.context,) * 2, (0, 0), (0, 0)], "edge")
    denoised = apply(network, to_device(padded, CPU), orientations, progress=progress)
    return to_host(denoised[..., : components.shape[2], : components.shape[3]])


def _denoised_slab(
    data: Array, spectra: BinSpace, network: UNet, orientations: int, slab: slice, progress: Progress
) -> np.ndarray:
    wide, own = widen(slab, HALO, data.shape[1])
    values = _read(data, wide)
    components = spectra.amounts(spectra.signal, values)
    denoised = _inferred(network, components, orientations, progress)
    residual = spectra.whitened(values) - np.tensordot(spectra.signal, denoised, 1)
    amplitude = StackNoise.of(spectra.amounts(spectra.empty, values), components[0]).amplitude
    noise = only_noise(residual, amplitude, denoised[0])
    # Taking the noise from the stack itself leaves masked and missing voxels as they were.
    return np.asarray(data[:, slab], np.float32) - noise[:, own] * spectra.noise[:, None, None, None]
