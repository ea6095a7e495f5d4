"""Which materials the samples need: two smooth curves for all light matter, and one for each element with an edge."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..elements import CONTRAST_AGENTS, edge_lines, main_edge_kev
from ..materials import mass_attenuation
from ..tables import LIGHT_MATERIALS
from .fit import Fit, Problem, cost, evaluate, fitted

# Many channels can tell a third smooth curve: that of a plastic, or of a metal without an edge in range.
SMOOTH_EXTRAS, LEAST_FOR_EXTRAS = ("C", "Fe"), 16
MOST_ELEMENTS = 6
# A trial needs only to show whether it helps.
TRIAL_ROUNDS = 3
# A contrast agent is tried first if it explains this share of what the best candidate does.
AGENT_SHARE = 0.7
# The cost of naming an element that is no contrast agent: 2 log of the odds against it. Higher favours the agents.
RARITY = 8.0
# So many agents are common enough to stand without a trial of their neighbours.
COMMON_AGENTS = 3
# A misfit under this share of the line integrals is within the tables' own accuracy, and needs no further element.
TABLE_ACCURACY = 1e-3
# An element in a few samples stands out by this many standard deviations in one of them.
LOCAL_SIGNIFICANCE = 6.0
# A ghost has under this share of the other elements' amounts, and follows them to within this share of its own.
GHOST_SHARE, GHOST_SCATTER = 0.25, 0.4


def with_elements(problem: Problem, bounds_kev: np.ndarray, pause: Callable[[], None], extras: bool = True) -> Fit:
    """Add elements while they help, exchange each for a better one, and drop those that are then not needed.

    `bounds_kev` are the channels'. `pause` is called between trials. Without `extras`, only edges are looked for.
    """
    search = _Search(
        problem, bounds_kev, pause, SMOOTH_EXTRAS if extras and len(bounds_kev) >= LEAST_FOR_EXTRAS else ()
    )
    fit = search.trial(problem.materials, None)
    while len(fit.problem.materials) < len(problem.materials) + MOST_ELEMENTS and fit.problem.spare_channels > 1:
        if not (larger := search.extended(fit)):
            break
        fit = larger
    for name in fit.problem.materials[len(problem.materials) :]:
        fit = search.reconsidered(fit, name)
    return fit


class _Search:
    def __init__(self, problem: Problem, bounds_kev: np.ndarray, pause: Callable[[], None], extras: Sequence[str]):
        self.problem, self.bounds_kev, self.pause = problem, bounds_kev, pause
        # Near the end of the range, an edge would serve as just another smooth curve.
        centres = np.sort(bounds_kev.mean(axis=1))
        low, high = centres[len(centres) // 16], centres[-1]
        self.edged = list(dict.fromkeys(line.element for line in edge_lines() if low < line.energy_kev < high))
        self.candidates = list(dict.fromkeys([*self.edged, *extras]))
        self.attenuation = mass_attenuation(self.candidates, problem.instrument.cells_kev)

    def trial(self, materials: Sequence[str], start: Fit | None) -> Fit:
        self.pause()
        problem = replace(self.problem, materials=tuple(materials))
        return fitted(problem, None if start is None else start.scores, TRIAL_ROUNDS)

    def evidence(self, fit: Fit) -> dict[str, np.ndarray]:
        """The chi^2 that each further candidate would remove from each sample. No element's amount is negative."""
        slopes = fit.spectra.slopes(fit.explanation.passing, self.attenuation)
        own = fit.explanation.unexplained(self.problem.samples.weights[:, :, None] * slopes)
        scores = np.einsum("sc,sck->ks", fit.explanation.residual, own) / (np.linalg.norm(own, axis=1).T + 1e-30)
        return {
            name: (row if name in SMOOTH_EXTRAS else row.clip(min=0)) ** 2
            for name, row in zip(self.candidates, scores)
            if name not in fit.problem.materials
        }

    def extended(self, fit: Fit) -> Fit | None:
        if not (evidence := self.evidence(fit)):
            return None
        if fit.excess > 2 * fit.chance and fit.misfit > TABLE_ACCURACY:
            larger = self.trial([*fit.problem.materials, _ranked({k: v.sum() for k, v in evidence.items()})[0]], fit)
            # Among few channels, the first of two elements may gain little by itself.
            helps = _is_needed(larger, fit) or (larger.gain_over(fit) > 1.5 and larger.problem.spare_channels > 1)
            if helps and not _is_ghost(larger):
                return larger
        name = _ranked({k: v.max() for k, v in evidence.items()})[0]
        if _stands_out(evidence[name], fit):
            larger = self.trial([*fit.problem.materials, name], fit)
            return None if _is_ghost(larger) else larger
        return None

    def reconsidered(self, fit: Fit, name: str) -> Fit:
        others = [material for material in fit.problem.materials if material != name]
        without = self.trial(others, fit)
        evidence = self.evidence(without)
        ranked = _ranked({k: v.sum() for k, v in evidence.items()})
        rivals = [
            rival for rival in dict.fromkeys([ranked[0], *self._confusable(name)]) if rival not in fit.problem.materials
        ]
        kept = evaluate(replace(self.problem, materials=(*others, name)), fit.scores)
        trials = [kept, *(self.trial([*others, rival], without) for rival in rivals)]
        best = min(trials, key=lambda each: cost(each, fit) + _rarity(each.problem.materials[-1]))
        return best if _is_needed(best, without) or _stands_out(evidence[name], without) else without

    def _confusable(self, name: str) -> list[str]:
        """Elements whose edge an error of the thresholds, or the bins' width, could put where this one's is."""
        if name in CONTRAST_AGENTS[:COMMON_AGENTS] or name not in self.edged:
            return []
        top = float(self.bounds_kev.max())
        distances = {other: abs(main_edge_kev(other, top) - main_edge_kev(name, top)) for other in self.edged}
        nearest = sorted(distances, key=distances.__getitem__)[1:]
        reach = 2 + np.median(np.diff(self.bounds_kev))
        return [
            *[other for other in nearest if other in CONTRAST_AGENTS and distances[other] < reach][:2],
            *nearest[:2],
        ]


def _rarity(name: str) -> float:
    """The agent in place n is taken to be used 1 / n as often as the first."""
    return 2 * np.log(CONTRAST_AGENTS.index(name) + 1) if name in CONTRAST_AGENTS else RARITY


def _ranked(scores: dict[str, float]) -> list[str]:
    return sorted(scores, key=lambda name: -scores[name] / (AGENT_SHARE if name in CONTRAST_AGENTS else 1))


def _is_needed(larger: Fit, smaller: Fit) -> bool:
    """The fewer channels are left, the more of any misfit the best of many candidates removes by chance."""
    spare, amounts = larger.problem.spare_channels, larger.explanation.amounts[:, -1]
    is_real = larger.problem.materials[-1] in SMOOTH_EXTRAS or np.sum(amounts * np.abs(amounts)) > 0
    return is_real and larger.gain_over(smaller) > 1.3 * ((spare + 1) / spare) ** 3


def _is_ghost(fit: Fit) -> bool:
    """Whether the last element only follows the others at a small share, as an error of the response would."""
    amounts, is_element = fit.explanation.amounts, np.isin(fit.problem.materials[:-1], LIGHT_MATERIALS, invert=True)
    if not is_element.any() or fit.problem.materials[-1] in SMOOTH_EXTRAS:
        return False
    shares = np.linalg.lstsq(amounts[:, :-1], amounts[:, -1])[0]
    own, size = np.linalg.norm(amounts[:, -1] - amounts[:, :-1] @ shares), np.linalg.norm(amounts[:, -1])
    return bool(own < GHOST_SCATTER * size and size < GHOST_SHARE * np.linalg.norm(amounts[:, :-1][:, is_element]))


def _stands_out(evidence: np.ndarray, fit: Fit) -> bool:
    """Whether a candidate explains far more in one sample than the model's faults and the noise do."""
    spare, sample = fit.problem.spare_channels, int(np.argmax(evidence))
    left = np.sum(fit.explanation.residual**2, axis=1) - evidence
    typical = max(np.median(evidence + left) / spare, left[sample] / (spare - 1), np.quantile(evidence, 0.8))
    return bool(evidence[sample] > LOCAL_SIGNIFICANCE**2 * typical)
