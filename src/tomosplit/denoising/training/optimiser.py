"""Muon for hidden convolutions and Adam for the rest.

Muon (Jordan et al. 2024) orthogonalises each layer's momentum. torch's own takes only matrices, and building any
torch.optim optimiser imports the compiler stack, which costs seconds.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from ..networks.network import has_bfloat16

# Gradients are averaged over about ten steps. A longer memory suits only longer trainings.
MOMENTUM = 0.9


class Optimiser:
    def __init__(
        self, parameters: Sequence[Tensor], adam_rate: float, hidden: Sequence[Tensor] = (), muon_rate: float = 0
    ):
        self.hidden, self.adam_rate, self.muon_rate = list(hidden), adam_rate, muon_rate
        self.others = [p for p in parameters if not any(p is weight for weight in hidden)]
        self.momenta = [torch.zeros_like(weight) for weight in hidden]
        self.moments = [[torch.zeros_like(p) for p in self.others] for _ in range(2)]
        self.counts = [torch.zeros((), device=p.device) for p in self.others]

    @torch.no_grad()
    def step(self, factor: float) -> None:
        """Update with the rates times `factor`, and clear the gradients."""
        gradients = [p.grad for p in self.others if p.grad is not None]
        adam(
            self.others, gradients, self.moments[0], self.moments[1], [], self.counts, fused=True, amsgrad=False,
            beta1=0.9, beta2=0.99, lr=self.adam_rate * factor, weight_decay=0, eps=1e-8, maximize=False,
        )  # fmt: skip
        if self.hidden:
            self._muon(factor)
        for parameter in self.hidden + self.others:
            parameter.grad = None

    def _muon(self, factor: float) -> None:
        """All layers go through one batch, with their short side first. Padding with zeros changes nothing."""
        matrices = []
        for weight, momentum in zip(self.hidden, self.momenta):
            assert weight.grad is not None
            matrices.append(
                weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).movedim(1, -1).flatten(1)
            )
        batch = matrices[0].new_zeros(len(matrices), *(max(side(m.shape) for m in matrices) for side in (min, max)))
        places = [
            (slot if len(matrix) <= matrix.shape[1] else slot.T)[: len(matrix), : matrix.shape[1]]
            for slot, matrix in zip(batch, matrices)
        ]
        for place, matrix in zip(places, matrices):
            place.copy_(matrix)
        batch.copy_(_orthogonalised(batch))
        for weight, update in zip(self.hidden, places):
            rate, last = self.muon_rate * factor * max(1, len(update) / update.shape[1]) ** 0.5, weight.movedim(1, -1)
            last.sub_(update.reshape(last.shape), alpha=rate)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
