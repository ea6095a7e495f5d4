"""Whether a scan needs its detector's response undone, and with which calibration."""

import re
from dataclasses import replace

import numpy as np

from ...data import Channels, PhotonCounts
from ...errors import InputError
from ...execution.progress import Update
from ...physics.calibration import Calibration
from ...physics.elements import symbol
from ...physics.fitting import calibrating
from ...physics.fitting.calibrating import LEAST_CHANNELS, MOST_MISFIT, Evidence, Verdict, unexplained
from ...physics.fitting.pooling import Pooling
from ..correction import Context
from .rays import ray_samples

STAGE = "Fitting the detector"
# The pools of channels, and the values read, for the test that every spectral scan gets and for a fit.
QUICK, THOROUGH = (16, 2**23), (40, 2**25)


def judge(counts: PhotonCounts, channels: Channels, context: Context) -> Verdict:
    exposures, given = context.scan.equipment.exposures, context.given
    if isinstance(given, Calibration):
        return _by_saved(given, counts, channels, context)
    if channels.energies_kev is not None and len(channels) > 1 and len(exposures) == 1:
        return _of_bins(counts, channels, context)
    if given:
        raise InputError("A measured response needs the energies of two or more bins. Give them, or leave it out.")
    voltages = [exposure.voltage_kv for exposure in exposures]
    if len(voltages) == len(channels) and all(voltages) and (len(set(voltages)) > 1 or context.forced):
        return _of_voltages(counts, context)
    if context.forced:
        return Verdict(note="Without energies, or each channel's tube voltage, the response could not be corrected.")
    return Verdict()


def gather(
    counts: PhotonCounts, bounds_kev: np.ndarray, context: Context, effort: tuple[int, int] = THOROUGH
) -> Evidence | None:
    """None if the scan shows no sample in channels that can be used."""
    open_beam = counts.open_beam.mean(axis=(1, 2), dtype=float)
    pooling = Pooling.of(bounds_kev, open_beam, effort[0])
    if not len(pooling) or not (samples := ray_samples(counts, pooling, effort[1])):
        return None
    if context.scan.quantity != "counts":
        samples = replace(samples, flat=None)
    named = context.findings.recipe.edge_elements
    elements = None if named is None else [symbol(word) for word in re.findall(r"\w+", named) if word != "none"]
    return Evidence(samples, pooling, context.scan.equipment, elements, lambda: context.progress(Update(STAGE, 0)))


def _of_bins(counts: PhotonCounts, channels: Channels, context: Context) -> Verdict:
    equipment, wanted = context.scan.equipment, context.forced or context.given is not None
    if not (evidence := gather(counts, channels.bounds_kev(), context, QUICK)) or len(evidence.pooling) < 2:
        return Verdict()
    if not (wanted or equipment.sensor) and calibrating.is_ideal(evidence.ideal_fit(extras=False)):
        return Verdict(is_ideal=True)
    can_show = len(evidence.pooling) >= LEAST_CHANNELS
    if not (can_show or wanted or (equipment.sensor and equipment.exposures[0].voltage_kv)):
        few = f"{len(channels)} bins are too few to show the detector's response, so the values are as it saw them."
        return Verdict(note=f"{few} To correct them, give the tube's voltage and the sensor, or a calibration.")

    if len(channels) > QUICK[0] or counts.transmission.size > QUICK[1]:
        evidence = gather(counts, channels.bounds_kev(), context) or evidence
    assert not isinstance(context.given, Calibration)
    fit, calibration = calibrating.fit_counter(evidence, context.given)
    if wanted or (not can_show and fit.misfit < MOST_MISFIT):
        return Verdict(calibration)
    return calibrating.weighed(fit, calibration, evidence)


def _of_voltages(counts: PhotonCounts, context: Context) -> Verdict:
    tops = np.array([[exposure.voltage_kv] * 2 for exposure in context.scan.equipment.exposures], float)
    if not (evidence := gather(counts, tops, context)) or len(evidence.pooling) < len(tops):
        return Verdict()
    fit, calibration = calibrating.fit_voltages(evidence)
    return Verdict(calibration) if fit.misfit < MOST_MISFIT or context.forced else unexplained(fit.misfit)


def _by_saved(saved: Calibration, counts: PhotonCounts, channels: Channels, context: Context) -> Verdict:
    saved.check_fits(channels, context.scan.equipment)
    evidence = gather(counts, saved.bounds_kev(channels), context)
    if not evidence:
        return Verdict()
    calibration = calibrating.refitted(saved, evidence)
    if calibration.misfit > max(3 * saved.misfit, MOST_MISFIT):
        raise InputError(
            f"The calibration does not describe this scan: it leaves {calibration.misfit:.1%} unexplained. "
            "Use one from the same scanner and settings, or leave it out."
        )
    return Verdict(calibration)
