"""Results as napari's layer data, and image layers as results. Nothing here needs a window."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import Channels, LazyArray, Result, Volume
from ..data.arrays import item
from ..data.contrasts import contrast_title
from ..errors import InputError
from ..recipe import Recipe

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


def as_result(
    layer: Any, spectral: bool = False, channels: Channels | None = None, factor: float | None = None
) -> Result:
    """Any 2D to 4D image layer. The first of three axes is energy if `spectral`, and else z."""
    array = layer.data[0] if layer.multiscale else layer.data
    if layer.rgb or not 2 <= array.ndim <= 4:
        raise InputError(f"{layer.name} is not a grey image of two to four dimensions. Choose another layer.")
    absent = {2: (0, 1), 3: (1,) if spectral else (0,), 4: ()}[array.ndim]
    lengths = iter(array.shape)
    shape = tuple(1 if axis in absent else next(lengths) for axis in range(4))

    def read(box: tuple[slice, ...]) -> np.ndarray:
        return np.expand_dims(
            np.asarray(array[tuple(p for axis, p in enumerate(box) if axis not in absent)], np.float32), absent
        )

    data = np.expand_dims(array, absent) if isinstance(array, np.ndarray) else LazyArray(shape, read)
    sizes = [
        (scale * unit).to("mm").magnitude
        for scale, unit in zip(layer.scale, layer.units)
        if unit.is_compatible_with("mm")
    ]
    voxel_mm = float(sizes[-1]) if len(sizes) > 1 and np.allclose(sizes, sizes[-1]) else None
    volume = Volume(
        data, channels or Channels.uncalibrated(shape[0]), voxel_mm, layer.metadata.get(MAP, "uncalibrated")
    )
    return Result(
        {"attenuation": volume.rescaled(factor, unit="1/cm") if factor else volume}, Recipe(), name=layer.name
    )


def with_channels(result: Result, channels: Channels) -> Result:
    roles = {
        role: {contrast: replace(volume, channels=channels) for contrast, volume in getattr(result, role).items()}
        for role in ("plain", "denoised", "difference")
    }
    return replace(result, **roles)  # type: ignore[arg-type]
