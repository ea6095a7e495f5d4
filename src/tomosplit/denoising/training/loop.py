"""The one training loop."""

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data import blocks
from ...execution.compiled import CORES, in_parallel
from ...execution.progress import Progress, StopTraining, Update
from ...execution.workspace import Arrays, Workspace
from ..networks.network import Network
from .optimiser import Optimiser
from .patches import Batch, Patches

# How often the held-out blocks are scored. Each time costs as much as a few steps.
CHECKS = 8
# A batch is shared among at most this many cores. With fewer patches each, they wait for Python more than they work.
MOST_SHARES = 4
# An early check gives an early preview.
FIRST_CHECK = 25
# A later check wins a near tie: its weights have settled further, and the held-out loss is itself noisy.
TIE = 1.002


@dataclass
class History:
    """Losses at each check, relative to passing the input through unchanged."""

    steps: list[int] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)
    held_out_loss: list[float] = field(default_factory=list)
    kept_step: int = 0
    stopped: bool = False

    @property
    def done(self) -> int:
        return self.steps[-1] if self.steps else 0

    @property
    def stopped_after(self) -> int | None:
        return self.steps[-1] if self.stopped else None

    def then(self, later: "History") -> "History":
        """This training followed by another."""
        steps = self.steps + [self.done + step for step in later.steps]
        losses = self.loss + later.loss, self.held_out_loss + later.held_out_loss
        return History(steps, *losses, self.done + later.kept_step, later.stopped)


def one_cycle(step: int, steps: int) -> float:
    """A short warm-up, a plateau, then a straight fall to zero."""
    return min(1, (step + 1) / 20) * min(1, (1 - step / steps) / 0.7)


def train(
    network: Network,
    patches: Patches,
    optimiser: Optimiser,
    steps: int,
    draw: Callable[[], Batch],
    stage: str,
    progress: Progress,
    preview: Callable[[], Any] | None = None,
    schedule: Callable[[int, int], float] = one_cycle,
    judge: Callable[[], float] | None = None,
) -> History:
    """Train, and leave the network with the weights that did best on the held-out blocks, or by `judge`."""
    held_out, history = patches.held_out_batches(), History()
    baseline = sum(float(_squared_error(_unchanged(network, batch), batch, batch.held_out)) for batch in held_out)
    best, best_weights = float("inf"), {}
    running = torch.zeros(2, device=patches.device)
    shared = network.independent and patches.device.type == "cpu"
    each = in_parallel if shared else lambda function, items: [function(item) for item in items]

    @torch.no_grad()
    def held_out_error(batch: Batch) -> float:
        return float(_squared_error(network(batch.inputs), batch, batch.held_out))

    @torch.no_grad()
    def check(step: int) -> None:
        nonlocal best, best_weights
        network.eval()
        errors = each(held_out_error, held_out)
        history.steps.append(step)
        history.held_out_loss.append(sum(errors) / baseline if baseline else 1.0)
        history.loss.append(float(running[0] / running[1]) if running[1] else history.held_out_loss[-1])
        running.zero_()
        score = judge() if judge else history.held_out_loss[-1]
        if score <= best * TIE:
            best, best_weights, history.kept_step = min(best, score), copy.deepcopy(network.state_dict()), step

    check(0)
    for step in range(steps):
        update = Update(stage, step / steps, training=True)
        if history.steps[-1] == step:
            losses = history.loss[-1], history.held_out_loss[-1]
            update = Update(stage, step / steps, True, *losses, preview if step else None)
        try:
            progress(update)
        except StopTraining:
            check(step)
            history.stopped = True
            break
        network.train()
        batch = draw()
        parts = blocks(len(batch.inputs), len(batch.inputs) / min(CORES, MOST_SHARES) if shared else len(batch.inputs))
        errors, gradients = zip(*each(partial(_gradients, network, batch), parts))
        for parameter, own in zip(network.parameters(), zip(*gradients)):
            parameter.grad = sum(own[1:], own[0])
        optimiser.step(schedule(step, steps))
        running += sum(errors)
        if step + 1 == FIRST_CHECK or (step + 1) * CHECKS // steps > step * CHECKS // steps:
            check(step + 1)
    network.load_state_dict(best_weights)
    network.eval()
    return history


def remembered(
    workspace: Workspace, network: Network, training: Callable[[], History], name: str = "network"
) -> History:
    """Run `training`, or take its weights from the workspace of an interrupted run."""

    def run() -> Arrays:
        history = {name: np.array(values) for name, values in asdict(training()).items()}
        return history | {f"weight.{name}": values.cpu().numpy() for name, values in network.state_dict().items()}

    stored = workspace.remember(name, run)
    network.load_state_dict({name: torch.from_numpy(stored.pop(f"weight.{name}")) for name in network.state_dict()})
    network.eval()
    return History(**{name: values.tolist() for name, values in stored.items()})


def _gradients(network: Network, whole: Batch, part: slice) -> tuple[Tensor, tuple[Tensor, ...]]:
    """For some patches of a batch: their squared error and the input's own, and their part of the loss's gradient."""
    batch = Batch(whole.inputs[part], whole.targets[part], whole.held_out[part], whole.weights)
    error = _squared_error(network(batch.inputs), batch, ~batch.held_out)
    losses = torch.stack([error.detach(), _squared_error(_unchanged(network, batch), batch, ~batch.held_out)])
    return losses, torch.autograd.grad(error / whole.targets.numel(), list(network.parameters()))


def _unchanged(network: Network, batch: Batch) -> Tensor:
    return batch.inputs[:, :, network.context : network.depth - network.context]


def _squared_error(outputs: Tensor, batch: Batch, where: Tensor) -> Tensor:
    return ((outputs - batch.targets).square() * (where * batch.weights)).sum()
