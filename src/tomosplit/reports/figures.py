"""Figures for export and for the report."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..analysis.measuring import CNR_FORMULA, Measurement
from ..data import Result, Volume
from ..data.contrasts import quantity_label
from ..errors import InputError
from ..io.outputs import write_bytes

FORMATS = ("png", "svg", "pdf")
# A dollar sign in a name is not mathematics.
STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def encoded(figure: Figure, kind: str) -> bytes:
    out = io.BytesIO()
    with rc_context(STYLE):
        figure.savefig(out, format=kind, dpi=150)
    return out.getvalue()


def save_figure(path: Path, figure: Figure, overwrite: bool = False, inputs: Sequence[Path] = ()) -> None:
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise InputError(f"The ending of {path.name} names no format for figures. Use .png, .svg or .pdf.")
    write_bytes(path, encoded(figure, kind), overwrite, inputs)


def draw_slices(axes: Sequence[Axes], volumes: Mapping[str, Volume], contrast: str, like: Volume) -> None:
    """The middle slice and channel of each volume, on the grey scale and with the scale bar of `like`."""
    channel, z, size = len(like.data) // 2, like.shape[1] // 2, like.shape[3]
    low, high = np.nanpercentile(like[channel, z], [0.5, 99.8])
    for panel, (title, volume) in zip(axes, volumes.items()):
        image = panel.imshow(volume[channel, z], cmap="gray", vmin=low, vmax=high, interpolation="nearest")
        panel.set_title(f"{title}, {like.channels.labels[channel]}" if len(like.data) > 1 else title)
        panel.set_axis_off()
    if like.voxel_mm:
        length = 10 ** np.floor(np.log10(size * like.voxel_mm / 3))
        axes[0].plot(
            0.04 * size + np.array([0, length / like.voxel_mm]), [0.95 * like.shape[2]] * 2, color="#ffd23f", lw=3
        )
        axes[0].text(0.04 * size, 0.92 * like.shape[2], f"{length:g} mm", color="#ffd23f")
    axes[0].figure.colorbar(image, ax=list(axes), label=quantity_label(contrast, like.unit), shrink=0.8)


@rc_context(STYLE)
def slices_figure(result: Result) -> Figure:
    """Each contrast before and after denoising, with the ROIs that cross the slice."""
    figure = Figure((8, 3.5 * len(result)), layout="constrained")
    layers = {
        title: volumes for title, volumes in {"FBP": result.plain, "Denoised": result.denoised}.items() if volumes
    }
    for axes, (contrast, volume) in zip(figure.subplots(len(result), len(layers), squeeze=False), result.items()):
        draw_slices(axes, {title: volumes[contrast] for title, volumes in layers.items()}, contrast, volume)
        for roi in result.rois:
            (zs, ys, xs), mask = roi.mask(volume.shape[1:])
            if zs.start <= volume.shape[1] // 2 < zs.stop and (flat := mask[volume.shape[1] // 2 - zs.start]).any():
                grid = np.arange(xs.start - 1, xs.stop + 1), np.arange(ys.start - 1, ys.stop + 1)
                axes[-1].contour(*grid, np.pad(flat, 1), [0.5], colors=[roi.colour], linewidths=1)
    return figure


@rc_context(STYLE)
def spectra_figure(result: Result, measurements: Sequence[Measurement]) -> Figure:
    """Each contrast's ROI means, and their CNR where there is a background."""
    found = [item for item in measurements if item.voxels]
    contrasts = list(dict.fromkeys(item.contrast for item in found)) or list(result)[:1]
    columns = 1 + any(item.values.cnr is not None for item in found)
    figure = Figure((4.5 * columns + 1, 3.4 * len(contrasts)), layout="constrained")
    for axes, contrast in zip(figure.subplots(len(contrasts), columns, squeeze=False), contrasts):
        channels, handles = result[contrast].channels, []
        own = [item for item in found if item.contrast == contrast]
        for index, item in enumerate(own):
            x = channels.positions if len(channels) > 1 else np.array([index])
            style = {"color": item.roi.colour, "marker": "o" if len(channels) < 16 else None}
            mean, sd = item.values[:2]
            handles += axes[0].plot(x, mean, lw=2, **style)
            if len(channels) > 1:
                axes[0].fill_between(x, mean - sd, mean + sd, color=item.roi.colour, alpha=0.15, lw=0)
            else:
                axes[0].vlines(x, mean - sd, mean + sd, color=item.roi.colour)
            if item.plain:
                axes[0].plot(x, item.plain.mean, lw=0.8, alpha=0.5, **style)
            for spectrum, width in ((item.values, 2), (item.plain, 0.8)):
                if spectrum and spectrum.cnr is not None:
                    axes[1].plot(x, spectrum.cnr, lw=width, alpha=0.5 if width < 1 else 1, **style)
        for panel, label in zip(axes, (quantity_label(contrast, result[contrast].unit), "CNR")):
            panel.set(xlabel=channels.axis_title if len(channels) > 1 else "ROI", ylabel=label)
            if len(channels) == 1:
                panel.set_xticks(range(len(own)), [item.roi.name for item in own])
        axes[0].set_title(
            "Bold: denoised ± 1 SD of the voxels. Faint: FBP" if result.denoised else "Mean ± 1 SD of the voxels"
        )
        axes[0].legend(handles, [item.roi.name for item in own], frameon=False)
        for panel in axes[1:]:
            panel.set_title(CNR_FORMULA)
    return figure
