"""FBP of a sinogram of any size, read a piece at a time."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..data import Array, blocks
from ..data.arrays import Box, moved, uncut
from ..execution import workspace
from ..execution.devices import to_host, zeros
from ..execution.progress import Progress, part_of, silent, track
from .operator import Operator

STAGE = "Reconstructing"
# The values that one call of an engine may hold, and the voxel updates that it may make before progress is reported.
CHUNK_VALUES = 2**25
CHUNK_UPDATES = 1.5e10
# Slices, and slices times channels, in one call. More share the work of finding where a voxel projects.
SLICES, LANES = 128, 1024
# Oblique rays reach into the neighbouring slabs, whose rows a thinner slab would read and filter again and again.
OBLIQUE_SLICES = 16


def fbp(A: Operator, values: Array, progress: Progress = silent) -> np.ndarray:
    """(channel, z, y, x) within the operator's box, from (channel, view, row, column) values."""
    return to_host(fbp_of_splits(A, values, [A.views], progress)[0])


def fbp_cuts(A: Operator, splits: int, channels: int) -> workspace.Cuts:
    """Tiles of (split, channel, z, y, x): slabs of whole slices, with fewer channels where all would take too much."""
    shape = (splits, channels, *A.shape)
    slabs = workspace.slabs((channels, *A.shape), OBLIQUE_SLICES if A.geometry.oblique else 1)
    per_channel = splits * (slabs[-1].stop - slabs[-1].start) * math.prod(A.shape[1:])
    return uncut(shape, {1: blocks(channels, workspace.TILE_VALUES / per_channel), 2: slabs})


def fbp_of_splits(
    A: Operator, values: Array, splits: Sequence[np.ndarray], progress: Progress = silent, tile: Box | None = None
) -> Tensor:
    """(split, channel, z, y, x), or one `tile` of it: a reconstruction for each array of views.

    Their mean is that of all views.
    """
    wanted = tile[1] if tile else slice(0, len(values))
    A = A.within((moved(tile[2], A.box[0].start), *A.box[1:])) if tile else A
    (slices, height, width), count = A.shape, wanted.stop - wanted.start
    volumes = zeros((len(splits), count, *A.shape), A.device)
    groups = blocks(count, LANES / min(slices, SLICES))
    chunks = [(slab, channels) for slab in blocks(slices, SLICES) for channels in groups]
    for index, (slab, channels) in enumerate(chunks):
        part = A.within((moved(slab, A.box[0].start), *A.box[1:]))
        lanes = (channels.stop - channels.start) * len(part.planes)
        samples = 1.5 * A.oversampling * max(A.geometry.columns, width * A.geometry.zoom(A.grid))
        views_at_once = min(len(splits) * CHUNK_VALUES / samples, CHUNK_UPDATES / (height * width)) / lanes
        for views in track(blocks(len(A.geometry), views_at_once), STAGE, part_of(STAGE, index, len(chunks), progress)):
            y = part[views].read(values, moved(channels, wanted.start))
            for volume, split in zip(volumes, splits):
                if len(chosen := split[(split >= views.start) & (split < views.stop)]):
                    part[chosen].add_fbp(_views(y, chosen - views.start), volume[channels, slab], len(splits))
    return volumes


def _views(y: Tensor, chosen: np.ndarray) -> Tensor:
    """Without a copy where they are evenly spaced, as a split's mostly are."""
    step = int(chosen[1] - chosen[0]) if len(chosen) > 1 else 1
    if step > 0 and (np.diff(chosen) == step).all():
        return y[:, int(chosen[0]) : int(chosen[-1]) + 1 : step]
    return y.index_select(1, torch.from_numpy(chosen).to(y.device))
