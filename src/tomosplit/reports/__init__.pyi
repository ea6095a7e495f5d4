from . import exporting, object_tables
from .exporting import save_maps
from .figures import save_figure, view_figure
from .series import series_figure, trends
from .view import View, tints_for

__all__ = [
    "View",
    "exporting",
    "object_tables",
    "save_figure",
    "save_maps",
    "series_figure",
    "tints_for",
    "trends",
    "view_figure",
]
