"""Backprojection on the CPU.

Each kernel's inner loop runs over contiguous memory so that it vectorises. Indices are unsigned because numba would
otherwise test each for a negative value.
"""

from typing import Any

import numpy as np
import torch
from numpy import float32 as f32
from numpy import uint64 as u64
from torch import Tensor

from ...data import blocks
from ...execution.compiled import CORES, compiled, in_parallel
from .engine import Rays

# Voxels are visited in square tiles of this edge, which keeps a tile and the samples that it meets in cache.
TILE = 8
# With fewer slices times channels than this, vectorising along x is faster.
FEW_LANES = 8
# The convergence, axis sample, samples per voxel and power of `Rays`.
Beam = tuple[f32, f32, f32, int]


class CpuEngine:
    name, device = "CPU", torch.device("cpu")

    def backproject(self, projections: Tensor, rays: Rays) -> Tensor:
        return torch.from_numpy(self._backproject(projections.contiguous().numpy(), rays))

    def project(self, volume: Tensor, rays: Rays, samples: int, planes: int) -> Tensor:
        return torch.from_numpy(self._project(volume.numpy(), rays, samples, planes))

    def _backproject(self, projections: np.ndarray, rays: Rays) -> np.ndarray:
        views, samples, planes, channels = projections.shape
        lanes = projections.reshape(views, samples, planes * channels)
        cos, sin, xs, ys, zs, beam = _arguments(rays)
        volume = np.zeros((channels, len(zs), len(ys), len(xs)), f32)

        if rays.axis_plane is None and planes * channels < FEW_LANES:
            lines = np.ascontiguousarray(projections.transpose(3, 2, 0, 1))

            def band(part: slice) -> None:
                for index in np.ndindex(channels, planes):
                    _along_x(lines[index], cos, sin, xs, ys[part], beam, volume[index][part])

            in_parallel(band, blocks(len(ys), min(16, len(ys) / CORES)))
            return volume

        def tiles(part: slice) -> None:
            if rays.axis_plane is None:
                sums = _along_lanes(lanes, cos, sin, xs, ys[part], beam)
            else:
                sums = _cone(lanes, cos, sin, xs, ys[part], beam, zs, channels, f32(rays.axis_plane), f32(rays.lean))
            volume[:, :, part] = sums.reshape(len(xs), -1, len(zs), channels).transpose(3, 2, 1, 0)

        in_parallel(tiles, blocks(len(ys), TILE))
        return volume

    def _project(self, volume: np.ndarray, rays: Rays, samples: int, planes: int) -> np.ndarray:
        cos, sin, xs, ys, zs, beam = _arguments(rays)
        lanes = np.ascontiguousarray(volume.transpose(2, 3, 1, 0), f32).reshape(len(ys), len(xs), -1)
        out = np.zeros((len(cos), samples, planes * len(volume)), f32)
        cone = (zs[:0] if rays.axis_plane is None else zs, f32(rays.axis_plane or 0), f32(rays.lean))
        in_parallel(
            lambda part: _spread(lanes, cos[part], sin[part], xs, ys, beam, *cone, out[part]), blocks(len(cos), TILE)
        )
        return out.reshape(len(cos), samples, planes, len(volume))


def _arguments(rays: Rays) -> tuple[Any, ...]:
    arrays = (np.cos(rays.angles), np.sin(rays.angles), rays.xs, rays.ys, rays.zs)
    beam = f32(rays.convergence), f32(rays.axis_sample), f32(rays.samples_per_voxel), int(rays.power)
    return *(np.asarray(values, f32) for values in arrays), beam


@compiled
def _meet(x: f32, y: f32, cos: f32, sin: f32, beam: Beam) -> tuple[u64, f32, f32, f32]:
    """The sample left of where a voxel projects, the weights of that sample and the next, and the magnification."""
    convergence, axis, step, power = beam
    m = f32(1) / (f32(1) + convergence * (y * cos - x * sin))
    position = axis + step * m * (x * cos + y * sin)
    left = np.int32(position)
    weight = m * (m if power > 1 else f32(1)) * (m if power > 2 else f32(1))
    right_weight = weight * (position - f32(left))
    return u64(np.uint32(left)), weight - right_weight, right_weight, m


@compiled
def _along_x(
    lines: np.ndarray, cos: np.ndarray, sin: np.ndarray, xs: np.ndarray, ys: np.ndarray, beam: Beam, out: np.ndarray
) -> None:
    # Positions vectorise only in a loop of their own, apart from the scattered reads.
    lefts, a, b = np.empty(len(xs), np.uint32), np.empty(len(xs), f32), np.empty(len(xs), f32)
    for view in range(len(cos)):
        line, c, s = lines[view], cos[view], sin[view]
        for j in range(len(ys)):
            y, row = ys[j], out[j]
            for i in range(len(xs)):
                lefts[i], a[i], b[i], _ = _meet(xs[i], y, c, s, beam)
            for i in range(len(xs)):
                row[i] += a[i] * line[u64(lefts[i])] + b[i] * line[u64(lefts[i]) + u64(1)]


@compiled
def _meet_tile(
    xs: np.ndarray, ys: np.ndarray, cos: f32, sin: f32, beam: Beam, lefts: np.ndarray, weights: np.ndarray
) -> None:
    """`_meet` for every voxel of a tile, in a loop of its own so that it vectorises."""
    a, b, m = weights[0], weights[1], weights[2]
    for voxel in range(len(xs)):
        lefts[voxel], a[voxel], b[voxel], m[voxel] = _meet(xs[voxel], ys[voxel], cos, sin, beam)


@compiled
def _voxels(xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's x and y, with y running fastest so that a tile's voxels follow each other."""
    return np.repeat(xs, len(ys)), ys[np.arange(len(xs) * len(ys)) % len(ys)]


@compiled
def _along_lanes(
    lanes: np.ndarray, cos: np.ndarray, sin: np.ndarray, xs: np.ndarray, ys: np.ndarray, beam: Beam
) -> np.ndarray:
    """Sums in the order (x, y, lane). Four views at once save most of the traffic to them."""
    data, count = lanes.ravel(), u64(lanes.shape[2])
    xs, ys = _voxels(xs, ys)
    total = np.zeros(len(xs) * lanes.shape[2], f32)
    lefts, w = np.empty((4, TILE**2), u64), np.empty((4, 3, TILE**2), f32)
    for first in range(0, len(xs), TILE**2):
        tile_xs, tile_ys = xs[first : first + TILE**2], ys[first : first + TILE**2]
        for views in range(0, len(cos), 4):
            for k in range(4):
                view = min(views + k, len(cos) - 1)
                _meet_tile(tile_xs, tile_ys, cos[view], sin[view], beam, lefts[k], w[k])
                for voxel in range(len(tile_xs)):
                    lefts[k, voxel] = (lefts[k, voxel] + u64(view * lanes.shape[1])) * count
                if view < views + k:
                    w[k] = 0
            for voxel in range(len(tile_xs)):
                target = u64(first + voxel) * count
                p, q, r, s = lefts[0, voxel], lefts[1, voxel], lefts[2, voxel], lefts[3, voxel]
                pa, qa, ra, sa = w[0, 0, voxel], w[1, 0, voxel], w[2, 0, voxel], w[3, 0, voxel]
                pb, qb, rb, sb = w[0, 1, voxel], w[1, 1, voxel], w[2, 1, voxel], w[3, 1, voxel]
                for n in range(count):
                    left = pa * data[p + n] + qa * data[q + n] + ra * data[r + n] + sa * data[s + n]
                    m = n + count
                    right = pb * data[p + m] + qb * data[q + m] + rb * data[r + m] + sb * data[s + m]
                    total[target + n] += left + right
    return total


@compiled
def _cone(
    lanes: np.ndarray, cos: np.ndarray, sin: np.ndarray, xs: np.ndarray, ys: np.ndarray, beam: Beam,
    zs: np.ndarray, channels: int, axis_plane: f32, lean: f32,
) -> np.ndarray:  # fmt: skip
    """Slice k meets plane k + shift, where shift changes slowly with k: each run of one whole shift is contiguous."""
    data, count, up = lanes.ravel(), u64(lanes.shape[2]), u64(channels)
    slices, per_lane, bottom = len(zs), f32(1 / channels), zs[0]
    xs, ys = _voxels(xs, ys)
    total, lefts, w = np.zeros(len(xs) * slices * channels, f32), np.empty(TILE**2, u64), np.empty((4, TILE**2), f32)
    for first in range(0, len(xs), TILE**2):
        tile_xs, tile_ys = xs[first : first + TILE**2], ys[first : first + TILE**2]
        for view in range(len(cos)):
            _meet_tile(tile_xs, tile_ys, cos[view], sin[view], beam, lefts, w)
            for voxel in range(len(tile_xs)):
                w[3, voxel] = f32(1) / max(abs(w[2, voxel] - f32(1)), f32(1e-6))
            for voxel in range(len(tile_xs)):
                a, b, m, per_shift = w[0, voxel], w[1, voxel], w[2, voxel], w[3, voxel]
                source = (u64(view * lanes.shape[1]) + lefts[voxel]) * count
                rise = lean * (tile_ys[voxel] * cos[view] - tile_xs[voxel] * sin[view])
                base, slope, k = axis_plane + m * (bottom + rise), m - f32(1), 0
                while k < slices:
                    shift = np.floor(base + slope * f32(k))
                    fraction = base + slope * f32(k) - shift
                    stop = min(slices, k + 1 + int((f32(1) - fraction if slope > 0 else fraction) * per_shift))
                    target = u64(((first + voxel) * slices + k) * channels)
                    near = source + u64((k + int(shift)) * channels)
                    far = near + count
                    for n in range(u64((stop - k) * channels)):
                        low = a * data[near + n] + b * data[far + n]
                        high = a * data[near + up + n] + b * data[far + up + n]
                        # Reading is the limit, so a lane's slice is computed and not looked up.
                        height = np.floor((f32(np.int32(n)) + f32(0.5)) * per_lane)
                        total[target + n] += low + (fraction + slope * height) * (high - low)
                    k = stop
    return total


@compiled
def _spread(
    lanes: np.ndarray, cos: np.ndarray, sin: np.ndarray, xs: np.ndarray, ys: np.ndarray,
    beam: Beam, zs: np.ndarray, axis_plane: f32, lean: f32, out: np.ndarray,
) -> None:  # fmt: skip
    """The adjoint of the kernels above. Without `zs`, lane k goes to lane k."""
    data, total, count, across = lanes.ravel(), out.ravel(), u64(lanes.shape[2]), u64(out.shape[2])
    channels = count // u64(max(len(zs), 1))
    lefts, w = np.empty(len(xs), u64), np.empty((3, len(xs)), f32)
    for j in range(len(ys)):
        row = np.full(len(xs), ys[j])
        for view in range(len(cos)):
            _meet_tile(xs, row, cos[view], sin[view], beam, lefts, w)
            for i in range(len(xs)):
                a, b, m = w[0, i], w[1, i], w[2, i]
                source, target = u64(j * len(xs) + i) * count, (u64(view * out.shape[1]) + lefts[i]) * across
                if not len(zs):
                    for k in range(count):
                        total[target + k] += a * data[source + k]
                    for k in range(count):
                        total[target + across + k] += b * data[source + k]
                for k in range(len(zs)):
                    plane = axis_plane + m * (zs[k] + lean * (ys[j] * cos[view] - xs[i] * sin[view]))
                    high = plane - f32(np.int32(plane))
                    at, start = target + u64(np.int32(plane)) * channels, source + u64(k) * channels
                    for c in range(channels):
                        upper = high * data[start + c]
                        lower = data[start + c] - upper
                        total[at + c] += a * lower
                        total[at + channels + c] += a * upper
                        total[at + across + c] += b * lower
                        total[at + across + channels + c] += b * upper
