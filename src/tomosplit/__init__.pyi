from . import analysis, pipeline, reports, runs, simulation
from .analysis.concentrations.estimates import concentrations
from .analysis.measuring import measure
from .data import Channels, Geometry, Grid, Interferometer, Result, Roi, Scan, Stepping, Volume
from .denoising.stacks.method import denoise_stack
from .errors import InputError
from .execution.progress import Cancelled, StopTraining, Update
from .io import from_array, load, load_result, load_rois, load_stack, save, save_rois, save_scan
from .io.text.calibrations import save_calibration, with_calibration
from .pipeline import denoise, reconstruct
from .recipe import Recipe
from .runs.comparison import compare

__all__ = [
    "Cancelled",
    "Channels",
    "Geometry",
    "Grid",
    "InputError",
    "Interferometer",
    "Recipe",
    "Result",
    "Roi",
    "Scan",
    "Stepping",
    "StopTraining",
    "Update",
    "Volume",
    "analysis",
    "compare",
    "concentrations",
    "denoise",
    "denoise_stack",
    "from_array",
    "load",
    "load_result",
    "load_rois",
    "load_stack",
    "measure",
    "pipeline",
    "reconstruct",
    "reports",
    "runs",
    "save",
    "save_calibration",
    "save_rois",
    "save_scan",
    "simulation",
    "with_calibration",
]
