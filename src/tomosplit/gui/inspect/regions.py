"""The image that is being inspected, its ROIs, and their measurements as the user moves them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from napari.layers import Labels, Shapes
from qtpy.QtCore import QObject, QTimer, Signal

from ...analysis.measuring import Measurement, examined, statistics, with_cnr
from ...data import FactoredArray, Result, Roi, Volume
from ...execution.progress import Progress, track
from ..parts.dock import ViewerWidget
from ..parts.jobs import Lane
from ..viewer import roi_layers
from ..viewer.canvas import add_layer
from ..viewer.layers import same_place

# ROIs with more values than this are measured in the background.
MOST_VALUES_AT_ONCE = 2**21


def _key(roi: Roi) -> tuple[Any, ...]:
    return roi.shape, roi.points.tobytes(), roi.extent, roi.normal


def _alike(roi: Roi, other: Roi) -> bool:
    return (roi.name, roi.points.shape) == (other.name, other.points.shape) and np.allclose(
        roi.points, other.points, atol=0.01
    )


def _state(rois: list[Roi], lines: list[np.ndarray]) -> list[Any]:
    return [*((_key(roi), roi.name, roi.colour, roi.background) for roi in rois), *(line.tobytes() for line in lines)]


class Regions(QObject):
    """`changed` follows the mouse. Uncertainties and edges follow once it rests."""

    changed = Signal()

    def __init__(self, owner: ViewerWidget):
        super().__init__(owner)
        self.owner, self.viewer, self.lane = owner, owner.viewer, Lane(self)
        self.image: Any = None
        self.result: Result | None = None
        self.contrast, self.dimensions = "", 3
        self.rois: list[Roi] = []
        self.homes: list[tuple[Any, int]] = []
        self.lines: list[np.ndarray] = []
        self.measurements: list[Measurement] = []
        self._known: dict[tuple[Any, ...], Measurement] = {}
        self._examined: set[tuple[Any, ...]] = set()
        self._rest = QTimer(self)
        self._rest.setSingleShot(True)
        self._rest.setInterval(150)
        self._rest.timeout.connect(self._examine)
        for layer in self.viewer.layers:
            self._watch(layer)
        owner.listen(self.viewer.layers.events.inserted, self._inserted)
        owner.listen(self.viewer.layers.events.removed, self._removed)

    @property
    def volume(self) -> Volume | None:
        return self.result[self.contrast] if self.result else None

    def inspect(self, image: Any, result: Result | None, contrast: str = "", dimensions: int = 3) -> None:
        """`dimensions` counts the image's spatial axes."""
        self.image, self.result, self.contrast, self.dimensions = image, result, contrast, dimensions
        self._known, self._examined = {}, set()
        self.lane.cancel()
        self.refresh()

    def _layer(self, kind: Any) -> Any:
        own = (layer for layer in self.viewer.layers if isinstance(layer, kind) and roi_layers.MARK in layer.metadata)
        return next((layer for layer in own if layer.ndim == self.dimensions), None)

    def layer_for(self, kind: type, rois: Sequence[Roi] = ()) -> Any:
        assert self.volume is not None
        make = roi_layers.shapes_layer if kind is Shapes else roi_layers.labels_layer
        layer = self._layer(kind)
        if layer is None:
            layer = add_layer(self.viewer, make(rois, same_place(self.image, self.dimensions), self.volume.shape[1:]))
        return layer

    def add(self, rois: Sequence[Roi]) -> None:
        """Add ROIs, in the inspected image's voxels, to those that are there."""
        new = [roi for roi in rois if not any(_alike(roi, other) for other in self.rois)]
        # There is one background, and a name stands for one ROI.
        for index in [k for k, roi in enumerate(self.rois) if roi.background and any(n.background for n in new)]:
            self.edit(index, background=False)
        everything = list(self.rois)
        for roi in new:
            names = (roi.name if number == 1 else f"{roi.name} {number}" for number in count(1))
            everything.append(replace(roi, name=next(n for n in names if all(n != old.name for old in everything))))
        for kind in (Shapes, Labels):
            if any((roi.shape == "labels") == (kind is Labels) for roi in new):
                if (old := self._layer(kind)) is not None:
                    self.viewer.layers.remove(old)
                self.layer_for(kind, everything)

    def discard(self, rois: Sequence[Roi]) -> None:
        for index in reversed([k for k, roi in enumerate(self.rois) if any(_alike(roi, other) for other in rois)]):
            self.remove(index)

    def edit(self, index: int, **changes: Any) -> None:
        """Change an ROI's name, slices or background."""
        for other, (layer, key) in enumerate(self.homes):
            own = changes if other == index else {"background": False} if changes.get("background") else {}
            if own and isinstance(layer, Labels):
                layer.metadata[roi_layers.MARK].setdefault(key, {}).update(
                    {k: v for k, v in own.items() if k != "slices"}
                )
            elif own:
                features = layer.features.copy()
                features.loc[key, list(own)] = list(own.values())
                layer.features = features
        self.refresh()

    def remove(self, index: int) -> None:
        layer, key = self.homes[index]
        if isinstance(layer, Labels):
            layer.data = np.where(layer.data == key, 0, layer.data)
        else:
            layer.remove([key])
        self.refresh()

    def _inserted(self, event: Any) -> None:
        self._watch(event.value)
        self.refresh()

    def _removed(self, event: Any) -> None:
        self.owner.forget(event.value)
        self.refresh()

    def _watch(self, layer: Any) -> None:
        if roi_layers.MARK in layer.metadata:
            self.owner.listen(layer.events.set_data, self.refresh)
            self.owner.listen(
                layer.events.labels_update if isinstance(layer, Labels) else layer.events.data, self._edited
            )

    def _edited(self, event: Any) -> None:
        if isinstance(event.source, Shapes) and str(getattr(event, "action", "")) == "added":
            roi_layers.name_new_shapes(event.source)
        self.refresh(event)

    def refresh(self, event: Any = None) -> None:
        """Read the ROIs from their layers, and measure those that moved."""
        found, lines = [], []
        for kind, read in ((Shapes, roi_layers.drawn), (Labels, roi_layers.painted)):
            if self.result and (layer := self._layer(kind)) is not None:
                for index, item in read(layer, self.image):
                    found += [((layer, index), item)] if isinstance(item, Roi) else []
                    lines += [] if isinstance(item, Roi) else [item]
        rois, self.homes = [roi for _, roi in found], [home for home, _ in found]
        if event is not None and _state(rois, lines) == _state(self.rois, self.lines):
            return
        self.rois, self.lines = rois, lines
        self._known = {key: self._known[key] for key in map(_key, self.rois) if key in self._known}
        for roi in self.rois:
            if self.result and _key(roi) not in self._known and self._is_quick(roi):
                self._known[_key(roi)] = statistics(self.result, roi, self.contrast)
        self._examined &= self._known.keys()
        self._publish()
        if len(self._known) < len(self.rois) and not self.lane.busy:
            self._examine(fully=False)
        self._rest.start()

    def is_examined(self, roi: Roi) -> bool:
        return _key(roi) in self._examined

    def _is_quick(self, roi: Roi) -> bool:
        assert self.result is not None and self.volume is not None
        arrays = [volumes[self.contrast].data for volumes in (self.result.plain, self.result.denoised) if volumes]
        in_memory = all(isinstance(a.components if isinstance(a, FactoredArray) else a, np.ndarray) for a in arrays)
        return in_memory and roi.mask(self.volume.shape[1:])[1].size * len(self.volume.data) <= MOST_VALUES_AT_ONCE

    def _publish(self) -> None:
        self.measurements = with_cnr(
            [replace(self._known[_key(roi)], roi=roi) for roi in self.rois if _key(roi) in self._known]
        )
        self.changed.emit()

    def _examine(self, fully: bool = True) -> None:
        result, contrast, known = self.result, self.contrast, dict(self._known)
        left = [roi for roi in self.rois if _key(roi) not in (self._examined if fully else known)]
        if result is None or not left:
            return

        def work(progress: Progress) -> list[Measurement]:
            found = [known.get(_key(roi)) or statistics(result, roi, contrast) for roi in track(left, "", progress)]
            return [examined(result, item) for item in track(found, "", progress)] if fully else found

        def done(found: list[Measurement]) -> None:
            # An ROI that has moved on since shows where it just was, until its new values are in.
            latest = {item.roi.name: item for item in found}
            self._known |= {_key(item.roi): item for item in found}
            self._examined |= {_key(item.roi) for item in found if fully}
            shown = [(roi, self._known.get(_key(roi)) or latest.get(roi.name)) for roi in self.rois]
            self.measurements = with_cnr([replace(item, roi=roi) for roi, item in shown if item])
            self.changed.emit()

        self.lane.submit(work, done)
