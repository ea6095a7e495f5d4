"""Correct a detector's faults where the data show them. Noise2Inverse would keep them, since all splits share them."""

from dataclasses import replace

import numpy as np

from ...data import Array, Geometry, LazyArray, Sinogram
from ...data.contrasts import contrast_title
from ...execution.progress import Progress
from ..findings import Findings
from ..intensity import from_transmission
from .edges import beam_levels, overhang
from .pixels import Repair, bad_pixels
from .rings import ring_offsets
from .sectors import SECTORS, Sectors, sector_means
from .zingers import find_zingers, has_zingers, with_values_at

SWITCHES = ("bad_pixels", "zingers", "beam_drift", "rings", "wide_sample")
LEAST_COUNTS = 20


class Corrector:
    """Corrects one sinogram in two steps, because the second needs the axis and the axis needs the first."""

    def __init__(self, sinogram: Sinogram, findings: Findings, progress: Progress):
        self.sinogram, self.findings, self.progress = sinogram, findings, progress
        self.sectors: Sectors | None = None
        photons = np.ones(len(sinogram.values)) if (counts := sinogram.open_beam()) is None else counts
        self.weights = photons + 1e-9 * min(photons[photons > 0], default=1.0)
        if any(map(findings.allows, SWITCHES)):
            self._look()

    def _look(self) -> None:
        sinogram = self.sinogram
        source = sinogram.values if sinogram.transmission is None else sinogram.transmission
        self.sectors = sector_means(source, sinogram.geometry, self.weights, self.progress)

    def mend(self, has_flat: bool) -> Sinogram:
        """Bad pixels, zingers and the beam's drift."""
        if self.sectors is not None and self.sinogram.transmission is not None:
            for step in (lambda: self._bad_pixels(has_flat), self._zingers, self._beam_drift):
                step()
        return self.sinogram

    def finish(self, geometry: Geometry) -> Sinogram:
        """Rings, and a sample wider than the detector, on the settled geometry."""
        self.sinogram = replace(self.sinogram, geometry=geometry)
        if self.sectors is None:
            return self.sinogram
        pooled = self._line_integrals(self.sectors.pooled())
        if self.findings.allows("rings"):
            self._rings(pooled)
        if self.sinogram.contrast == "attenuation":
            beyond = overhang(pooled.mean(axis=(0, 1), dtype=float), geometry)
            note = "The sample is wider than the detector and was continued as a round one, so values are approximate."
            if self.findings.applies("wide_sample", any(beyond), note):
                self.sinogram = replace(self.sinogram, geometry=replace(geometry, overhang=beyond))
        return self.sinogram

    def _line_integrals(self, means: np.ndarray, share: float = 1.0) -> np.ndarray:
        return means if self.sinogram.transmission is None else -np.log(np.maximum(means, self._starved(share)))

    def _starved(self, share: float = 1.0) -> np.float32:
        """The transmission at which a sector's mean, over this share of the photons, holds too few to judge a pixel."""
        return np.float32(min(LEAST_COUNTS * SECTORS / (share * self.weights.sum() * len(self.sinogram.geometry)), 1))

    def _bad_pixels(self, has_flat: bool) -> None:
        if not self.findings.allows("bad_pixels"):
            return
        sinogram, sectors = self.sinogram, self.sectors
        assert sectors is not None and sinogram.transmission is not None and sinogram.photons is not None
        blind = np.zeros(sinogram.values.shape[2:], bool) if sinogram.blind is None else sinogram.blind
        bad = bad_pixels(sectors.pooled(), blind, has_flat, float(self._starved()))
        note = f"{bad.sum()} dead, stuck or hot pixels were filled from their neighbours."
        if self.findings.applies("bad_pixels", bool(bad.any()), note) and bad.any():
            repair = Repair(bad)
            self._replace(
                repair.lazily(sinogram.transmission), repair.whole(sinogram.photons), repair.lazily(sinogram.values)
            )
            self.sectors = sectors._replace(means=repair.whole(sectors.means), highest=repair.whole(sectors.highest))

    def _zingers(self) -> None:
        sinogram, sectors = self.sinogram, self.sectors
        assert sectors is not None and sinogram.transmission is not None and sinogram.photons is not None
        if not self.findings.allows("zingers"):
            return
        indices, values = np.zeros((4, 0), int), np.zeros(0, np.float32)
        if self.findings.recipe.zingers or has_zingers(
            sectors.highest, np.median(sectors.pooled(), axis=0), sinogram.photons
        ):
            indices, values = find_zingers(sinogram.transmission, sinogram.photons, sinogram.geometry, self.progress)
        if self.findings.applies("zingers", len(values) > 0, f"{len(values)} zingers were removed.") and len(values):
            logs = -np.log(np.maximum(values, np.float32(1e-6)))
            transmission = with_values_at(sinogram.transmission, indices, values)
            self._replace(transmission, sinogram.photons, with_values_at(sinogram.values, indices, logs))
            self._look()

    def _beam_drift(self) -> None:
        sinogram = self.sinogram
        assert sinogram.transmission is not None
        if not self.findings.allows("beam_drift"):
            return
        weights = (self.weights / self.weights.sum()).astype(np.float32)
        levels, drifts = beam_levels(sinogram.transmission, weights, sinogram.geometry) or (
            np.ones(1, np.float32),
            False,
        )
        note = f"The beam differed from the flat field by up to {np.abs(levels - 1).max():.1%}, which was divided out."
        if self.findings.applies("beam_drift", drifts, note) and len(levels) > 1:
            self._subtract(-np.log(levels)[None, :, None, None])
            self._look()

    def _rings(self, pooled: np.ndarray) -> None:
        """First the error that all channels share, then what each group of channels has beyond that."""
        sectors, geometry = self.sectors, self.sinogram.geometry
        assert sectors is not None
        shared = ring_offsets(pooled, geometry)
        offsets = np.zeros((len(self.weights), 1, *pooled.shape[1:]), np.float32) + (0 if shared is None else shared)
        for group, means, share in (
            zip(sectors.groups, sectors.means, sectors.weights) if len(sectors.groups) > 1 else ()
        ):
            own = ring_offsets(self._line_integrals(means, share) - (0 if shared is None else shared), geometry)
            offsets[group] += 0 if own is None else own
        title = contrast_title(self.sinogram.contrast)
        if self.findings.applies("rings", bool(offsets.any()), f"Rings were removed from {title}.") and offsets.any():
            self._subtract(offsets)

    def _subtract(self, offsets: np.ndarray) -> None:
        """Take line integrals, which broadcast against the sinogram, off it."""
        sinogram, shape = self.sinogram, self.sinogram.values.shape
        old, values = sinogram.transmission, sinogram.values
        lowered = LazyArray(shape, lambda box: values[box] - np.broadcast_to(offsets, shape)[box])
        if old is None or sinogram.photons is None:
            self.sinogram = replace(sinogram, values=lowered)
            return
        gains = np.exp(offsets)
        raised = LazyArray(shape, lambda box: old[box] * np.broadcast_to(gains, shape)[box])
        self._replace(raised, sinogram.photons / gains.mean(axis=1), lowered)

    def _replace(self, transmission: Array, photons: np.ndarray, values: Array) -> None:
        """Line integrals that were measured as such become `values`. Others follow from the transmission."""
        old = self.sinogram
        new = from_transmission(transmission, photons, old.geometry, old.channels)
        self.sinogram = replace(new, values=values, logged=True) if old.logged else new
