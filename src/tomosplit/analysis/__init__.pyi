from .calibration import calibrate_channels, calibrated_on, effective_energy
from .composition.findings import Finding, element_maps, find_elements
from .composition.masses import Content, weigh
from .composition.objects import grow, threshold_objects
from .concentrations.choosing import decomposition_for, default_materials, with_detector
from .concentrations.estimates import Concentrations
from .concentrations.vials import VialCalibration, with_vials
from .concentrations.volumes import with_volumes
from .decomposition import Decomposition, subtraction_map
from .dose import mean_glandular_dose
from .edges import Edge, find_edges
from .measuring import Measurement, cnr, measure
from .profiles import edge_width, line_profile, noise_power_spectrum
from .quality import edge_preservation, image_quality
from .two_contrasts import effective_z, effective_z_map, lasso, roi_composition

__all__ = [
    "Concentrations",
    "Content",
    "Decomposition",
    "Edge",
    "Finding",
    "Measurement",
    "VialCalibration",
    "calibrate_channels",
    "calibrated_on",
    "cnr",
    "decomposition_for",
    "default_materials",
    "edge_preservation",
    "edge_width",
    "effective_energy",
    "effective_z",
    "effective_z_map",
    "element_maps",
    "find_edges",
    "find_elements",
    "grow",
    "image_quality",
    "lasso",
    "line_profile",
    "mean_glandular_dose",
    "measure",
    "noise_power_spectrum",
    "roi_composition",
    "subtraction_map",
    "threshold_objects",
    "weigh",
    "with_detector",
    "with_vials",
    "with_volumes",
]
