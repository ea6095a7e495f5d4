"""The image that is being inspected, its ROIs, and their measurements as the user moves them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from ...analysis.measuring import Measurement, examined, statistics, with_cnr
from ...data import FactoredArray, Result, Roi, Volume
from ...execution.progress import Progress, track
from ..parts.dock import ViewerWidget
from ..parts.jobs import Lane
from ..parts.widgets import pause
from ..viewer import canvas
from ..viewer.roi_layers import ROI_KEY
from ..viewer.roi_store import Home, RoiStore, free_name

# The values that are measured before the window is drawn again. The rest follow in the background.
MOST_VALUES_AT_ONCE = 2**21
# The ROIs that one background job measures. More show their results later.
ROIS_AT_ONCE = 24
# A plot of more ROIs than there are colours cannot be read.
MOST_PLOTTED = 8


def outline_key(roi: Roi) -> tuple[Any, ...]:
    """The same for ROIs that hold the same voxels."""
    return roi.shape, hash(roi.points.tobytes()), roi.extent, roi.normal


def _alike(roi: Roi, other: Roi) -> bool:
    if (roi.name, roi.points.shape) != (other.name, other.points.shape):
        return False
    return np.allclose(np.sort(roi.points, axis=0), np.sort(other.points, axis=0), atol=0.01)


def _state(rois: list[Roi], lines: list[np.ndarray]) -> list[Any]:
    described = [(outline_key(roi), roi.name, roi.colour, roi.background) for roi in rois]
    return [*described, *(line.tobytes() for line in lines)]


class Regions(QObject):
    """`changed` follows the mouse. Uncertainties and edges follow once it rests."""

    changed = Signal()

    def __init__(self, owner: ViewerWidget):
        super().__init__(owner)
        self.owner, self.viewer, self.lane, self.store = owner, owner.viewer, Lane(self), RoiStore(owner.viewer)
        self.image: Any = None
        self.result: Result | None = None
        self.contrast, self.dimensions = "", 3
        self.rois: list[Roi] = []
        self.homes: list[Home] = []
        self.lines: list[np.ndarray] = []
        self.measurements: list[Measurement] = []
        self.selected: set[str] = set()
        self._known: dict[tuple[Any, ...], Measurement] = {}
        self._examined: set[tuple[Any, ...]] = set()
        self._editing, self._sliced_at = False, dict[int, Any]()
        self._rest = pause(self, 150, self._examine)
        for layer in self.viewer.layers:
            self._watch(layer)
        owner.listen(self.viewer.layers.events.inserted, self._inserted)
        owner.listen(self.viewer.layers.events.removed, self._removed)

    @property
    def volume(self) -> Volume | None:
        return self.result[self.contrast] if self.result else None

    @property
    def plotted(self) -> list[Measurement]:
        """All, or among many those that are selected, or else the newest."""
        if len(self.measurements) <= MOST_PLOTTED:
            return self.measurements
        chosen = [found for found in self.measurements if found.roi.name in self.selected]
        return (chosen or self.measurements)[-MOST_PLOTTED:]

    def inspect(self, image: Any, result: Result | None, contrast: str = "", dimensions: int = 3) -> None:
        """`dimensions` counts the image's spatial axes."""
        self.image, self.result, self.contrast, self.dimensions = image, result, contrast, dimensions
        self.store.image, self.store.dimensions = image, dimensions
        self.store.shape = self.volume.shape[1:] if self.volume else (1, 1, 1)
        self._known, self._examined = {}, set()
        self.lane.cancel()
        self.refresh()

    @contextmanager
    def _edit(self) -> Iterator[None]:
        """The layers send many events on the way, and are read once at the end."""
        self._editing = True
        try:
            yield
        finally:
            self._editing = False
            self.refresh()

    def add(self, rois: Sequence[Roi]) -> None:
        """Add ROIs to those that are there. There is one background, and a name stands for one ROI."""
        if self.volume is None:
            return
        new, names = [], [roi.name for roi in self.rois]
        for roi in (roi.on(self.volume.placement) for roi in rois):
            if not any(_alike(roi, other) for other in self.rois):
                names.append(free_name(roi.name, names))
                new.append(replace(roi, name=names[-1]))
        with self._edit():
            if any(roi.background for roi in new):
                self._clear_background()
            self.store.add(new)

    def _clear_background(self) -> None:
        for home, roi in zip(self.homes, self.rois):
            if roi.background:
                self.store.change(home, roi, background=False)

    def edit(self, index: int, **changes: Any) -> None:
        """Change an ROI's name, extent or background."""
        with self._edit():
            if changes.get("background"):
                self._clear_background()
            if changes:
                self.store.change(self.homes[index], self.rois[index], **changes)

    def remove(self, indices: Sequence[int]) -> None:
        with self._edit():
            self.store.remove([self.homes[index] for index in indices])

    def discard(self, rois: Sequence[Roi]) -> None:
        """Remove these ROIs, unless they were renamed or moved since."""
        self.remove([k for k, roi in enumerate(self.rois) if any(_alike(roi, other) for other in rois)])

    def go_to(self, voxel: Sequence[float]) -> None:
        """Move the sliders to a (z, y, x) voxel."""
        axes = range(-self.dimensions, 0)
        canvas.move_sliders(self.viewer, self.image, {axis: round(voxel[axis]) for axis in axes})
        canvas.bring_into_sight(self.viewer, self.image, voxel)

    def _inserted(self, event: Any) -> None:
        self._watch(event.value)
        self.refresh(event)

    def _removed(self, event: Any) -> None:
        self.owner.forget(event.value)
        self.refresh(event)

    def _watch(self, layer: Any) -> None:
        if ROI_KEY not in layer.metadata:
            return
        self.owner.listen(layer.events.set_data, self._redrawn)
        if isinstance(layer, Labels):
            self.owner.listen(layer.events.labels_update, self._repainted)
        else:
            self.owner.listen(layer.events.data, self._reshaped)
            self.owner.listen(layer.events.edge_color, self._reshaped)

    def _redrawn(self, event: Any) -> None:
        """A layer is redrawn for another slice, or else because its data changed, as in a drag or an undo."""
        dims = self.viewer.dims
        at = dims.point, dims.order, dims.ndisplay
        if self._sliced_at.get(id(event.source), at) == at:
            self._repainted(event)
        self._sliced_at[id(event.source)] = at

    def _repainted(self, event: Any) -> None:
        self.store.painted.pop(event.source, None)
        self.refresh(event)

    def _reshaped(self, event: Any) -> None:
        action = str(getattr(event, "action", "changed"))
        if self._editing or self.image is None or action not in ("added", "changed", "removed"):
            return
        with self._edit():
            if action == "added":
                self.store.adopt_new_shapes(event.source, self.rois)
            self.store.colour_names(event.source)

    def refresh(self, event: Any = None) -> None:
        """Read the ROIs from their layers, and measure those that moved."""
        if self._editing:
            return
        found, lines = self.store.read() if self.volume else ([], [])
        rois = [roi.on(self.volume.placement) for _, roi in found if self.volume]
        self.homes = [home for home, _ in found]
        if event is not None and _state(rois, lines) == _state(self.rois, self.lines):
            return
        self.rois, self.lines = rois, lines
        self._known = {key: self._known[key] for key in map(outline_key, rois) if key in self._known}
        self._examined &= self._known.keys()
        self._measure_quick_ones()
        self._publish({})
        if not self.lane.busy:
            self._examine(fully=False)
        self._rest.start()

    def is_examined(self, roi: Roi) -> bool:
        return outline_key(roi) in self._examined

    def _measure_quick_ones(self) -> None:
        if self.result is None or self.volume is None:
            return
        arrays = [volumes[self.contrast].data for volumes in (self.result.plain, self.result.denoised) if volumes]
        if not all(isinstance(a.components if isinstance(a, FactoredArray) else a, np.ndarray) for a in arrays):
            return
        values = 0
        for roi in [roi for roi in self.rois if outline_key(roi) not in self._known][:ROIS_AT_ONCE]:
            values += roi.mask_in(self.volume)[1].size * len(self.volume.data)
            if values <= MOST_VALUES_AT_ONCE:
                self._known[outline_key(roi)] = statistics(self.result, roi, self.contrast)

    def _publish(self, latest: Mapping[str, Measurement]) -> None:
        """An ROI that has moved on shows its `latest` values, until the new ones are in."""
        shown = [(roi, self._known.get(outline_key(roi)) or latest.get(roi.name)) for roi in self.rois]
        self.measurements = with_cnr([replace(found, roi=roi) for roi, found in shown if found])
        self.changed.emit()

    def _examine(self, fully: bool = True) -> None:
        result, contrast, known = self.result, self.contrast, dict(self._known)
        in_sight = [found.roi for found in self.plotted]
        left = {outline_key(roi): roi for roi in (*in_sight, *self.rois)}
        left = {key: roi for key, roi in left.items() if key not in (self._examined if fully else known)}
        if result is None or not left:
            return
        batch = list(left)[:ROIS_AT_ONCE]

        def work(progress: Progress) -> list[Measurement]:
            found = [known.get(key) or statistics(result, left[key], contrast) for key in track(batch, "", progress)]
            return [examined(result, item) for item in track(found, "", progress)] if fully else found

        def done(found: list[Measurement]) -> None:
            self._known |= dict(zip(batch, found))
            self._examined |= set(batch if fully else ())
            self._publish({item.roi.name: item for item in found})
            if len(batch) < len(left):
                self._rest.start()

        self.lane.submit(work, done)
