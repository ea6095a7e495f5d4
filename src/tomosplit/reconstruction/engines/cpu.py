"""Backprojection and its adjoint on the CPU.

A column of voxels, with all its slices and channels, lies in one run of memory, and so does a detector column. These
values are its lanes. The kernels find once where a column projects, and then work through its lanes a vector at a time.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor

from ...data import blocks
from ...execution.compiled import compiled, in_parallel
from ...execution.vectors import WIDTH, between, hat, load, repeated, store, zeros
from .engine import Rays

# Voxels are visited in square tiles of this edge, which keeps a tile and the samples that it meets in cache.
TILE = 8
# Views that are summed in registers at once, and that one core projects at a time.
VIEWS = 8
# With fewer lanes than this, most of a vector would be empty.
FEW_LANES = 3
# Planes are counted in whole numbers of this many binary places, which rounds down with one shift.
PLACES = 32


class _Beam(NamedTuple):
    """The numbers of `Rays`. Slice k of a column meets plane k + axis_plane + m (bottom + lean d) + (m - 1) k."""

    convergence: f32
    axis_sample: f32
    samples_per_voxel: f32
    power: int
    axis_plane: f32
    bottom: f32
    lean: f32
    oblique: bool


class CpuEngine:
    name, device = "CPU", torch.device("cpu")

    def backproject(self, projections: Tensor, rays: Rays, volume: Tensor) -> None:
        _, samples, planes, channels = projections.shape
        cos, sin, beam, across = *_directions(rays), _beam(rays), planes * channels
        if not beam.oblique and across < FEW_LANES:
            volume += torch.from_numpy(_few_lanes(projections.permute(3, 2, 0, 1).contiguous().numpy(), rays))
            return
        levels, data = _levels(len(rays.zs), channels), projections.contiguous().numpy().ravel()
        # A vector may reach past its sample's lanes. The spare sample at either end holds that, unless it is short.
        if across < 2 * WIDTH + channels:
            margin = 3 * WIDTH + channels
            data = np.pad(data, margin)[margin:]

        def band(rows: slice) -> None:
            xs, ys = _columns(rays.xs, rays.ys[rows])
            sums = zeros(len(xs) * len(levels))
            if beam.oblique:
                _gather_oblique(data, samples, across, channels, levels, cos, sin, xs, ys, beam, sums)
            else:
                _gather(data, samples, across, cos, sin, xs, ys, beam, sums)
            _add_columns(sums.reshape(len(rays.xs), -1, len(levels)), volume.numpy(), rows.start)

        in_parallel(band, blocks(len(rays.ys), TILE))

    def project(self, volume: Tensor, rays: Rays, samples: int, planes: int) -> Tensor:
        channels, slices = volume.shape[:2]
        cos, sin, beam, levels = *_directions(rays), _beam(rays), _levels(planes, channels)
        # Zeros between the columns stand for the slices beyond either end.
        margin = _whole_vectors((planes - slices + 3) * channels + WIDTH) if beam.oblique else 0
        stride = _whole_vectors(slices * channels) + margin
        bands = blocks(len(rays.ys), TILE)
        xs, ys = np.concatenate([_columns(rays.xs, rays.ys[rows]) for rows in bands], axis=1)
        data, projections = zeros(margin + len(xs) * stride), torch.empty(len(cos), samples, planes, channels)
        values, columns = volume.contiguous().numpy(), data[margin:].reshape(len(xs), stride)

        def arrange(rows: slice) -> None:
            own = columns[rows.start * len(rays.xs) : rows.stop * len(rays.xs)]
            _into_columns(values, rows.start, own.reshape(len(rays.xs), -1, stride))

        def some_views(views: slice) -> None:
            sums = zeros(len(cos[views]) * samples * len(levels))
            _spread(data[margin:], stride, channels, slices, levels, cos[views], sin[views], xs, ys, beam, sums)
            lanes = torch.from_numpy(sums).view(-1, samples, len(levels))[..., : planes * channels]
            projections[views] = lanes.unflatten(2, (planes, channels))

        in_parallel(arrange, bands)
        in_parallel(some_views, blocks(len(cos), VIEWS))
        return projections


def _few_lanes(lines: np.ndarray, rays: Rays) -> np.ndarray:
    """Backproject (channel, plane, view, sample) lines one by one."""
    volume = np.zeros((*lines.shape[:2], len(rays.ys), len(rays.xs)), f32)
    cos, sin, beam = *_directions(rays), _beam(rays)

    def band(rows: slice) -> None:
        xs, ys = (own.astype(f32).ravel() for own in np.meshgrid(rays.xs, rays.ys[rows]))
        for index in np.ndindex(*lines.shape[:2]):
            _gather_one(lines[index], cos, sin, xs, ys, beam, volume[index][rows].ravel())

    in_parallel(band, blocks(len(rays.ys), TILE**3 / len(rays.xs)))
    return volume


def _directions(rays: Rays) -> tuple[np.ndarray, np.ndarray]:
    return np.cos(rays.angles).astype(f32), np.sin(rays.angles).astype(f32)


def _beam(rays: Rays) -> _Beam:
    across = f32(rays.convergence), f32(rays.axis_sample), f32(rays.samples_per_voxel), int(rays.power)
    return _Beam(*across, f32(rays.axis_plane or 0), f32(rays.zs[0]), f32(rays.lean), rays.axis_plane is not None)


def _whole_vectors(lanes: int) -> int:
    return -(-lanes // WIDTH) * WIDTH


def _levels(count: int, channels: int) -> np.ndarray:
    """Each lane's slice or plane. The lanes that fill up the last vector repeat the last one."""
    return np.minimum(np.arange(_whole_vectors(count * channels)) // channels, count - 1).astype(f32)


def _columns(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Each column's x and y in a band, with y running fastest so that a tile's columns follow each other."""
    return np.array([np.repeat(xs, len(ys)), np.tile(ys, len(xs))], f32)


@compiled
def _into_columns(volume: np.ndarray, first_row: int, columns: np.ndarray) -> None:
    """Copy a band of a (channel, z, y, x) volume into its (x, y, lane) columns, a few columns at a time."""
    channels, slices, _, width = volume.shape
    for y in range(columns.shape[1]):
        for left in range(0, width, TILE):
            for z in range(slices):
                for channel in range(channels):
                    lane, row = np.uint64(z * channels + channel), volume[channel, z, first_row + y]
                    for x in range(np.uint64(left), np.uint64(min(left + TILE, width))):
                        columns[x, y, lane] = row[x]


@compiled
def _add_columns(columns: np.ndarray, volume: np.ndarray, first_row: int) -> None:
    """Add (x, y, lane) columns to their band of a (channel, z, y, x) volume, a vector's lanes at a time."""
    channels, slices, _, width = volume.shape
    _, height, lanes = columns.shape
    sums, gathered = columns.ravel(), np.empty(width * WIDTH, f32)
    for y in range(height):
        for first in range(0, lanes, WIDTH):
            for x in range(width):
                store(gathered, x * WIDTH, load(sums, (x * height + y) * lanes + first))
            for lane in range(first, min(first + WIDTH, slices * channels)):
                row, own = volume[lane % channels, lane // channels, first_row + y], gathered[lane - first :]
                for x in range(np.uint64(width)):
                    row[x] += own[x * np.uint64(WIDTH)]


@compiled
def _meet(
    xs: np.ndarray, ys: np.ndarray, cos: f32, sin: f32, beam: _Beam, first: int, lefts: np.ndarray, out: np.ndarray
) -> None:
    """For each column: the sample left of where it projects, counted from the view's `first`, the weights of that
    sample and the next, and the offset and slope by which its planes differ from its slices."""
    near, far, offset, slope = out[0], out[1], out[2], out[3]
    for column in range(len(xs)):
        depth = ys[column] * cos - xs[column] * sin
        m = f32(1) / (f32(1) + beam.convergence * depth)
        position = beam.axis_sample + beam.samples_per_voxel * m * (xs[column] * cos + ys[column] * sin)
        weight = m * (m if beam.power > 1 else f32(1)) * (m if beam.power > 2 else f32(1))
        lefts[column] = np.int32(position) + np.int32(first)
        far[column] = weight * (position - f32(np.int32(position)))
        near[column] = weight - far[column]
        offset[column] = beam.axis_plane + m * (beam.bottom + beam.lean * depth)
        slope[column] = m - f32(1)


@compiled
def _gather_one(
    lines: np.ndarray, cos: np.ndarray, sin: np.ndarray, xs: np.ndarray, ys: np.ndarray, beam: _Beam, sums: np.ndarray
) -> None:
    """Add (view, sample) data to voxels. Indices are unsigned, or numba would test each for a negative value."""
    lefts, met = np.zeros(len(xs), np.uint32), np.zeros((4, len(xs)), f32)
    for view in range(len(cos)):
        _meet(xs, ys, cos[view], sin[view], beam, 0, lefts, met)
        line, near, far = lines[view], met[0], met[1]
        for voxel in range(len(xs)):
            left = np.uint64(lefts[voxel])
            sums[voxel] += near[voxel] * line[left] + far[voxel] * line[left + np.uint64(1)]


@compiled
def _gather(
    data: np.ndarray, samples: int, across: int, cos: np.ndarray, sin: np.ndarray, xs: np.ndarray, ys: np.ndarray,
    beam: _Beam, sums: np.ndarray,
) -> None:  # fmt: skip
    """Add (view, sample, `across` lanes) data to (column, lane) sums, where slice k meets plane k."""
    lanes, lefts, met = len(sums) // len(xs), np.zeros((VIEWS, TILE**2), np.int32), np.zeros((VIEWS, 4, TILE**2), f32)
    for first in range(0, len(xs), TILE**2):
        tile_xs, tile_ys = xs[first : first + TILE**2], ys[first : first + TILE**2]
        for views in range(0, len(cos), VIEWS):
            for k in range(VIEWS):
                view = min(views + k, len(cos) - 1)
                _meet(tile_xs, tile_ys, cos[view], sin[view], beam, view * samples, lefts[k], met[k])
                if view < views + k:
                    met[k] = 0
            for column in range(len(tile_xs)):
                for lane in range(0, lanes, WIDTH):
                    near = load(sums, (first + column) * lanes + lane)
                    far = repeated(f32(0))
                    for k in range(VIEWS):
                        left = lefts[k, column] * across + lane
                        near = near + repeated(met[k, 0, column]) * load(data, left)
                        far = far + repeated(met[k, 1, column]) * load(data, left + across)
                    store(sums, (first + column) * lanes + lane, near + far)


@compiled
def _gather_oblique(
    data: np.ndarray, samples: int, across: int, channels: int, slices: np.ndarray,
    cos: np.ndarray, sin: np.ndarray, xs: np.ndarray, ys: np.ndarray, beam: _Beam, sums: np.ndarray,
) -> None:  # fmt: skip
    """The same where slice k meets plane k + offset + slope k. Over long runs of lanes the whole part of that shift
    stays the same, so that their planes follow each other in memory."""
    lefts, met = np.zeros((VIEWS // 2, TILE**2), np.int32), np.zeros((VIEWS // 2, 4, TILE**2), f32)
    lanes, top = len(slices), slices[-1]
    for first in range(0, len(xs), TILE**2):
        tile_xs, tile_ys = xs[first : first + TILE**2], ys[first : first + TILE**2]
        for views in range(0, len(cos), len(met)):
            count = min(len(met), len(cos) - views)
            for k in range(count):
                _meet(tile_xs, tile_ys, cos[views + k], sin[views + k], beam, (views + k) * samples, lefts[k], met[k])
            for column in range(np.uint64(len(tile_xs))):
                target = (first + np.int64(column)) * lanes
                for view in range(np.uint64(count)):
                    near, far = repeated(met[view, 0, column]), repeated(met[view, 1, column])
                    offset, slope = met[view, 2, column], met[view, 3, column]
                    step, per_shift = 1 if slope > 0 else -1, f32(1) / max(abs(slope), f32(1e-6))
                    shift, start = int(np.floor(offset)), 0
                    # The slice at which the shift next changes.
                    turn = (f32(shift + (slope > 0)) - offset) * f32(step) * per_shift
                    while start < lanes:
                        stop = lanes if turn >= top else (int(turn) + 1) * channels
                        source, fraction = (
                            lefts[view, column] * across + shift * channels,
                            repeated(offset - f32(shift)),
                        )
                        for lane in range(start & -WIDTH, stop, WIDTH):
                            at = source + lane
                            below = near * load(data, at) + far * load(data, at + across)
                            above = near * load(data, at + channels) + far * load(data, at + channels + across)
                            value = below + (fraction + repeated(slope) * load(slices, lane)) * (above - below)
                            if lane < start or lane + WIDTH > stop:
                                value = value * between(start - lane, stop - lane)
                            store(sums, target + lane, load(sums, target + lane) + value)
                        shift, start, turn = shift + step, stop, turn + per_shift


@compiled
def _spread(
    data: np.ndarray, stride: int, channels: int, slices: int, planes: np.ndarray,
    cos: np.ndarray, sin: np.ndarray, xs: np.ndarray, ys: np.ndarray, beam: _Beam, sums: np.ndarray,
) -> None:  # fmt: skip
    """The adjoint: add (column, `stride` lanes) data to (view, sample, lane) sums."""
    lanes, ends = len(planes), np.stack((planes[::WIDTH], planes[WIDTH - 1 :: WIDTH])).astype(np.int64)
    samples = len(sums) // (len(cos) * lanes)
    lefts, met = np.zeros(TILE**2, np.int32), np.zeros((4, TILE**2), f32)
    for first in range(0, len(xs), TILE**2):
        tile_xs, tile_ys = xs[first : first + TILE**2], ys[first : first + TILE**2]
        for view in range(len(cos)):
            _meet(tile_xs, tile_ys, cos[view], sin[view], beam, view * samples, lefts, met)
            for column in range(len(tile_xs)):
                source, target = (first + column) * stride, lefts[column] * lanes
                near, far = repeated(met[0, column]), repeated(met[1, column])
                offset, m = met[2, column], met[3, column] + f32(1)
                # Plane p takes from the slices within 1 / m of (p - offset) / m.
                scale = 2.0**PLACES / m
                base, reach, rise = np.int64(-offset * scale), np.int64(scale), np.int64((1 - m) * scale)
                lowest, highest = np.uint64(m > 1), np.uint64(m <= 1)
                for index in range(lanes // WIDTH):
                    lane = index * WIDTH
                    if beam.oblique:
                        low = ((base - reach + rise * ends[lowest, index]) >> PLACES) + 1
                        high = (base + reach + rise * ends[highest, index]) >> PLACES
                        low, high = max(low, -ends[1, index]), min(high, slices - 1 - ends[0, index])
                        distance = repeated(offset + m * f32(low)) + repeated(met[3, column]) * load(planes, lane)
                        value = repeated(f32(0))
                        for shift in range(low, high + 1):
                            value = value + hat(distance) * load(data, source + lane + shift * channels)
                            distance = distance + repeated(m)
                    else:
                        value = load(data, source + lane)
                    store(sums, target + lane, load(sums, target + lane) + near * value)
                    store(sums, target + lanes + lane, load(sums, target + lanes + lane) + far * value)
