"""Start napari with the Workbench."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..recipe import Recipe


def workbench_of(viewer: Any) -> Any:
    return viewer.window.add_plugin_dock_widget("tomosplit", "Workbench")[1]


def launch(files: Sequence[Path] = (), demo: str | None = None, recipe: Recipe | None = None) -> None:
    try:
        from qtpy.QtCore import Qt
    except ImportError:
        raise InputError("A window needs a Qt binding. Get one with: pip install PyQt6") from None
    import napari

    viewer = napari.Viewer(title="tomosplit")
    workbench = workbench_of(viewer)
    dock = workbench.parentWidget()
    if dock.parentWidget().width() < 1300:
        dock.parentWidget().showMaximized()
    dock.parentWidget().resizeDocks([dock], [420], Qt.Orientation.Horizontal)
    if recipe:
        workbench.session.set_settings(dict(recipe))
    if files:
        workbench.session.open(files)
    if demo:
        workbench.demo(demo)
    napari.run()
