"""Planes and projections of a result as colour images: maps added as light to the grey anatomy."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from ..data import LazyArray, Result, Roi, Volume
from ..data.arrays import Box
from ..data.contrasts import measured_contrast
from .view import ANATOMY_OPACITY, Pair, Settled, Triple, is_image

# Gives a 2D image of one channel of a volume.
Look = Callable[[Volume, int], np.ndarray]
# A projection thins a larger volume to this many voxels across. More are sharper, and the time grows as the cube.
MOST_PROJECTED = 256


def plane(normal: int, index: int) -> Look:
    return lambda volume, channel: volume[(channel, *[slice(None)] * normal, index)]


class Projection:
    """The maximum intensity of a (z, y, x) `shape` along a direction, in parallel rays. A pixel spans `step` voxels."""

    def __init__(self, shape: tuple[int, ...], direction: Triple, up: Triple):
        depth = np.divide(direction, np.linalg.norm(direction))
        down = np.dot(up, depth) * depth - up
        down /= np.linalg.norm(down)
        self.rotation = np.column_stack([depth, down, np.cross(down, depth)])
        self.step = -(-max(shape) // MOST_PROJECTED)
        thinned = -(-np.array(shape) // self.step)
        self.shape = np.ceil(np.abs(self.rotation.T) @ thinned).astype(int)
        self.offset = (thinned - 1) / 2 - self.rotation @ (self.shape - 1) / 2

    def __call__(self, volume: Volume, channel: int) -> np.ndarray:
        step = self.step
        values = np.nan_to_num([volume[channel, z, ::step, ::step] for z in range(0, volume.shape[1], step)])
        turn = scipy.ndimage.affine_transform
        return turn(values, self.rotation, self.offset, tuple(self.shape), order=1, cval=values.min()).max(axis=0)

    def shadow(self, roi: Roi, volume: Volume) -> tuple[Box, np.ndarray] | None:
        """Like `Roi.section`."""
        voxels = Roi.from_mask("", *roi.mask_in(volume)).points
        if not len(voxels):
            return None
        pixels = np.rint((voxels / self.step - self.offset) @ self.rotation)[:, 1:].astype(int)
        corner = pixels.min(axis=0) - 1
        mask = np.zeros(np.ptp(pixels, axis=0) + 3, bool)
        mask[tuple((pixels - corner).T)] = True
        # Turned voxels miss some pixels between them.
        return tuple(map(slice, corner, corner + mask.shape)), mask | scipy.ndimage.binary_closing(mask)


def residual(result: Result, contrast: str) -> Volume:
    """What denoising took away."""
    plain, denoised = result.plain[contrast], result[contrast]
    return replace(plain, data=LazyArray(plain.shape, lambda box: plain[box] - denoised[box]))


def uncertainty(result: Result, contrast: str) -> Volume:
    """Each voxel's standard error in every channel: the stored one, scaled by the channel's overall error."""
    stored, errors = result.uncertainty[contrast], np.array(result.diagnostics[measured_contrast(contrast)]["error"])
    scales = (errors / (np.median(errors) + 1e-30)).astype(np.float32)[:, None, None, None]
    data = LazyArray(result[contrast].shape, lambda box: scales[box[0]] * stored[(slice(None), *box[1:])])
    return replace(result[contrast], data=data)


def composite(result: Result, volume: Volume, view: Settled, look: Look) -> np.ndarray:
    """(row, column, RGB) between 0 and 1, as napari's additive blending shows it."""
    grey = _scaled(look(volume, view.channel), view.grey) * (ANATOMY_OPACITY if view.tints else 1)
    light = np.repeat(grey[..., None], 3, axis=-1)
    for name, (colour, limits) in view.tints.items():
        rgb = np.array(list(bytes.fromhex(colour[1:7]))) / 255
        own = _scaled(look(result.maps[name], 0), limits)[..., None] * rgb
        light = own if is_image(result.maps[name]) else light + own
    return light.clip(0, 1)


def _scaled(values: np.ndarray, limits: Pair) -> np.ndarray:
    low, high = limits
    return np.nan_to_num((values - low) / (high - low)).clip(0, 1).astype(np.float32)


def marked_voxels(volume: Volume) -> Volume:
    """1 where a channel's value is unreliable, and 0 elsewhere."""

    def read(box: Box) -> np.ndarray:
        marked = np.zeros([part.stop - part.start for part in box], np.uint8)
        for mark in volume.marks:
            channels = np.isin(np.arange(box[0].start, box[0].stop), mark.channels)
            marked[channels] |= mark.voxels(volume.shape[1:], box[1:])
        return marked

    return replace(volume, data=LazyArray(volume.shape, read, np.uint8), unit="1")
