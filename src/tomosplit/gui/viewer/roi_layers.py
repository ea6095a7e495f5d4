"""ROIs as Shapes and Labels layers, and back. They have only the spatial axes, so they stay as the energy moves.

A layer has a place and a scale of its own, so its ROIs keep their place in mm whichever image they are read for.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...data import Roi
from ...data.roi import COLOURS, slices_between
from .layers import LayerData

SHAPES, PAINTED = "ROIs", "Painted ROIs"
# The key of an ROI layer's metadata. A Labels layer has there each value's name, colour and so on.
ROI_KEY = "tomosplit_rois"
# A shape reaches from `below` to `above` its own plane, in its layer's voxels: infinite through all slices, and NaN
# for just the slice that it lies in.
FEATURE_DEFAULTS = {"name": "", "below": np.nan, "above": np.nan, "background": False}
PAINT_FACTS = ("name", "colour", "background", "is_object")


def shapes_layer(axes: dict[str, Any], shape: tuple[int, ...], rois: Sequence[Roi] = ()) -> LayerData:
    """`axes` say where the image's spatial axes lie, and `shape` is its (z, y, x) size."""
    dimensions = len(axes["scale"])
    corners = [shape_corners(roi, shape) for roi in rois]
    rows = [shape_features(roi, points, 1.0) for roi, points in zip(rois, corners)]
    options = {
        "name": SHAPES,
        "ndim": dimensions,
        "shape_type": [roi.shape for roi in rois] or "ellipse",
        "edge_color": [roi.colour for roi in rois] or COLOURS[0],
        "face_color": "transparent",
        "edge_width": pen_width(shape),
        "opacity": 1.0,
        "blending": "translucent_no_depth",
        "features": {
            name: np.array([row[name] for row in rows], object if name == "name" else type(default))
            for name, default in FEATURE_DEFAULTS.items()
        },
        "feature_defaults": {name: [default] for name, default in FEATURE_DEFAULTS.items()},
        "text": {
            "string": "{name}",
            "anchor": "upper_left",
            "size": 9,
            "color": name_colours([r.colour for r in rois]),
        },
        "metadata": {ROI_KEY: {}},
    }
    return [points[:, -dimensions:] for points in corners] or None, options | axes, "shapes"


def pen_width(shape: tuple[int, ...]) -> float:
    """In voxels: about two pixels when the image fills the canvas."""
    return max(shape[1:]) / 250


def name_colours(colours: Sequence[str]) -> dict[str, Any]:
    return {"array": list(colours) or np.zeros((0, 4)), "default": COLOURS[0]}


def shape_corners(roi: Roi, shape: tuple[int, ...]) -> np.ndarray:
    """(n, 3), in the middle one of its slices."""
    middle = sum(roi.extent) // 2 if roi.extent else shape[roi.normal] // 2
    return np.insert(roi.points, roi.normal, middle, axis=1)


def shape_features(roi: Roi, corners: np.ndarray, voxel: float) -> dict[str, Any]:
    """`voxel` is the thickness of the ROI's slices in the layer's voxels."""
    first, last = roi.extent or (-np.inf, np.inf)
    below, above = (np.array([first - 0.5, last + 0.5]) - corners[0, roi.normal]) * voxel
    return {"name": roi.name, "below": below, "above": above, "background": roi.background}


def labels_layer(axes: dict[str, Any], shape: tuple[int, ...]) -> LayerData:
    data = np.zeros(shape[-len(axes["scale"]) :], np.uint16)
    options = {"name": PAINTED, "metadata": {ROI_KEY: {}}, "colormap": paint_colours({}), "opacity": 0.25}
    return data, options | {"blending": "translucent_no_depth"} | axes, "labels"


def paint_colours(facts: dict[int, dict[str, Any]]) -> dict[int | None, str]:
    return {None: COLOURS[-1], 0: "transparent"} | {value: own["colour"] for value, own in facts.items()}


def paint(data: np.ndarray, facts: dict[int, dict[str, Any]], roi: Roi) -> bool:
    """Put an ROI into a Labels layer's array and facts, unless it would cover another."""
    volume, value = data if data.ndim == 3 else data[None], max(facts, default=0) + 1
    box, mask = roi.mask(volume.shape)
    if volume[box][mask].any():
        return False
    volume[box][mask] = value
    facts[value] = {name: getattr(roi, name) for name in PAINT_FACTS}
    return True


def roi_layers(rois: Sequence[Roi], axes: dict[str, Any], shape: tuple[int, ...]) -> list[LayerData]:
    """Painted ROIs that overlap get layers of their own, since a voxel holds one label."""
    flat, layers = [roi for roi in rois if roi.shape != "labels"], list[LayerData]()
    for roi in (roi for roi in rois if roi.shape == "labels"):
        if not any(paint(data, options["metadata"][ROI_KEY], roi) for data, options, _ in layers):
            layers.append(labels_layer(axes, shape))
            paint(layers[-1][0], layers[-1][1]["metadata"][ROI_KEY], roi)
    for _, options, _ in layers:
        options["colormap"] = paint_colours(options["metadata"][ROI_KEY])
    return [shapes_layer(axes, shape, flat)] * bool(flat) + layers


def to_hex(rgba: np.ndarray) -> str:
    return "#" + bytes(round(255 * float(value)) for value in rgba[:3]).hex()


def to_voxels(layer: Any, image: Any) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and shift that take a layer's (z, y, x) coordinates to an image's. A flat layer lies at z = 0."""
    n, matrix, shift = layer.ndim, np.eye(3), np.zeros(3)
    worlds = [layer.data_to_world(point) for point in np.vstack([np.eye(n), np.zeros(n)])]
    points = np.array([image.world_to_data((*[0.0] * (image.ndim - n), *world))[-n:] for world in worlds])
    matrix[-n:, -n:], shift[-n:] = (points[:-1] - points[-1]).T, points[-1]
    return matrix, shift


def drawn(layer: Any, image: Any) -> list[tuple[int, Roi | np.ndarray]]:
    """Each shape's index, with its ROI or, for a line, its (z, y, x) ends."""
    found: list[tuple[int, Roi | np.ndarray]] = []
    (matrix, shift), table = to_voxels(layer, image), layer.features
    columns = [list(table.get(name, [default] * layer.nshapes)) for name, default in FEATURE_DEFAULTS.items()]
    shapes = zip(layer.data, layer.shape_type, layer.edge_color, *columns)
    for index, (corners, kind, colour, name, below, above, background) in enumerate(shapes):
        points = np.pad(corners, [(0, 0), (3 - layer.ndim, 0)]) @ matrix.T + shift
        if kind == "line":
            found.append((index, points))
        elif kind != "path":
            normal = int(np.argmin(np.ptp(points, axis=0).round(3)))
            reach = np.nan_to_num([below, above], posinf=np.inf, neginf=-np.inf) * np.linalg.norm(matrix[normal])
            extent = slices_between(*(points[0, normal] + reach)) if np.isfinite(reach).all() else None
            flat = np.delete(points, normal, axis=1)
            found.append((index, Roi(str(name) or "new", kind, flat, extent, normal, to_hex(colour), bool(background))))
    return found


def painted(layer: Any) -> dict[int, np.ndarray]:
    """The (n, 3) voxels of each label, in the layer's own coordinates."""
    data = np.asarray(layer.data)
    at = np.flatnonzero(data != 0)
    at = at[np.argsort(data.ravel()[at], kind="stable")]
    values, starts = np.unique(data.ravel()[at], return_index=True)
    points = np.stack(np.unravel_index(at, (1,) * (3 - data.ndim) + data.shape), axis=1)
    return dict(zip(values.tolist(), np.split(points, starts[1:])))


def painted_rois(layer: Any, image: Any, voxels: dict[int, np.ndarray]) -> list[tuple[int, Roi]]:
    """Each label's value with its ROI in the image's voxels."""
    transform, found = to_voxels(layer, image), []
    for value, points in voxels.items():
        roi = Roi(f"Paint {value}", "labels", points, colour=COLOURS[-1]).transformed(*transform)
        found.append((value, replace(roi, **layer.metadata.get(ROI_KEY, {}).get(value, {}))))
    return found
