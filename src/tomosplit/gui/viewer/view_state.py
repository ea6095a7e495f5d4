"""What the canvas shows as a `View`, and back."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...data import Volume
from ...reports.view import Pair, Tint, View
from . import canvas
from .foreign import grey_limits
from .layers import map_of, maps_among, shown_by
from .roi_layers import to_hex


def maps_of(layers: Iterable[Any], image: Any) -> dict[str, Volume]:
    return {name: shown.volume for name, layer in maps_among(layers, image).items() if (shown := map_of(layer))}


def tints_of(layers: Iterable[Any], image: Any, hidden_too: bool = False) -> dict[str, Tint]:
    return {
        name: Tint(to_hex(layer.colormap.colors[-1]), tuple(map(float, layer.contrast_limits)))  # type: ignore[arg-type]
        for name, layer in maps_among(layers, image).items()
        if layer is not image and (layer.visible or hidden_too)
    }


def colours_of(layers: Iterable[Any], image: Any, view: View) -> View:
    """The view with the contrast, the grey scale and the tints of these layers."""
    shown, grey = shown_by(image), grey_limits(image)
    return view.changed(contrast=shown and shown.contrast, grey=grey, tints=tints_of(layers, image))


def place_of(viewer: Any, image: Any, dimensions: int, view: View) -> View:
    """The view with the sliders and the camera. The image has so many spatial `dimensions`, after any energy axis."""
    indices, normal = canvas.indices_at(viewer, image).tolist(), canvas.normal_in_view(viewer) * (dimensions == 3)
    position = [0, *indices[-dimensions:]][-3:]
    view = view.changed(channel=indices[0] if image.ndim > dimensions else 0, position=position, normal=normal)
    if viewer.dims.ndisplay == 3:
        camera = viewer.scene.camera
        order = np.argsort(viewer.dims.displayed)
        direction, up = (np.array(vector)[order].tolist() for vector in (camera.view_direction, camera.up_direction))
        return view.changed(direction=direction, up=up, window=None)
    return view.changed(window=_window(viewer, image, normal))


def _window(viewer: Any, image: Any, normal: int) -> tuple[Pair, Pair] | None:
    """The rows and columns in sight, if the user has zoomed in."""
    camera, axes = viewer.scene.camera, canvas.plane_axes(normal)
    reach, corners = np.array(viewer.canvas.size) / camera.zoom / 2, []
    for sign in (-1, 1):
        world = np.array(viewer.dims.point)
        world[list(viewer.dims.displayed)] = np.array(camera.center[-2:]) + sign * reach
        corners.append(np.array(image.world_to_data(world))[axes])
    ends = np.array(image.data.shape)[axes] - 0.5
    low, high = np.maximum(np.min(corners, axis=0), -0.5), np.minimum(np.max(corners, axis=0), ends)
    is_whole = (low == -0.5).all() and (high == ends).all()
    return None if is_whole or (high - low < 1).any() else tuple(zip(low.tolist(), high.tolist()))  # type: ignore[return-value]


def restore_camera(viewer: Any, image: Any, view: View) -> None:
    """For one of our own layers, whose axes are displayed already."""
    camera = viewer.scene.camera
    if view.layout == "3D":
        camera.set_view_direction(view.direction, view.up)
    elif view.window and viewer.dims.ndisplay == 2:
        axes, corners = canvas.plane_axes(view.normal), np.zeros((2, 4))
        corners[:, axes] = np.transpose(view.window)
        low, high = (np.array(image.data_to_world(corner))[axes] for corner in corners)
        camera.center = (camera.center[0], *(low + high) / 2)
        camera.zoom = float(np.min(np.array(viewer.canvas.size) / (high - low)))
