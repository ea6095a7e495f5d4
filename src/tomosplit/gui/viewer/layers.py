"""Results as napari's layer data. Nothing here needs a window."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data import Channels, LazyArray, Result, Volume
from ...data.arrays import item
from ...data.contrasts import contrast_title

# Keys of a layer's metadata: what it shows, a sample's scan, a map's unit, and what the user said about it.
KEY, SAMPLE, MAP, CALIBRATION = "tomosplit", "tomosplit_scan", "tomosplit_map", "tomosplit_calibration"
LayerData = tuple[Any, dict[str, Any], str]


@dataclass(eq=False)
class Shown:
    """What a layer of ours shows. `role` is denoised, plain or residual, and `data` the layer's own array."""

    result: Result
    contrast: str
    role: str
    data: Any

    def __deepcopy__(self, memo: dict) -> "Shown":
        return self

    @property
    def is_main(self) -> bool:
        return self.role == ("denoised" if self.result.denoised else "plain")


def shown_by(layer: Any) -> Shown | None:
    """None also for a layer that was derived from ours and kept its metadata."""
    found = layer.metadata.get(KEY)
    return found if isinstance(found, Shown) and layer.data is found.data else None


def placement(volume: Volume, dimensions: int = 4) -> dict[str, Any]:
    """The scale, origin, units and names of the last axes. Unequal bins are an index axis."""
    step, length = volume.channels.step_kev, "mm" if volume.voxel_mm else "pixel"
    axes = {
        "scale": (step or 1.0, *[volume.voxel_mm or 1.0] * 3),
        "translate": (float(volume.channels.positions[0]) if step else 0.0, 0.0, 0.0, 0.0),
        "units": ("keV" if step else "pixel", length, length, length),
        "axis_labels": ("energy", "z", "y", "x"),
    }
    return {name: values[-dimensions:] for name, values in axes.items()}


def image_layer(result: Result, contrast: str, role: str, volume: Volume, limits: tuple[float, float]) -> LayerData:
    title = f"{contrast_title(contrast)} " * (len(result) > 1)
    metadata = {
        KEY: Shown(result, contrast, role, volume.data),
        "unit": volume.unit,
        "energies_kev": volume.channels.energies_kev,
    }
    options = {"name": f"{result.name} {title}{'FBP' if role == 'plain' else role}", "contrast_limits": limits}
    return volume.data, options | placement(volume) | {"rgb": False, "metadata": metadata, "visible": False}, "image"


def result_layers(result: Result) -> list[LayerData]:
    """The first contrast ends up on top, and is the only one visible. This reads a few slices."""
    layers = []
    for contrast in reversed(list(result)):
        limits = result[contrast].contrast_limits()
        roles = {
            role: volumes[contrast] for role in ("plain", "denoised") if contrast in (volumes := getattr(result, role))
        }
        layers += [image_layer(result, contrast, role, volume, limits) for role, volume in roles.items()]
    layers[-1][1]["visible"] = True
    return layers


def residual_layer(result: Result, contrast: str) -> LayerData:
    plain, denoised = result.plain[contrast], result[contrast]
    volume = replace(plain, data=LazyArray(plain.shape, lambda box: plain[box] - denoised[box]))
    reach = float(np.nanpercentile(np.abs(volume[len(plain.data) // 2, plain.shape[1] // 2]), 99.5)) or 1.0
    return image_layer(result, contrast, "residual", volume, (-reach, reach))


def map_layers(volume: Volume, like: Any, dimensions: int) -> list[LayerData]:
    """One layer for each of a map's channels, placed like the last `dimensions` axes of the layer `like`."""
    layers = []
    for index, name in enumerate(volume.channels.labels):
        data = item(volume.data, index)
        low, high = np.nanpercentile(data[len(data) // 2], [0.5, 99.9])
        options: dict[str, Any] = {
            "name": f"{name} ({volume.unit})",
            "contrast_limits": (low, high if high > low else low + 1),
            "colormap": "magma",
        }
        options |= same_place(like, dimensions) | {"rgb": False, "metadata": {MAP: volume.unit}}
        layers.append((data if dimensions == 3 else item(data, 0), options, "image"))
    return layers


def same_place(layer: Any, dimensions: int) -> dict[str, Any]:
    return {name: tuple(getattr(layer, name))[-dimensions:] for name in ("scale", "translate", "units", "axis_labels")}


def with_channels(result: Result, channels: Channels) -> Result:
    roles = {
        role: {contrast: replace(volume, channels=channels) for contrast, volume in getattr(result, role).items()}
        for role in ("plain", "denoised", "difference")
    }
    return replace(result, **roles)  # type: ignore[arg-type]
