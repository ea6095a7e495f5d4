"""Fit each ray's counts to a spectral basis.

A ray's expected counts are photons * exp(-basis @ amounts). The fit maximises the Poisson likelihood with Firth's
penalty (doi:10.1093/biomet/80.1.27), which removes the leading bias and stays finite for a ray without photons. With
one component per channel it is the plain -log((counts + 1/2) / photons).
"""

from typing import NamedTuple

from torch import Tensor

# Rays are fitted in groups of this many values, which stay in a CPU's cache.
GROUP_VALUES = 2**18
MOST_ITERATIONS = 12


class RayFit(NamedTuple):
    """(component, ray) amounts, and (channel, ray) expected counts and their excess over the counts."""

    amounts: Tensor
    expected: Tensor
    excess: Tensor


def pair_products(basis: Tensor) -> Tensor:
    """(channel, component * component)."""
    return (basis[:, :, None] * basis[:, None, :]).flatten(1)


def fit_rays(counts: Tensor, photons: Tensor, basis: Tensor, start: Tensor | None = None) -> RayFit:
    """Fit (channel, ray) counts, given the open beam's, by Newton steps from `start` or a fit of the logarithms."""
    rank, pairs = basis.shape[1], pair_products(basis)

    def inverse_information(weights: Tensor) -> Tensor:
        information = (pairs.T @ weights).view(rank, rank, -1)
        diagonal = information.flatten(0, 1)[:: rank + 1]
        diagonal += 1e-6 * (diagonal.mean(dim=0) + 1e-12)
        return _invert(information)

    if start is None:
        weights = counts + 0.5
        logs = (photons / weights).log_().clamp_(min=-20)
        start = (inverse_information(weights) * (basis.T @ logs.mul_(weights))).sum(dim=1)
    amounts = start.clone()
    for _ in range(MOST_ITERATIONS):
        expected = (-basis @ amounts).clamp_(-30, 20).exp_().mul_(photons)
        inverse = inverse_information(expected)
        excess = (pairs @ inverse.flatten(0, 1)).mul_(-0.5).add_(1).mul_(expected).sub_(counts)
        score = basis.T @ excess
        step = (inverse * score).sum(dim=1)
        # The step's length in standard errors. Near the optimum the next one is far shorter still.
        if float((step * score).sum(dim=0).mean()) < 0.02 * rank:
            change = (basis @ step).clamp_(-1, 1).mul_(expected)
            return RayFit(amounts + step, expected - change, excess.sub_(change))
        amounts += step / (basis @ step).abs_().amax(dim=0).clamp_(min=1)
    return RayFit(amounts, expected, excess)


def _invert(matrices: Tensor) -> Tensor:
    """Invert (n, n, batch) positive definite matrices. For small n this is many times faster than torch.linalg."""
    for k in range(len(matrices)):
        pivot, column = matrices[k, k].reciprocal(), matrices[:, k].clone()
        matrices[:, k].zero_()[k].fill_(1)
        row = matrices[k] * pivot
        matrices.addcmul_(column[:, None], row, value=-1)
        matrices[k] = row
    return matrices
