"""How quickly the dock answers: xvfb-run python benchmarks/dock.py"""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import main, row, table, target, timed
from qtpy.QtWidgets import QApplication
from window import settle, viewer, wait


def drag(dock, radius):
    """The 95th percentile in ms, from an ROI's move to a repainted plot. napari's own work is left out."""
    from tomosplit import Roi

    inspect, (slices, size, _) = dock.inspect, dock.inspect.regions.volume.shape[1:]
    inspect.regions.add([Roi.circle("moved", size / 2, size / 2, radius, slices // 2)])
    layer, times = viewer.layers["ROIs"], []
    for step in range(100):
        with layer.events.set_data.blocker(), layer.events.data.blocker():
            layer.data = [layer.data[0] + (0, 0, 0.7 if step // 10 % 2 else -0.7)]
        start = time.perf_counter()
        inspect.regions.refresh()
        inspect.spectrum.plot.grab()
        times.append(time.perf_counter() - start)
        assert inspect.regions.measurements[0].roi is inspect.regions.rois[0]
    viewer.layers.clear()
    return 1e3 * np.percentile(times, 95)


def responsiveness():
    table("The dock, on 96 channels of 180 x 80 x 80", "Figure", "Measured", "Target")
    settle()
    (_, dock), seconds = timed(viewer.window.add_plugin_dock_widget, "tomosplit", "Workbench")
    target("Seconds that the dock adds to napari's start", seconds, high=1)
    QApplication.processEvents()
    loading = max(settle(), wait(lambda: not dock.session.warming.busy)[1])
    import tomosplit
    from tomosplit.gui.parts.jobs import Errand
    from tomosplit.simulation import specimen

    session, preview = dock.session, dock.data.preview
    with tempfile.TemporaryDirectory() as folder:
        tomosplit.save_scan(path := Path(folder, "scan.h5"), specimen(channels=96, size=80, views=180).scan())
        settle()
        session.open([path])
        opening, blocked = wait(lambda: session.prepared and not preview.lane.busy and not session.warming.busy)
    target("Longest ms without an answer as the libraries load and a scan opens", 1e3 * max(loading, blocked), high=100)
    for name, tab, lane, values in (
        ("axis_offset", dock.data, preview.lane, (1, 2, None)),
        ("splits", dock.splits, dock.splits.lane, (3, 4, None)),
    ):
        dock.tabs.setCurrentWidget(tab)
        wait(lambda lane=lane: not lane.busy)
        delays = [
            timed(session.set_settings, {name: value})[1] + wait(lambda lane=lane: not lane.busy)[0] for value in values
        ]
        target(f"ms to preview a change of {name}", 1e3 * max(delays), high=300)

    # The times at which the job could have been stopped.
    reports, report = [], Errand.report
    Errand.report = lambda job, update: reports.append((update, time.perf_counter())) or report(job, update)
    steps, show = [], dock.inspect._show_added
    dock.inspect._show_added = lambda added: steps.append(timed(show, added)[1])
    dock.run()
    first, starting = wait(lambda: not dock.denoise.picture.isHidden())
    target(f"Seconds from Run to a denoised preview (opening took {opening:.1f})", first, high=5)
    running = wait(lambda: not session.lane.busy)[1]
    Errand.report = report
    target("Longest ms without an answer during a run", 1e3 * max(starting, running), high=100)
    adding = max(wait(lambda: dock.inspect.regions.result)[1], settle())
    target("ms to set the view on the new layers", 1e3 * max(steps), high=100)
    row("Longest ms as napari makes the layers and first draws them", 1e3 * adding, "")
    gap, stage = max((b[1] - a[1], a[0].stage) for a, b in zip(reports, reports[1:]))  # noqa: RUF007
    target(f"Longest seconds until work can stop ({stage})", gap, high=1)
    target("ms from a drag to the plot", drag(dock, 6), high=16)
    viewer.add_image(
        np.resize(np.random.default_rng(0).random(10**6 + 3, np.float32), (128, 64, 512, 512)),
        contrast_limits=(0, 1),
        rgb=False,
    )
    target("The same on a dense 128 x 64 x 512 x 512 stack, ROI 100 across", drag(dock, 50), high=50)


if __name__ == "__main__":
    main(responsiveness)
