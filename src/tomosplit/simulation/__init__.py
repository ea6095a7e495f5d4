"""Simulated scans with known answers, for the demos, the sample data and the tests."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..data import Roi, Scan
from ..data.roi import COLOURS
from .detector import Detector
from .ellipsoids import Ellipsoid
from .grating import GratingFaults, GratingPhantom, meat, meat_in_a_lab
from .spectral import CDTE, SpectralPhantom, paper_phantom, rods, specimen

__all__ = [
    "CDTE",
    "DEMO_SETTINGS",
    "Detector",
    "Ellipsoid",
    "GratingFaults",
    "GratingPhantom",
    "SpectralPhantom",
    "demo_rois",
    "demo_scan",
    "meat",
    "meat_in_a_lab",
    "paper_phantom",
    "rods",
    "specimen",
]

DEMOS: dict[str, Callable[[], SpectralPhantom | GratingPhantom]] = {
    "spectral": partial(specimen, detector=CDTE),
    "grating": meat_in_a_lab,
    "rods": rods,
}
# The shapes of each demo that are worth an ROI.
MARKED = {"spectral": {"lens": 1, "speck": 2}, "grating": {"PMMA": 1, "foam": 2}, "rods": {"water": 0, "olive oil": 1}}
DEMO_SETTINGS = {"grating": {"bath": "water"}}


def demo_scan(name: str) -> Scan:
    return DEMOS[name]().scan()


def demo_rois(name: str) -> tuple[Roi, ...]:
    """Circles in the middle slice, and a background beside the sample."""
    phantom = DEMOS[name]()
    (slices, size, _), voxel = phantom.grid.shape, phantom.grid.voxel_mm or 1.0
    rois = []
    for label, index in MARKED[name].items():
        (x, y, _), radii = phantom.shapes[index].centre, phantom.shapes[index].radii
        rois.append(
            Roi.circle(
                label, y / voxel + (size - 1) / 2, x / voxel + (size - 1) / 2, 0.7 * min(radii) / voxel, slices // 2
            )
        )
    rois.append(Roi.circle("background", 0.08 * size, 0.5 * size, 0.04 * size, slices // 2, background=True))
    return tuple(replace(roi, colour=colour) for roi, colour in zip(rois, COLOURS))
