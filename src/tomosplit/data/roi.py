"""Regions of interest, in voxels."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np
import scipy

from ..errors import InputError
from .arrays import Box
from .volume import Placement, Volume

Shape = Literal["ellipse", "rectangle", "polygon", "labels"]
COLOURS = ("#ff9f1c", "#2ec4b6", "#e85d9e", "#5aa9ff", "#9bd53c", "#b388ff", "#ff5e5b", "#ffd23f")
# In voxels. A centre this close to an outline counts as on it, whatever the rounding.
ON_OUTLINE = 1e-4


@dataclass(frozen=True, eq=False)
class Roi:
    """A flat shape drawn across axis `normal` of (z, y, x), or painted voxels.

    A shape's (n, 2) `points` are its corners along the other two axes, and for an ellipse those of the rectangle
    around it. It runs through the slices `extent`, both ends included, or through all of them. Painted `points` are
    (n, 3) voxels. Voxel centres lie at whole numbers.

    `placement` is the grid that these voxels belong to. Without one, they are those of whichever volume is measured.
    `is_object` says that the outline follows a feature's half maximum, so that its blurred rim lies outside.
    """

    name: str
    shape: Shape
    points: np.ndarray
    extent: tuple[int, int] | None = None
    normal: int = 0
    colour: str = COLOURS[0]
    background: bool = False
    placement: Placement | None = None
    is_object: bool = False

    def __post_init__(self) -> None:
        points = np.asarray(self.points, int if self.shape == "labels" else float)
        object.__setattr__(self, "points", points.reshape(-1, 3 if self.shape == "labels" else 2))
        corners = {
            "ellipse": len(points) == 4,
            "rectangle": len(points) == 4,
            "polygon": len(points) > 0,
            "labels": True,
        }
        if not (corners.get(self.shape) and (np.abs(points) < 1e9).all() and self.normal in (0, 1, 2)):
            raise InputError(
                f"The ROI {self.name!r} is no ellipse, rectangle, polygon or painted region. Draw it again."
            )

    @classmethod
    def circle(
        cls, name: str, y: float, x: float, radius: float, z: int | None = None, background: bool = False
    ) -> "Roi":
        points = np.array([y, x]) + radius * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
        return cls(name, "ellipse", points, None if z is None else (z, z), background=background)

    @classmethod
    def from_mask(cls, name: str, box: Box, mask: np.ndarray) -> "Roi":
        return cls(name, "labels", np.argwhere(mask) + [part.start for part in box])

    def on(self, target: Placement) -> "Roi":
        """The same part of the sample, in the voxels of another grid."""
        own = self.placement
        if own == target:
            return self
        if own is None:
            return replace(self, placement=target)
        if (own.voxel_mm is None) != (target.voxel_mm is None):
            if own.shape != target.shape:
                raise InputError(
                    f"The ROI {self.name!r} was drawn on a grid of {own.shape}, this one is {target.shape}, and only "
                    "one of them has a voxel size. Give both one, or draw the ROI again."
                )
            return replace(self, placement=target)
        shift = (own.first_centre - target.first_centre) / target.voxel
        return replace(self.transformed(np.eye(3) * own.voxel / target.voxel, shift), placement=target)

    def transformed(self, matrix: np.ndarray, shift: np.ndarray) -> "Roi":
        """In other voxels, whose (z, y, x) coordinates are `matrix @ own + shift`."""
        if self.shape == "labels":
            return replace(self, points=_resampled(self.points, matrix, shift), placement=None)
        normal = int(np.argmax(np.abs(matrix[:, self.normal])))
        first, last = self.extent or (0, 0)
        near, far = (
            np.insert(self.points, self.normal, z, axis=1) @ matrix.T + shift for z in (first - 0.5, last + 0.5)
        )
        extent = self.extent and slices_between(near[0, normal], far[0, normal])
        points = np.delete((near + far) / 2, normal, axis=1)
        return replace(self, points=points, extent=extent, normal=normal, placement=None)

    def mask_in(self, volume: Volume) -> tuple[Box, np.ndarray]:
        """Like `mask`, on whatever grid the volume has."""
        return self.on(volume.placement).mask(volume.shape[1:])

    def section(self, volume: Volume, normal: int, index: int) -> tuple[Box, np.ndarray] | None:
        """The box and mask of its pixels in one slice across an axis of (z, y, x), if it has any there."""
        box, mask = self.mask_in(volume)
        if not box[normal].start <= index < box[normal].stop:
            return None
        flat = mask.take(index - box[normal].start, normal)
        return (box[:normal] + box[normal + 1 :], flat) if flat.any() else None

    def mask(self, volume: tuple[int, ...]) -> tuple[Box, np.ndarray]:
        """A box within a (z, y, x) shape, and which of its voxels have their centre in the region."""
        if self.shape == "labels":
            points = self.points[((self.points >= 0) & (self.points < volume)).all(axis=1)]
            low, high = (points.min(axis=0), points.max(axis=0) + 1) if len(points) else np.zeros((2, 3), int)
            mask = np.zeros(high - low, bool)
            mask[tuple((points - low).T)] = True
            return tuple(map(slice, low.tolist(), high.tolist())), mask
        plane = np.delete(volume, self.normal)
        low = np.clip(np.ceil(self.points.min(axis=0) - ON_OUTLINE), 0, plane).astype(int)
        high = np.clip(np.floor(self.points.max(axis=0) + ON_OUTLINE) + 1, low, plane).astype(int)
        first, last = self.extent or (0, volume[self.normal])
        along = slice(*np.clip([first, max(first, last + 1)], 0, volume[self.normal]).tolist())
        box = list(map(slice, low.tolist(), high.tolist()))
        box.insert(self.normal, along)
        flat = np.expand_dims(self._inside(low, high), self.normal)
        return tuple(box), np.broadcast_to(flat, [part.stop - part.start for part in box])

    def _inside(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        if self.shape == "polygon":
            from skimage.measure import grid_points_in_poly

            return grid_points_in_poly(tuple(high - low), self.points - low)
        sides = np.stack([self.points[1] - self.points[0], self.points[3] - self.points[0]], axis=1) / 2
        if abs(np.linalg.det(sides)) < 1e-9:
            return np.zeros(high - low, bool)
        offsets = np.indices(high - low) + (low - self.points.mean(axis=0))[:, None, None]
        unit = np.tensordot(np.linalg.inv(sides), offsets, 1)
        return (np.hypot(*unit) if self.shape == "ellipse" else np.abs(unit).max(axis=0)) <= 1 + 1e-6


def slices_between(one: float, other: float) -> tuple[int, int]:
    """The first and last slice whose centre lies between two depths, or else the nearest slice."""
    low, high = sorted((one, other))
    first, last = int(np.ceil(low - ON_OUTLINE)), int(np.ceil(high - ON_OUTLINE)) - 1
    return (first, last) if first <= last else (round((low + high) / 2),) * 2


def _resampled(points: np.ndarray, matrix: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The new voxels whose centres lie in the old ones. What is too small to hold a centre keeps its nearest voxel."""
    if not len(points):
        return points
    if np.allclose(matrix, np.eye(3), atol=1e-6):
        return points + np.ceil(shift - 0.5 - ON_OUTLINE).astype(int)
    low, high = points.min(axis=0), points.max(axis=0)
    old = np.zeros(high - low + 1, bool)
    old[tuple((points - low).T)] = True
    corners = np.array(list(product(*zip(low - 0.5, high + 0.5)))) @ matrix.T + shift
    start, stop = np.floor(corners.min(axis=0)).astype(int), np.ceil(corners.max(axis=0)).astype(int) + 1
    inverse = np.linalg.inv(matrix)
    offset = inverse @ (start - shift) - low + ON_OUTLINE
    new = scipy.ndimage.affine_transform(old, inverse, offset, tuple(stop - start), order=0, mode="grid-constant")
    return np.argwhere(new) + start if new.any() else np.rint(matrix @ points.mean(axis=0) + shift)
