"""A view as part of a figure: its images with ROIs and a scale bar, above their colour bars."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from ..data import Result, Roi, Volume
from ..data.arrays import Box
from ..data.contrasts import quantity_label
from .composite import Look, Projection, composite, marked_voxels, plane, residual, uncertainty
from .spectra_panel import MOST_IN_ONE_PLOT, shortened
from .view import ANATOMY_OPACITY, AXES, PLANES, Pair, Settled, View, map_title, role_title

# The room for a title, for a row of colour bars with their labels, and for one bar's length.
TITLE_MM, BARS_MM, BAR_LENGTH_MM = 8.0, 11.0, 28.0
TALLEST_IMAGE_MM = 95.0
# Text on an image gets a dark ground, so that it can be read on any value.
ON_IMAGE: Any = {"bbox": {"facecolor": "black", "alpha": 0.75, "pad": 0.8, "lw": 0}, "fontsize": 6.5, "clip_on": True}


class Picture(NamedTuple):
    """One image of a view. Without a `normal` it is a projection. `window` is its range of rows and columns."""

    role: str
    normal: int | None
    window: tuple[Pair, Pair]

    @property
    def aspect(self) -> float:
        height, width = np.ptp(self.window, axis=1)
        return float(width / height)


def pictures(result: Result, view: View) -> list[Picture]:
    shape, has_both = next(iter(result.values())).shape[1:], bool(result.denoised and result.plain)
    choices = {"FBP": ["plain"], "Side by side": ["plain", "denoised"], "Residual": ["residual"]} if has_both else {}
    choices |= {"Uncertainty": ["uncertainty"]} if view.settled(result).contrast in result.uncertainty else {}
    roles = choices.get(view.layout, ["denoised" if result.denoised else "plain"])

    def whole(normal: int) -> tuple[Pair, Pair]:
        rows, columns = np.delete(shape, normal)
        return (-0.5, rows - 0.5), (-0.5, columns - 0.5)

    if view.layout == "3D":
        _, rows, columns = Projection(shape, view.direction, view.up).shape
        return [Picture(roles[0], None, ((-0.5, rows - 0.5), (-0.5, columns - 0.5)))]
    if view.three_planes:
        return [Picture(roles[-1], normal, whole(normal)) for normal in range(3)]
    return [Picture(role, view.normal, view.window or whole(view.normal)) for role in roles]


def view_height_mm(result: Result, view: View, width_mm: float) -> float:
    bar_rows, _ = _bar_grid(1 + len(view.tints), width_mm)
    image_mm = width_mm / sum(picture.aspect for picture in pictures(result, view))
    return TITLE_MM + min(image_mm, TALLEST_IMAGE_MM) + bar_rows * BARS_MM


def _bar_grid(bars: int, width_mm: float) -> tuple[int, int]:
    rows = math.ceil(bars / max(1, width_mm // BAR_LENGTH_MM))
    return rows, math.ceil(bars / rows)


def draw_view(place: Any, result: Result, view: View, rois: Sequence[Roi]) -> None:
    """`place` is a figure or a subfigure. Many ROIs are labelled by their number in `rois`."""
    settled, shown = view.settled(result), pictures(result, view)
    volume = result[settled.contrast]
    if shown[0].role == "residual":
        reach = (settled.grey[1] - settled.grey[0]) / 2
        settled = settled._replace(grey=(-reach, reach), tints={})
    if shown[0].role == "uncertainty":
        highest = float(uncertainty(result, settled.contrast)[settled.channel, settled.position[0]].max())
        settled = settled._replace(grey=(0.0, highest or 1.0), tints={})
    width_mm, height_mm = place.bbox.size / place.dpi * 25.4
    rows, columns = _bar_grid(1 + len(settled.tints), width_mm)
    above, below = place.subfigures(2, 1, height_ratios=(height_mm - rows * BARS_MM, rows * BARS_MM), hspace=0)
    panels = above.subplots(1, len(shown), width_ratios=[picture.aspect for picture in shown], squeeze=False)[0]
    turned = Projection(volume.shape[1:], view.direction, view.up)
    for axes, picture in zip(panels, shown):
        normal = picture.normal
        if normal is None:
            _draw_picture(axes, result, settled, picture, turned)
            cuts = [turned.shadow(roi, volume) for roi in rois]
        else:
            _draw_picture(axes, result, settled, picture, plane(normal, settled.position[normal]))
            cuts = [roi.section(volume, normal, settled.position[normal]) for roi in rois]
        _draw_rois(axes, rois, cuts, picture.window)
    draw_scale_bar(panels[0], volume.voxel_mm, turned.step if shown[0].normal is None else 1)

    white = str(ANATOMY_OPACITY if settled.tints else 1.0)
    bars = [(quantity_label(settled.contrast, volume.unit), white, settled.grey)]
    bars += [(map_title(name, result.maps[name]), *tint) for name, tint in settled.tints.items()]
    # A lone bar as long as a wide page would outweigh its image.
    spare = int(len(bars) == 1 and width_mm > 3 * BAR_LENGTH_MM)
    grid = below.add_gridspec(rows, columns + 2 * spare, wspace=0.08)
    for index, bar in enumerate(bars):
        _draw_colour_bar(below.add_subplot(grid[index + spare]), *bar)


def _draw_picture(axes: Axes, result: Result, settled: Settled, picture: Picture, look: Look) -> None:
    role, normal, window = picture
    contrast = settled.contrast
    made = {"residual": residual, "uncertainty": uncertainty}
    volume = made[role](result, contrast) if role in made else getattr(result, role)[contrast]
    axes.imshow(composite(result, volume, settled, look), interpolation="bilinear" if normal is None else "nearest")

    where = "Maximum projection" if normal is None else _place(volume, normal, settled.position[normal])
    what = [role_title(result, role)] * (not result.is_imported)
    what += [volume.channels.labels[settled.channel]] * (len(volume.channels) > 1)
    title = "\n".join(filter(None, (where, ", ".join(what))))
    if volume.marks and (marked := look(marked_voxels(volume), settled.channel)).any():
        # Two more rows and columns carry the hatching out to the image's border.
        y, x = (np.arange(-1, length + 1) for length in marked.shape)
        hatching = axes.contourf(x, y, np.pad(marked, 1, "edge"), [0.5, 2], colors="none", hatches=["///"])
        hatching.set(edgecolor="#ff5e5b", linewidth=0)
        causes = dict.fromkeys(mark.cause for mark in volume.marks if settled.channel in mark.channels)
        axes.set_xlabel(f"Hatched: unreliable ({', '.join(causes)})", fontsize=6, labelpad=1, wrap=True)
    axes.set_title(title[:1].upper() + title[1:], pad=2)
    (top, bottom), (left, right) = window
    axes.set(xticks=[], yticks=[], xlim=(left, right), ylim=(bottom, top), frame_on=False)


def _place(volume: Volume, normal: int, index: int) -> str:
    if volume.shape[1] == 1:
        return ""
    mm = volume.placement.first_centre[normal] + index * volume.placement.voxel
    return f"{PLANES[normal]}, {AXES[normal]} = {f'{mm:.3g} mm' if volume.voxel_mm else index}"


def _draw_rois(
    axes: Axes, rois: Sequence[Roi], cuts: Sequence[tuple[Box, np.ndarray] | None], window: tuple[Pair, Pair]
) -> None:
    """Outline the very voxels that were measured."""
    for number, (roi, cut) in enumerate(zip(rois, cuts), 1):
        if cut:
            (rows, columns), flat = cut
            y, x = np.arange(rows.start - 1, rows.stop + 1), np.arange(columns.start - 1, columns.stop + 1)
            for colour, width in (("black", 1.2), (roi.colour, 0.7)):
                axes.contour(x, y, np.pad(flat, 1), [0.5], colors=[colour], linewidths=width)
            label = shortened(roi.name) if len(rois) <= MOST_IN_ONE_PLOT else str(number)
            _label(axes, label, roi.colour, np.argwhere(flat) + np.array([rows.start, columns.start]), window)


def _label(axes: Axes, text: str, colour: str, pixels: np.ndarray, window: tuple[Pair, Pair]) -> None:
    """Above an outline's (row, column) pixels, but turned away from a border that is near."""
    (top, bottom), (left, right) = window
    rows, column = pixels[:, 0], pixels[:, 1].mean()
    is_high, across = rows.min() - top < 0.06 * (bottom - top), (column - left) / (right - left)
    place: Any = {"xytext": (0, -2 if is_high else 2), "textcoords": "offset points", "annotation_clip": True}
    place |= {"va": "top" if is_high else "bottom", "ha": "left" if across < 0.15 else "center"}
    place |= {"ha": "right"} if across > 0.85 else {}
    at = column, rows.max() + 0.5 if is_high else rows.min() - 0.5
    axes.annotate(text, at, color=colour, **place, **ON_IMAGE).set_in_layout(False)


def draw_scale_bar(axes: Axes, voxel_mm: float | None, voxels_per_pixel: int = 1) -> None:
    """1, 2 or 5 times a power of ten, and at most a quarter of the image's width."""
    (left, right), voxel = axes.get_xlim(), (voxel_mm or 1) * voxels_per_pixel
    longest = (right - left) * voxel / 4
    power = 10.0 ** np.floor(np.log10(longest))
    length = max(factor * power for factor in (1, 2, 5) if factor * power <= longest)
    ends = 0.96 - np.array([length / voxel / (right - left), 0])
    stroke = [withStroke(linewidth=2.8, foreground="black")]
    line: Any = {"transform": axes.transAxes, "color": "white"}
    axes.plot(ends, [0.04, 0.04], lw=1.8, solid_capstyle="butt", path_effects=stroke, **line)
    text = f"{length:g} {'mm' if voxel_mm else 'voxels'}"
    above: Any = {"xycoords": "axes fraction", "xytext": (0, 3), "textcoords": "offset points"}
    axes.annotate(text, (0.96, 0.04), color="white", ha="right", va="bottom", **above, **ON_IMAGE)


def _draw_colour_bar(axes: Axes, label: str, colour: str, limits: Pair) -> None:
    ramp = LinearSegmentedColormap.from_list("", ["black", colour])
    scale = ScalarMappable(Normalize(*limits), ramp)
    bar = axes.figure.colorbar(scale, cax=axes, orientation="horizontal", ticks=MaxNLocator(4, steps=[1, 2, 5, 10]))
    bar.formatter.set_powerlimits((-3, 5))  # type: ignore[attr-defined]
    bar.set_label(label, labelpad=1)
