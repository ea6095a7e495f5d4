"""3D ROIs that follow a feature: grown from a voxel, or cut from a map by a threshold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count, cycle

import numpy as np
import scipy

from ...data import Roi, Volume
from ...data.arrays import Box, grown, moved
from ...data.roi import COLOURS
from ...errors import InputError
from ...execution.progress import Progress, silent, track
from ...execution.workspace import slabs
from ..measuring import marked_channels

# How far a voxel's spectrum may differ from the clicked one's, as a share of that. Higher takes in more.
TOLERANCE = 0.3
# Smaller specks above a threshold are taken for noise.
LEAST_VOXELS = 4
# More than this is noise above too low a threshold, and would take minutes to weigh.
MOST_OBJECTS = 5000


def flood(belongs: Callable[[Box], np.ndarray], seed: Sequence[int], shape: tuple[int, ...]) -> tuple[Box, np.ndarray]:
    """The voxels that are connected to `seed` through faces. `belongs` gives the mask of those that qualify in a box.

    The box doubles until it holds the region, so the cost follows the region's size and not the volume's.
    """
    margin = 6
    while True:
        box, within = grown(tuple(slice(at, at + 1) for at in seed), margin, shape)
        qualifies = belongs(box)
        qualifies[within] = True
        labels, _ = scipy.ndimage.label(qualifies)
        region = labels == labels[within].item()
        (tight,) = scipy.ndimage.find_objects(region.view(np.uint8))
        found = tuple(moved(own, part.start) for own, part in zip(tight, box))
        needed, _ = grown(found, 1, shape)
        if all(part.start <= need.start and need.stop <= part.stop for part, need in zip(box, needed)):
            return found, region[tight]
        margin *= 2


def as_object(name: str, box: Box, mask: np.ndarray, volume: Volume, colour: str = COLOURS[0]) -> Roi:
    return replace(Roi.from_mask(name, box, mask), colour=colour, placement=volume.placement, is_object=True)


def grow(
    volume: Volume, seed: Sequence[int], tolerance: float = TOLERANCE, name: str = "Object", smooth: bool = False
) -> Roi:
    """The connected voxels whose spectrum s is like that at the (z, y, x) `seed`: |s - s0| < tolerance |s0|.

    With `smooth`, for a volume that is not denoised, spectra are first averaged over 3 x 3 voxels.
    """
    shape = volume.shape[1:]
    if not all(0 <= at < length for at, length in zip(seed, shape, strict=True)):
        raise InputError(f"The voxel (z, y, x) = {tuple(map(int, seed))} lies outside the grid of {shape}.")

    def spectra(z: int, plane: Box) -> np.ndarray:
        wide, within = grown(plane, int(smooth), shape[1:])
        values = volume[(slice(None), z, *wide)].astype(np.float32)
        values = scipy.ndimage.uniform_filter(np.nan_to_num(values), (1, 3, 3)) if smooth else values
        return values[(slice(None), *within)]

    at_seed = tuple(slice(at, at + 1) for at in seed)
    reference = spectra(seed[0], at_seed[1:])
    reliable = np.array(marked_channels(volume, at_seed, np.ones((1, 1, 1), bool))) == ""
    used = np.flatnonzero((reliable if reliable.any() else True) & np.isfinite(reference.ravel()))
    weights = volume.channels.weights[used]

    def size(values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.tensordot(weights, values[used] ** 2, 1))

    def belongs(box: Box) -> np.ndarray:
        distances = [size(spectra(z, box[1:]) - reference) for z in range(box[0].start, box[0].stop)]
        return np.array(distances) < tolerance * size(reference)

    return as_object(name, *flood(belongs, seed, shape), volume)


def threshold_objects(
    volume: Volume, level: float, name: str = "Object", least_voxels: int = LEAST_VOXELS, progress: Progress = silent
) -> list[Roi]:
    """An ROI for each connected part of a map that lies above `level`, the largest first."""
    if len(volume.channels) != 1:
        raise InputError(f"A threshold needs one map, and this volume has {len(volume.channels)} channels.")
    above = np.concatenate([volume[0, slab] > level for slab in track(slabs(volume.shape), "Thresholding", progress)])
    labels, _ = scipy.ndimage.label(above)
    sizes = np.bincount(labels[above])
    kept = [int(label) for label in np.argsort(-sizes, kind="stable")[: np.sum(sizes >= max(least_voxels, 1))]]
    if len(kept) > MOST_OBJECTS:
        raise InputError(f"{len(kept)} objects lie above {level:g}, more than {MOST_OBJECTS}. Raise the threshold.")
    boxes = scipy.ndimage.find_objects(labels)
    return [
        as_object(f"{name} {number}", boxes[label - 1], labels[boxes[label - 1]] == label, volume, colour)
        for number, label, colour in zip(count(1), kept, cycle(COLOURS))
    ]
