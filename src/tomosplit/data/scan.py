"""What was measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..errors import InputError
from .arrays import Array, LazyArray
from .channels import Channels
from .equipment import Equipment
from .geometry import Geometry
from .grating import Interferometer, Stepping

Quantity = Literal["counts", "transmission", "line_integral", "differential_phase", "visibility_ratio", "dark_field"]


@dataclass(frozen=True, eq=False)
class Scan:
    """Frames indexed (channel, view, row, column), read only where they are sliced.

    The first axis holds energy channels, or phase steps when `stepping` is given, or retrieved contrasts when
    `quantity` is a tuple. `flat` and `dark` are (channel, frame, row, column). `flat_views` places each flat frame
    among the views, for references taken during the scan. `notes` say what was assumed, and `description` what the
    user said about the file. `views_per_chunk` is above 0 for a large file that is slow to read by rows.
    Where the file says so, `masked` marks the (row, column) pixels that measure nothing, and `saturation` is the
    highest value that the detector can give.
    """

    data: Array
    geometry: Geometry
    channels: Channels
    quantity: Quantity | tuple[Quantity, ...] = "counts"
    flat: Array | None = None
    dark: Array | None = None
    flat_views: np.ndarray | None = None
    stepping: Stepping | None = None
    interferometer: Interferometer | None = None
    name: str = "scan"
    sources: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    description: Mapping[str, Any] = field(default_factory=dict)
    views_per_chunk: int = 0
    masked: np.ndarray | None = None
    saturation: float | None = None
    equipment: Equipment = field(default_factory=Equipment)

    def __post_init__(self) -> None:
        if self.data.ndim != 4 or 0 in self.data.shape:
            raise InputError(f"Expected data of (channel, view, row, column), but its shape is {self.data.shape}.")
        count, views, *detector = self.data.shape
        if views != len(self.geometry):
            raise InputError(
                f"The scan has {views} views but {len(self.geometry)} angles. "
                "Give one angle per view, and check the order of the axes."
            )
        if detector != [self.geometry.rows, self.geometry.columns]:
            raise InputError(f"The data have frames of {detector}, unlike the geometry. Make the two agree.")
        what, listed = "channels", len(self.channels)
        if self.stepping:
            what, listed = "steps", len(self.stepping)
        elif isinstance(self.quantity, tuple):
            what, listed = "contrasts", len(self.quantity)
        if listed != count:
            raise InputError(f"The data have {count} {what} but {listed} are listed. Give one entry for each.")
        for name, frames in (("reference (flat field)", self.flat), ("dark field", self.dark)):
            allowed = (count,) if frames is self.flat else (1, count)
            if frames is not None and (frames.shape[0] not in allowed or list(frames.shape[2:]) != detector):
                raise InputError(
                    f"The {name} has {frames.shape[0]} {what} of {frames.shape[2]} x {frames.shape[3]} pixels, but the "
                    f"data have {count} of {detector[0]} x {detector[1]}. Use one taken with the same settings."
                )
        if self.flat_views is not None and (self.flat is None or len(self.flat_views) != self.flat.shape[1]):
            raise InputError("The references' view numbers do not match the references. Give one number for each.")
        if self.stepping and self.flat is None:
            raise InputError("Phase steps need a reference, stepped without the sample. Add it as the flat field.")

    @property
    def is_grating(self) -> bool:
        return bool(self.stepping) or self.quantity not in ("counts", "transmission", "line_integral")

    def with_views(self, views: np.ndarray) -> "Scan":
        """Only these views, given in rising order."""
        shape = (len(self.data), len(views), *self.data.shape[2:])
        data = LazyArray(shape, lambda box: self.data[box[0], views[box[1]], box[2], box[3]], self.data.dtype)
        flat_views = None if self.flat_views is None else np.interp(self.flat_views, views, np.arange(len(views)))
        return replace(self, data=data, geometry=self.geometry[views], flat_views=flat_views)

    def describe(self) -> str:
        first = self.channels.describe()
        if self.stepping:
            first = f"{len(self.stepping)} phase steps"
        elif isinstance(self.quantity, tuple):
            first = f"{len(self.quantity)} retrieved contrasts"
        return f"{first}, {self.geometry.describe()}"
