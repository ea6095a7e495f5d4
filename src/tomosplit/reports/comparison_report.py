"""A comparison of methods as one HTML file."""

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..analysis.measuring import statistics
from ..analysis.profiles import noise_power_spectrum
from ..analysis.scoring import HELD_OUT, SCORED_SLICES, Comparison, Entry
from ..data.contrasts import contrast_title, quantity_label
from ..preparation.noise import sample_rows
from .figures import STYLE
from .image_panel import draw_scale_bar
from .report import page, paragraphs, picture, table

Curve = tuple[np.ndarray, np.ndarray]
PLOTTED_SCORES = ("PSNR", "SSIM", HELD_OUT)
WITH_REFERENCE = "Every method used all views, and is scored against the reference, relative to its range."
WITHOUT = (
    "There is no reference, so every method used half the views and is scored against a reconstruction of the other "
    "half. FBP scores 2, and a perfect method about 1."
)


@rc_context(STYLE)
def pictures(comparison: Comparison, contrast: str) -> Figure:
    volumes = {entry.label: entry.result[contrast] for entry in comparison.entries}
    # The grey scale is that of the first denoised volume, since the FBP's would be set by its noise.
    like = list(volumes.values())[min(1, len(volumes) - 1)]
    if comparison.reference:
        volumes["Reference"] = like = comparison.reference[contrast]
    rows, columns = -(-len(volumes) // 4), min(len(volumes), 4)
    figure = Figure((2.6 * columns + 1, 2.8 * rows), layout="constrained")
    channel, z = len(like.channels) // 2, like.shape[1] // 2
    low, high = like.contrast_limits(channel)
    for index, (title, volume) in enumerate(volumes.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        image = axes.imshow(volume[channel, z], cmap="gray", vmin=low, vmax=high, interpolation="nearest")
        axes.set_title(f"{title}, {like.channels.labels[channel]}" if len(like.channels) > 1 else title)
        axes.set_axis_off()
    draw_scale_bar(figure.axes[0], like.voxel_mm)
    figure.colorbar(image, ax=figure.axes, label=quantity_label(contrast, like.unit), shrink=0.8)
    return figure


def _curves(comparison: Comparison, entry: Entry, contrast: str) -> dict[tuple[str, str], Curve]:
    """One method's curves, by the titles of their x and y axes."""
    volume, curves = entry.result[contrast], {}
    channels, reference = volume.channels, (comparison.reference or {}).get(contrast)
    if len(channels) > 1:
        for name in (name for name in PLOTTED_SCORES if name in entry.scores[contrast]):
            curves[channels.axis_title, name] = channels.positions, entry.scores[contrast][name]
        for roi in comparison.rois:
            title = f"{roi.name}: {quantity_label(contrast, volume.unit)}"
            spectrum = statistics(entry.result, roi, contrast).reliable_mean
            curves[channels.axis_title, title] = channels.positions, spectrum
    if reference is not None:
        middle, unit = len(channels) // 2, "mm" if volume.voxel_mm else "voxel"
        errors = [volume[middle, z] - reference[middle, z] for z in sample_rows(volume.shape[1], SCORED_SLICES)]
        curves[f"Cycles per {unit}", "Power of the error"] = noise_power_spectrum(
            np.array(errors), volume.voxel_mm or 1
        )
    return curves


@rc_context(STYLE)
def plots(comparison: Comparison, contrast: str) -> Figure | None:
    """Scores and ROI spectra against energy, and the error's power against frequency."""
    panels: dict[tuple[str, str], dict[str, Curve]] = {}
    for entry in comparison.entries:
        for titles, curve in _curves(comparison, entry, contrast).items():
            panels.setdefault(titles, {})[entry.label] = curve
    if not panels:
        return None
    rows, columns = -(-len(panels) // 3), min(len(panels), 3)
    figure = Figure((3.8 * columns, 3 * rows), layout="constrained")
    for index, ((x, y), lines) in enumerate(panels.items()):
        axes = figure.add_subplot(
            rows, columns, index + 1, xlabel=x, ylabel=y, yscale="log" if x.startswith("Cycles") else "linear"
        )
        for label, curve in lines.items():
            axes.plot(*curve, label=label, lw=1.2)
    figure.axes[0].legend(frameon=False)
    return figure


def comparison_report(comparison: Comparison) -> bytes:
    sections = {
        "Scores": paragraphs(WITH_REFERENCE if comparison.reference else WITHOUT, *comparison.notes)
        + table(comparison.rows())
    }
    for contrast in comparison.entries[0].scores:
        figures = (pictures(comparison, contrast), plots(comparison, contrast))
        sections[contrast_title(contrast).capitalize()] = "".join(
            picture(f, f"Methods on {contrast}") for f in figures if f
        )
    return page(f"Methods on {comparison.entries[0].result.name}", sections)
