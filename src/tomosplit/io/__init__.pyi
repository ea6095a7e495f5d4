from . import loading
from .loading import from_array, load, load_stack, survey
from .rois import load_rois, save_rois
from .saving import is_result, load_recipe, load_result, save
from .scans.exchange import save_scan

__all__ = [
    "from_array",
    "is_result",
    "load",
    "load_recipe",
    "load_result",
    "load_rois",
    "load_stack",
    "loading",
    "save",
    "save_rois",
    "save_scan",
    "survey",
]
