"""Make the manual's pictures: xvfb-run -s '-screen 0 1366x768x24' python scripts/screenshots.py [NAME...]"""

import os
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

os.environ["XDG_CONFIG_HOME"] = tempfile.mkdtemp()

import napari
import numpy as np
from PIL import Image
from qtpy.QtWidgets import QApplication

import tomosplit
from tomosplit import Roi
from tomosplit.data.roi import COLOURS
from tomosplit.gui.launch import workbench_of
from tomosplit.gui.parts.jobs import Lane
from tomosplit.simulation import meat, specimen
from tomosplit.simulation.spectral import CDTE

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "images"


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


def window():
    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 768)
    return viewer, workbench_of(viewer)


def idle(dock):
    for _ in range(3):
        wait(lambda: not any(lane.busy for lane in dock.findChildren(Lane)), 0.5)
    return dock.grab()


def demo(name, layers):
    viewer, dock = window()
    dock.session.set_settings({"preset": "quick"})
    dock.demo(name)
    wait(lambda: len(dock.denoise.history) > 8 or viewer.layers, 0)
    training = dock.grab()
    wait(lambda: len(viewer.layers) >= layers and dock.inspect.regions.rois)
    if name == "grating":
        dock.inspect.source.setCurrentText("grating electron density denoised")
        dock.data.preview.kind.setCurrentText("Fitted steps")
        dock.inspect.panels.setCurrentWidget(dock.inspect.density)
        dock.inspect.bar.choose("Side by side")
    else:
        dock.inspect.panels.setCurrentWidget(dock.inspect.elements)
        dock.inspect.elements.colour.click()
        wait(lambda: "Ba (mg/ml)" in viewer.layers)
    idle(dock)
    save(name, [QApplication.primaryScreen().grabWindow(0)])
    save(f"{name}-tabs", [tab(dock, dock.data), tab(dock, dock.splits), training])
    viewer.close()


def opening(folder):
    """Bare arrays of each kind."""
    phantom, steps = specimen(channels=6), meat(96, 4, 160).scan(dose=30)
    sample, reference = (np.fft.rfft(values[:, :, 2], axis=0) for values in (steps.data, steps.flat))
    kinds = [
        {"frames": phantom.scan(dose=10).data},
        {"att": (sample[0] / reference[0]).real, "dpc": np.angle(sample[1] / reference[1])},
        {"volume": np.asarray(tomosplit.reconstruct(phantom.scan(dose=10))["attenuation"])},
    ]
    (viewer, dock), pictures = window(), []
    for arrays in kinds:
        for name, values in arrays.items():
            np.save(folder / name, values)
        dock.session.open([folder / f"{name}.npy" for name in arrays])
        pictures.append(idle(dock))
    save("opening", pictures)
    viewer.close()


def series(folder):
    """The lens takes up iodine from day to day."""
    phantom = specimen(channels=64, size=48, rows=4, views=60, detector=CDTE)
    body, lens, *rest = phantom.shapes
    for day in range(1, 9):
        stained = replace(lens, amount=0.05 * (1 - np.exp(-day / 3)))
        scan = replace(phantom, shapes=[body, stained, *rest]).scan(dose=20, seed=day)
        tomosplit.save_scan(folder / f"day {day}.h5", scan)
    viewer, dock = window()
    dock.session.set_settings({"steps": 100})
    dock.tabs.setCurrentWidget(dock.series)
    dock.series.add([str(file) for file in folder.glob("day*.h5")])
    dock.series.queue.folder = "results"
    dock.series.start()
    wait(lambda: dock.series.queue.entries[5].state == "running", 0.3)
    running = dock.grab()
    idle(dock)
    dock.series.view.click()
    idle(dock)
    rois = Roi.circle("lens", 26.1, 36.1, 2.5, 2), Roi.circle("body", 8, 23.5, 1.5, 2)
    dock.inspect.regions.add([replace(roi, colour=colour) for roi, colour in zip(rois, COLOURS)])
    dock.inspect.materials.materials.setText("water, I")
    dock.inspect.materials.decompose()
    idle(dock)
    dock.series.pages.setCurrentIndex(1)
    dock.series.values.measure.click()
    idle(dock)
    dock.series.values.value.setCurrentText("I (mg/ml)")
    save("series", [running, tab(dock, dock.series)])
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        makers = {
            "spectral": lambda: demo("spectral", 3),
            "grating": lambda: demo("grating", 9),
            "opening": lambda: opening(Path(scratch)),
            "series": lambda: series(Path(scratch)),
        }
        for wanted in sys.argv[1:] or makers:
            makers[wanted]()
