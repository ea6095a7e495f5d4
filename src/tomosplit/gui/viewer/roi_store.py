"""A viewer's ROI layers, read and edited in the voxels of one image."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Labels, Shapes
from napari.utils.color import ColorValue

from ...data import Roi
from ...data.roi import COLOURS
from . import roi_layers
from .canvas import add_layer
from .layers import freely_named, same_axes
from .roi_layers import FEATURE_DEFAULTS, ROI_KEY


class Home(NamedTuple):
    """Where an ROI is kept: a shape's index in its layer, or a label's value."""

    layer: Any
    key: int


def free_name(wanted: str, taken: Iterable[str], always_numbered: bool = False) -> str:
    taken = set(taken)
    names = (wanted if number == 1 and not always_numbered else f"{wanted} {number}" for number in count(1))
    return next(name for name in names if name not in taken)


def free_colour(taken: Sequence[str]) -> str:
    return min(COLOURS, key=list(taken).count)


class RoiStore:
    """`dimensions` counts the image's spatial axes, and `shape` is its (z, y, x) size."""

    def __init__(self, viewer: Any):
        self.viewer = viewer
        self.image: Any = None
        self.dimensions = 3
        self.shape: tuple[int, ...] = (1, 1, 1)
        # Finding the painted voxels reads a whole volume, so they are kept until the paint changes.
        self.painted: WeakKeyDictionary[Any, dict[int, np.ndarray]] = WeakKeyDictionary()

    def layers(self, kind: Any) -> list[Any]:
        own = (layer for layer in self.viewer.layers if isinstance(layer, kind) and ROI_KEY in layer.metadata)
        return [layer for layer in own if layer.ndim == self.dimensions]

    def read(self) -> tuple[list[tuple[Home, Roi]], list[np.ndarray]]:
        """The ROIs, and the ends of the lines."""
        found: list[tuple[Home, Any]] = []
        for layer in self.layers(Shapes):
            found += [(Home(layer, index), item) for index, item in roi_layers.drawn(layer, self.image)]
        for layer in self.layers(Labels):
            if layer not in self.painted:
                self.painted[layer] = roi_layers.painted(layer)
            rois = roi_layers.painted_rois(layer, self.image, self.painted[layer])
            found += [(Home(layer, value), roi) for value, roi in rois]
        lines = [item for _, item in found if not isinstance(item, Roi)]
        return [(home, item) for home, item in found if isinstance(item, Roi)], lines

    def _new_layer(self, make: Any) -> Any:
        (layer,) = freely_named([make(same_axes(self.image, self.dimensions), self.shape)], self.viewer.layers)
        return add_layer(self.viewer, layer)

    def shapes(self) -> Any:
        """The Shapes layer, with a pen that suits the image's size."""
        layer = next(iter(self.layers(Shapes)), None) or self._new_layer(roi_layers.shapes_layer)
        layer.selected_data = set()
        layer.current_edge_width = roi_layers.pen_width(self.shape) * self.image.scale[-1] / layer.scale[-1]
        return layer

    def _labels_on_grid(self) -> list[Any]:
        """Those whose voxels are the image's."""

        def fits(layer: Any) -> bool:
            matrix, shift = roi_layers.to_voxels(layer, self.image)
            is_aligned = np.allclose(matrix, np.eye(3), atol=1e-5) and np.allclose(shift, 0, atol=1e-3)
            return is_aligned and layer.data.shape == self.shape[-self.dimensions :]

        return list(filter(fits, self.layers(Labels)))

    def start_painting(self, name: str, colour: str) -> Any:
        """A Labels layer whose brush has a new value."""
        layer = next(iter(self._labels_on_grid()), None) or self._new_layer(roi_layers.labels_layer)
        facts = layer.metadata[ROI_KEY]
        value = max([*facts, *self.painted.get(layer, ())], default=0) + 1
        facts[value] = {"name": name, "colour": colour}
        layer.colormap, layer.selected_label = roi_layers.paint_colours(facts), value
        # The brush goes round other ROIs, which would otherwise lose voxels unnoticed.
        layer.preserve_labels = True
        return layer

    def add(self, rois: Sequence[Roi]) -> None:
        if flat := [roi for roi in rois if roi.shape != "labels" and (self.dimensions == 3 or roi.normal == 0)]:
            self._add_shapes(flat)
        layers, changed = self._labels_on_grid(), set()
        for roi in (roi for roi in rois if roi.shape == "labels"):
            home = next((own for own in layers if roi_layers.paint(own.data, own.metadata[ROI_KEY], roi)), None)
            if home is None:
                layers.append(home := self._new_layer(roi_layers.labels_layer))
                roi_layers.paint(home.data, home.metadata[ROI_KEY], roi)
            changed.add(home)
        for layer in changed:
            self.painted.pop(layer, None)
            layer.colormap = roi_layers.paint_colours(layer.metadata[ROI_KEY])
            layer.refresh()

    def _add_shapes(self, rois: Sequence[Roi]) -> None:
        layer = self.shapes()
        first, corners = layer.nshapes, [roi_layers.shape_corners(roi, self.shape) for roi in rois]
        with layer.events.data.blocker():
            kinds, colours = [roi.shape for roi in rois], [roi.colour for roi in rois]
            layer.add([self._in_layer(layer, points) for points in corners], shape_type=kinds, edge_color=colours)
        self._describe(layer, dict(enumerate(zip(rois, corners), first)))

    def add_lines(self, lines: Sequence[Any]) -> None:
        layer = self.shapes()
        for ends in lines:
            layer.add_lines([self._in_layer(layer, np.array(ends))])

    def _in_layer(self, layer: Any, points: np.ndarray) -> np.ndarray:
        matrix, shift = roi_layers.to_voxels(layer, self.image)
        return np.linalg.solve(matrix, (points - shift).T).T[:, -self.dimensions :]

    def _describe(self, layer: Any, shapes: dict[int, tuple[Roi, np.ndarray]]) -> None:
        """Give shapes the features of ROIs, whose corners are in the image's voxels."""
        (matrix, _), features = roi_layers.to_voxels(layer, self.image), layer.features.copy()
        for index, (roi, corners) in shapes.items():
            row = roi_layers.shape_features(roi, corners, 1 / np.linalg.norm(matrix[roi.normal]))
            features.loc[index, list(row)] = list(row.values())
        layer.features = features
        self.colour_names(layer)

    def colour_names(self, layer: Any) -> None:
        layer.text.color = roi_layers.name_colours([roi_layers.to_hex(colour) for colour in layer.edge_color])

    def adopt_new_shapes(self, layer: Any, others: Sequence[Roi]) -> None:
        """napari gives a new shape the last one's features, so a repeated name tells it."""
        names, shapes = list(layer.features["name"]), dict(roi_layers.drawn(layer, self.image))
        new = [index for index, name in enumerate(names) if not name or name in names[:index]]
        for index in new:
            features, colours = layer.features.copy(), layer.edge_color.copy()
            word = "Line" if layer.shape_type[index] == "line" else "ROI"
            name = free_name(word, [*features["name"], *(roi.name for roi in others)], always_numbered=True)
            used = [roi_layers.to_hex(colour) for colour in np.delete(colours, index, axis=0)]
            colours[index] = ColorValue(free_colour(used + [roi.colour for roi in others if roi.shape == "labels"]))
            features.loc[index, list(FEATURE_DEFAULTS)] = list((FEATURE_DEFAULTS | {"name": name}).values())
            layer.features, layer.edge_color = features, colours
            if isinstance(shapes.get(index), Roi):
                # It keeps the thickness of the slice that it was drawn in.
                self.change(Home(layer, index), dict(roi_layers.drawn(layer, self.image))[index])
        self.colour_names(layer)

    def change(self, home: Home, roi: Any, **changes: Any) -> None:
        """An ROI's name, background or extent. What is not named keeps its exact value."""
        layer, key = home
        if isinstance(layer, Labels):
            changes.pop("extent", None)
            layer.metadata[ROI_KEY].setdefault(key, {"colour": roi.colour}).update(changes)
        elif changes and "extent" not in changes:
            features = layer.features.copy()
            features.loc[key, list(changes)] = list(changes.values())
            layer.features = features
        else:
            self._describe(layer, {key: (replace(roi, **changes), self.corners(home))})

    def corners(self, home: Home) -> np.ndarray:
        """A shape's (n, 3) corners in the image's voxels."""
        matrix, shift = roi_layers.to_voxels(home.layer, self.image)
        return np.pad(home.layer.data[home.key], [(0, 0), (3 - home.layer.ndim, 0)]) @ matrix.T + shift

    def remove(self, homes: Sequence[Home]) -> None:
        for layer in {home.layer for home in homes}:
            keys = [home.key for home in homes if home.layer is layer]
            if isinstance(layer, Shapes):
                layer.remove(keys)
                continue
            voxels = self.painted.pop(layer, None) or roi_layers.painted(layer)
            for key in keys:
                layer.data[tuple(voxels[key].T[-layer.ndim :])] = 0
            layer.refresh()
