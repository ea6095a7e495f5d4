"""Image layers from elsewhere as results. Nothing here needs a window."""

from typing import Any

import numpy as np

from ... import io
from ...data import Channels, LazyArray, Result, Volume
from ...description import Description
from ...errors import InputError
from ...io.text.cells import number
from ...recipe import Recipe
from .layers import CALIBRATION, map_of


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
    volume = Volume(data, channels or Channels.uncalibrated(shape[0]), voxel_mm, "uncalibrated")
    if shown := map_of(layer):
        volume = shown.volume
    elif factor:
        volume = volume.rescaled(factor, unit="1/cm")
    return Result({"attenuation": volume}, Recipe(), name=layer.name)


def is_spectral(layer: Any) -> bool:
    """Whether the first of its three axes is energy."""
    return layer.ndim == 3 and layer.metadata.get(CALIBRATION, {}).get("spectral", False)


def _factor(layer: Any) -> float:
    """What turns the layer's values into 1/cm, or 0 if the user has given no positive number."""
    factor, _ = number(layer.metadata.get(CALIBRATION, {}).get("factor", "")) or (0.0, "")
    return max(factor, 0.0)


def grey_limits(layer: Any) -> tuple[float, float]:
    """A layer's contrast limits in the unit in which it is measured."""
    low, high = np.multiply(layer.contrast_limits, _factor(layer) or 1).tolist()
    return low, high


def calibrated_result(layer: Any) -> Result:
    said, factor = layer.metadata.get(CALIBRATION, {}), _factor(layer)
    if said.get("factor") and not factor > 0:
        raise InputError(f"The factor {said['factor']!r} is not a positive number. Correct it.")
    count = len(as_result(layer, is_spectral(layer))["attenuation"].data)
    channels = said.get("channels") or io.loading.described_channels(
        Description().changed(**said.get("energies", {})), count
    )
    return as_result(layer, is_spectral(layer), channels, factor)
