"""Let the samples that hold none of a material serve as its blanks.

A fit with all amounts free cannot quite tell a trace of iodine in every ray from an error of the detector. But most
materials are absent from many rays. So amounts that are zero within their errors are set to zero, and the detector is
fitted again. This can move it only as far as those errors allow, and no voxel's value is touched.
"""

from dataclasses import replace

import numpy as np

from ..tables import LIGHT_MATERIALS
from .fit import Fit, amount_errors, cost, evaluate, fitted
from .search import SMOOTH_EXTRAS

# An amount under this many standard errors is taken for none. Higher also takes rays that graze a weak feature.
BLANK_ERRORS = 1.5
# The errors shrink as blanks are found, and the choice settles in this many rounds.
ROUNDS = 3
# Where the model fits worse, the errors are so large that real amounts would pass for blanks.
MOST_MISFIT = 0.003
# The blanks are dropped if they raise the free fit's cost by more: four standard errors.
MOST_COST = 16.0


def with_blanks(free: Fit) -> Fit:
    """A fit of the same problem. Its covariance is midway between those with and without the blanks."""
    problem, fit, information = free.problem, free, free.information
    if problem.spare_channels < 1 or len(problem.materials) < 2 or free.misfit > MOST_MISFIT:
        return free
    # Fat is water less mineral, but no element's amount is negative.
    is_signed = np.isin(problem.materials, (*LIGHT_MATERIALS, *SMOOTH_EXTRAS))
    for _ in range(ROUNDS):
        amounts = fit.explanation.amounts
        present = np.where(is_signed, np.abs(amounts), amounts) > BLANK_ERRORS * amount_errors(fit, information)
        present[:, 0] = True
        held = fitted(replace(problem, present=present), fit.scores)
        fit, information = evaluate(problem, held.scores, amounts), held.information
    if cost(fit, free) - cost(free, free) > MOST_COST:
        return free
    covariance = (np.linalg.inv(free.information) + np.linalg.inv(information)) / 2
    return replace(fit, information=np.linalg.inv(covariance))
