"""Where rays and voxels lie.

At angle t the beam runs along (-sin t, cos t, 0), detector columns rise along (cos t, sin t, 0) and rows along +z.
Volumes are indexed (z, y, x) and centred on the rotation axis.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from ..errors import InputError

MOST_VOXELS_ACROSS = 16384
# With the axis this share of the width off the middle, the detector was moved on purpose, to see a wider sample.
OFFSET_DETECTOR = 0.05
# A gap between views is a missing wedge from this many degrees and this many usual steps. Smaller ones only streak.
LEAST_WEDGE_DEG, LEAST_WEDGE_STEPS = 3.0, 2.5


@dataclass(frozen=True)
class Grid:
    """Cubic voxels, `size` across x and y. `voxel_mm` is None when the scan has no pixel size."""

    size: int
    slices: int
    voxel_mm: float | None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.slices, self.size, self.size


@dataclass(frozen=True, eq=False)
class Geometry:
    """A circular scan with a flat detector. Without distances the beam is parallel.

    `axis_offset` is the column that the rotation axis projects to, less (columns - 1) / 2, or None until it is found.
    `source_offset` is the same for the row level with the source. `overhang` is how many columns the sample reaches
    past the detector's first and last column. `roll_deg` turns the detector in its plane, from its columns towards its
    rows. `tilt_deg` leans the top of the axis towards the source, so that the far side of a slice is seen higher.
    """

    angles_deg: np.ndarray
    rows: int
    columns: int
    pixel_mm: float | None = None
    source_axis_mm: float | None = None
    axis_detector_mm: float | None = None
    axis_offset: float | None = None
    source_offset: float = 0.0
    overhang: tuple[float, float] = (0.0, 0.0)
    roll_deg: float = 0.0
    tilt_deg: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "angles_deg", np.asarray(self.angles_deg, float).ravel())
        if bad := np.flatnonzero(~np.isfinite(self.angles_deg)).tolist():
            raise InputError(f"The angle of view {bad[0]} is not a number. Give a finite angle for every view.")
        if self.pixel_mm is not None and not 0 < self.pixel_mm < math.inf:
            raise InputError(f"The pixel size must be positive, but is {self.pixel_mm} mm. Correct it.")
        if self.axis_offset is not None and not abs(self.axis_offset) < self.columns / 2:
            raise InputError(
                f"An axis offset of {self.axis_offset} lies outside the detector's {self.columns} columns. "
                "Give it in columns from the detector's middle, or leave it out to have it found."
            )
        if self.source_axis_mm is None and self.axis_detector_mm is None:
            return
        if self.source_axis_mm is None or self.axis_detector_mm is None or self.pixel_mm is None:
            raise InputError(
                "A fan or cone beam needs the source-axis distance, the axis-detector distance and the pixel size. "
                "Give all three, or no distance for a parallel beam."
            )
        if not (0 < self.source_axis_mm < math.inf and 0 <= self.axis_detector_mm < math.inf):
            raise InputError(
                f"The distances must be positive, but source-axis is {self.source_axis_mm} mm and axis-detector is "
                f"{self.axis_detector_mm} mm. Correct them."
            )

    def __len__(self) -> int:
        return len(self.angles_deg)

    def __getitem__(self, views: Any) -> Self:
        return replace(self, angles_deg=self.angles_deg[views])

    @property
    def angle_order(self) -> np.ndarray:
        """The views, in order of their angles."""
        return np.argsort(self.angles_deg, kind="stable")

    @property
    def angle_ranks(self) -> np.ndarray:
        """Each view's place in `angle_order`."""
        return np.argsort(self.angle_order)

    @property
    def beam(self) -> Literal["parallel", "fan", "cone"]:
        return "parallel" if self.source_axis_mm is None else "fan" if self.rows == 1 else "cone"

    @property
    def oblique(self) -> bool:
        """Whether rays cross from slice to slice."""
        return self.beam == "cone" or bool(self.tilt_deg)

    @property
    def lean(self) -> float:
        """How much higher a voxel is seen for each unit that it lies behind the axis."""
        return math.tan(math.radians(self.tilt_deg))

    @property
    def offset_detector(self) -> bool:
        """Whether one side of the detector is relied on, over a full turn, for what the other side does not reach."""
        offset = self.axis_offset or 0.0
        cut_off = self.overhang[int(offset > 0)] > 0 and abs(offset) >= 2
        return (abs(offset) >= OFFSET_DETECTOR * self.columns or cut_off) and self.span_deg == 360

    @property
    def pitch_mm(self) -> float | None:
        """The detector's pitch as seen at the axis."""
        if self.pixel_mm and self.source_axis_mm:
            return self.pixel_mm * self.source_axis_mm / (self.source_axis_mm + (self.axis_detector_mm or 0))
        return self.pixel_mm

    @property
    def convergence(self) -> float:
        """One over the source-axis distance in pitches, which is 0 for a parallel beam."""
        return self.pitch_mm / self.source_axis_mm if self.pitch_mm and self.source_axis_mm else 0.0

    @property
    def axis_column(self) -> float:
        return (self.columns - 1) / 2 + (self.axis_offset or 0.0)

    @property
    def source_row(self) -> float:
        return (self.rows - 1) / 2 + self.source_offset

    def source_slice(self, grid: Grid) -> float:
        """The slice that is level with the source."""
        return (grid.slices - 1) / 2 + self.source_offset / self.zoom(grid)

    @property
    def fan_angles(self) -> np.ndarray:
        """Each column's angle from the central ray, in radians."""
        return np.arctan((np.arange(self.columns) - self.axis_column) * self.convergence)

    def zoom(self, grid: Grid) -> float:
        """A voxel's width in pitches."""
        ratio = grid.voxel_mm / self.pitch_mm if grid.voxel_mm and self.pitch_mm else 1.0
        return 1.0 if math.isclose(ratio, 1, rel_tol=1e-6) else ratio

    def grid(self, size: int | None = None, voxel_mm: float | None = None) -> Grid:
        """The grid that holds all that the detector saw, by default with one voxel per column and row."""
        if voxel_mm and not self.pitch_mm:
            raise InputError("A voxel size in mm needs the detector's pixel size, which this scan lacks. Give it too.")
        grid = Grid(1, 1, voxel_mm or self.pitch_mm)
        zoom = self.zoom(grid)
        slices = 1 if self.rows == 1 else max(1, round(self.rows / zoom))
        width = self.columns + 2 * math.ceil(abs(self.axis_offset or 0.0)) * self.offset_detector
        grid = replace(grid, size=size or max(1, round(width / zoom)), slices=slices)
        if max(grid.shape) > MOST_VOXELS_ACROSS:
            raise InputError(f"The grid would be {grid.shape}, over {MOST_VOXELS_ACROSS} across. Use larger voxels.")
        if self.corner_depth(grid) > 0.9:
            raise InputError(f"A grid of {grid.size} voxels reaches the source. Use fewer or smaller voxels.")
        return grid

    def corner_depth(self, grid: Grid) -> float:
        """How far the grid's corners lie from the axis, as a fraction of the source's distance."""
        return grid.size / math.sqrt(2) * self.zoom(grid) * self.convergence

    def planes_for(self, grid: Grid, slab: slice) -> range:
        """The detector planes that a slab of slices touches. Plane k is slice k as seen at the axis.

        With oblique rays the range may pass the detector's edge, and has a spare plane for interpolation.
        """
        if not self.oblique:
            return range(slab.start, slab.stop)
        middle, depth = self.source_slice(grid), self.corner_depth(grid)
        rise = self.lean * grid.size / math.sqrt(2)
        reached = [
            middle + (z - middle + side * rise) / (1 + side * depth)
            for z in (slab.start, slab.stop - 1)
            for side in (-1, 1)
        ]
        return range(math.floor(min(reached)) - 1, math.ceil(max(reached)) + 2)

    def row_weights(self, grid: Grid, planes: range) -> tuple[slice, np.ndarray]:
        """The rows that `planes` need, and the (plane, row) weights that average them. Edge rows extend outwards."""
        zoom = self.zoom(grid)
        centres = np.clip((np.array(planes) - (grid.slices - 1) / 2) * zoom + (self.rows - 1) / 2, 0, self.rows - 1)
        weights = np.clip((max(zoom, 1) + 1) / 2 - np.abs(np.arange(self.rows) - centres[:, None]), 0, 1)
        used = np.flatnonzero(weights.any(axis=0))
        rows = slice(int(used[0]), int(used[-1]) + 1)
        return rows, (weights / weights.sum(axis=1, keepdims=True))[:, rows].astype(np.float32)

    @property
    def gaps_deg(self) -> np.ndarray:
        """(gap, 2): the last angle before and the first after each stretch of the turn that has no views."""
        return wedges(self.angles_deg, 360)

    @property
    def step_deg(self) -> float:
        """The usual angle between neighbouring views."""
        return float(np.median(_steps(self.angles_deg, 360)[1]))

    @property
    def span_deg(self) -> float:
        """The arc that the views cover, counting one step for the last before each gap."""
        if len(_steps(self.angles_deg, 360)[0]) < 3:
            return 0.0
        return float(360 - np.sum(np.diff(self.gaps_deg) - self.step_deg))

    def describe(self) -> str:
        return f"{len(self)} views over {self.span_deg:.0f} degrees, {self.rows} x {self.columns}, {self.beam} beam"


def _steps(angles_deg: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray]:
    """The different angles on a circle of `period` degrees, and the step from each to the next."""
    folded = np.unique(np.round(angles_deg % period, 4) % period)
    return folded, np.diff(folded, append=folded[0] + period)


def wedges(angles_deg: np.ndarray, period: float) -> np.ndarray:
    """(wedge, 2): where each gap in the angles starts and ends, on a circle of `period` degrees."""
    folded, steps = _steps(angles_deg, period)
    # All but the widest few steps are usual ones, since a scan may have several gaps.
    usual = np.sort(steps)[max(0, len(steps) - 2 - len(steps) // 20)]
    wide = steps >= max(LEAST_WEDGE_STEPS * usual, LEAST_WEDGE_DEG)
    return np.stack([folded[wide], folded[wide] + steps[wide]], axis=1)
