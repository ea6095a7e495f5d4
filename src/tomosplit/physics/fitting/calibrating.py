"""From samples to a calibration, if they show the need for one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data import Equipment
from ..calibration import Calibration
from ..counters import EQUALISED_KEV, MOST_COMPARATORS, ROUGH_KEV, Counter, MeasuredCounter, MeasuredResponse
from ..elements import CONTRAST_AGENTS
from ..instrument import Fixed, Instrument, Spectra
from ..materials import mass_attenuation
from ..tables import LIGHT_MATERIALS
from ..voltages import TubeVoltages
from .blanks import with_blanks
from .fit import FLAT_BANDS, FLAT_TOLERANCE, Fit, Problem, cost, evaluate, fitted
from .pooling import Pooling
from .samples import Samples
from .search import COMMON_AGENTS, with_elements

# With fewer channels, some response fits any data, so they cannot show the need.
LEAST_CHANNELS = 5
# An ideal detector leaves this misfit, since two smooth curves are not every material. Higher corrects fewer scans.
IDEAL_MISFIT = 0.003
# Among fewer spare channels than this, so small a misfit can be chance.
LEAST_SPARE = 6
# The response must leave this many times less chi^2 than an ideal detector does.
LEAST_GAIN = 4.0
# With fewer materials it may leave a little more, since one more element takes up part of any misfit.
SIMPLER_GAIN = 0.4
# A model that leaves more than this does not describe the data.
MOST_MISFIT = 0.03
# Another sensor, or rough thresholds, must gain this much cost. Higher keeps to the usual detector.
UNUSUAL = 10.0
# What most of a sample may be made of, where its channels are tube voltages.
BULK_MATERIALS = ("water", "PMMA", "bone", "quartz", "Fe")


@dataclass(frozen=True)
class Verdict:
    """Without a calibration, nothing is corrected: the detector `is_ideal`, or the `note` says why not."""

    calibration: Calibration | None = None
    is_ideal: bool = False
    note: str = ""


@dataclass(frozen=True, eq=False)
class Evidence:
    """`samples` of pooled channels, and what is known beforehand. `pause` is called now and then, and may raise."""

    samples: Samples
    pooling: Pooling
    equipment: Equipment
    elements: Sequence[str] | None = None
    pause: Callable[[], None] = lambda: None
    expected: tuple[str, ...] = ()

    def best_fit(self, instrument: Instrument, extras: bool = True) -> Fit:
        """With the stated elements, or else with those that the samples show."""
        if self.elements is not None:
            return fitted(Problem(instrument, self.samples, materials_for(self.elements, len(self.pooling))))
        problem = Problem(instrument, self.samples, materials_for(self.expected, len(self.pooling)))
        found = with_elements(problem, self.pooling.bounds_kev, self.pause, extras)
        return fitted(found.problem, found.scores)

    def ideal_fit(self, extras: bool) -> Fit:
        """The better of two ideal detectors: one that sees each bin's mean, and one that sees its centre."""
        bounds, spectra = self.pooling.channel_bounds_kev, Spectra.of(self.pooling.members * self.pooling.open_beam)
        of_centres = self.best_fit(Fixed(bounds.mean(axis=1)[:, None] * [1, 1], spectra), extras)
        if is_ideal(of_centres):
            return of_centres
        return min(of_centres, self.best_fit(Fixed(bounds, spectra), extras), key=lambda fit: fit.excess)


def materials_for(elements: Sequence[str], channels: int) -> tuple[str, ...]:
    """The light materials give way where there are too few channels for all."""
    return (*LIGHT_MATERIALS[: max(channels - len(elements), 1)], *elements)[:channels]


def is_ideal(fit: Fit) -> bool:
    """Whether an ideal detector's fit leaves nothing to explain. Among few channels, rare elements mimic a response."""
    spare, is_many = fit.problem.spare_channels, fit.problem.samples.values.shape[1] > MOST_COMPARATORS
    is_usual = set(fit.problem.materials) <= {*LIGHT_MATERIALS, *CONTRAST_AGENTS[:COMMON_AGENTS]}
    fits = fit.misfit < (IDEAL_MISFIT if spare >= LEAST_SPARE else IDEAL_MISFIT / 6) or fit.excess < 2 * fit.chance
    return spare > 0 and (is_usual or is_many) and fits


def weighed(fit: Fit, calibration: Calibration, evidence: Evidence) -> Verdict:
    """The calibration stands if it explains the samples far better than an ideal detector, or with fewer materials."""
    ideal = evidence.ideal_fit(extras=True)
    is_simpler = fit.problem.spare_channels > ideal.problem.spare_channels
    # No real sensor is ideal, so where one is named, the better fit stands.
    needed_gain = SIMPLER_GAIN if is_simpler else 1 if evidence.equipment.sensor else LEAST_GAIN
    if fit.misfit < MOST_MISFIT and fit.gain_over(ideal) > needed_gain:
        return Verdict(calibration)
    return Verdict(is_ideal=True) if ideal.misfit < 3 * IDEAL_MISFIT else unexplained(min(fit.misfit, ideal.misfit))


def unexplained(misfit: float) -> Verdict:
    note = f"No model of the detector explains the spectra (misfit {misfit:.1%}), so they were left as measured."
    return Verdict(note=f"{note} Check the energies, and the tube's voltage.")


def fit_counter(
    evidence: Evidence, response: MeasuredResponse | None = None, threshold_error_kev: float = EQUALISED_KEV
) -> tuple[Fit, Calibration]:
    """Unusual detectors are tried only if the usual one fits badly."""
    bounds, equipment = evidence.pooling.bounds_kev, evidence.equipment
    if response:
        fit = with_blanks(evidence.best_fit(MeasuredCounter(bounds, equipment, response)))
        return fit, calibration_from(fit, kind="measured", equipment=equipment, response=response)

    usual = replace(equipment, sensor=equipment.sensor or "CdTe")
    best = evidence.best_fit(Counter(bounds, usual, threshold_error_kev))
    sensors = () if equipment.sensor else ("GaAs", "Si")
    others = [Counter(bounds, replace(equipment, sensor=name), threshold_error_kev) for name in sensors]
    others += [Counter(bounds, usual, ROUGH_KEV)] if len(bounds) <= MOST_COMPARATORS else []
    if best.excess > 2 * best.chance or (_flat_misfit(best) or 0) > FLAT_TOLERANCE:
        evidence.pause()
        trials = [fitted(replace(best.problem, instrument=other), rounds=5) for other in others]
        if trials and cost(rival := min(trials, key=lambda fit: cost(fit, best)), best) + UNUSUAL < cost(best, best):
            best = evidence.best_fit(rival.problem.instrument)
    assert isinstance(best.problem.instrument, Counter)
    equipment = replace(equipment, sensor=best.problem.instrument.sensor.name)
    return best, calibration_from(with_blanks(best), kind="counter", equipment=equipment)


def fit_voltages(evidence: Evidence) -> tuple[Fit, Calibration]:
    """A few voltages cannot tell a softer beam from a heavier sample, so most rays are taken to cross one material."""
    instrument, samples = TubeVoltages(evidence.equipment), replace(evidence.samples, flat=None)
    trials = []
    for bulk in BULK_MATERIALS if len(evidence.pooling) > 1 else BULK_MATERIALS[:1]:
        evidence.pause()
        first = fitted(Problem(instrument, samples, (bulk,)), rounds=5)
        misfits = np.linalg.norm(first.explanation.residual, axis=1) / np.linalg.norm(samples.weights, axis=1).clip(
            1e-9
        )
        purest = samples.only(misfits <= np.quantile(misfits, 0.6))
        trials.append(fitted(Problem(instrument, purest, (bulk,)), first.scores))
    best = min(trials, key=lambda fit: cost(fit, trials[0]) + UNUSUAL * (fit is not trials[0]))
    problem = Problem(instrument, samples, materials_for(evidence.elements or (), len(evidence.pooling)))
    fit = replace(evaluate(problem, best.scores), information=best.information)
    return fit, calibration_from(fit, kind="voltages", equipment=evidence.equipment, effective_kev=_effective_kev(best))


def refitted(calibration: Calibration, evidence: Evidence) -> Calibration:
    """A saved calibration's values, with the materials and the misfit of other samples."""
    adjustable = calibration.instrument(evidence.pooling.bounds_kev)
    instrument = Fixed(adjustable.cells_kev, adjustable.spectra(calibration.values))
    if calibration.kind == "voltages":
        evidence = replace(evidence, samples=replace(evidence.samples, flat=None), elements=evidence.elements or ())
    return calibration.model_copy(update=_of_samples(evidence.best_fit(instrument)))


def calibration_from(fit: Fit, **facts: Any) -> Calibration:
    spreads = fit.problem.priors[1]
    covariance = np.linalg.inv(fit.information) * np.outer(spreads, spreads)
    return Calibration(
        values=fit.problem.values(fit.scores), covariance=covariance.tolist(), **_of_samples(fit), **facts
    )


def _of_samples(fit: Fit) -> dict[str, Any]:
    return {
        "materials": fit.problem.materials,
        "typical_amounts": tuple(_typical_amounts(fit).tolist()),
        "amount_limits": tuple(map(tuple, np.quantile(fit.explanation.amounts, [0, 1], axis=0).tolist())),
        "misfit": fit.misfit,
        "flat_misfit": _flat_misfit(fit),
    }


def _typical_amounts(fit: Fit) -> np.ndarray:
    """A voxel lies on thick rays more often than on thin ones, so rays count by their line integrals."""
    return np.average(fit.explanation.amounts, axis=0, weights=fit.problem.samples.values.mean(axis=1).clip(min=1e-12))


def _flat_misfit(fit: Fit) -> float | None:
    residual = fit.problem.flat_residual(fit.spectra)
    return (
        float(FLAT_TOLERANCE * np.linalg.norm(residual) / np.sqrt(min(len(residual), FLAT_BANDS)))
        if len(residual)
        else None
    )


def _effective_kev(fit: Fit) -> tuple[float, ...]:
    """The energies at which the bulk material attenuates as it does in each channel along a typical ray."""
    amount = _typical_amounts(fit)
    mean_attenuation = fit.spectra.line_integrals(np.exp(-fit.problem.attenuation @ amount)[None])[0] / amount
    energies = np.geomspace(8, 500, 400)
    curve = mass_attenuation(fit.problem.materials, np.transpose([energies, energies]))[:, 0]
    return tuple(np.interp(-mean_attenuation, -curve, energies).round(1).tolist())
