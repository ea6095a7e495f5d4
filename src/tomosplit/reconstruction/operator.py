"""The one operator that every algorithm uses: A(x), A.T(y) and A.fbp(y), on torch tensors."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..data import Array, Geometry, Grid
from ..data.arrays import Box, whole
from ..execution.devices import tensor_of, to_device
from ..recipe import Filter
from . import filters
from .convolution import Convolution
from .engines.cpu import CpuEngine
from .engines.engine import Engine, Rays
from .levelling import Levelling
from .transform import Transform
from .weights import cosine_weights, redundancy_weights

_redundancy_weights = lru_cache(maxsize=4)(redundancy_weights)


@dataclass(frozen=True, eq=False)
class Operator:
    """Maps (channel, z, y, x) volumes x to (channel, view, plane, column) line integrals y, or to their derivative.

    Plane k is slice k as a level detector sees it at the axis, and `read` brings a sinogram's rows there. x is in 1/cm,
    or per pixel without a pixel size. All three maps are differentiable and stay on the engine's device.

    `A[views]` keeps some of the views, and `A.within(box)` some of the voxels. An `oversampling` of the filtered
    projections above 1 spares FBP most of the blur of interpolation. With `voxel_means`, A takes x for means over the
    voxels instead of samples at their centres, and blurs that much less.
    """

    geometry: Geometry
    grid: Grid
    differential: bool = False
    filter: Filter = "ram-lak"
    cutoff: float = 1.0
    oversampling: int = 1
    voxel_means: bool = False
    engine: Engine = field(default_factory=CpuEngine)
    some_views: np.ndarray | None = None
    some_voxels: Box | None = None

    def __call__(self, x: Tensor) -> Tensor:
        return self._projection.project(x)

    def T(self, y: Tensor) -> Tensor:
        """The adjoint of A."""
        return self._projection.backproject(y)

    def fbp(self, y: Tensor) -> Tensor:
        """FBP, or FDK in a cone beam. For some of the views it gives their part of the sum over all."""
        return self._inversion.backproject(y)

    def add_fbp(self, y: Tensor, volume: Tensor, factor: float = 1) -> None:
        """volume += factor A.fbp(y), without a second volume and without gradients."""
        self._inversion.add_backprojection(y, volume, factor)

    def __getstate__(self) -> dict[str, object]:
        """Without the cached tensors, which lie on a device that another process may lack."""
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def __getitem__(self, views: np.ndarray | slice) -> Self:
        return replace(self, some_views=self.views[views])

    def within(self, box: Box | slice) -> Self:
        """For a (z, y, x) box or a slab of slices, which may pass the grid's ends."""
        return replace(self, some_voxels=(box, *whole(self.grid.shape)[1:]) if isinstance(box, slice) else box)

    @property
    def device(self) -> torch.device:
        return self.engine.device

    @property
    def views(self) -> np.ndarray:
        return np.arange(len(self.geometry)) if self.some_views is None else self.some_views

    @property
    def box(self) -> Box:
        return self.some_voxels or whole(self.grid.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """The (z, y, x) shape of x."""
        return tuple(part.stop - part.start for part in self.box)

    @property
    def planes(self) -> range:
        """The planes of y."""
        return self.geometry.planes_for(self.grid, self.box[0])

    @property
    def rows(self) -> slice:
        """The detector's rows that those planes come from."""
        return self._levelling.rows

    @property
    def complete(self) -> np.ndarray:
        """Which planes' rays cross no slice outside the box, so that A(x) holds all that they measured."""
        geometry, slab = self.geometry, self.box[0]
        if not geometry.oblique:
            return np.ones(len(self.planes), bool)
        middle, side = geometry.source_slice(self.grid), np.array([[-1], [1]])
        rise = geometry.lean * self.grid.size / math.sqrt(2)
        ends = middle + (np.array(self.planes) - middle) * (1 + side * geometry.corner_depth(self.grid)) - side * rise
        return (ends.min(axis=0) >= slab.start + 0.5) & (ends.max(axis=0) <= slab.stop - 1.5)

    def describe(self) -> str:
        """A sentence for a paper's methods."""
        algorithm = "the FDK algorithm" if self.geometry.beam == "cone" else "filtered backprojection"
        window = self.filter.title() + f" filter, cut off at {self.cutoff:g} of Nyquist" * (self.cutoff < 1)
        window += " filter" * (self.cutoff == 1)
        if self.differential:
            return f"Differential phase was reconstructed by {algorithm} with the Hilbert form of the {window}."
        return f"Line integrals were reconstructed by {algorithm} with the {window}."

    def tensor(self, values: np.ndarray) -> Tensor:
        """As float32 on the device."""
        return to_device(values, self.device)

    def read(self, values: Array, channels: slice = slice(None)) -> Tensor:
        """y, from a sinogram's (channel, view, row, column) values."""
        first, last = self.views.min(), self.views.max()
        block = tensor_of(values, (channels, slice(first, last + 1), self.rows), self.device)
        consecutive = np.array_equal(self.views, np.arange(first, last + 1))
        return self.in_planes(block if consecutive else block[:, (self.views - first).tolist()])

    def in_planes(self, rows: Tensor) -> Tensor:
        """y, from (channel, view, row, column) values of the detector's `rows`."""
        return self._levelling(rows)

    @cached_property
    def _levelling(self) -> Levelling:
        return Levelling(self.geometry, self.grid, self.planes)

    @cached_property
    def _cosines(self) -> np.ndarray:
        """(plane, column)."""
        rows, to_planes = self.geometry.row_weights(self.grid, self.planes)
        return to_planes @ cosine_weights(self.geometry, rows, self.differential)

    @property
    def _pitch(self) -> float:
        """The pitch at the axis in x's unit of length. A derivative has divided it out already."""
        return 1.0 if self.differential or not self.geometry.pitch_mm else self.geometry.pitch_mm / 10

    @cached_property
    def _inversion(self) -> Transform:
        """Weight, filter, and backproject with 1/U^2, or 1/U for differential data."""
        geometry, samples = self.geometry, self._samples(self.oversampling)
        response = self.filter, self.cutoff, geometry.zoom(self.grid), self.differential, self.oversampling
        taps, tails = filters.kernel(*response), filters.tails(*response, samples, geometry)
        ramp = Convolution(taps, self.oversampling, samples, geometry.columns, self.device, tails)
        weights = _redundancy_weights(geometry)[self.views, None] / self._pitch
        rays = self._rays(self.oversampling, samples, power=2 - self.differential)
        return Transform(self.engine, rays, ramp, self.tensor(weights), self.tensor(self._cosines))

    @cached_property
    def _projection(self) -> Transform:
        """Spread the voxels onto a fine detector, and smooth until their grid no longer shows."""
        geometry, zoom = self.geometry, self.geometry.zoom(self.grid)
        # With two samples to a voxel, the grid's diagonal harmonic would fold into the data at 45 degrees.
        fine = math.ceil(2.9 / zoom)
        samples = self._samples(fine)
        taps = filters.footprint(zoom, self.differential, self.voxel_means, fine)
        smoothing = Convolution(taps, fine, samples, geometry.columns, self.device)
        rays = self._rays(fine, samples, power=1 + (geometry.beam == "cone") + self.differential)
        lengths = np.full((len(self.views), 1, 1), self._pitch * zoom**2)
        return Transform(self.engine, rays, smoothing, self.tensor(lengths), self.tensor(1 / self._cosines))

    def _coordinates(self) -> list[np.ndarray]:
        """The box's z, y and x in voxels from the grid's middle."""
        return [np.arange(part.start, part.stop) - (n - 1) / 2 for n, part in zip(self.grid.shape, self.box)]

    def _samples(self, per_column: int) -> range:
        """The samples along the detector that the box can project to."""
        geometry, (_, ys, xs) = self.geometry, self._coordinates()
        radius = math.hypot(np.abs(xs).max(), np.abs(ys).max()) * geometry.zoom(self.grid)
        reach = radius / math.sqrt(1 - (radius * geometry.convergence) ** 2)
        low, high = (geometry.axis_column + side * reach for side in (-1, 1))
        return range((math.floor(low) - 1) * per_column, (math.ceil(high) + 3) * per_column)

    def _rays(self, per_column: int, samples: range, power: int) -> Rays:
        geometry, (zs, ys, xs) = self.geometry, self._coordinates()
        zoom = geometry.zoom(self.grid)
        return Rays(
            np.deg2rad(geometry.angles_deg[self.views]),
            xs,
            ys,
            zs - geometry.source_offset / zoom,
            convergence=geometry.convergence * zoom,
            axis_sample=geometry.axis_column * per_column - samples.start,
            samples_per_voxel=zoom * per_column,
            axis_plane=geometry.source_slice(self.grid) - self.planes.start if geometry.oblique else None,
            lean=geometry.lean,
            power=power,
        )
