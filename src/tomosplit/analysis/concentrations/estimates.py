"""Concentrations with their errors, or the reason why there are none.

    error^2 = noise^2 + calibration^2 + misfit^2 + (what denoising moved beyond the noise)^2

The noise is the FBP's. The misfit counts because a model that is wrong across the spectrum is as wrong along it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data import Result, Roi
from ...physics.materials import usual_density
from ..decomposition import Decomposition
from ..measuring import Measurement, statistics
from .choosing import decomposition_for
from .noise import filtered_errors, weighted_for

# Currie's detection limit in standard errors: 5% of blanks are taken for a find, and 5% of such amounts are missed.
DETECTION_LIMIT = 3.29
# A spectrum may stray this far from any coefficients, and three times as far as they are known to. Higher gives numbers
# where a material is missing from the list.
ALLOWED_MISFIT, KNOWN_MISFITS = 0.015, 3.0
# A misfit is a share of the spectrum, or of this many 1/cm, about water's, where there is next to nothing.
LEAST_ATTENUATION = 0.2
# A model's error is smooth, so it has at most this many patterns however many channels there are.
MOST_PATTERNS = 4
# No ROI holds more of a material than this many times its density. More is another material in its guise.
MOST_DENSITY = 1.6


@dataclass(frozen=True, eq=False)
class Concentrations:
    """One ROI's mg/ml of each of the `names`, with the standard `error`, the `detection_limit` and the FBP's value.

    `fit` is the spectrum that they give, and `misfit` the share of the ROI's that it leaves beyond noise. `withheld`
    says why the numbers are NaN. `left_out` names the channels that they go without.
    """

    roi: Roi
    names: tuple[str, ...]
    mg_per_ml: np.ndarray
    error: np.ndarray
    detection_limit: np.ndarray
    plain: np.ndarray
    spectrum: np.ndarray
    fit: np.ndarray
    misfit: float = np.nan
    withheld: str = ""
    left_out: str = ""

    def __str__(self) -> str:
        amounts = zip(self.names, self.mg_per_ml, self.error, self.detection_limit)
        parts = (
            f"{name} under {limit:.2g}" if value < limit / 2 else f"{name} {with_error(value, error)}"
            for name, value, error, limit in amounts
        )
        return (self.withheld or f"{', '.join(parts)} mg/ml") + (self.left_out and f", without {self.left_out}")


def decimals_for(error: float) -> int:
    """Those that give an error two digits."""
    return int(np.clip(1 - np.floor(np.log10(error)), 0, 4)) if error > 0 else 2


def with_error(value: float, error: float) -> str:
    decimals = decimals_for(error)
    return f"{value:.{decimals}f}" + f" ± {error:.{decimals}f}" * bool(np.isfinite(error))


def concentrations(
    result: Result, rois: Sequence[Roi], materials: Sequence[str] | Decomposition = ()
) -> list[Concentrations]:
    """For each ROI. Without `materials`, they are chosen from the data."""
    model = materials if isinstance(materials, Decomposition) else decomposition_for(result, materials)
    return [estimate(result, statistics(result, roi, "attenuation"), model) for roi in rois]


def estimate(result: Result, found: Measurement, decomposition: Decomposition) -> Concentrations:
    """The ROI's mean spectrum is decomposed. A map's mean would be biased by clipping its noise at zero."""
    names, usable = decomposition.names, found.reliable & np.isfinite(found.values.mean)
    unknown, shown = np.full(len(names), np.nan), found.reliable_mean

    def withheld(reason: str, fit: np.ndarray, misfit: float = np.nan) -> Concentrations:
        return Concentrations(found.roi, names, *[unknown] * 4, shown, fit, misfit, reason, found.left_out)

    if not (model := weighted_for(decomposition, result).sparing(usable)):
        return withheld("too few channels are reliable" if found.voxels else "the ROI is empty", shown * np.nan)
    spectrum, plain = (np.where(usable, each.mean, 0) for each in (found.values, found.plain or found.values))
    amounts, filters = model.concentrations(spectrum), model.filters()
    fit = model.coefficients @ amounts / 1e3

    noise, calibration = filtered_errors(result, found.roi, filters), _calibration_errors(model, amounts)
    size = np.sqrt(max(model.precision @ plain**2, model.precision.sum() * LEAST_ATTENUATION**2))
    misfit, least_misfit = _unexplained(result, found.roi, model, plain, np.hypot(noise, calibration)) / size
    allowed = np.hypot(ALLOWED_MISFIT, KNOWN_MISFITS * model.misfit)
    if least_misfit > allowed:
        return withheld(
            f"{_listed(names)} cannot explain the spectrum (misfit {misfit:.1%}): add a material", fit, misfit
        )

    patterns = np.clip(np.count_nonzero(model.precision) - len(names), 1, MOST_PATTERNS)
    gains = np.sqrt(filters**2 @ np.divide(1, model.precision, np.zeros(len(usable)), where=model.precision > 0))
    of_misfit = gains * size * misfit / np.sqrt(patterns)
    moved = np.sqrt(np.maximum((filters @ (spectrum - plain)) ** 2 - noise**2, 0))
    others = np.sqrt(noise**2 + of_misfit**2 + moved**2)
    error = np.hypot(others, calibration)
    for name, amount, own_error in zip(names, amounts, np.nan_to_num(error)):
        if amount - 2 * own_error > 1e3 * MOST_DENSITY * usual_density(name):
            return withheld(f"it would take {amount:.0f} mg/ml of {name}, which cannot be: add a material", fit, misfit)

    # A blank holds all the rest, so it keeps their cross-talk but not the error of its own scale.
    blanks = [_calibration_errors(model, amounts * ~own)[own][0] for own in np.eye(len(names), dtype=bool)]
    limit = DETECTION_LIMIT * np.hypot(others, blanks)
    before = model.concentrations(plain) if found.plain else unknown
    return Concentrations(found.roi, names, amounts, error, limit, before, shown, fit, misfit, "", found.left_out)


def _calibration_errors(model: Decomposition, amounts: np.ndarray) -> np.ndarray:
    changes = np.zeros((0, len(amounts))) if model.errors is None else model.errors @ amounts / 1e3 @ model.filters().T
    return np.hypot(np.linalg.norm(changes, axis=0), model.scatter)


def _unexplained(
    result: Result, roi: Roi, model: Decomposition, spectrum: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """The size of the weighted residual beyond noise: its best estimate, and the least that chance allows."""
    filters, roots = model.filters(), np.sqrt(model.precision)
    # An amount that is below zero by chance is no sign of a missing material.
    by_chance = np.clip(-filters @ spectrum, 0, 3 * np.nan_to_num(errors))
    spectrum = spectrum + model.coefficients @ by_chance / 1e3
    residual = roots * (spectrum - model.coefficients @ model.concentrations(spectrum) / 1e3)
    spare = np.count_nonzero(roots) - len(model.names)
    leftover = roots[:, None] * (np.eye(len(roots)) - model.coefficients @ filters / 1e3)
    noise = np.nansum(filtered_errors(result, roi, leftover) ** 2) if spare else 0.0
    # Three standard deviations of chi^2, and as much again as the noise's own estimate may be off.
    chance = noise * (3 * np.sqrt(2 / max(spare, 1)) + 0.5)
    return np.sqrt(np.maximum(residual @ residual - noise - np.array([0, chance]), 0))


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
