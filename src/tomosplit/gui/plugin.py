"""The reader, writer and sample data that napari.yaml lists."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image, Labels, Layer, Shapes

from ..data import Roi
from ..io import is_result, load, load_result
from ..pipeline import reconstruct
from ..reports.exporting import export
from ..simulation import demo_scan
from .launch import workbench_of
from .viewer import roi_layers
from .viewer.foreign import calibrated_result
from .viewer.layers import SAMPLE, LayerData, placement, result_layers, shown_by


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[Any]]:
    return read


def read(path: str | list[str]) -> list[Any]:
    """A result becomes layers. A scan goes to the Workbench, since its frames do not belong on a canvas in mm."""
    paths = [path] if isinstance(path, str) else path
    if is_result(paths[0]):
        result = load_result(paths[0])
        layers, volume = result_layers(result), next(iter(result.values()))
        for painted, make in ((False, roi_layers.shapes_layer), (True, roi_layers.labels_layer)):
            if any((roi.shape == "labels") == painted for roi in result.rois):
                layers.append(make(result.rois, placement(volume, 3), volume.shape[1:]))
        return layers
    if (viewer := napari.current_viewer()) is None:
        scan = load(paths)
        return [
            (scan.data, {"name": scan.name, "rgb": False, "axis_labels": ("channel", "view", "row", "column")}, "image")
        ]
    workbench_of(viewer).session.open(paths)
    return [(None,)]


def write(path: str, layers: Sequence[LayerData]) -> list[str]:
    """Write the top image's whole result, with the ROIs among the layers. napari has asked before replacing a file."""
    rebuilt = [Layer.create(*layer) for layer in layers]
    image = [layer for layer in rebuilt if isinstance(layer, Image)][-1]
    result = shown.result if (shown := shown_by(image)) else calibrated_result(image)
    found = [item for layer in rebuilt if isinstance(layer, Shapes) for _, item in roi_layers.drawn(layer, image)]
    found += [item for layer in rebuilt if isinstance(layer, Labels) for _, item in roi_layers.painted(layer, image)]
    rois = tuple(item for item in found if isinstance(item, Roi))
    return [
        str(file)
        for file in export(Path(path), replace(result, rois=rois or result.rois), overwrite=Path(path).exists())
    ]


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
