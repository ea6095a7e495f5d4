"""The reader, writer and sample data that napari.yaml lists."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image, Labels, Layer, Shapes

from ..data import Result, Roi
from ..errors import InputError
from ..io import is_result, load, load_result, save
from ..pipeline import reconstruct
from ..reports.view import View
from ..simulation import demo_scan
from .launch import workbench_of
from .viewer import roi_layers, view_state
from .viewer.foreign import calibrated_result
from .viewer.layers import FAMILY, SAMPLE, LayerData, axes_of, map_of, result_layers, shown_by


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[Any]]:
    return read


def read(path: str | list[str]) -> list[Any]:
    """A result becomes layers. A scan goes to the Workbench, since its frames do not belong on a canvas in mm."""
    paths = [path] if isinstance(path, str) else path
    if is_result(paths[0]):
        result = load_result(paths[0])
        volume = next(iter(result.values()))
        return result_layers(result) + roi_layers.roi_layers(result.rois, axes_of(volume, 3), volume.shape[1:])
    if (viewer := napari.current_viewer()) is None:
        scan = load(paths)
        options = {"name": scan.name, "rgb": False, "axis_labels": ("channel", "view", "row", "column")}
        return [(scan.data, options, "image")]
    workbench_of(viewer).session.open_with_others(paths)
    return [(None,)]


def write(path: str, layers: Sequence[LayerData]) -> list[str]:
    """Write one result with its maps and ROIs, or refuse if a layer would be lost. napari asks before replacing."""
    rebuilt = [Layer.create(*layer) for layer in layers]
    images = [layer for layer in rebuilt if isinstance(layer, Image)]
    is_main = [layer for layer in images if (shown := shown_by(layer)) and shown.is_main]
    image = (is_main or [layer for layer in images if not map_of(layer)] or images)[-1]
    result = shown.result if (shown := shown_by(image)) else calibrated_result(image)
    if lost := [layer.name for layer in rebuilt if not _is_kept(layer, image, result)]:
        raise InputError(
            f"A result's file holds one scan with its maps and ROIs, so {', '.join(lost)} would be lost. "
            "Select the layers of one scan, and save the others by themselves."
        )
    found = [item for layer in rebuilt if isinstance(layer, Shapes) for _, item in roi_layers.drawn(layer, image)]
    for layer in (layer for layer in rebuilt if isinstance(layer, Labels)):
        found += [roi for _, roi in roi_layers.painted_rois(layer, image, roi_layers.painted(layer))]
    rois = tuple(item for item in found if isinstance(item, Roi))
    lines = [item.tolist() for item in found if not isinstance(item, Roi)]
    view = view_state.colours_of(rebuilt, image, View.of(result).changed(lines=lines))
    maps = {**result.maps, **({} if map_of(image) else view_state.maps_of(rebuilt, image))}
    result = replace(result, rois=rois or result.rois, maps=maps, view=view.model_dump())
    return [str(file) for file in save(path, result, overwrite=Path(path).exists())]


def _is_kept(layer: Any, image: Any, result: Result) -> bool:
    if not isinstance(layer, Image):
        is_spatial = 2 <= layer.ndim <= min(3, image.ndim)
        return is_spatial and "path" not in getattr(layer, "shape_type", ())
    if shown := shown_by(layer):
        return shown.result is result
    return layer is image or (map_of(layer) is not None and layer.metadata[FAMILY] == image.metadata.get(FAMILY))


def _sample(name: str) -> list[LayerData]:
    """The plain reconstruction, with the scan for the Workbench to denoise."""
    scan = demo_scan(name)
    layers = result_layers(reconstruct(scan))
    layers[-1][1]["metadata"][SAMPLE] = lambda: scan
    return layers


def spectral_sample() -> list[LayerData]:
    return _sample("spectral")


def rods_sample() -> list[LayerData]:
    return _sample("rods")


def grating_sample() -> list[LayerData]:
    return _sample("grating")
