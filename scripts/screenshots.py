"""Make the manual's pictures: xvfb-run -s '-screen 0 1366x768x24' python scripts/screenshots.py"""

import os
import tempfile
import time
from pathlib import Path

os.environ["XDG_CONFIG_HOME"] = tempfile.mkdtemp()

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

from tomosplit.gui.launch import workbench_of

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def wait(condition=lambda: True, seconds=1.5):
    while not condition():
        QApplication.processEvents()
        time.sleep(0.01)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        QApplication.processEvents()
        time.sleep(0.01)


def save(name, pixmaps):
    """Side by side."""
    path, images = FOLDER / f"{name}.png", []
    for pixmap in pixmaps:
        pixmap.save(str(path))
        images.append(Image.open(path).convert("RGB"))
    sheet = Image.new("RGB", (sum(image.width + 8 for image in images) - 8, images[0].height), "white")
    for index, image in enumerate(images):
        sheet.paste(image, (index * (image.width + 8), 0))
    sheet.save(path, optimize=True)


def tab(dock, widget):
    dock.tabs.setCurrentWidget(widget)
    wait()
    return dock.grab()


FOLDER.mkdir(exist_ok=True)
for name, layers in (("spectral", 3), ("grating", 9)):
    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 768)
    dock = workbench_of(viewer)
    dock.session.set_settings({"preset": "quick"})
    dock.demo(name)
    wait(lambda dock=dock: len(dock.denoise.history) > 8, 0)
    training = dock.grab()
    wait(lambda viewer=viewer, layers=layers: len(viewer.layers) == layers)
    if name == "grating":
        dock.inspect.source.setCurrentText("grating electron density denoised")
        dock.data.preview.kind.setCurrentIndex(3)
        dock.inspect.bar.choose("Side by side")
    else:
        dock.inspect.panels.setCurrentWidget(dock.inspect.elements)
        dock.inspect.elements.colour.click()
        wait(lambda viewer=viewer: "Ba (mg/ml)" in viewer.layers)
    wait()
    save(name, [QApplication.primaryScreen().grabWindow(0)])
    save(f"{name}-tabs", [tab(dock, dock.data), tab(dock, dock.splits), training])
    viewer.close()
