"""Planes and projections of a result as colour images: maps added as light to the grey anatomy."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from ..data import LazyArray, Result, Volume
from .view import ANATOMY_OPACITY, Pair, Settled, Triple

# Gives a 2D image of one channel of a volume.
Look = Callable[[Volume, int], np.ndarray]
# A projection thins a larger volume to this many voxels across. More are sharper, and the time grows as the cube.
MOST_PROJECTED = 256


def plane(normal: int, index: int) -> Look:
    return lambda volume, channel: volume[(channel, *[slice(None)] * normal, index)]


def projection_step(shape: tuple[int, ...]) -> int:
    """How many voxels a pixel of `projection` spans."""
    return -(-max(shape) // MOST_PROJECTED)


def projection(direction: Triple, up: Triple) -> Look:
    """The maximum intensity along a (z, y, x) direction, in parallel rays."""
    depth = np.divide(direction, np.linalg.norm(direction))
    down = np.dot(up, depth) * depth - up
    down /= np.linalg.norm(down)
    rotation = np.column_stack([depth, down, np.cross(down, depth)])

    def look(volume: Volume, channel: int) -> np.ndarray:
        step = projection_step(volume.shape[1:])
        values = np.nan_to_num([volume[channel, z, ::step, ::step] for z in range(0, volume.shape[1], step)])
        turned = np.ceil(np.abs(rotation.T) @ values.shape).astype(int)
        offset = (np.array(values.shape) - 1) / 2 - rotation @ (turned - 1) / 2
        cube = scipy.ndimage.affine_transform(values, rotation, offset, tuple(turned), order=1, cval=values.min())
        return cube.max(axis=0)

    return look


def residual(result: Result, contrast: str) -> Volume:
    """What denoising took away."""
    plain, denoised = result.plain[contrast], result[contrast]
    return replace(plain, data=LazyArray(plain.shape, lambda box: plain[box] - denoised[box]))


def composite(result: Result, volume: Volume, view: Settled, look: Look) -> np.ndarray:
    """(row, column, RGB) between 0 and 1, as napari's additive blending shows it."""
    grey = _scaled(look(volume, view.channel), view.grey) * (ANATOMY_OPACITY if view.tints else 1)
    light = np.repeat(grey[..., None], 3, axis=-1)
    for name, (colour, limits) in view.tints.items():
        rgb = np.array(list(bytes.fromhex(colour[1:7]))) / 255
        light += _scaled(look(result.maps[name], 0), limits)[..., None] * rgb
    return light.clip(0, 1)


def _scaled(values: np.ndarray, limits: Pair) -> np.ndarray:
    low, high = limits
    return np.nan_to_num((values - low) / (high - low)).clip(0, 1).astype(np.float32)


def marked_voxels(volume: Volume) -> Volume:
    """1 where a channel's value is unreliable, and 0 elsewhere."""

    def read(box: tuple[slice, ...]) -> np.ndarray:
        marked = np.zeros([part.stop - part.start for part in box], np.uint8)
        for mark in volume.marks:
            channels = np.isin(np.arange(box[0].start, box[0].stop), mark.channels)
            marked[channels] |= mark.voxels(volume.shape[1:], box[1:])
        return marked

    return replace(volume, data=LazyArray(volume.shape, read, np.uint8), unit="1")
