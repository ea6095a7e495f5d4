"""Put results on napari's canvas, and switch between ways of looking at them."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from napari.layers import Image

from ...data import Channels
from ...data.contrasts import contrast_title
from ...reports.view import AXES, Layout, View, role_title
from .layers import (
    CALIBRATION,
    FAMILY,
    KEY,
    LayerData,
    axes_of,
    family_of,
    freely_named,
    map_of,
    residual_layer,
    shown_by,
    uncertainty_layer,
    with_channels,
)
from .roi_layers import ROI_KEY

LAYOUTS = get_args(Layout)
# Side by side, the FBP lies this many widths to the left.
BESIDE = 1.04


def add_layer(viewer: Any, layer: LayerData) -> Any:
    """Images go below the ROIs."""
    data, options, kind = layer
    if KEY in options.get("metadata", {}):
        options = options | {"units": _shared_units(viewer, options["units"])}
    added = getattr(viewer, f"add_{kind}")(data, **options)
    roi_layers = [index for index, other in enumerate(viewer.layers) if ROI_KEY in other.metadata]
    if kind == "image" and roi_layers:
        viewer.layers.move(len(viewer.layers) - 1, roi_layers[0])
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


def show_layout(viewer: Any, layer: Any, layout: str) -> None:
    """Show `layer`, or its relatives as the layout asks, and hide the images and maps of other results."""
    family, shown = relatives(viewer, layer), shown_by(layer)
    if layout == "Residual" and shown and "plain" in family and shown.result.denoised and "residual" not in family:
        family["residual"] = add_layer(viewer, *freely_named([residual_layer(shown, family_of(layer))], viewer.layers))
    if layout == "Uncertainty" and shown and shown.contrast in shown.result.uncertainty and "uncertainty" not in family:
        made = uncertainty_layer(shown, family_of(layer))
        family["uncertainty"] = add_layer(viewer, *freely_named([made], viewer.layers))
    plain = family.get("plain", layer)
    choices = {"FBP": [plain], "Side by side": [plain, layer], "Residual": [family.get("residual", layer)]}
    choices["Uncertainty"] = [family.get("uncertainty", layer)]
    wanted = choices.get(layout, [layer])
    for other in viewer.layers:
        is_foreign_map = map_of(other) and other.metadata[FAMILY] != layer.metadata.get(FAMILY)
        if other in wanted or is_foreign_map or (shown_by(other) and other is not family.get("marks")):
            other.visible = other in wanted
    if plain is not layer:
        place = np.array(layer.translate)
        place[-1] -= BESIDE * layer.data.shape[-1] * layer.scale[-1] * (layout == "Side by side")
        if not np.allclose(place, plain.translate):
            plain.translate = place
            fit(viewer, wanted)


def fit(viewer: Any, layers: Sequence[Any]) -> None:
    """Fill the canvas with these layers, however large the others are."""
    axes = [axis - viewer.dims.ndim for axis in viewer.dims.displayed]
    if any(layer.ndim < -min(axes) for layer in layers):
        viewer.fit_to_view()
        return
    corners = [layer.data_to_world(np.array(layer.data.shape) * end - 0.5) for layer in layers for end in (0, 1)]
    low, size = np.min(corners, axis=0)[axes], np.ptp(corners, axis=0)[axes]
    camera = viewer.scene.camera
    camera.center = tuple(low + size / 2)
    # A volume that turns needs room for its diagonal, though its corners are mostly empty.
    needed = size if len(axes) == 2 else 0.85 * np.linalg.norm(size)
    camera.zoom = 0.95 * float(np.min(np.array(viewer.canvas.size) / needed))


def show_axes(viewer: Any, displayed: Sequence[int]) -> None:
    """Display two or three axes, which count from the last as -1."""
    dims = viewer.dims
    last = [dims.ndim + axis for axis in displayed]
    # A scale bar complains at any moment in which it spans keV and mm. The caption brings it back.
    viewer.canvas.overlays["scale_bar"].visible = False
    dims.ndisplay = min(dims.ndisplay, len(last))
    dims.order = (*(axis for axis in range(dims.ndim) if axis not in last), *last)
    dims.ndisplay = len(last)
    if len(last) == 3:
        viewer.scene.camera.set_view_direction(View().direction, View().up)


def plane_axes(normal: int) -> list[int]:
    """The axes that the plane across (z, y, x) axis `normal` displays."""
    return [axis for axis in (-3, -2, -1) if axis != normal - 3]


def normal_in_view(viewer: Any) -> int:
    displayed = [axis - viewer.dims.ndim for axis in viewer.dims.displayed]
    return next((normal for normal in range(3) if normal - 3 not in displayed), 0)


def indices_at(viewer: Any, layer: Any, world: Any = None) -> np.ndarray:
    """The layer's data indices at the sliders, or at a point."""
    return np.rint(layer.world_to_data(viewer.dims.point if world is None else world)).astype(int)


def move_sliders(viewer: Any, layer: Any, indices: dict[int, float]) -> None:
    """The keys are axes, which count from the layer's last as -1."""
    point = np.zeros(layer.ndim)
    point[list(indices)] = list(indices.values())
    world = layer.data_to_world(point)
    viewer.dims.set_point([viewer.dims.ndim + axis for axis in indices], [world[axis] for axis in indices])


def move_into(viewer: Any, layer: Any) -> None:
    """Bring the sliders back to a layer if they are off it, as they are after a layer of another scan."""
    axes = zip(range(-layer.ndim, 0), indices_at(viewer, layer), layer.data.shape)
    if strayed := {axis: length // 2 for axis, index, length in axes if not 0 <= index < length}:
        move_sliders(viewer, layer, strayed)


def bring_into_sight(viewer: Any, layer: Any, voxel: Sequence[float]) -> None:
    """Pan, if the (z, y, x) voxel is near the canvas's border or beyond it."""
    if viewer.dims.ndisplay == 2:
        world = layer.data_to_world(np.pad(voxel, (1, 0))[-layer.ndim :])
        target, camera = [world[axis - viewer.dims.ndim] for axis in viewer.dims.displayed], viewer.scene.camera
        if (np.abs(np.subtract(target, camera.center[-2:])) * camera.zoom > 0.45 * np.array(viewer.canvas.size)).any():
            camera.center = (camera.center[0], *target)


def recalibrate(viewer: Any, layer: Any, channels: Channels) -> None:
    """Give an image, and its relatives, other energies."""
    if shown := shown_by(layer):
        result = with_channels(shown.result, channels)
        for other in relatives(viewer, layer).values():
            other.metadata[KEY].result, other.metadata["energies_kev"] = result, channels.energies_kev
            for name, value in axes_of(result[shown.contrast]).items():
                setattr(other, name, value)
    else:
        layer.metadata[CALIBRATION] = layer.metadata.get(CALIBRATION, {}) | {"channels": channels}


def caption(viewer: Any, inspected: Any, channel: str, layout: str, is_deep: bool = False) -> None:
    """Name what the canvas shows, which is the top visible grey image and not always the inspected one."""
    veil = relatives(viewer, inspected).get("marks") if inspected is not None else None
    images = [layer for layer in viewer.layers if layer.visible and isinstance(layer, Image) and layer is not veil]
    top = next((layer for layer in reversed(images) if layer is inspected or not map_of(layer)), None)
    parts = [channel * (layout != "Energy cube")]
    if is_deep and viewer.dims.ndisplay == 2:
        # A slider counts the steps of all layers together, and not this one's slices.
        normal = normal_in_view(viewer)
        parts.insert(0, f"{AXES[normal]} {indices_at(viewer, inspected)[normal - 3]}")
    if inspected is None or top is None:
        parts = []
    elif top is not inspected and top not in relatives(viewer, inspected).values():
        parts = [top.name]
    elif shown := shown_by(top):
        both = layout == "Side by side" and shown.role == "denoised"
        parts.append(f"{contrast_title(shown.contrast)}, {'FBP | ' * both}{role_title(shown.result, shown.role)}")
    overlay, text = viewer.canvas.overlays["text"], "   ".join(filter(None, parts))
    overlay.text, overlay.visible, overlay.font_size = text, bool(text), 10
    if text:
        # A scale bar has no meaning across energy and length.
        viewer.canvas.overlays["scale_bar"].visible = layout != "Energy cube"
