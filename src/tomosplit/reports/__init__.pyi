from . import exporting, object_tables
from .exporting import save_maps
from .figures import save_figure, view_figure
from .view import View, tints_for

__all__ = ["View", "exporting", "object_tables", "save_figure", "save_maps", "tints_for", "view_figure"]
