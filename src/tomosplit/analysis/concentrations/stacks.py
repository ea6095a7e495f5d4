"""Fit a detector to volumes that were reconstructed without regard to it.

A voxel's spectrum is then mu_b = sum_m concentration_m sum_E w_b(E) mu_m(E). That is the model of a ray in the limit of
a thin sample, so the same fit serves. The sample's mean hardening of the beam becomes part of the fitted filter.
How that varies from place to place is an error, which is largest in the softest channels.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...data import Equipment, Volume
from ...physics.counters import ROUGH_KEV, Counter
from ...physics.fitting import calibrating
from ...physics.fitting.calibrating import LEAST_CHANNELS, Evidence, Verdict
from ...physics.fitting.fit import Problem, evaluate
from ...physics.fitting.pooling import Pooling
from ...physics.fitting.samples import Samples, group_means
from ...physics.instrument import Spectra
from ...physics.materials import mass_attenuation
from ...preparation.noise import sample_rows

MOST_POOLS, MOST_SLICES, MOST_VOXELS, MOST_VALUES = 40, 8, 2**17, 2**25
# The thickness in cm of the rays that stand for the voxels.
THIN_CM = 1e-3
# A voxel is sorted by those this far away, which share little of its noise.
GUIDE_DISTANCE = 3
# Squares of this many voxels go to the two halves in turn.
HALF_SIDE = 8
# Voxels under this share of the dense ones' attenuation are air.
AIR_SHARE = 0.1
# This share of the sample's voxels is used: those in the most even surroundings.
EVEN_SHARE = 0.5
# Streaks differ from place to place, so no mean spectrum is taken to be more precise than this share.
LEAST_ERROR = 0.003
# The line integrals through a sample's voxels differ by about this much. Higher trusts the softest channels less.
DEPTH_SPREAD = 0.3


def fit_stack(
    volume: Volume, equipment: Equipment, elements: Sequence[str] = (), pause: Callable[[], None] = lambda: None
) -> Verdict:
    """`elements` are known to be there, and others are looked for."""
    channels = volume.channels
    pooling = Pooling.of(channels.bounds_kev(), (channels.weights > 0.5).astype(float), MOST_POOLS)
    if len(pooling) < LEAST_CHANNELS or not (samples := _samples(volume, pooling)):
        return Verdict()
    evidence = Evidence(samples, pooling, equipment, None, pause, expected=tuple(elements))
    if not equipment.sensor and calibrating.is_ideal(evidence.ideal_fit(extras=False)):
        return Verdict(is_ideal=True)
    materials = calibrating.materials_for(elements, len(pooling))
    usual = evaluate(Problem(Counter(pooling.bounds_kev, equipment), samples, materials))
    changes = hardening(usual.spectra, usual.problem.instrument.cells_kev, materials)
    errors = np.hypot(1 / samples.weights, usual.explanation.amounts.clip(min=0) @ changes.T)
    evidence = replace(evidence, samples=replace(samples, weights=1 / errors))
    # There is no flat to vouch for the thresholds.
    return calibrating.weighed(*calibrating.fit_counter(evidence, None, ROUGH_KEV), evidence)


def hardening(spectra: Spectra, cells_kev: np.ndarray, materials: Sequence[str]) -> np.ndarray:
    """(channel, material): how the cm2/g differ in a voxel that lies one DEPTH_SPREAD of water deeper."""
    water = mass_attenuation(["water"], cells_kev)[:, 0]
    absorber = DEPTH_SPREAD * water / np.median(spectra.weights @ water)
    return spectra.hardening(mass_attenuation(materials, cells_kev), absorber)


def _samples(volume: Volume, pooling: Pooling) -> Samples | None:
    channels, slices, height, width = volume.shape
    chosen = sample_rows(slices, int(np.clip(MOST_VALUES // (channels * height * width), 1, MOST_SLICES)))
    averaging = pooling.members / pooling.members.sum(axis=1, keepdims=True)
    pooled = np.stack([np.tensordot(averaging, np.nan_to_num(volume[:, z]), 1) for z in chosen], axis=1)

    shifts = [(sign * GUIDE_DISTANCE, axis) for sign in (-1, 1) for axis in (-2, -1)]
    guides = np.mean([np.roll(pooled, *shift) for shift in shifts], axis=0)
    level = guides.mean(axis=0)
    inside = (level > AIR_SHARE * np.quantile(level, 0.99)) & (level > 0)
    # At a boundary, the channels' blur and alignment differ.
    unevenness = np.ptp([np.roll(pooled.mean(axis=0), *shift) for shift in shifts], axis=0) / np.maximum(level, 1e-30)
    inside &= unevenness <= np.quantile(unevenness[inside] if inside.any() else 0, EVEN_SHARE)
    for mark in volume.marks:
        planes = ((slice(z, z + 1), slice(0, height), slice(0, width)) for z in chosen)
        inside &= ~np.concatenate([mark.voxels(volume.shape[1:], plane) for plane in planes])
    z, y, x = np.argwhere(inside)[:: 1 + inside.sum() // MOST_VOXELS].T
    if not len(z):
        return None
    spectra, guides = pooled[:, z, y, x], guides[:, z, y, x]
    noise = np.median(np.abs(spectra - guides), axis=1)
    # Dense voxels vary most, and would otherwise get most of the groups.
    means = group_means(spectra, guides / np.sqrt(level[z, y, x]), (y // HALF_SIDE + x // HALF_SIDE) % 2)
    error = np.hypot(2 * noise / np.sqrt(means.sizes), LEAST_ERROR * means.values.mean(axis=1, keepdims=True))
    return Samples(THIN_CM * means.values, 1 / (THIN_CM * error), THIN_CM * means.scatter) if len(error) else None
