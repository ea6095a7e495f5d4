"""A first estimate of the sample, from which stand-ins are made: by Noise2Inverse, or by joint TV from few views."""

import copy
import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg

from ..data import Array
from ..data.arrays import Box, widen
from ..execution.devices import tensor_of, to_host
from ..execution.progress import Progress
from ..reconstruction import fbp_of_splits
from .held_out import measured
from .iterative.filtered import joint_tv
from .networks.inference import Denoiser
from .refinement.bias import bias
from .rescans.error import covariance
from .rescans.scanning import FEWEST_VIEWS, Rescanner
from .spectral.whitening import Components
from .splits import alternate_directions, mean_and_noise, views_needed

# A scan has few views if it has under this share of those that sample it fully, and if in some component noise makes
# up less than this share of the variance of the splits' difference, so that streaks make up the rest.
FEW_VIEWS, LEAST_NOISE = 0.6, 0.5
# The streaks of more views merge into a texture that the network removes, and joint TV would outlast the whole run.
MOST_VIEWS = 200
# Single streaks that both splits share pass for inclusions, unless noise makes up this share beside them.
HIDING_NOISE = 2 / 3
# A volume up to this size is estimated whole. Of a larger one, so many pieces of this shape are.
MOST_VOXELS, PIECES, PIECE = 2**20, 8, (16, 96, 96)


class FirstEstimate(NamedTuple):
    """(component, z, y, x) `pieces`, and the `denoiser` that made them, unless joint TV did."""

    pieces: list[np.ndarray]
    denoiser: Denoiser | None = None


def has_few_views(components: Components, rescanner: Rescanner) -> bool:
    """Whether streaks outweigh the noise. Noise2Inverse then fails, since each split has more of them."""
    A, views = components.A, len(components.A.geometry)
    if views > MOST_VIEWS or views >= FEW_VIEWS * views_needed(A.geometry, A.grid):
        return False
    noise = covariance(rescanner.noise.transpose(0, 1).numpy())
    if linalg.eigvalsh(noise)[0] < LEAST_NOISE:
        return True
    if views >= FEWEST_VIEWS:
        return False
    # Splits that take a view each from every opposite pair have the same streaks, which their difference hides.
    middle = A.within(slice(A.grid.slices // 2, A.grid.slices // 2 + 1))
    even, odd = to_host(fbp_of_splits(middle, components.values, alternate_directions(A.geometry)))
    with_streaks = covariance((even - odd) / 2) + 1e-6 * np.eye(len(noise))
    return bool(linalg.eigvalsh(noise, with_streaks)[0] < HIDING_NOISE)


def by_network(denoiser: Denoiser, splits: Array, rng: np.random.Generator) -> FirstEstimate:
    shape, network = splits.shape[2:], copy.deepcopy(denoiser.network)
    if math.prod(shape) <= MOST_VOXELS:
        return FirstEstimate([_unbiased(denoiser, splits, slice(0, shape[0]))], Denoiser(network, denoiser.inputs))
    pieces = []
    for box in _boxes(splits, rng):
        wide, inner = widen(box[0], network.context, shape[0])
        pieces.append(_unbiased(denoiser, splits[(slice(None), slice(None), wide, *box[1:])], inner))
    return FirstEstimate(pieces, Denoiser(network, denoiser.inputs))


def _unbiased(denoiser: Denoiser, splits: Array, slab: slice) -> np.ndarray:
    """A stand-in with a wrong level would teach the network to draw regions towards that level."""
    estimate = denoiser.within(splits, slab, slice(0, splits.shape[3]))
    fbp, noise = mean_and_noise(tensor_of(splits, np.s_[:, :, slab], estimate.device))
    return to_host(estimate + bias(estimate, fbp - estimate, noise))


def by_joint_tv(components: Components, rescanner: Rescanner, progress: Progress) -> FirstEstimate:
    """Of the middle slices."""
    grid = components.A.grid
    thickness = int(np.clip(MOST_VOXELS / grid.size**2, min(grid.slices, 4), grid.slices))
    first = (grid.slices - thickness) // 2
    A = components.A.within(slice(first, first + thickness))
    # The penalty is in units of the noise, or of a tenth of the streaks where there is next to no noise.
    noise = rescanner.noise.std(dim=(0, 2, 3, 4)).clamp(min=0.1).view(-1, 1, 1, 1).to(A.device)
    return FirstEstimate([(joint_tv(A, measured(A, components.values) / noise, progress) * noise).cpu().numpy()])


def _boxes(splits: Array, rng: np.random.Generator) -> list[Box]:
    """Places all along the axis, each drawn from its slice in proportion to the detail that is there."""
    shape, boxes = splits.shape[2:], []
    extent = np.minimum(shape, PIECE)
    for z in ((np.arange(PIECES) + 0.5) * shape[0] / PIECES).astype(int).tolist():
        first, second = (np.diff(splits[index, :, z], axis=2) for index in (0, 1))
        shared = torch.nn.functional.avg_pool2d(
            torch.from_numpy(np.sum(first * second, axis=0))[None], 16, ceil_mode=True
        )
        detail = shared[0].clamp(min=1e-9).double().numpy()
        y, x = np.unravel_index(rng.choice(detail.size, p=detail.ravel() / detail.sum()), detail.shape)
        corner = np.clip(np.array([z, 16 * y + 8, 16 * x + 8]) - extent // 2, 0, shape - extent).tolist()
        boxes.append(tuple(slice(first, first + length) for first, length in zip(corner, extent.tolist())))
    return boxes
