"""Smoothing and resampling of (channel, z, y, x) volumes, fast enough to run over whole scans."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor
from torch.nn.functional import avg_pool3d, interpolate

from ...execution.compiled import compiled, in_parallel
from ...execution.devices import each, to_device, zeros

# Tiles start on multiples of this, so that they pool the same voxels as the whole volume would.
ALIGNMENT = 4


def binomial(values: np.ndarray) -> np.ndarray:
    """Smoothed over one voxel, by (1 4 6 4 1) / 16 along each axis. What lies beyond the ends counts as zero, since
    repeating the border would raise the noise there."""
    smooth = np.empty(values.shape, f32)
    in_parallel(
        lambda channel: _binomial(np.ascontiguousarray(values[channel], f32), smooth[channel]), range(len(values))
    )
    return smooth


@compiled
def _binomial(volume: np.ndarray, out: np.ndarray) -> None:
    slices, height, width = volume.shape
    plane, line, taps = np.zeros((height + 4, width), f32), np.zeros(width + 4, f32), np.array([1, 4, 6, 4, 1], f32)
    for z in range(slices):
        plane[:] = 0
        for near in range(max(0, z - 2), min(slices, z + 3)):
            tap = taps[near - z + 2] / f32(16**3)
            for y in range(height):
                row, source = plane[y + 2], volume[near, y]
                for x in range(width):
                    row[x] += tap * source[x]
        for y in range(height):
            _five_taps(plane[y], plane[y + 1], plane[y + 2], plane[y + 3], plane[y + 4], line[2:-2])
            _five_taps(line, line[1:], line[2:], line[3:], line[4:], out[z, y])


@compiled
def _five_taps(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, e: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(out)):
        out[x] = a[x] + e[x] + f32(4) * (b[x] + d[x]) + f32(6) * c[x]


def block_means(values: Tensor, edge: int, power: int = 1) -> Tensor:
    """Means of a power of the values, over cubes of this edge. Those at the far ends may be smaller."""
    sizes = [min(edge, length) for length in values.shape[1:]]

    def one(own: Tensor) -> Tensor:
        return avg_pool3d((own if power == 1 else own**power)[None], sizes, ceil_mode=True)

    return torch.cat(each(one, values, values.device))


def enlarged(means: Tensor, edge: int, shape: Sequence[int]) -> Tensor:
    """Block means, interpolated back onto the (z, y, x) `shape` that they came from."""
    volumes = zeros((len(means), *shape), means.device)
    places = np.clip((np.arange(shape[0]) + 0.5) / edge - 0.5, 0, means.shape[1] - 1).tolist()

    def one(channel: int) -> None:
        planes = interpolate(means[channel, None], scale_factor=edge, mode="bilinear")[0, :, : shape[1], : shape[2]]
        for z, place in enumerate(places):
            torch.lerp(planes[int(place)], planes[math.ceil(place)], place % 1, out=volumes[channel, z])

    each(one, range(len(means)), means.device)
    return volumes


class Separable:
    """A linear filter along each axis of (channel, z, y, x) volumes `like` the given one, on their device.

    `along` filters the columns of a matrix. Its effect on the identity is a matrix that serves on any device.
    """

    def __init__(self, along: Callable[[np.ndarray], np.ndarray], like: Tensor):
        self.z, self.y, self.x = (to_device(along(np.eye(length)), like.device) for length in like.shape[1:])

    def __call__(self, values: Tensor) -> Tensor:
        return (self.z @ (self.y @ values @ self.x.T).flatten(2)).view(values.shape)
