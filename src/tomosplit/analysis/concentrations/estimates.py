"""Concentrations with their errors, or the reason why there are none.

    error^2 = noise^2 + calibration^2 + misfit^2 + (what denoising moved beyond the noise)^2

The noise is the FBP's. The misfit counts because a model that is wrong across the spectrum is as wrong along it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data import Result, Roi
from ...physics.materials import is_calcium_mineral, same_material, usual_density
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
# Polythene, the lightest of solids, is water less about 70 mg/ml of mineral.
MOST_DEFICIT = 120.0


@dataclass(frozen=True, eq=False)
class Concentrations:
    """One ROI's mg/ml of each of the `names`, with the standard `error`, the `detection_limit` and the FBP's value.

    `fit` is the spectrum that they give, and `misfit` the share of the ROI's that it leaves beyond noise. Where the
    numbers are NaN, the `remark` says why. `left_out` names the channels that they go without.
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
    remark: str = ""
    left_out: str = ""

    @property
    def is_withheld(self) -> bool:
        return bool(np.isnan(self.mg_per_ml).all())

    def __str__(self) -> str:
        amounts = map("{} {}".format, self.names, map(with_error, self.mg_per_ml, self.error))
        parts = [f"{', '.join(amounts)} mg/ml" * (not self.is_withheld), self.left_out and f"without {self.left_out}"]
        return "; ".join(filter(None, [*parts, self.remark]))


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
    unknown, no_fit = np.full(len(names), np.nan), np.full(len(usable), np.nan)
    blank = Concentrations(
        found.roi, names, unknown, unknown, unknown, unknown, found.reliable_mean, no_fit, left_out=found.left_out
    )
    # The basis would hide a material that is missing from the list, so not even the values can be vouched for.
    if reason := result.why_no("concentrations"):
        return replace(blank, remark=reason.removesuffix("."))
    if not (model := weighted_for(decomposition, result).sparing(usable)):
        return replace(blank, remark="too few channels are reliable" if found.voxels else "the ROI is empty")

    spectrum, plain = (np.where(usable, each.mean, 0) for each in (found.values, found.plain or found.values))
    filters = model.filters()
    noise, calibration = filtered_errors(result, found.roi, filters), _calibration_errors(model, filters @ spectrum)
    chance = 3 * np.nan_to_num(np.hypot(noise, calibration))
    deficit = _mineral_deficit(names, filters @ spectrum, chance)

    def decomposed(attenuation: np.ndarray, allowance: np.ndarray = deficit) -> np.ndarray:
        """Each amount may be negative by its allowance."""
        return model.concentrations(attenuation + model.coefficients @ allowance / 1e3) - allowance

    # An amount that is below zero by chance is no sign of a missing material.
    residual = plain - model.coefficients @ decomposed(plain, deficit + chance) / 1e3
    size = np.sqrt(max(model.precision @ plain**2, model.precision.sum() * LEAST_ATTENUATION**2))
    misfit, least_misfit = _beyond_noise(result, found.roi, model, residual) / size
    amounts = decomposed(spectrum)
    blank = replace(blank, fit=model.coefficients @ amounts / 1e3, misfit=misfit)
    if least_misfit > np.hypot(ALLOWED_MISFIT, KNOWN_MISFITS * model.misfit):
        return replace(blank, remark=f"{_listed(names)} cannot explain the spectrum: add a material")

    moved = np.sqrt(np.maximum((filters @ (spectrum - plain)) ** 2 - noise**2, 0))
    # Noise can hide a misfit, up to the size that is known of the coefficients.
    likely_misfit = max(least_misfit, min(misfit, KNOWN_MISFITS * model.misfit))
    others = np.sqrt(noise**2 + _misfit_errors(model, size * likely_misfit) ** 2 + moved**2)
    error = np.hypot(others, calibration)
    for name, amount, own_error in zip(names, amounts, np.nan_to_num(error)):
        if amount - 2 * own_error > 1e3 * MOST_DENSITY * usual_density(name):
            return replace(blank, remark=f"{amount:.0f} mg/ml of {name} cannot be: add a material")

    # An ROI without the material keeps the others' cross-talk, but has no error of scale.
    cross_talk = [_calibration_errors(model, amounts * ~own)[own][0] for own in np.eye(len(names), dtype=bool)]
    return replace(
        blank,
        mg_per_ml=amounts,
        error=error,
        detection_limit=DETECTION_LIMIT * np.hypot(others, cross_talk),
        plain=decomposed(plain) if found.plain else unknown,
        remark="less than no mineral stands for fat or plastic" * bool(deficit.any()),
    )


def _calibration_errors(model: Decomposition, amounts: np.ndarray) -> np.ndarray:
    changes = np.zeros((0, len(amounts))) if model.errors is None else model.errors @ amounts / 1e3 @ model.filters().T
    return np.hypot(np.linalg.norm(changes, axis=0), model.scatter)


def _mineral_deficit(names: Sequence[str], amounts: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Fat and plastics attenuate like water less some mineral. Held at zero, that would come off the agents."""
    is_mineral = np.array([is_calcium_mineral(name) for name in names])
    has_water = any(same_material(name, "water") for name in names)
    return np.where(has_water & is_mineral & (amounts < -chance) & (amounts > -MOST_DEFICIT), chance - amounts, 0)


def _beyond_noise(result: Result, roi: Roi, model: Decomposition, residual: np.ndarray) -> np.ndarray:
    """The weighted size of a residual without its noise: the best estimate, and the least that chance allows."""
    roots = np.sqrt(model.precision)
    spare = int(np.count_nonzero(roots)) - len(model.names)
    leftover = roots[:, None] * (np.eye(len(roots)) - model.coefficients @ model.filters() / 1e3)
    noise = np.nansum(filtered_errors(result, roi, leftover) ** 2) if spare else 0.0
    # Three standard deviations of chi^2, and as much as the noise's own estimate may be off.
    chance = noise * (3 * np.sqrt(2 / max(spare, 1)) + 0.3)
    return np.sqrt(np.maximum(model.precision @ residual**2 - noise - np.array([0, chance]), 0))


def _misfit_errors(model: Decomposition, residual_size: float) -> np.ndarray:
    """If each material's own pattern holds as much of the model's error as each of those that show."""
    patterns = np.clip(np.count_nonzero(model.precision) - len(model.names), 1, MOST_PATTERNS)
    variances = np.diag(np.linalg.inv(model.coefficients.T * model.precision @ model.coefficients))
    return 1e3 * residual_size * np.sqrt(variances / patterns)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
