"""A napari window for the benchmarks that time the dock."""

import os
import tempfile
import time

os.environ["XDG_CONFIG_HOME"] = tempfile.mkdtemp()

import napari
from qtpy.QtWidgets import QApplication

viewer = napari.Viewer()
viewer.window.set_geometry(0, 0, 1366, 740)


def wait(condition, pause=0.002):
    """The seconds until `condition` holds, and the longest that the window went unserved."""
    start = last = time.perf_counter()
    longest = 0.0
    while not condition():
        QApplication.processEvents()
        time.sleep(pause)
        longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
    return time.perf_counter() - start, longest


def settle():
    """Let napari finish drawing, and return the longest that it took."""
    end = time.perf_counter() + 0.5
    return wait(lambda: time.perf_counter() > end)[1]
