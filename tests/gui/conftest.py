import gc
import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtWidgets import QApplication

from tomosplit.execution.compiled import POOL_NAME
from tomosplit.gui.launch import workbench_of
from tomosplit.gui.parts.dock import ViewerWidget
from tomosplit.gui.parts.jobs import Lane
from tomosplit.gui.viewer.layers import result_layers


def job_threads():
    """Without the pool of cores, which sleeps between jobs for as long as the process lives."""
    names = (thread.name for thread in threading.enumerate())
    return [name for name in names if name.startswith("tomosplit") and not name.startswith(POOL_NAME)]


class User:
    """Works the window as a person does."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self.monkeypatch = viewer, qtbot, monkeypatch
        self.dock = workbench_of(viewer)

    def wait(self, condition, seconds=60):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=1000 * seconds)

    def click(self, widget):
        self.wait(lambda: widget.isEnabled() and widget.isVisible(), 20)
        self.qtbot.wait(30)
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton, pos=QPoint(8, widget.height() // 2))

    def press(self, widget, point=None):
        """A click of the real mouse."""
        self.wait(lambda: widget.isEnabled() and widget.isVisible(), 20)
        self.qtbot.wait(50)
        at = widget.mapToGlobal(point or widget.rect().center())
        self.mouse(f"mousemove {at.x()} {at.y()}", "click 1")

    def tab(self, title, tabs=None):
        bar = (tabs or self.dock.tabs).tabBar()
        index = [bar.tabText(index) for index in range(bar.count())].index(title)
        self.qtbot.mouseClick(bar, Qt.MouseButton.LeftButton, pos=bar.tabRect(index).center())

    def type(self, field, text):
        field = getattr(field, "native", field)
        field.clear()
        self.qtbot.keyClicks(field, text)
        self.qtbot.keyClick(field, Qt.Key.Key_Return)

    def field(self, name):
        return next(form.fields[name] for form in self.dock.session.forms if name in form.fields)

    def open(self, *paths):
        self.monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getOpenFileNames", lambda *_: (list(map(str, paths)), ""))
        self.tab("Data")
        self.click(self.dock.data.open)
        self.idle()

    def idle(self):
        self.wait(lambda: not any(lane.busy for lane in self.dock.session.findChildren(Lane)))

    def run(self):
        before = self.dock.inspect.regions.result
        self.tab("Denoise")
        self.click(self.dock.denoise.run)
        return self.result_after(before)

    def result_after(self, before=None):
        self.wait(lambda: self.dock.inspect.regions.result is not before or self.dock.footer.error.text())
        assert not self.dock.footer.error.text()
        self.wait(lambda: self.dock.footer.status.text() != "Adding the layers")
        self.qtbot.wait(100)
        return self.dock.inspect.regions.result

    def mouse(self, *actions):
        """xdotool's actions, where a pair stands for moving to that (y, x) of the inspected image."""
        if not shutil.which("xdotool"):
            pytest.skip("needs xdotool")
        image, camera = self.dock.inspect.regions.image, self.viewer.scene.camera
        canvas = self.viewer.window._qt_viewer.canvas.native
        middle = canvas.mapToGlobal(canvas.rect().center())
        for action in actions:
            if isinstance(action, tuple):
                world = np.array(image.data_to_world((*[0] * (image.ndim - 2), *action))[-2:])
                y, x = (world - camera.center[-2:]) * camera.zoom + (middle.y(), middle.x())
                action = f"mousemove {x:.0f} {y:.0f}"
            subprocess.run(["xdotool", *action.split()], check=True)
            self.qtbot.wait(120)


@pytest.fixture
def viewer(qtbot):
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("needs a display: use scripts/test or xvfb-run")
    import napari

    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 740)
    yield viewer
    if napari.current_viewer() is not None:
        viewer.close()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    qtbot.waitUntil(lambda: not job_threads(), timeout=20_000)
    gc.collect()
    assert not [widget for widget in QApplication.allWidgets() if isinstance(widget, ViewerWidget)]


@pytest.fixture
def inspect(user, result):
    user.dock.session.result_opened.emit(result_layers(replace(result, rois=())))
    user.result_after()
    return user.dock.inspect


@pytest.fixture
def user(viewer, qtbot, monkeypatch):
    return User(viewer, qtbot, monkeypatch)
