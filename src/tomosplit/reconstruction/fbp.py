"""FBP of a sinogram of any size, read a piece at a time."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..data import Array, blocks
from ..data.arrays import moved
from ..execution.progress import Progress, part_of, silent, track
from .operator import Operator

STAGE = "Reconstructing"
# The values that one call of an engine may hold, and the voxel updates that it may make before progress is reported.
CHUNK_VALUES = 2**25
CHUNK_UPDATES = 1.5e10
# Slices, and slices times channels, in one call. More share the work of finding where a voxel projects.
SLICES, LANES = 128, 1024


def fbp(A: Operator, values: Array, progress: Progress = silent) -> np.ndarray:
    """(channel, z, y, x) within the operator's box, from (channel, view, row, column) values."""
    return fbp_of_splits(A, values, [A.views], progress)[0].cpu().numpy()


def fbp_of_splits(A: Operator, values: Array, splits: Sequence[np.ndarray], progress: Progress = silent) -> Tensor:
    """(split, channel, z, y, x): one reconstruction for each array of views. Their mean is that of all views."""
    slices, height, width = A.shape
    volumes = torch.zeros(len(splits), len(values), *A.shape, device=A.device)
    groups = blocks(len(values), LANES / min(slices, SLICES))
    chunks = [(slab, channels) for slab in blocks(slices, SLICES) for channels in groups]
    for index, (slab, channels) in enumerate(chunks):
        part = A.within((moved(slab, A.box[0].start), *A.box[1:]))
        lanes = (channels.stop - channels.start) * len(part.planes)
        samples = 1.5 * A.oversampling * max(A.geometry.columns, width * A.geometry.zoom(A.grid))
        views_at_once = min(CHUNK_VALUES / samples, CHUNK_UPDATES / (height * width)) / lanes
        for views in track(blocks(len(A.geometry), views_at_once), STAGE, part_of(STAGE, index, len(chunks), progress)):
            y = part[views].read(values, channels)
            for volume, split in zip(volumes, splits):
                if len(chosen := split[(split >= views.start) & (split < views.stop)]):
                    own = (
                        y
                        if len(chosen) == y.shape[1]
                        else y.index_select(1, torch.from_numpy(chosen - views.start).to(y.device))
                    )
                    volume[channels, slab].add_(part[chosen].fbp(own), alpha=len(splits))
    return volumes
