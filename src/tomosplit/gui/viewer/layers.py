"""Results as napari's layer data. Nothing here needs a window."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any
from uuid import uuid4

import numpy as np

from ...data import Channels, Result, Volume
from ...data.arrays import item
from ...data.contrasts import contrast_title
from ...reports.composite import marked_voxels, residual, uncertainty
from ...reports.view import Tint, View, is_image, map_title, role_title, tints_for

# Keys of a layer's metadata: what it shows, a sample's scan, and what the user said about it.
KEY, MAP, SAMPLE, CALIBRATION = "tomosplit", "tomosplit_map", "tomosplit_scan", "tomosplit_calibration"
# The layers of one result, or an imported image and its maps, have the same text under this key.
FAMILY = "tomosplit_family"
STALE = " (out of date)"
LayerData = tuple[Any, dict[str, Any], str]


@dataclass(eq=False)
class Shown:
    """What a layer of ours shows. `role` is denoised, plain, residual, uncertainty or marks. `data` is its array."""

    result: Result
    contrast: str
    role: str
    data: Any

    def __deepcopy__(self, memo: dict) -> "Shown":
        return self

    @property
    def is_main(self) -> bool:
        return self.role == ("denoised" if self.result.denoised else "plain")


@dataclass(eq=False)
class ShownMap:
    """The map that a layer shows, by its name in `Result.maps`."""

    name: str
    volume: Volume
    data: Any

    def __deepcopy__(self, memo: dict) -> "ShownMap":
        return self


def shown_by(layer: Any) -> Shown | None:
    """None also for a layer that was derived from ours and kept its metadata."""
    found = layer.metadata.get(KEY)
    return found if isinstance(found, Shown) and layer.data is found.data else None


def map_of(layer: Any) -> ShownMap | None:
    found = layer.metadata.get(MAP)
    return found if isinstance(found, ShownMap) and layer.data is found.data else None


def family_of(image: Any) -> str:
    return image.metadata.setdefault(FAMILY, uuid4().hex)


def maps_among(layers: Iterable[Any], image: Any) -> dict[str, Any]:
    """The layers that show maps of an image, by the map's name."""
    family = image.metadata.get(FAMILY)
    return {shown.name: layer for layer in layers if (shown := map_of(layer)) and layer.metadata[FAMILY] == family}


def axes_of(volume: Volume, dimensions: int = 4) -> dict[str, Any]:
    """The scale, origin, units and names of the last axes. Space is counted from the rotation axis.

    Unequal bins are an index axis.
    """
    step, placement = volume.channels.step_kev, volume.placement
    length = "mm" if volume.voxel_mm else "pixel"
    axes = {
        "scale": (step or 1.0, *[placement.voxel] * 3),
        "translate": (float(volume.channels.positions[0]) if step else 0.0, *placement.first_centre.tolist()),
        "units": ("keV" if step else "pixel", length, length, length),
        "axis_labels": ("energy", "z", "y", "x"),
    }
    return {name: values[-dimensions:] for name, values in axes.items()}


def same_axes(layer: Any, dimensions: int) -> dict[str, Any]:
    return {name: tuple(getattr(layer, name))[-dimensions:] for name in ("scale", "translate", "units", "axis_labels")}


def _image_layer(result: Result, contrast: str, role: str, volume: Volume, family: str, **options: Any) -> LayerData:
    title = "unreliable voxels" if role == "marks" else role_title(result, role)
    name = " ".join([result.name, *[contrast_title(contrast)] * (len(result) > 1), title])
    metadata = {KEY: Shown(result, contrast, role, volume.data), FAMILY: family}
    metadata |= {"unit": volume.unit, "energies_kev": volume.channels.energies_kev}
    options |= {"name": name, "rgb": False, "metadata": metadata, "visible": False}
    return volume.data, options | axes_of(volume), "image"


def result_layers(result: Result) -> list[LayerData]:
    """The contrasts with the one in view on top, which alone is visible, and then the maps. This reads a few slices."""
    layers, family, view = [], uuid4().hex, View.of(result).settled(result)
    for contrast in [*(name for name in reversed(list(result)) if name != view.contrast), view.contrast]:
        limits = view.grey if contrast == view.contrast else result[contrast].contrast_limits()
        for role in ("plain", "denoised"):
            if volume := getattr(result, role).get(contrast):
                layers.append(_image_layer(result, contrast, role, volume, family, contrast_limits=limits))
    layers[-1][1]["visible"] = True
    hidden = {name: volume for name, volume in result.maps.items() if name not in view.tints}
    tints = tints_for(hidden, view.tints) | view.tints
    maps = map_layers(result.maps, tints, axes_of(result[view.contrast], 3), family)
    for name, (_, options, _) in zip(result.maps, maps):
        options["visible"] = name in view.tints
    return layers + maps


def residual_layer(shown: Shown, family: str) -> LayerData:
    volume = residual(shown.result, shown.contrast)
    reach = float(np.nanpercentile(np.abs(volume[len(volume.data) // 2, volume.shape[1] // 2]), 99.5)) or 1.0
    return _image_layer(shown.result, shown.contrast, "residual", volume, family, contrast_limits=(-reach, reach))


def uncertainty_layer(shown: Shown, family: str) -> LayerData:
    volume = uncertainty(shown.result, shown.contrast)
    highest = float(volume[len(volume.data) // 2, volume.shape[1] // 2].max()) or 1.0
    options = {"contrast_limits": (0, highest), "colormap": "inferno"}
    return _image_layer(shown.result, shown.contrast, "uncertainty", volume, family, **options)


def marks_layer(shown: Shown, family: str) -> LayerData:
    """A red veil over the voxels that are unreliable in the channel in view."""
    veil = {"name": "unreliable", "colors": [[1, 0.2, 0.2, 0], [1, 0.2, 0.2, 0.45]]}
    volume = marked_voxels(shown.result[shown.contrast])
    return _image_layer(shown.result, shown.contrast, "marks", volume, family, contrast_limits=(0, 1), colormap=veil)


def map_layers(
    maps: Mapping[str, Volume], tints: Mapping[str, Tint], axes: dict[str, Any], family: str
) -> list[LayerData]:
    """Layers whose light adds, so that none hides another. They have the two or three spatial `axes` alone."""
    layers = []
    for name, volume in maps.items():
        data = item(volume.data, 0) if len(axes["scale"]) == 3 else item(item(volume.data, 0), 0)
        options = {
            "name": map_title(name, volume),
            "colormap": tints[name].colour,
            "contrast_limits": tints[name].limits,
            "blending": "translucent_no_depth" if is_image(volume) else "additive",
            "rgb": False,
            "metadata": {MAP: ShownMap(name, volume, data), FAMILY: family},
        }
        layers.append((data, options | axes, "image"))
    return layers


def freely_named(layers: Sequence[LayerData], others: Iterable[Any]) -> list[LayerData]:
    """The layers, all with the same number after their names if any is taken."""
    taken = {layer.name.removesuffix(STALE) for layer in others}
    suffixes = (f" {number}" * (number > 1) for number in count(1))
    suffix = next(end for end in suffixes if not any(options["name"] + end in taken for _, options, _ in layers))
    return [(data, options | {"name": options["name"] + suffix}, kind) for data, options, kind in layers]


def with_channels(result: Result, channels: Channels) -> Result:
    roles: dict[str, Any] = {
        role: {contrast: replace(volume, channels=channels) for contrast, volume in getattr(result, role).items()}
        for role in ("plain", "denoised", "difference")
    }
    return replace(result, **roles)
