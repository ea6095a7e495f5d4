"""Find the inclusions that denoising lost, and put them back.

A small inclusion is too rare to enter the spectral basis or to teach the network, and both would erase it. So what
they leave out is searched for blobs. In a blob the components go back to their FBP, and the spectrum that the basis
lacks is added as it was measured.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...data import Array, Inclusion, Sinogram, blocks
from ...data.arrays import Box, moved, on_grid
from ...execution.compiled import in_parallel
from ...execution.devices import CPU, tensor_of
from ...execution.progress import Progress, part_of, track
from ...execution.workspace import Arrays, tiles
from ...preparation.noise import view_noise
from ...reconstruction import fbp
from ..job import Job
from ..spectral.whitening import Components
from ..splits import mean_and_noise
from .blobs import HALO, MOST_BLOBS, STAGE, Blob, BlobFinder, lone_blobs, smoothed
from .filters import ALIGNMENT
from .residual import TileResidual
from .spectra import GROUPS, Guide, Leftover, channel_groups, missing_spectra

# Components are put back with at least this much detail. More smoothing would spread an edge over its surroundings.
WIDEST_SIGMA = 2


class Restored(NamedTuple):
    """`places` holds each blob's (z, y, x), and `crowded` says that there were too many to mend them all."""

    inclusions: list[Inclusion]
    places: list[list[int]]
    crowded: bool


@dataclass(frozen=True, eq=False)
class Search:
    """In `denoised` components, and in the line integrals that the basis leaves over, if any."""

    job: Job
    denoised: Array
    components: Components
    residual: TileResidual
    leftover: Sinogram | None

    def __call__(self, tile: Box, progress: Progress) -> Arrays:
        wide, inner = on_grid(tile, HALO + 1, ALIGNMENT, self.denoised.shape[1:])
        box, basis = (slice(None), *wide), self.components.basis
        mean, sample = mean_and_noise(tensor_of(self.components.splits, (slice(None), *box), CPU))
        estimate = tensor_of(self.denoised, box)
        plain, noise, denoised = mean.numpy(), sample.numpy(), estimate.numpy()
        lost = self.residual(estimate, mean, box).numpy()
        first, second = (part_of(STAGE, index, 2, progress) for index in range(2))
        # A component that is nearly empty gave the basis and the network too little to learn from.
        blobs = lone_blobs(plain, noise, self.voxels)
        found = self._outside_basis(blobs, denoised, lost, wide, first) if self.leftover else dict.fromkeys(blobs)
        inclusions, blobs = [own for own in found.values() if own], list(found)

        def put_back(blob: Blob, part: slice, shapes: list[np.ndarray]) -> None:
            """As much as the residual has of each of the inclusion's known shapes, and the smoothed rest.

            In the core the rest stays as measured, since an ROI's mean there must not depend on those shapes.
            """
            own, sigma = lost[(part, *blob.box)], min(blob.sigma, WIDEST_SIGMA)
            if shapes:
                amounts = np.linalg.lstsq(np.reshape(shapes, (len(shapes), -1)).T, own.reshape(len(own), -1).T)[0]
                mend = np.tensordot(amounts.T, shapes, 1)
                mend += blob.weight * smoothed(own - mend, 1)
                mend += blob.core * (own - mend)
            else:
                mend = blob.weight * replace(blob, sigma=sigma).detail(own)
            own -= mend
            inclusions.append(Inclusion(blob.corner, basis[:, part], mend))

        for blob, missing in found.items():
            if blob.is_small:
                guide = Guide.of(blob, *(own[(slice(None), *blob.box)] for own in (denoised, plain, lost)))
                put_back(
                    blob, slice(None), [blob.core, guide.denoised * blob.weight, *(missing.weights if missing else ())]
                )
        crowded = len(blobs) >= MOST_BLOBS
        for part in track(blocks(len(plain), GROUPS), STAGE, second):
            for blob in filter(
                attrgetter("is_small"), BlobFinder(noise[part], self.voxels).take_from(lost[part].copy())
            ):
                put_back(blob, part, [])
                blobs.append(blob)
        return _packed(inclusions, blobs, crowded, inner, wide)

    @property
    def voxels(self) -> int:
        return int(np.prod(self.denoised.shape[1:]))

    @cached_property
    def _channel_noise(self) -> np.ndarray:
        """In the line integrals, where a starved channel shows as noisy. In its FBP it would look calm."""
        assert self.leftover is not None
        middle_row = self.leftover.values[:, :, self.leftover.geometry.rows // 2][:, :, None]
        noise = view_noise(middle_row, self.leftover.geometry, 1).std(axis=(1, 2, 3))
        return np.where(self.job.sinogram.channel_weights() > 0, noise + 1e-12, 1e12)

    def _outside_basis(
        self, known: list[Blob], denoised: np.ndarray, lost: np.ndarray, tile: Box, progress: Progress
    ) -> dict[Blob, Inclusion | None]:
        """Blobs with a spectrum that the basis lacks, then the `known` ones, and what the basis lacks in each."""
        job, basis, channel_noise = self.job, self.components.basis, self._channel_noise
        # The weighted least-squares amounts of the basis in a spectrum.
        amounts = (np.linalg.pinv(basis / channel_noise[:, None]) / channel_noise).astype(np.float32)
        groups = channel_groups(channel_noise)
        outside = (groups - groups @ basis @ amounts).astype(np.float32)
        scale = _mixed(outside, job.difference.data, tile, 4).std(axis=(1, 2, 3), keepdims=True)
        scale += np.float32(1e-30)
        scaled = outside / scale[:, :, 0, 0]
        finder = BlobFinder(_mixed(scaled, job.difference.data, tile), self.voxels)
        blobs = finder.take_from(_mixed(scaled, job.plain.data, tile)) + known
        found: dict[Blob, Inclusion | None] = {}
        if not blobs:
            return {}
        voxel_noise = channel_noise * np.median(scale.ravel() / np.sqrt(groups**2 @ channel_noise**2))
        around = _around([blob.box for blob in blobs])
        box = _placed(around, tile)
        every_channel = np.array(job.plain[(slice(None), *box)])
        in_basis = np.tensordot(amounts, every_channel, 1)
        if job.prepared.marks_until_fitted:
            # The logarithm is biased in starved channels, and the leftover of the counts is not.
            assert self.leftover is not None
            every_channel = fbp(job.A.within(box), self.leftover.values, progress)
        else:
            every_channel -= np.tensordot(basis, in_basis, 1)
        for blob in blobs:
            here, near = (
                (slice(None), *blob.box),
                (slice(None), *(moved(a, -b.start) for a, b in zip(blob.box, around))),
            )
            local, guide = every_channel[near], Guide.of(blob, denoised[here], in_basis[near], lost[here])
            noise = np.tensordot(scaled, job.difference[(slice(None), *_placed(blob.box, tile))], 1)
            leftover = Leftover(local, voxel_noise, np.tensordot(groups, local, 1) / scale, noise)
            if own := found.setdefault(blob, missing_spectra(blob, guide, leftover)):
                local -= np.tensordot(own.spectra, own.weights, 1)
        return found


def search_arrays(components: int, channels: int) -> int:
    """The estimate, its FBP, their noise and residual; and the groups of channels, as they are and smoothed."""
    return 4 * components + 2 * min(channels, GROUPS)


def restored(search: Search, job: Job) -> Restored:
    components, *shape = search.denoised.shape
    parts = list(product(*tiles(search_arrays(components, len(job.noise)), shape, 4 * HALO)))
    inclusions, places, crowded = [], [], False
    for found in job.workspace.map("inclusions", parts, search, STAGE, job.progress):
        for index, corner in enumerate(found["corners"].tolist()):
            inclusions.append(Inclusion(tuple(corner), found[f"spectra{index}"], found[f"weights{index}"]))
        places += found["places"].tolist()
        crowded |= bool(found["crowded"])
    return Restored(inclusions, places, crowded)


def _packed(inclusions: list[Inclusion], blobs: list[Blob], crowded: bool, own: Box, tile: Box) -> Arrays:
    """What lies in a tile's `own` part, as arrays that a workspace can keep, counted from the volume's corner."""
    low, high, origin = [part.start for part in own], [part.stop for part in own], [part.start for part in tile]
    middles = np.reshape([[(part.start + part.stop - 1) // 2 for part in blob.box] for blob in blobs], (-1, 3))
    places = middles[np.all((low <= middles) & (middles < high), axis=1)] + origin
    arrays = {"places": places.astype(int), "crowded": np.array(crowded)}
    corners: list[np.ndarray] = []
    for inclusion in inclusions:
        kept = (slice(max(0, part.start - at), max(0, part.stop - at)) for part, at in zip(own, inclusion.corner))
        if (weights := inclusion.weights[(slice(None), *kept)]).any():
            arrays |= {f"spectra{len(corners)}": inclusion.spectra, f"weights{len(corners)}": weights}
            corners.append(np.maximum(inclusion.corner, low) + origin)
    return arrays | {"corners": np.array(corners, int)}


def _mixed(matrix: np.ndarray, volume: Array, tile: Box, step: int = 1) -> np.ndarray:
    """A matrix applied to the channels, a slice at a time since there may be thousands of them."""
    slices = range(tile[0].start, tile[0].stop, step)
    mixed = np.empty((len(matrix), len(slices), *(part.stop - part.start for part in tile[1:])), np.float32)

    def one_slice(index: int) -> None:
        mixed[:, index] = np.tensordot(matrix, volume[:, slices[index], tile[1], tile[2]], 1)

    in_parallel(one_slice, range(len(slices)))
    return mixed


def _placed(box: Box, tile: Box) -> Box:
    """Where a box within a tile lies in the volume."""
    return tuple(moved(part, outer.start) for part, outer in zip(box, tile))


def _around(boxes: list[Box]) -> Box:
    return tuple(slice(min(part.start for part in parts), max(part.stop for part in parts)) for parts in zip(*boxes))
