"""Run the search for lost blobs over every slab, and collect the patches that put them back."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data import Array, LazyArray, Patch, Sinogram, blocks
from ...data.arrays import Box, moved, widen
from ...execution.progress import Progress, part_of, track
from ...execution.workspace import SLAB_VALUES, Arrays, Workspace, slabs
from ...preparation.noise import view_noise
from ...reconstruction import Operator, fbp, fbp_of_splits
from ..splits import mean_and_noise, split_views
from .rare import (
    GROUPS,
    HALO,
    MOST_BLOBS,
    STAGE,
    Blob,
    channel_groups,
    find_blobs,
    lone_blobs,
    spectral_patch,
    steadied,
)


class Restored(NamedTuple):
    """`middles` holds each blob's (z, y, x), and `overflow` says that there were too many to mend them all."""

    patches: list[Patch]
    middles: list[list[int]]
    overflow: bool


def restore(
    denoised: Array,
    splits: Array,
    basis: np.ndarray,
    left: Sinogram | None,
    A: Operator,
    workspace: Workspace,
    progress: Progress,
) -> Restored:
    """Compare `denoised` components with their splits, and search what the basis leaves out, `left`, if anything."""
    shape = denoised.shape[1:]
    voxels = int(np.prod(shape))

    def search(slab: slice, report: Progress) -> Arrays:
        wide, inner = widen(slab, HALO, shape[0])
        plain, noise = mean_and_noise(splits[:, :, wide])
        lost = plain - denoised[:, wide]
        # A component that is nearly empty gave the basis and the network too little to learn from.
        first, second, third = (part_of(STAGE, index, 3, report) for index in range(3))
        lone = lone_blobs(plain, noise, voxels, first)
        blobs, patches = _left_out(left, basis, lone, A, wide, voxels, second) if left else (lone, [])
        overflow = len(blobs) >= MOST_BLOBS

        def put_back(blob: Blob, part: slice, core: np.ndarray | float = 0.0) -> None:
            # More smoothing would spread what belongs to an edge over the region beside it.
            own = lost[(part, *blob.box)]
            smooth = replace(blob, sigma=min(blob.sigma, 2)).detail(own)
            mend = blob.weight * (smooth + core * (own - smooth))
            lost[(part, *blob.box)] -= mend
            patches.append(Patch(blob.corner, basis[:, part], mend))

        for blob in blobs:
            put_back(blob, slice(None), blob.core)
        for index, part in enumerate(groups := blocks(len(plain), GROUPS)):
            for blob in find_blobs(lost[part], noise[part], voxels, part_of(STAGE, index, len(groups), third)):
                put_back(blob, part)
                blobs.append(blob)
        middles = [[(part.start + part.stop - 1) // 2 for part in blob.box] for blob in blobs]
        middles = [[z + wide.start, y, x] for z, y, x in middles if inner.start <= z < inner.stop]
        found = {"middles": np.array(middles, int), "overflow": np.array(overflow)}
        for index, patch in enumerate(patches):
            z, y, x = patch.corner
            weights = patch.weights[:, max(0, inner.start - z) : max(0, inner.stop - z)]
            if weights.any():
                corner = np.array([max(z, inner.start) + wide.start, y, x])
                found |= {
                    f"corner{index:05}": corner,
                    f"spectra{index:05}": patch.spectra,
                    f"weights{index:05}": weights,
                }
        return found

    parts = slabs((4 * max(len(denoised), GROUPS if left else 1), *shape), 4 * HALO)
    patches, middles, overflow = [], [], False
    for found in workspace.map("rare", parts, search, STAGE, progress):
        indices = sorted(name.removeprefix("corner") for name in found if name.startswith("corner"))
        patches += [
            Patch(tuple(found[f"corner{i}"].tolist()), found[f"spectra{i}"], found[f"weights{i}"]) for i in indices
        ]
        middles += found["middles"].tolist()
        overflow |= bool(found["overflow"])
    return Restored(patches, middles, overflow)


def _left_out(
    left: Sinogram,
    basis: np.ndarray,
    known: list[Blob],
    A: Operator,
    slab: slice,
    voxels: int,
    progress: Progress,
) -> tuple[list[Blob], list[Patch]]:
    """Blobs with a spectrum that the basis lacks, then the `known` ones, and patches that add what it lacks there."""
    middle_row = left.values[:, :, left.geometry.rows // 2][:, :, None]
    channel_noise = view_noise(middle_row, left.geometry, 1).std(axis=(1, 2, 3))
    groups, steady = channel_groups(channel_noise), partial(steadied, left.channels, channel_noise, basis)
    reading, searching, rebuilding, patching = (part_of(STAGE, index, 4, progress) for index in range(4))
    halves = (
        fbp_of_splits(A.within(slab), _grouped(left, groups, reading).values, split_views(left.geometry, 2), reading)
        .cpu()
        .numpy()
    )
    grouped, noise = halves.mean(axis=0), (halves[0] - halves[1]) / 2
    scale = noise.std(axis=(1, 2, 3), keepdims=True) + 1e-30
    grouped, noise = grouped / scale, noise / scale
    blobs, patches = find_blobs(grouped, noise, voxels, searching) + known, []
    if blobs:
        around = _around([blob.box for blob in blobs])
        every_channel = fbp(A.within((moved(around[0], slab.start), *around[1:])), left.values, rebuilding)
    for blob in track(blobs, STAGE, patching):
        within = (slice(None), *blob.box)
        local = every_channel[(slice(None), *(moved(a, -b.start) for a, b in zip(blob.box, around)))]
        patches.append(patch := spectral_patch(blob, local, steady, grouped[within], noise[within]))
        explained = np.tensordot(patch.spectra, patch.weights, 1)
        local -= explained
        grouped[within] -= np.tensordot(groups, explained, 1) / scale
    return blobs, patches


def _grouped(sinogram: Sinogram, groups: np.ndarray, progress: Progress) -> Sinogram:
    def read(box: Box) -> np.ndarray:
        used = np.flatnonzero(groups[box[0]].any(axis=0))
        channels = slice(int(used[0]), int(used[-1]) + 1)
        per_view = len(used) * (box[2].stop - box[2].start) * (box[3].stop - box[3].start)
        parts = [
            np.tensordot(
                groups[box[0], channels], sinogram.values[channels, moved(views, box[1].start), box[2], box[3]], 1
            )
            for views in track(blocks(box[1].stop - box[1].start, SLAB_VALUES / 2 / per_view), STAGE, progress)
        ]
        return np.concatenate(parts, axis=1)

    return sinogram.with_values(LazyArray((len(groups), *sinogram.values.shape[1:]), read))


def _around(boxes: list[Box]) -> Box:
    return tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in zip(*boxes))
