"""From the rows of a detector, which may be rolled, to the level planes that slices project to."""

import math

import numpy as np
import torch
from torch import Tensor

from ..data import Geometry, Grid
from ..data.arrays import widen
from ..execution.compiled import in_parallel

# Lanczos's window of this many lobes keeps detail up to about 0.7 of Nyquist, where linear interpolation halves it.
LOBES = 3


class Levelling:
    """Takes (..., row, column) values of the detector's `rows`, and gives (..., plane, column) ones.

    It acts after the rays are fitted, so that their counts keep their Poisson noise.
    """

    def __init__(self, geometry: Geometry, grid: Grid, planes: range):
        self.geometry = geometry
        self.level_rows, self.to_planes = geometry.row_weights(grid, planes)
        reach = abs(math.tan(math.radians(geometry.roll_deg))) * (geometry.columns / 2 + abs(geometry.axis_offset or 0))
        self.rows, _ = widen(self.level_rows, math.ceil(reach) + LOBES + 1 if reach else 0, geometry.rows)

    def __call__(self, values: Tensor) -> Tensor:
        if self.geometry.roll_deg:
            values = self._unrolled(values)
        if np.count_nonzero(self.to_planes) > len(self.to_planes):
            return values.new_tensor(self.to_planes) @ values
        chosen = self.to_planes.argmax(axis=1)
        if len(chosen) == values.shape[-2] == np.ptp(chosen) + 1:
            return values
        if not values.is_cpu or values.requires_grad:
            return values[..., chosen.tolist(), :]
        # NumPy's `take` is several times faster than torch's indexing.
        rows, planes = values.numpy(), np.empty((*values.shape[:-2], len(chosen), values.shape[-1]), np.float32)
        in_parallel(lambda k: rows[k].take(chosen, axis=-2, out=planes[k], mode="clip"), range(len(rows)))
        return torch.from_numpy(planes)

    def _unrolled(self, values: Tensor) -> Tensor:
        """A rotation about the axis's place on the source's row, as two shears (Catmull and Smith 1980)."""
        geometry, roll = self.geometry, math.radians(self.geometry.roll_deg)
        u = np.arange(geometry.columns) - geometry.axis_column
        v = np.arange(self.level_rows.start, self.level_rows.stop)[:, None] - geometry.source_row
        rows = v / math.cos(roll) - u * math.tan(roll) + geometry.source_row - self.rows.start
        columns = u * math.cos(roll) + v * math.sin(roll) + geometry.axis_column
        return _interpolated(_interpolated(values, rows, -2), columns, -1)


def _interpolated(values: Tensor, positions: np.ndarray, axis: int) -> Tensor:
    """Values at (row, column) `positions` along one of the last two axes. The edges extend outwards."""
    taps = np.floor(positions) + np.arange(1 - LOBES, LOBES + 1)[:, None, None]
    weights = np.sinc(taps - positions) * np.sinc((taps - positions) / LOBES)
    weights /= weights.sum(axis=0)
    # The window alone misplaces a ramp by up to 0.02 pixel, which would draw rings. This tilt of it cancels that.
    distances = taps - taps.mean(axis=0)
    weights += distances * (positions - np.sum(weights * taps, axis=0)) / np.sum(distances**2, axis=0)
    indices = torch.from_numpy(np.clip(taps, 0, values.shape[axis] - 1).astype(np.int64)).to(values.device)
    total = values.new_zeros(*values.shape[:-2], *positions.shape)
    for index, weight in zip(indices, values.new_tensor(weights)):
        total.addcmul_(values.gather(axis, index.expand_as(total)), weight)
    return total
