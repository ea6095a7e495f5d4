"""Search a whole volume for K edges, and outline each place where an element is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
import scipy

from ...data import Array, Result, Roi, Volume
from ...data.arrays import Box, grown, item
from ...data.roi import COLOURS
from ...execution.progress import Progress, silent, track
from ...execution.workspace import Workspace, slabs
from ...physics.elements import edges_between, main_edge_kev
from ..edges.finding import LEAST_JUMP
from ..edges.model import LEAST_TO_FIT, SIGNIFICANCE
from .identify import elements_in, identify_elements, peak_spectrum, significance
from .masses import Content, content
from .objects import MOST_OBJECTS, as_object, flood
from .peaks import Peak, detection_threshold, find_peaks
from .unmixing import Unmixing, spectral_fbp


@dataclass(frozen=True, eq=False)
class Finding:
    """One connected place that holds an element, outlined at half its concentration.

    `position` is (z, y, x) in voxels, and `significance` the FBP's concentration there in standard errors.
    `look_alikes` are the elements whose edges these channels cannot tell from this one's.
    """

    element: str
    look_alikes: tuple[str, ...]
    position: np.ndarray
    significance: float
    content: Content
    box: Box
    mask: np.ndarray

    def roi(self, result: Result, colour: str = COLOURS[0]) -> Roi:
        return as_object(self.content.name, self.box, self.mask, spectral_fbp(result), colour)


def find_elements(result: Result, progress: Progress = silent) -> list[Finding]:
    """Every place where the FBP shows an element's edge beyond doubt, by element and then by significance."""
    model = identify_elements(result, progress)
    if not model.elements:
        return []
    fbp, difference = spectral_fbp(result), result.difference.get("attenuation")
    maps = _computed(model.maps(fbp), len(fbp.channels), progress)
    noise = None
    if difference is not None:
        noise = _computed(model.maps(replace(difference, marks=fbp.marks)), len(fbp.channels), progress)
    denoised = model.maps(result["attenuation"]).data if result.denoised else None
    threshold = detection_threshold(maps.shape)
    peaks = list(find_peaks(maps, noise, threshold, len(maps), "Locating the elements", progress))
    findings = []
    for index, element in enumerate(model.elements):
        outliner = _Outliner(item(maps, index), None if denoised is None else item(denoised, index))
        own = sorted((peak for peak in peaks if peak.layer == index), key=attrgetter("mean"), reverse=True)
        places: list[tuple[float, np.ndarray, Box, np.ndarray]] = []
        for peak in track(own, f"Outlining {element}", progress):
            if len(places) < MOST_OBJECTS and outliner.unclaimed_score(peak) > threshold:
                score = _confirmed_score(fbp, model, peak)
                if score > SIGNIFICANCE:
                    places.append((score, *outliner.claim(peak)))
        places.sort(key=lambda place: -place[0])
        for number, (score, seed, box, mask) in enumerate(track(places, f"Weighing {element}", progress), 1):
            held = content(result, model, f"{element} {number}", box, mask, is_object=True)
            is_inside = mask[tuple(np.rint(held.centre).astype(int) - [part.start for part in box])]
            position = held.centre if is_inside else np.array(seed, float)
            findings.append(Finding(element, _look_alikes(model, element), position, score, held, box, mask))
    return findings


def element_maps(result: Result, elements: Sequence[str] | Unmixing, progress: Progress = silent) -> dict[str, Volume]:
    """Each element's concentration in the denoised volume, or else in the FBP."""
    model = elements if isinstance(elements, Unmixing) else Unmixing.of(result, elements)
    if not model.elements:
        return {}
    lazy = model.maps(result["attenuation"])
    return replace(lazy, data=_computed(lazy, len(model.channels), progress)).by_channel()


def _computed(maps: Volume, channels: int, progress: Progress) -> Array:
    """Read once, in slabs whose `channels` fit in memory. Large maps go to temporary files."""
    parts = slabs((4, channels, *maps.shape[1:]))
    return Workspace().fill("maps", maps.shape, parts, lambda slab, _: maps[:, slab], "Mapping the elements", progress)


def _confirmed_score(fbp: Volume, model: Unmixing, peak: Peak) -> float:
    """The peak's significance, or 0 if another element that the model fits imperfectly could cause it."""
    spectrum, error = peak_spectrum(fbp, model, peak)
    if np.isfinite(spectrum).sum() < LEAST_TO_FIT:
        is_own = model.elements[peak.layer] in elements_in(model, model.elements, spectrum, error, as_proof=True)
    else:
        jump = peak.mean * np.diff(model.spectra[np.argsort(model.channels.positions), peak.layer]).clip(min=0).sum()
        is_own = jump > LEAST_JUMP * np.nanmedian(np.abs(spectrum))
    return float(significance(model, spectrum, error)[peak.layer]) if is_own else 0.0


def _look_alikes(model: Unmixing, element: str) -> tuple[str, ...]:
    energy = main_edge_kev(element, model.channels.positions.max())
    nearest = np.argmin(np.abs(model.channels.positions - energy))
    reach = np.ptp(model.channels.bounds_kev()[nearest]) / 2
    near = edges_between(energy - reach, energy + reach, energy)
    return tuple(line.element for line in near if line.level == "K" and line.element != element)


class _Outliner:
    """Shares one element's voxels out among its peaks, which must come in order of falling concentration."""

    def __init__(self, fbp: Array, denoised: Array | None):
        self.fbp, self.denoised, self.shape = fbp, denoised, fbp.shape
        self.claimed = np.zeros(self.shape, bool)

    def unclaimed_score(self, peak: Peak) -> float:
        """What is left of a peak without the places that were found already, and their blurred rims."""
        if self.claimed[peak.box].all():
            return 0.0
        wide, within = grown(peak.box, 1, self.shape)
        free = ~scipy.ndimage.maximum_filter(self.claimed[wide], 3)[within]
        return float(np.mean(self.fbp[peak.box] * free)) / peak.error

    def claim(self, peak: Peak) -> tuple[np.ndarray, Box, np.ndarray]:
        """The peak's highest voxel, and the free voxels around it that have over half its concentration."""
        free = ~self.claimed[peak.box]
        kept = self.denoised is not None and np.mean(self.denoised[peak.box]) > peak.mean / 2
        blur = (peak.box[2].stop - peak.box[2].start) / 3

        def guide(box: Box) -> np.ndarray:
            """The denoised map, unless the denoiser lost this feature."""
            if kept and self.denoised is not None:
                return self.denoised[box]
            wide, within = grown(box, round(3 * blur), self.shape)
            return scipy.ndimage.gaussian_filter(np.nan_to_num(self.fbp[wide]), blur)[within]

        values = guide(peak.box)
        seed = np.argwhere(free)[np.argmax(values[free])] + [part.start for part in peak.box]
        # The upper quartile is the feature's level even where it fills only part of the cube.
        half = np.percentile(values[free], 75) / 2
        box, mask = flood(lambda part: (guide(part) > half) & ~self.claimed[part], seed, self.shape)
        self.claimed[box] |= mask
        return seed, box, mask
