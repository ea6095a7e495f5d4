"""ROIs as a Shapes and a Labels layer, and back. They have only the spatial axes, so they stay as the energy moves."""

import re
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from napari.utils.color import ColorValue

from ...data import Roi
from ...data.roi import COLOURS
from .layers import LayerData

SHAPES, PAINTED = "ROIs", "Painted ROIs"
MARK = "tomosplit_rois"
FEATURES = {"name": str, "slices": str, "background": bool}


def shapes_layer(rois: Sequence[Roi], place: dict[str, Any], volume: tuple[int, ...]) -> LayerData:
    """`place` is where the image's spatial axes lie, and `volume` its (z, y, x) shape."""
    dimensions = len(place["scale"])
    flat = [roi for roi in rois if roi.shape != "labels" and (dimensions == 3 or roi.normal == 0)]
    middles = [sum(roi.extent) // 2 if roi.extent else volume[roi.normal] // 2 for roi in flat]
    data = [np.insert(roi.points, roi.normal, z, axis=1)[:, -dimensions:] for roi, z in zip(flat, middles)]
    columns = [roi.name for roi in flat], [extent_text(roi, own=True) for roi in flat], [roi.background for roi in flat]
    options = {
        "name": SHAPES,
        "ndim": dimensions,
        "shape_type": [roi.shape for roi in flat] or "ellipse",
        "edge_color": [roi.colour for roi in flat] or COLOURS[0],
        "face_color": "transparent",
        "edge_width": max(volume[1:]) / 200,
        "opacity": 1.0,
        "features": {
            name: np.array(values, object if kind is str else kind)
            for (name, kind), values in zip(FEATURES.items(), columns)
        },
        "feature_defaults": {"name": [""], "slices": [""], "background": [False]},
        "text": {"string": "{name}", "anchor": "upper_left", "color": "#ff6d00", "size": 9},
        "metadata": {MARK: {}},
    }
    return data or None, options | place, "shapes"


def labels_layer(rois: Sequence[Roi], place: dict[str, Any], volume: tuple[int, ...]) -> LayerData:
    data, facts = np.zeros(volume, np.uint8), {}
    for value, roi in zip(range(1, 256), (roi for roi in rois if roi.shape == "labels")):
        box, mask = roi.mask(volume)
        data[box][mask] = value
        facts[value] = {"name": roi.name, "background": roi.background}
    colormap = {None: "transparent", 0: "transparent"} | {
        value: COLOURS[-value % len(COLOURS)] for value in range(1, 256)
    }
    options = {"name": PAINTED, "metadata": {MARK: facts}, "colormap": colormap, "opacity": 0.5}
    return data if len(place["scale"]) == 3 else data[0], options | place, "labels"


def extent_text(roi: Roi, own: bool = False) -> str:
    """With `own`, a single slice is left unsaid, so that it follows the shape."""
    if roi.shape == "labels":
        return "painted"
    if roi.extent is None:
        return "all"
    return f"{roi.extent[0]}-{roi.extent[1]}" if roi.extent[0] < roi.extent[1] else "" if own else str(roi.extent[0])


def parse_extent(text: str, own: int) -> tuple[int, int] | None:
    numbers = [int(found) for found in re.findall(r"\d{1,9}", text)] or [own]
    return None if text.strip().casefold() == "all" else (min(numbers), max(numbers))


def _hex(rgba: np.ndarray) -> str:
    return "#" + bytes(round(255 * float(value)) for value in rgba[:3]).hex()


def to_voxels(layer: Any, image: Any) -> np.ndarray:
    """The (n + 1, 3) affine map from a layer's n data coordinates to an image's (z, y, x) voxels."""
    n = layer.ndim
    worlds = [layer.data_to_world(point) for point in np.vstack([np.eye(n), np.zeros(n)])]
    points = np.array([image.world_to_data((*[0.0] * (image.ndim - n), *world))[-n:] for world in worlds])
    points[:-1] -= points[-1]
    return np.pad(points, [(0, 0), (3 - n, 0)])


def drawn(layer: Any, image: Any) -> list[tuple[int, Roi | np.ndarray]]:
    """Each shape's index, with its ROI or, for a line, its (z, y, x) ends."""
    found: list[tuple[int, Roi | np.ndarray]] = []
    matrix, features = to_voxels(layer, image), layer.features
    blank = [""] * layer.nshapes
    columns = [list(features[name]) if name in features else blank for name in FEATURES]
    for index, (corners, kind, colour, name, slices, background) in enumerate(
        zip(layer.data, layer.shape_type, layer.edge_color, *columns)
    ):
        points = corners @ matrix[:-1] + matrix[-1]
        if kind == "line":
            found.append((index, points))
        elif kind != "path":
            normal = int(np.argmin(np.ptp(points, axis=0).round(3)))
            extent = parse_extent(str(slices), round(points[0, normal]))
            roi = Roi(
                str(name) or "new",
                kind,
                np.delete(points, normal, axis=1),
                extent,
                normal,
                _hex(colour),
                bool(background),
            )
            found.append((index, roi))
    return found


def painted(layer: Any, image: Any) -> list[tuple[int, Roi]]:
    """Each label's value with its ROI. Paint counts only on an image with voxels of the same size."""
    data, matrix = np.asarray(layer.data), to_voxels(layer, image)
    at = np.flatnonzero(data != 0)
    values, points = data.ravel()[at], np.stack(np.unravel_index(at, data.shape), axis=1) @ matrix[:-1] + matrix[-1]
    fits = np.allclose(matrix[:-1, -layer.ndim :], np.eye(layer.ndim), atol=1e-4)
    found = []
    for value in np.unique(values).tolist():
        facts = {"name": f"Paint {value}"} | layer.metadata.get(MARK, {}).get(value, {})
        found.append(
            (
                value,
                Roi(
                    shape="labels",
                    points=np.rint(points[(values == value) & fits]),
                    colour=COLOURS[-value % len(COLOURS)],
                    **facts,
                ),
            )
        )
    return found


def name_new_shapes(layer: Any) -> None:
    """napari gives a new shape the last one's features, so a repeated name marks it as new."""
    features, colours, seen = layer.features.copy(), layer.edge_color.copy(), set()
    for index, (name, kind) in enumerate(zip(list(features["name"]), layer.shape_type)):
        if not name or name in seen:
            word = "Line" if kind == "line" else "ROI"
            name = next(f"{word} {n}" for n in count(1) if f"{word} {n}" not in set(features["name"]))
            features.loc[index, list(FEATURES)] = [name, "", False]
            used = [_hex(colour) for other, colour in enumerate(colours) if other != index]
            colours[index] = ColorValue(min(COLOURS, key=used.count))
        seen.add(name)
    if not features.equals(layer.features):
        layer.features, layer.edge_color = features, colours
