"""Maps in colour over the grey image."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...data import Volume
from ...execution.progress import Progress
from ...reports.view import ANATOMY_OPACITY, tints_for
from ..parts.jobs import Lane
from . import canvas
from .layers import LayerData, family_of, freely_named, map_layers, maps_among, same_axes
from .view_state import tints_of

# The grey scale under colours. A dimmer colour map, unlike a lower opacity, looks the same on any background.
DIM_GREY = "#" + f"{round(255 * ANATOMY_OPACITY):02x}" * 3
# In pixels: a colour bar's width and longest length, the room for its name, and the height that all of them share.
BAR_WIDTH, LONGEST_BAR, NAME_HEIGHT, BARS_HEIGHT = 10, 90, 55, 520


def lay_over(
    viewer: Any,
    image: Any,
    dimensions: int,
    lane: Lane,
    make: Callable[[Progress], Mapping[str, Volume]],
    is_hidden: Callable[[str], bool] = lambda name: False,
) -> None:
    """Make maps of an image in the background, and add them in place of those of the same names."""
    layers, axes = viewer.layers, same_axes(image, dimensions)
    family, taken = family_of(image), tints_of(layers, image, hidden_too=True)

    def work(progress: Progress) -> dict[str, LayerData]:
        maps = make(progress)
        return dict(zip(maps, map_layers(maps, tints_for(maps, taken), axes, family)))

    def done(made: dict[str, LayerData]) -> None:
        active = layers.selection.active
        for name, (data, options, kind) in made.items():
            if (old := maps_among(layers, image).get(name)) is not None:
                layers.remove(old)
            canvas.add_layer(viewer, *freely_named([(data, options | {"visible": not is_hidden(name)}, kind)], layers))
        layers.selection.active = active if active in layers else image

    lane.submit(work, done)


def dress(viewer: Any, image: Any) -> None:
    """Give each of an image's visible maps a named colour bar, and dim the grey under them."""
    maps = [layer for layer in maps_among(viewer.layers, image).values() if layer is not image]
    visible = sum(layer.visible for layer in maps)
    length = float(np.clip(BARS_HEIGHT / max(visible, 1) - NAME_HEIGHT, LONGEST_BAR / 4, LONGEST_BAR))
    for layer in maps:
        for overlay in (layer.name_overlay, layer.colorbar):
            overlay.position, overlay.font_size, overlay.visible = "top_left", 8, layer.visible
        layer.colorbar.size = BAR_WIDTH, length
    old, new = ("gray", DIM_GREY) if visible else (DIM_GREY, "gray")
    for layer in (image, canvas.relatives(viewer, image).get("plain", image)):
        if layer.colormap.name == old:
            layer.colormap = new
