"""From rays in doubt to the voxels that they spoil."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..data import Geometry, Grid, Mark, Sinogram
from ..reconstruction import Operator, fbp
from .correction import Context
from .findings import Doubt
from .overview import averaging

# The cells of a mark across the detector.
CELLS = 64
# A cell is marked where the guessed error exceeds this share of the sample's usual value.
TOLERATED = 0.05


def marks(doubts: Sequence[Doubt], sinograms: Mapping[str, Sinogram], grid: Grid, context: Context) -> list[Mark]:
    """The guessed errors are reconstructed as the data are, so a mark follows the streaks that they would cause."""
    found = []
    for contrast, sinogram in sinograms.items():
        tolerance = None
        for doubt in (doubt for doubt in doubts if doubt.contrast in (None, contrast)):
            cells = np.ones((1, 1, 1), bool)
            if doubt.errors is not None:
                tolerance = tolerance or TOLERATED * _usual_value(sinogram, grid, context)
                spoiled = np.abs(_coarse_fbp(_smoothed(doubt.errors), sinogram, grid)) > tolerance
                cells = ndimage.binary_dilation(spoiled, np.ones((1, 3, 3)))
            every = range(len(sinogram.values))
            channels = tuple(c for c in (every if doubt.channels is None else doubt.channels) if c in every)
            if cells.any() and channels:
                found.append(Mark(doubt.cause, contrast, channels, cells))
    return found


def _smoothed(errors: np.ndarray) -> np.ndarray:
    """The steps between cells would streak the whole slice, and are not in the data."""
    finer = np.repeat(errors, -(-CELLS // errors.shape[2]), axis=2)
    return ndimage.gaussian_filter(finer, (1, 0, finer.shape[2] / 24), mode="nearest")


def _usual_value(sinogram: Sinogram, grid: Grid, context: Context) -> float:
    overview = context.overview(sinogram)
    values = np.abs(_coarse_fbp(overview.line_integrals(overview.thumbnail), sinogram, grid))
    # The median of what is not air. The threshold comes from a quantile that a piece of metal does not reach.
    # In the dark field, only such small parts may show at all.
    reached = 0.995 if sinogram.contrast == "dark_field" else 0.9
    return float(np.median(values[values >= 0.3 * np.quantile(values, reached)]))


def _coarse_fbp(values: np.ndarray, sinogram: Sinogram, grid: Grid) -> np.ndarray:
    """(z, y, x) cells over the grid, from (view, row, column) values that are stretched over the whole scan."""
    old = sinogram.geometry
    scale = max(1, old.columns / CELLS)
    rows, columns = max(1, round(old.rows / scale)), round(old.columns / scale)
    to_views = averaging(old.angle_ranks, min(len(old), 180))
    coarse = Geometry(
        to_views @ old.angles_deg,
        rows,
        columns,
        (old.pixel_mm or 1) * scale,
        old.source_axis_mm,
        old.axis_detector_mm,
        (old.axis_offset or 0) / scale,
        old.source_offset / scale,
    )
    for axis, length in enumerate((len(coarse), rows, columns)):
        values = np.moveaxis(np.tensordot(_stretching(values.shape[axis], length), values, (1, axis)), 0, axis)
    size = max(1, round(grid.size * old.zoom(grid) / scale))
    cells = replace(coarse.grid(1), size=size)
    return fbp(Operator(coarse, cells, sinogram.differential, "hann"), values[None].astype(np.float32))[0]


def _stretching(old: int, new: int) -> np.ndarray:
    """The (new, old) matrix that gives each new cell the mean of what it covers."""
    starts, ends = np.arange(new)[:, None] * old / new, np.arange(1, new + 1)[:, None] * old / new
    overlap = (np.minimum(ends, np.arange(1, old + 1)) - np.maximum(starts, np.arange(old))).clip(min=0)
    return (overlap * new / old).astype(np.float32)
