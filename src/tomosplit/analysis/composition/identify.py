"""Which elements a volume holds: a matching pursuit over the K edges that its energies cover.

Every candidate is mapped beside the elements found so far, and the spectra at its highest peaks are examined. A strong
element also shows in its neighbours' maps and can hide a faint one, so the search repeats until it finds no more.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from heapq import nlargest
from itertools import chain
from operator import attrgetter

import numpy as np

from ...data import Channels, Result, Volume
from ...execution.progress import Progress
from ...physics.elements import CONTRAST_AGENTS, edge_lines, edges_between
from ..decomposition import Decomposition
from ..edges import Edge, find_edges
from ..edges.finding import usable_channels
from ..edges.model import LEAST_TO_FIT, SIGNIFICANCE
from ..measuring import marked_channels
from .peaks import Peak, detection_threshold, find_peaks
from .unmixing import Unmixing, filtered, has_edge_within, spectral_fbp

# The peaks of each candidate that are examined. More find an element behind more artefacts, and take longer.
# Wide bins let bone into every candidate's map, and are quick to examine.
MOST_PEAKS, MOST_PEAKS_IN_WIDE_BINS = 5, 16
# The share of a value by which a wide bin of a real detector strays from the tables. Higher misses weaker elements.
WIDE_BIN_ERROR = 0.02
# A common contrast agent is named if its score is this share of the best candidate's. Lower favours the agents more.
AGENT_PREFERENCE = 0.85
# L edges are named if they leave under this share of the K edges' misfit. Higher names heavy elements more readily.
L_EDGE_MISFIT = 0.8


def identify_elements(result: Result, progress: Progress) -> Unmixing:
    """The model of the elements that the FBP shows beyond doubt, in the order of their edges."""
    fbp, model = spectral_fbp(result), Unmixing.of(result, ())
    energies = fbp.channels.positions[np.isfinite(model.noise)]
    covered = edges_between(energies.min(initial=np.inf), energies.max(initial=0), 0)
    lines = sorted(covered, key=attrgetter("energy_kev"))
    candidates = [line.element for line in lines if line.level == "K"]
    threshold = detection_threshold((len(candidates) + 1, *fbp.shape[1:]))
    found: list[str] = []
    while left := [name for name in candidates if name not in found]:
        before, trial = len(found), model.for_elements(left, found, together=False)
        for peak in _highest_peaks(result, trial, threshold, progress):
            spectrum, error = peak_spectrum(fbp, trial, peak)
            # What was found since the maps were made explains most peaks, which then need no fit.
            rest = model.for_elements([trial.elements[peak.layer]], found)
            if significance(rest, spectrum, error, allow_for_misfit=False)[0] > SIGNIFICANCE:
                names = elements_in(model, candidates, spectrum, error)
                scores = significance(model.for_elements(names), spectrum, error)
                found += [name for name, score in zip(names, scores) if score > threshold and name not in found]
        if len(found) == before:
            break
    return model.for_elements([line.element for line in lines if line.element in found])


def peak_spectrum(fbp: Volume, model: Unmixing, peak: Peak) -> tuple[np.ndarray, np.ndarray]:
    """The mean spectrum at a peak of the model's maps, NaN where it is unreliable, and each channel's error."""
    cube = np.ones([part.stop - part.start for part in peak.box], bool)
    reliable = np.isfinite(model.noise) & (np.array(marked_channels(fbp, peak.box, cube)) == "")
    filters = model.filters if reliable.sum() == np.isfinite(model.noise).sum() else model.filters_from(reliable)
    voxel_error = model.errors(filters, model.noise)[peak.layer]
    return np.where(reliable, fbp.statistics(peak.box, cube)[0], np.nan), model.noise * peak.error / voxel_error


def significance(model: Unmixing, spectrum: np.ndarray, error: np.ndarray, allow_for_misfit: bool = True) -> np.ndarray:
    """Each concentration in standard errors, which allow for the model's own faults.

    Among many channels those show as a misfit beyond the noise (the Birge ratio). Few leave no room to tell.
    """
    is_wide = np.isfinite(spectrum).sum() < LEAST_TO_FIT
    error = np.hypot(error, WIDE_BIN_ERROR * spectrum) if is_wide else error
    local = replace(model, noise=np.where(np.isfinite(spectrum), error, np.inf))
    scores = np.nan_to_num(filtered(local.filters, spectrum) / local.errors(local.filters, local.noise))
    return scores / max(local.misfit(spectrum), 1) if allow_for_misfit and not is_wide else scores


def _highest_peaks(result: Result, model: Unmixing, threshold: float, progress: Progress) -> list[Peak]:
    fbp, difference = spectral_fbp(result), result.difference.get("attenuation")
    noise = None if difference is None else model.maps(replace(difference, marks=fbp.marks)).data
    highest: dict[int, list[Peak]] = defaultdict(list)
    most = MOST_PEAKS if len(fbp.channels) >= LEAST_TO_FIT else MOST_PEAKS_IN_WIDE_BINS
    stage = "Looking for further elements" if model.known.size else "Looking for elements"
    for peak in find_peaks(model.maps(fbp).data, noise, threshold, len(fbp.channels), stage, progress):
        highest[peak.layer] = nlargest(most, [*highest[peak.layer], peak], key=attrgetter("score"))
    return sorted(chain(*highest.values()), key=attrgetter("score"), reverse=True)


def elements_in(
    model: Unmixing, candidates: Sequence[str], spectrum: np.ndarray, error: np.ndarray, as_proof: bool = False
) -> list[str]:
    """The elements that one spectrum shows, taken by itself. A plateau in its lowest bins is a lead, but no proof."""
    found = find_edges(model.channels, spectrum, error)
    if np.isfinite(spectrum).sum() >= LEAST_TO_FIT:
        return _named(model, found, spectrum)
    if risen := [edge.lines[0].element for edge in found if edge.lines and edge.lines[0].level == "K"]:
        return risen
    # In wide bins a weak edge makes no rise, so whole tabulated spectra are matched. A low first bin is no evidence.
    usable = usable_channels(model.channels, spectrum, error)
    if len(usable) < 3:
        return []
    trusted = usable[2:] if as_proof and _is_flattened(model.channels, spectrum, error, usable[:2]) else usable[1:]
    inner = [name for name in candidates if has_edge_within(name, model.channels.positions[trusted])]
    spectrum = np.where(np.isin(np.arange(len(spectrum)), usable), spectrum, np.nan)
    scores = dict(zip(inner, significance(model.for_elements(inner, together=False), spectrum, error)))
    best = max(scores.values(), default=0)
    agents = [name for name in CONTRAST_AGENTS if scores.get(name, 0) > AGENT_PREFERENCE * best]
    return (agents or [max(scores, key=scores.__getitem__)])[:1] if best > SIGNIFICANCE else []


def _is_flattened(channels: Channels, spectrum: np.ndarray, error: np.ndarray, lowest: np.ndarray) -> bool:
    """Whether the two lowest bins fall less than even carbon does.

    Behind dense material a detector's tail lowers both, and the plateau that it leaves looks like an edge.
    """
    first, second = Decomposition.tabulated(["C"], channels).coefficients[lowest, 0]
    shortfall = spectrum[lowest[1]] * first / second - spectrum[lowest[0]]
    doubt = np.hypot(error[lowest], WIDE_BIN_ERROR * spectrum[lowest]) * (1, first / second)
    return bool(shortfall > 2 * np.linalg.norm(doubt))


def _named(model: Unmixing, found: Sequence[Edge], spectrum: np.ndarray) -> list[str]:
    """Each edge is taken for a K edge, unless a heavy element's three L edges fit the spectrum clearly better."""
    names = _by_k_edges(found)
    for heavy in (line.element for edge in found for line in edge.lines if line.level == "L3"):
        own = [line.energy_kev for line in edge_lines() if line.element == heavy and line.level != "K"]
        others = [edge for edge in found if not 0.98 * min(own) < edge.energy_kev < 1.02 * max(own)]
        rival = [heavy, *_by_k_edges(others)]
        if model.for_elements(rival).misfit(spectrum) < L_EDGE_MISFIT * model.for_elements(names).misfit(spectrum):
            names = rival
    return names


def _by_k_edges(found: Sequence[Edge]) -> list[str]:
    """The nearest to each, or a common contrast agent's if that is within the error."""
    names = []
    for edge in found:
        distances = {line.element: abs(line.energy_kev - edge.energy_kev) for line in edge.lines if line.level == "K"}
        agents = [name for name in CONTRAST_AGENTS if distances.get(name, np.inf) < 2 * edge.energy_error_kev]
        names += (agents or sorted(distances, key=distances.__getitem__))[:1]
    return names
