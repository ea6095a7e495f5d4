"""A photon-counting detector as laboratories have it, with a tail, escape peaks and uneven thresholds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..data import Channels, Equipment, blocks
from ..physics.counters import Counter
from ..physics.materials import Material

# Rays are simulated in groups of this many, whose spectra stay in a CPU's cache.
GROUP_RAYS = 2**12


@dataclass(frozen=True, eq=False)
class Detector:
    """`response` sets parameters of `physics.response` and of the tube, and the rest have their usual values.

    All thresholds of a pixel are off alike, by about `threshold_spread_kev`. A scan records only the `equipment`.
    """

    equipment: Equipment
    response: Mapping[str, float] = field(default_factory=dict)
    threshold_spread_kev: float = 0.0

    def expected_counts(
        self, channels: Channels, materials: Sequence[Material], paths_cm: np.ndarray, photons: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """(channel, view, row, column) counts behind (material, ...) paths, and the flat, of `photons` a pixel."""
        counter = Counter(channels.bounds_kev(), self.equipment)
        values = {parameter.name: parameter.usual for parameter in counter.parameters} | dict(self.response)
        spectra = counter.spectra(values)
        beam = photons * spectra.open_beam[:, None]
        counted = (beam * spectra.weights).astype(np.float32)
        per_kev = (beam * counter.threshold_spectra(values).sum(axis=0)).astype(np.float32)
        errors_kev = (
            np.random.default_rng(0).normal(0, self.threshold_spread_kev, paths_cm.shape[2:]).astype(np.float32)
        )
        flat = counted.sum(axis=1)[:, None, None] + per_kev.sum(axis=1)[:, None, None] * errors_kev

        attenuation = np.array([each.mean_attenuation(counter.cells_kev) for each in materials], np.float32).T
        counts = np.repeat(flat[:, None], paths_cm.shape[1], axis=1)
        for views in blocks(paths_cm.shape[1], GROUP_RAYS / errors_kev.size):
            inside = paths_cm[:, views].any(axis=0)
            passing = np.exp(-attenuation @ paths_cm[:, views][:, inside].astype(np.float32))
            own_errors = np.broadcast_to(errors_kev, inside.shape)[inside]
            counts[:, views][:, inside] = counted @ passing + per_kev @ passing * own_errors
        return counts.clip(min=0), flat.clip(min=0)
