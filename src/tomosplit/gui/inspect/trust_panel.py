"""Checks on what denoising did: to the means, to sharpness and to the noise."""

import numpy as np
from qtpy.QtWidgets import QWidget

from ...analysis.measuring import marked_channels
from ...analysis.profiles import edge_width, line_profile, noise_power_spectrum
from ...analysis.trust import gain_verdict, missing_checks, roi_verdict
from ...data import Volume
from ...data.arrays import Box
from ...data.contrasts import measured_contrast, quantity_label
from ..parts.plots import INK, Plot
from ..parts.widgets import choice, label, scrolling, stack
from .regions import Regions

CHECKS = ("Means against FBP", "Line profile", "Noise power spectrum", "Estimated gain")
ACCENT = "#2ec4b6"


class TrustPanel(QWidget):
    def __init__(self, regions: Regions):
        super().__init__()
        self.regions, self.channel = regions, 0
        self.check = choice(CHECKS, "Which check to show", self.draw)
        self.plot, self.verdict = Plot("Bold: denoised. Faint: FBP", 110), label()
        body = scrolling(self.check, self.plot, self.verdict, grow=self.plot)
        stack(self, body, grow=body, margin=2)

    def draw(self) -> None:
        result, contrast = self.regions.result, self.regions.contrast
        if result is not None:
            layers = {"FBP": result.plain[contrast]} if result.plain and result.denoised else {}
            layers["denoised" if result.denoised else "image"] = result[contrast]
            check = (self._means, self._profile, self._noise, self._gain)[self.check.currentIndex()]
            self.verdict.setText(check(result[contrast], layers))
            self.plot.end()

    def _means(self, volume: Volume, layers: dict[str, Volume]) -> str:
        result = self.regions.result
        assert result is not None
        if len(layers) > 1 and not result.difference:
            return self._relative_means(volume)
        x = volume.channels.positions
        self.plot.begin(volume.channels.axis_title, "Shift (standard errors)")
        ends = np.array([x.min() - 0.5, x.max() + 0.5])
        self.plot.band(ends, np.full(2, -1.96), np.full(2, 1.96), INK)
        checked = [found for found in self.regions.plotted if found.deviation is not None]
        for found in checked:
            self.plot.spectrum(x, np.asarray(found.deviation), ~found.reliable, found.roi.colour)
        if len(layers) == 1:
            return missing_checks(result) or "This check needs a denoised layer and its FBP."
        lines = [f"{found.roi.name}: {roi_verdict(found)} {found.warning}".strip() for found in checked]
        return "\n".join(["Band: FBP's 95% interval, from the splits.", *lines])

    def _relative_means(self, volume: Volume) -> str:
        self.plot.begin(volume.channels.axis_title, "Shift (%)")
        lines = ["Without splits the means have no standard error, so this is how far denoising moved them."]
        for found in self.regions.plotted:
            if found.plain is not None and found.voxels and found.plain.mean.all():
                percent = 100 * (found.values.mean / found.plain.mean - 1)
                self.plot.spectrum(volume.channels.positions, percent, ~found.reliable, found.roi.colour)
                lines.append(f"{found.roi.name}: by {np.abs(percent).max():.2g}% at most. {found.warning}".strip())
        return "\n".join(lines)

    def _profile(self, volume: Volume, layers: dict[str, Volume]) -> str:
        unit = "mm" if volume.voxel_mm else "voxels"
        self.plot.begin(f"Distance ({unit})", quantity_label(self.regions.contrast, volume.unit))
        if not self.regions.lines or not np.ptp(ends := self.regions.lines[-1], axis=0).any():
            return "Draw a line across an edge."
        normal = int(np.argmin(np.ptp(ends, axis=0).round(3)))
        at, widths = round(ends[0, normal]), []
        if not 0 <= at < volume.shape[1 + normal]:
            return "The line lies outside the image."
        for index, (name, layer) in enumerate(layers.items(), 3 - len(layers)):
            distances, values = line_profile(
                layer[(self.channel, *[slice(None)] * normal, at)], *np.delete(ends, normal, axis=1)
            )
            distances = distances * (volume.voxel_mm or 1)
            self.plot.line(distances, values, ACCENT, index, 127 * index)
            width = edge_width(distances, values)
            widths.append(f"{name} {width:.3g} {unit}" if np.isfinite(width) else f"{name} shows no single edge")
        box = tuple(slice(max(int(low), 0), max(int(high) + 1, 0)) for low, high in np.sort(ends, axis=0).T)
        return f"Edge width (10-90%): {', '.join(widths)}.{self._caveat(volume, box)}"

    def _caveat(self, volume: Volume, box: Box) -> str:
        causes = marked_channels(volume, box, np.ones((1, 1, 1), bool))[self.channel]
        return causes and f" Unreliable here: {causes}."

    def _noise(self, volume: Volume, layers: dict[str, Volume]) -> str:
        self.plot.begin(f"Cycles per {'mm' if volume.voxel_mm else 'voxel'}", "log10 of the power")
        rois = sorted(
            (roi for roi in self.regions.rois if roi.shape == "rectangle"), key=lambda roi: not roi.background
        )
        (zs, *plane), mask = rois[0].mask(volume.shape[1:]) if rois else ((slice(0, 0),), np.zeros((0, 0, 0)))
        if not len(mask) or min(mask.shape[1:]) < 8:
            return "Draw a rectangle, at least 8 voxels across, in an even region."
        for index, layer in enumerate(layers.values(), 3 - len(layers)):
            values = layer[(self.channel, slice(zs.start, min(zs.stop, zs.start + 16)), *plane)]
            frequencies, power = noise_power_spectrum(values, volume.voxel_mm or 1)
            self.plot.line(frequencies, np.log10(power + 1e-300), ACCENT, index, 127 * index)
        caveat = self._caveat(volume, (zs, *plane))
        return f"In {rois[0].name}, in this channel. Any structure there counts as noise.{caveat}"

    def _gain(self, volume: Volume, layers: dict[str, Volume]) -> str:
        assert self.regions.result is not None
        contrast = measured_contrast(self.regions.contrast)
        gains = self.regions.result.diagnostics.get(contrast, {}).get("gain_db")
        self.plot.begin(volume.channels.axis_title, "Gain over FBP (dB)")
        if gains is None:
            return "Only the method auto estimates its gain."
        self.plot.line(volume.channels.positions, gains, ACCENT, 2)
        return gain_verdict(self.regions.result)
