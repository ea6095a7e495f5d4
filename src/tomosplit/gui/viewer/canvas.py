"""Put results on napari's canvas, and switch between ways of looking at them."""

from typing import Any

import numpy as np
from napari.layers import Image

from ...data.contrasts import contrast_title
from .layers import KEY, MAP, LayerData, residual_layer, shown_by
from .roi_layers import MARK

VIEWS = ("Denoised", "FBP", "Side by side", "Residual", "3D", "Energy cube")
ROLE_TITLES = {"denoised": "denoised", "plain": "FBP", "residual": "FBP minus denoised"}


def add_layer(viewer: Any, layer: LayerData) -> Any:
    """Images go below the ROIs."""
    data, options, kind = layer
    if KEY in options.get("metadata", {}):
        options = options | {"units": _shared_units(viewer, options["units"])}
    added = getattr(viewer, f"add_{kind}")(data, **options)
    marked = [index for index, other in enumerate(viewer.layers) if MARK in other.metadata]
    if kind == "image" and marked:
        viewer.layers.move(len(viewer.layers) - 1, marked[0])
    return added


def _shared_units(viewer: Any, units: tuple[str, ...]) -> tuple[str, ...]:
    """If layers disagree on one axis, napari drops the units of all. So keV goes where some layers have none."""
    ours = [layer for layer in viewer.layers if shown_by(layer)]
    if all(layer.units[0].is_compatible_with(units[0]) for layer in ours):
        return units
    for layer in ours:
        layer.units = ("pixel", *layer.units[1:])
    return ("pixel", *units[1:])


def relatives(viewer: Any, layer: Any) -> dict[str, Any]:
    """The layers that show the same contrast of the same result, by role."""
    own = shown_by(layer)
    pairs = [(shown, other) for other in viewer.layers if own and (shown := shown_by(other))]
    return {
        shown.role: other
        for shown, other in pairs
        if own and shown.result is own.result and shown.contrast == own.contrast
    }


def link_contrast(first: Any, second: Any) -> None:
    for source, target in ((first, second), (second, first)):

        def follow(event: Any, source: Any = source, target: Any = target) -> None:
            if tuple(target.contrast_limits) != tuple(source.contrast_limits):
                target.contrast_limits = source.contrast_limits

        source.events.contrast_limits.connect(follow)


def show_view(viewer: Any, layer: Any, view: str) -> None:
    """Show `layer`, or its relatives as the view asks, and hide our other images."""
    family, shown = relatives(viewer, layer), shown_by(layer)
    if view == "Residual" and shown and shown.result.denoised and shown.result.plain and "residual" not in family:
        family["residual"] = add_layer(viewer, residual_layer(shown.result, shown.contrast))
    plain = family.get("plain", layer)
    wanted = {"FBP": [plain], "Side by side": [plain, layer], "Residual": [family.get("residual", layer)]}.get(
        view, [layer]
    )
    for other in viewer.layers:
        if other in wanted or shown_by(other) or MAP in other.metadata:
            other.visible = other in wanted
        elif MARK in other.metadata and (view == VIEWS[5] or viewer.dims.ndim - 4 in viewer.dims.displayed):
            # ROIs have no place along the energies.
            other.visible = view != VIEWS[5]
    moved = False
    if plain is not layer:
        place = np.array(layer.translate)
        place[-1] -= 1.04 * layer.data.shape[-1] * layer.scale[-1] * (view == "Side by side")
        moved, plain.translate = not np.allclose(place, plain.translate), place
    dims, order = viewer.dims, list(range(viewer.dims.ndim))
    if view == VIEWS[5] and dims.ndim >= 4:
        order[-4], order[-3] = order[-3], order[-4]
    if view in VIEWS[4:] or dims.ndisplay == 3:
        # A scale bar has no meaning across energy and length.
        viewer.canvas.overlays["scale_bar"].visible = False
        dims.ndisplay = 2
        dims.order = tuple(order)
        dims.ndisplay = 3 if view in VIEWS[4:] else 2
        viewer.reset_view(margin=0.05 if dims.ndisplay == 2 else 0.45 if view == VIEWS[4] else 0.6)
        if view in VIEWS[4:]:
            viewer.scene.camera.angles = (-15, 25, 30)
    elif moved:
        viewer.reset_view()


def indices_at(viewer: Any, layer: Any, world: Any = None) -> np.ndarray:
    """The layer's data indices at the sliders, or at a point."""
    return np.rint(layer.world_to_data(viewer.dims.point if world is None else world)).astype(int)


def move_slider(viewer: Any, layer: Any, axis: int, index: float) -> None:
    """`axis` counts from the layer's last, as -1."""
    point = np.zeros(layer.ndim)
    point[axis] = index
    viewer.dims.set_point(viewer.dims.ndim + axis, layer.data_to_world(point)[axis])


def move_into(viewer: Any, layer: Any) -> None:
    """Bring the sliders back to a layer if they are off it, as they are after a layer of another scan."""
    strayed = False
    for axis, index, length in zip(range(-layer.ndim, -2), indices_at(viewer, layer), layer.data.shape):
        if not 0 <= index < length:
            move_slider(viewer, layer, axis, length // 2)
            strayed = True
    if strayed:
        viewer.reset_view()


def caption(viewer: Any, inspected: Any, channel: str, view: str) -> None:
    """Name what the canvas shows, which is the top visible image and not always the inspected one."""
    top = next((layer for layer in reversed(viewer.layers) if layer.visible and isinstance(layer, Image)), None)
    parts = [channel * (view != VIEWS[5])]
    if inspected is None or top is None:
        parts = []
    elif top is not inspected and top not in relatives(viewer, inspected).values():
        parts = [top.name]
    elif shown := shown_by(top):
        role = "FBP | denoised" if view == "Side by side" and shown.role == "denoised" else ROLE_TITLES[shown.role]
        parts.append(f"{contrast_title(shown.contrast)}, {role}")
    overlay, text = viewer.canvas.overlays["text"], "   ".join(filter(None, parts))
    overlay.text, overlay.visible, overlay.font_size = text, bool(text), 11
    if text:
        spatial = view != VIEWS[5] and viewer.dims.ndim - 4 not in viewer.dims.displayed
        viewer.canvas.overlays["scale_bar"].visible = spatial
