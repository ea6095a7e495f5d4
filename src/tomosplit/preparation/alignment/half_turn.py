"""Find the axis of a half turn, in which only the first and the last view are opposite."""

import numpy as np
from scipy import fft, ndimage

from ...data import Geometry
from ...reconstruction.weights import arc_start
from .opposites import EDGE, aliasing, smoothed, unexplained_share

# The axis is sought in steps of half a column over this.
FINE = 64


class HalfTurn:
    """The half turn and its mirror image join into a full sinogram, without a step if the axis is right."""

    def __init__(self, lines: np.ndarray, geometry: Geometry, sign: int):
        position, first = np.unique((geometry.angles_deg - arc_start(geometry) + 1e-9) % 360, return_index=True)
        views = round(180 / np.median(np.diff(position)))
        index = np.interp(np.arange(views) * 180 / views, position, np.arange(len(position)))
        below = np.minimum(index.astype(int), len(position) - 2)
        self.aliasing, lines = aliasing(lines), smoothed(lines[:, first])
        self.lines = lines[:, below] + (index - below)[:, None] * (lines[:, below + 1] - lines[:, below])
        self.sign, self.columns = sign, geometry.columns

    def best_offset(self) -> float:
        """A step has energy at angular frequencies that no sample within the field of view can reach, and the axis is
        where that energy is least (Vo et al. 2014, doi:10.1364/OE.22.019078)."""
        columns, views = self.columns, self.lines.shape[1]
        edges = (self.lines[..., :1] + self.lines[..., -1:]) / 2
        taper = np.clip(np.minimum(np.arange(columns), np.arange(columns)[::-1]) / (0.03 * columns), 0, 1)
        length = fft.next_fast_len(2 * columns)
        spectrum = fft.fft(fft.rfft((self.lines - edges) * taper, length, axis=2), 2 * views, axis=1)
        harmonic, omega = fft.fftfreq(2 * views, 1 / (2 * views))[:, None], 2 * np.pi * fft.rfftfreq(length)
        # A point at radius r reaches harmonic r omega. The margin allows for the taper.
        empty = np.abs(harmonic) > 0.55 * columns * omega + 3
        mirrored = self.sign * np.where(harmonic % 2, -1.0, 1.0) * np.roll(spectrum[:, ::-1], 1, axis=1)
        cross = (empty * spectrum * mirrored).sum(axis=(0, 1))
        # Differential data have had their high frequencies raised already.
        cross *= omega if self.sign > 0 else 1
        energy = fft.irfft(cross, length * FINE)[: 2 * FINE * columns]
        offsets = np.arange(len(energy)) / (2 * FINE) - (columns - 1) / 2
        allowed = np.abs(offsets) < (0.5 - EDGE) * columns
        return float(offsets[allowed][np.argmin(energy[allowed])]) if np.ptp(energy) else 0.0

    def misfit(self, offset: float) -> tuple[float, int]:
        """The squared step at the join over the views' variance, which is 1 for unrelated views, and its rays."""
        last, first = self._join(offset)
        variance = last.var(axis=1).sum() + first.var(axis=1).sum() + 1e-30
        return float(np.mean((last - first) ** 2, axis=1).sum() / variance), last.size

    def contradiction(self, offset: float) -> float:
        """How much larger the step at the join is than those between views: 0 for no larger, 1 for unrelated views."""
        last, first = self._join(offset)
        steps = np.var(np.diff(self.lines, axis=1), axis=2).mean(axis=0)
        usual = max(steps[:3].mean(), steps[-3:].mean())
        return unexplained_share(
            float(np.var(last - first, axis=1).mean()) / 2, float(usual) / 2 + self.aliasing, self.lines
        )

    def _join(self, offset: float) -> tuple[np.ndarray, np.ndarray]:
        """The (line, column) last view and the mirrored first one, where they overlap."""
        mirrored = self.columns - 1 + 2 * offset - np.arange(self.columns)
        seen = (mirrored >= 0) & (mirrored <= self.columns - 1)
        first = [ndimage.map_coordinates(line, [mirrored[seen]], mode="mirror") for line in self.lines[:, 0]]
        return self.lines[:, -1, seen], self.sign * np.array(first)
