"""The few sinograms from which the geometry is judged."""

import numpy as np

from ...data import Sinogram
from ...execution.compiled import in_parallel
from ...reconstruction import Operator
from ..noise import sample_rows, view_noise

LINES = 8


def central_rows(sinogram: Sinogram) -> list[int]:
    """Rows in which opposite rays coincide. In a cone beam those lie near the source's plane."""
    geometry = sinogram.geometry
    if geometry.beam != "cone":
        return sample_rows(geometry.rows, LINES)
    middle = np.clip(geometry.source_row + geometry.lean / geometry.convergence, 0, geometry.rows - 1)
    # Within this reach, opposite rays part by under a row or so.
    reach = min(middle, geometry.rows - 1 - middle, max(1.0, 1 / (geometry.columns * geometry.convergence)))
    return np.unique(np.round(middle + np.linspace(-reach, reach, LINES)).astype(int)).tolist()


def pooled_lines(sinogram: Sinogram, rows: list[int]) -> np.ndarray:
    """(row, view, column) on a level detector: means over the channels, each weighted by its precision."""
    geometry = sinogram.geometry
    # Without its distances and tilt, the geometry's planes are its level rows.
    level = type(geometry)(
        geometry.angles_deg, geometry.rows, geometry.columns, axis_offset=geometry.axis_offset,
        source_offset=geometry.source_offset, roll_deg=geometry.roll_deg,
    )  # fmt: skip

    def pooled(row: int) -> np.ndarray:
        values = Operator(level, level.grid(1)).within(slice(row, row + 1)).read(sinogram.values).numpy()
        variances = np.mean(view_noise(values, geometry, 2) ** 2, axis=(1, 2, 3))
        weights = (sinogram.channel_weights() > 0) / (variances + 1e-12)
        return np.tensordot(weights / weights.sum(), values[:, :, 0], 1)

    return np.array(in_parallel(pooled, rows), np.float32)
