"""How the inspected image is shown: which of its volumes, and in which plane."""

from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Signal

from ...reports.view import AXES, PLANES, View
from ..parts.dock import ViewerWidget
from ..parts.widgets import choice, toggle
from ..viewer import canvas
from ..viewer.layers import family_of, freely_named, marks_layer, shown_by
from .regions import Regions

CUBE = "Energy cube"


class ViewBar(QObject):
    """Its widgets follow napari's own controls. Only the layout "Energy cube" displays the energy axis."""

    changed = Signal()

    def __init__(self, owner: ViewerWidget, regions: Regions):
        super().__init__(owner)
        self.viewer, self.regions, self._arranging = owner.viewer, regions, False
        self.layout = choice((), "What the canvas shows", self.show_layout)
        self.fbp = toggle("Show FBP", "Switch between the denoised image and the FBP, to compare them", self._show_fbp)
        self.planes = [
            toggle(name, f"Look along {axis}", partial(self.show_plane, normal))
            for normal, (name, axis) in enumerate(zip(PLANES, AXES))
        ]
        self.three = toggle("3 planes", "Show all three planes through one voxel, beside the canvas", self.changed.emit)
        self.marks = toggle("⚠", "Show the voxels that are unreliable in this channel", self._show_marks)
        self._point_in_3d: tuple[float, ...] = ()
        owner.listen(self.viewer.dims.events.point, self._note_point)
        owner.listen(self.viewer.dims.events.ndisplay, self._keep_slice)
        for event in (self.viewer.dims.events.order, self.viewer.dims.events.ndisplay):
            owner.listen(event, self._follow_napari)
        dims = self.viewer.dims
        owner.destroyed.connect(lambda: setattr(dims, "rollable", (True,) * dims.ndim))

    @property
    def chosen(self) -> str:
        return self.layout.currentData() or canvas.LAYOUTS[0]

    @property
    def _energy_axis(self) -> int | None:
        """Counted from the last as -1."""
        image = self.regions.image
        return -image.ndim if image is not None and image.ndim > self.regions.dimensions else None

    def offer(self) -> None:
        """List what the inspected image allows, and keep the choice if that is among it."""
        result, volume, chosen = self.regions.result, self.regions.volume, self.chosen
        has_both, is_deep = bool(result and result.denoised and result.plain), bool(volume and volume.shape[1] > 1)
        own = "Denoised" if result and result.denoised else "Image" if not result or result.is_imported else "FBP"
        allowed = {"Denoised": True, "3D": is_deep, CUBE: self._energy_axis and volume and len(volume.channels) > 1}
        allowed["Uncertainty"] = bool(result and self.regions.contrast in result.uncertainty)
        self.layout.blockSignals(True)
        self.layout.clear()
        for name in (name for name in canvas.LAYOUTS if allowed.get(name, has_both)):
            self.layout.addItem(own if name == "Denoised" else name, name)
        self.layout.setCurrentIndex(max(self.layout.findData(chosen), 0))
        self.layout.blockSignals(False)
        self.fbp.setVisible(has_both)
        self.marks.setVisible(bool(volume and volume.marks and shown_by(self.regions.image)))
        for widget in (*self.planes, self.three):
            widget.setEnabled(is_deep)
        self.three.setChecked(self.three.isChecked() and is_deep)
        dims, energy = self.viewer.dims, self._energy_axis
        dims.rollable = tuple(axis != energy for axis in range(-dims.ndim, 0))
        self._follow_napari()

    def choose(self, layout: str) -> None:
        self.layout.setCurrentIndex(max(self.layout.findData(layout), 0))

    def restore(self, view: View) -> None:
        self._set_axes(canvas.plane_axes(view.normal))
        self.three.setChecked(view.three_planes and self.three.isEnabled())
        self.choose(view.layout)
        self.show_layout()

    def show_layout(self) -> None:
        if (image := self.regions.image) is None:
            return
        canvas.show_layout(self.viewer, image, self.chosen)
        if self.chosen == "3D":
            self._set_axes([-3, -2, -1])
        elif self.chosen == CUBE:
            self._set_axes([-image.ndim, -2, -1])
        elif self.viewer.dims.ndisplay == 3 or not self.planes[0].isEnabled():
            self._set_axes([-2, -1])
        self._show_state()

    def show_plane(self, normal: int) -> None:
        if self.chosen in ("3D", CUBE) or (normal == 2 and self.chosen == "Side by side"):
            self.choose("Denoised")
        self._set_axes(canvas.plane_axes(normal))
        self._show_state()

    def _set_axes(self, displayed: list[int]) -> None:
        dims, self._arranging = self.viewer.dims, True
        try:
            if [axis - dims.ndim for axis in dims.displayed] != displayed:
                canvas.show_axes(self.viewer, displayed)
                self.fit()
        finally:
            self._arranging = False

    def fit(self) -> None:
        if (image := self.regions.image) is None:
            return
        beside = canvas.relatives(self.viewer, image).get("plain", image) if self.chosen == "Side by side" else image
        canvas.fit(self.viewer, [image, beside])

    def _note_point(self, event: Any = None) -> None:
        if self.viewer.dims.ndisplay == 3:
            self._point_in_3d = self.viewer.dims.point

    def _keep_slice(self, event: Any) -> None:
        """After 3D, napari goes to the slice at the camera's centre, and away from the one that holds the ROIs."""
        self._note_point()
        if self.viewer.dims.ndisplay == 2 and len(self._point_in_3d) == self.viewer.dims.ndim:
            self.viewer.dims.point = self._point_in_3d

    def _follow_napari(self, event: Any = None) -> None:
        dims, image = self.viewer.dims, self.regions.image
        if self._arranging or image is None or dims.ndim < image.ndim:
            return
        is_3d, energy = dims.ndisplay == 3, self._energy_axis
        shows_energy = energy is not None and dims.ndim + energy in dims.displayed
        is_cube = is_3d and shows_energy and (self.chosen == CUBE or self.regions.dimensions == 2)
        if shows_energy and not is_cube:
            self._set_axes([-3, -2, -1][-dims.ndisplay :])
        if is_3d or self.chosen in ("3D", CUBE):
            self.layout.blockSignals(True)
            self.choose(CUBE if is_cube else "3D" if is_3d else "Denoised")
            self.layout.blockSignals(False)
        self._show_state()

    def _show_state(self) -> None:
        for normal, widget in enumerate(self.planes):
            widget.setChecked(self.viewer.dims.ndisplay == 2 and normal == canvas.normal_in_view(self.viewer))
        self.fbp.setChecked(self.chosen == "FBP")
        veil = canvas.relatives(self.viewer, self.regions.image).get("marks")
        self.marks.setChecked(veil is not None and veil.visible)
        self.changed.emit()

    def _show_fbp(self) -> None:
        self.choose("FBP" if self.fbp.isChecked() else "Denoised")

    def _show_marks(self) -> None:
        image, wanted = self.regions.image, self.marks.isChecked()
        veil = canvas.relatives(self.viewer, image).get("marks")
        if veil is None and (shown := shown_by(image)):
            veil = canvas.add_layer(
                self.viewer, *freely_named([marks_layer(shown, family_of(image))], self.viewer.layers)
            )
        if veil is not None:
            veil.visible = wanted
