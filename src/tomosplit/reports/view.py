"""A way of looking at a result. The dock stores it with the result, and figures are drawn from it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from ..data import Result, Volume
from ..errors import InputError

Layout = Literal["Denoised", "FBP", "Side by side", "Residual", "Uncertainty", "3D", "Energy cube"]
Pair = tuple[float, float]
Triple = tuple[float, float, float]
# By the axis of (z, y, x) that is normal to them.
PLANES, AXES = ("Axial", "Coronal", "Sagittal"), "zyx"
# The widths of a figure in most journals.
COLUMN_WIDTHS_MM = {"double": 183.0, "single": 89.0}
# Light adds, so these stay apart from each other and from grey. The first three also do for the colour-blind.
MAP_COLOURS = ("#00e030", "#ff20d0", "#00a8ff", "#ffd000", "#ff4000", "#8060ff", "#00ffe0", "#ffb0b0")
WHITE = "#ffffff"
# The anatomy's brightness under colours. Higher washes them out, and lower hides it.
ANATOMY_OPACITY = 0.55
# The voxels of a map from which its colour range is chosen. More miss fewer small features, and take longer.
MOST_SAMPLED = 2**25


class Tint(NamedTuple):
    """How a map is laid over the anatomy: from nothing at the lower limit to its full colour at the upper."""

    colour: str
    limits: Pair


class View(BaseModel):
    """What is left out is chosen from the data. Places are (z, y, x) in voxels, and `normal` is the plane's axis.

    `tints` are the maps that show. `window` is the range of rows and columns in sight, if not all are. A 3D view looks
    along `direction`, with `up` at the top. The rest is what the dock needs to carry on where it stopped.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    contrast: str | None = None
    layout: Layout = "Denoised"
    channel: int | None = None
    position: Triple | None = None
    normal: Literal[0, 1, 2] = 0
    three_planes: bool = False
    grey: Pair | None = None
    tints: dict[str, Tint] = {}
    window: tuple[Pair, Pair] | None = None
    direction: Triple = (-0.82, 0.42, -0.38)
    up: Triple = (-0.3, -0.89, -0.34)

    elements: tuple[str, ...] = ()
    materials: str = ""
    lines: tuple[tuple[Triple, Triple], ...] = ()
    scan_files: tuple[str, ...] = ()

    @classmethod
    def of(cls, result: Result) -> Self:
        """The view that was stored with a result."""
        try:
            return cls.model_validate(result.view)
        except ValidationError as error:
            raise InputError(f"The view stored with {result.name} is invalid: {error.errors()[0]['msg']}.") from None

    def changed(self, **changes: object) -> Self:
        return self.model_validate(dict(self) | changes)

    def settled(self, result: Result) -> "Settled":
        contrast = self.contrast if self.contrast and self.contrast in result else next(iter(result))
        volume, last = result[contrast], np.subtract(result[contrast].shape, 1)
        middle = (np.array(volume.shape) // 2).tolist()
        chosen = (middle[0] if self.channel is None else self.channel, *(self.position or middle[1:]))
        channel, *position = np.clip(np.rint(chosen), 0, last).astype(int).tolist()
        tints = {name: tint for name, tint in self.tints.items() if name in result.maps}
        return Settled(contrast, channel, tuple(position), self.grey or volume.contrast_limits(channel), tints)


class Settled(NamedTuple):
    """The choices of a view that depend on the result."""

    contrast: str
    channel: int
    position: tuple[int, ...]
    grey: Pair
    tints: dict[str, Tint]


def role_title(result: Result, role: str) -> str:
    """What a volume is called. Nobody knows whether an imported stack was denoised."""
    plain = "imported" if result.is_stack else "FBP"
    titles = {"denoised": "denoised", "plain": plain, "residual": f"{plain} minus denoised"}
    titles["uncertainty"] = "standard error"
    return plain if result.is_imported else titles[role]


def map_title(name: str, volume: Volume) -> str:
    return name if volume.unit == "1" else f"{name} ({volume.unit})"


def tints_for(maps: Mapping[str, Volume], taken: Mapping[str, Tint] | None = None) -> dict[str, Tint]:
    """A colour and a range for each map. It keeps the colour that it has among the `taken` ones."""
    colours = {name: tint.colour for name, tint in (taken or {}).items()}
    for name, volume in maps.items():
        colours.setdefault(name, WHITE if is_image(volume) else min(MAP_COLOURS, key=list(colours.values()).count))
    limits = {name: own.contrast_limits() if is_image(own) else colour_limits(own) for name, own in maps.items()}
    return {name: Tint(colours[name], limits[name]) for name in maps}


def is_image(volume: Volume) -> bool:
    """Whether a map shows the whole sample, as a monoenergetic image does, and so is grey and not laid over it."""
    return volume.channels.energies_kev is not None or volume.unit in ("1", "1/nm^3")


def colour_limits(volume: Volume) -> Pair:
    """From just above a map's noise to the level of its strongest features, however few voxels those have."""
    step = 1 + volume.data.size // MOST_SAMPLED
    values = np.nan_to_num([volume[0, z] for z in range(0, volume.shape[1], step)])
    if not values.max() > 0:
        return 0.0, 1.0
    if volume.unit == "1":
        # A ratio, such as the effective Z, has no amount that starts at zero.
        least, most = (float(f"{value:.2g}") for value in np.percentile(values[values > 0], [0.5, 99.5]))
        return least, max(most, least + 1)
    high = np.percentile(values[values > values.max() / 4], 90)
    # What lies below zero is noise, and there is as much above. Three times its median size hides 95% of it.
    noise = -3 * np.median(values[values < 0]) if values.min() < 0 else 0
    low = min(noise, high / 2) if noise > high / 20 else 0
    return float(f"{low:.2g}"), float(f"{high:.2g}")
