from .results.replay import load_replay
from .results.saving import is_result, load_header, load_recipe, load_result, save
from .scans import loading
from .scans.layouts.exchange import save_scan
from .scans.loading import from_array, load, survey
from .scans.proposal import propose
from .scans.readers import SUFFIXES
from .scans.stacks import import_stack, load_stack
from .text.descriptions import (
    delete_scanner,
    keep_description,
    load_scanner,
    save_scanner,
    scanner_names,
    stored_description,
)
from .text.rois import load_rois, save_rois

__all__ = [
    "SUFFIXES",
    "delete_scanner",
    "from_array",
    "import_stack",
    "is_result",
    "keep_description",
    "load",
    "load_header",
    "load_recipe",
    "load_replay",
    "load_result",
    "load_rois",
    "load_scanner",
    "load_stack",
    "loading",
    "propose",
    "save",
    "save_rois",
    "save_scan",
    "save_scanner",
    "scanner_names",
    "stored_description",
    "survey",
]
