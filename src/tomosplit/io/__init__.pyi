from .results.saving import is_result, load_recipe, load_result, save
from .scans import loading
from .scans.exchange import save_scan
from .scans.loading import from_array, load, load_stack, survey
from .text.rois import load_rois, save_rois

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
