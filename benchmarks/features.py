"""Every feature through Python, the command and the dock: xvfb-run python benchmarks/features.py"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io
import tifffile
import zarr
from common import command, main, row, table, timed
from window import settle, viewer, wait

import tomosplit
from tomosplit import Roi
from tomosplit.analysis import Decomposition
from tomosplit.description import Description, sidecar_path
from tomosplit.gui.launch import workbench_of
from tomosplit.gui.parts.jobs import Lane
from tomosplit.gui.workbench.export_tab import FORMATS
from tomosplit.methods import METHODS
from tomosplit.pipeline import prepare
from tomosplit.reports.exporting import export
from tomosplit.simulation import meat, specimen
from tomosplit.simulation.vials import ROIS, vials

dock = workbench_of(viewer)
session, regions = dock.session, dock.inspect.regions
ROI = Roi.circle("a", 20, 20, 8)
VIALS = {"low": "I 5", "high": "I 20", "blank": "water"}


def until(condition):
    wait(lambda: dock.footer.error.text() or dock.inspect.message.text() or condition(), 0.03)
    assert not (message := dock.footer.error.text() or dock.inspect.message.text()), message


def idle():
    until(lambda: not any(lane.busy for lane in dock.findChildren(Lane)))


def dock_open(path):
    session.open([path])
    until(lambda: not session.opening.busy)


def dock_check(path):
    """Until the first slice is previewed."""
    session.open([path])
    idle()


def dock_run(**settings):
    before = regions.result
    session.set_settings(settings)
    dock.run()
    until(lambda: regions.result is not before and not session.lane.busy and dock.tabs.currentWidget() is dock.inspect)


def dock_measure():
    regions.add([ROI])
    until(lambda: regions.is_examined(regions.rois[0]))


def dock_maps():
    dock.inspect.materials.materials.setText("water, I, Ba")
    dock.inspect.materials.decompose(with_maps=True)
    until(lambda: "Ba (mg/ml)" in viewer.layers)


def dock_export(path, title):
    dock.export.format.setCurrentText(title)
    dock.export.path.setText(str(path))
    dock.export.overwrite.setChecked(True)
    dock.export.export.click()
    idle()


def each_feature(spectral, grating, folder):
    """A name, the Python call, the command's arguments, and the same in the dock."""
    scan, out = spectral.scan(), ("-o", folder / "out.h5", "--overwrite")
    scan = replace(scan, geometry=replace(scan.geometry, axis_offset=None))
    tomosplit.save_scan(path := folder / "scan.h5", scan)
    np.save(folder / "scan.npy", scan.data)
    scipy.io.savemat(folder / "scan.mat", {"counts": scan.data})
    tifffile.imwrite(folder / "scan.tif", scan.data)
    zarr.save(folder / "scan.zarr", scan.data)
    for ending in ("npy", "mat", "tif", "zarr", "h5"):
        file = folder / f"scan.{ending}"
        if file != path:
            said = Description(axes="energy,theta,y,x", angle_step_deg=360 / len(scan.geometry), beam="parallel")
            sidecar_path([file]).write_text(said.to_toml())
        yield f"Read .{ending}", partial(tomosplit.load, file), ("info", file), partial(dock_open, file)
    tomosplit.save_scan(steps := folder / "grating.h5", stepped := grating.scan())
    reconstruct = tomosplit.reconstruct
    yield "Retrieval", partial(reconstruct, stepped), ("reconstruct", steps, *out), partial(dock_check, steps)
    yield "Corrections and axis", partial(prepare, scan), None, partial(dock_check, path)
    yield "Reconstruct", partial(reconstruct, scan), ("reconstruct", path, *out), None
    results = []
    yield (
        "Denoise, quick",
        lambda: results.append(tomosplit.denoise(scan, preset="quick")),
        ("denoise", path, "--preset", "quick", *out),
        partial(dock_run, preset="quick"),
    )
    tomosplit.save(stored := folder / "result.h5", result := replace(results[0], rois=(ROI,)))
    yield "Measure an ROI", partial(tomosplit.measure, result, [ROI]), ("measure", stored), dock_measure
    yield (
        "Decomposition",
        lambda: Decomposition.tabulated(["water", "I", "Ba"], scan.channels).maps(result["attenuation"])[:],
        ("measure", stored, "--materials", "water,I,Ba"),
        dock_maps,
    )
    yield (
        "Find elements",
        partial(tomosplit.analysis.find_elements, result),
        ("elements", stored),
        lambda: (dock.inspect.elements.find.click(), idle()),
    )
    for title in ("HDF5", "ImageJ TIFF, for Fiji", "OME-TIFF", "OME-Zarr", "Measurements (CSV)", "Report (HTML)"):
        file = folder / f"export{FORMATS[title].ending}"
        arguments = "export", stored, "-o", file, "--overwrite"
        yield f"Write {title}", partial(export, file, result, True), arguments, partial(dock_export, file, title)
    file = folder / "compact.h5"
    compact = partial(tomosplit.save, file, result, True, compact=True)
    yield "Write compact HDF5", compact, None, partial(dock_export, file, "Compact HDF5")
    file = folder / "figure.pdf"
    yield "Figure", None, ("figure", stored, "-o", file, "--overwrite"), partial(dock_export, file, "Figure (PDF)")
    tomosplit.save(slices := folder / "slices.tif", reconstruct(scan))
    dock_check(slices)
    yield (
        "Denoise slices, quick",
        partial(tomosplit.denoise_stack, tomosplit.load_stack(slices), preset="quick"),
        ("denoise", slices, "--reconstructed", "--preset", "quick", *out),
        partial(dock_run, preset="quick"),
    )


def each_method(grating, folder):
    tomosplit.save_scan(path := folder / "scan.h5", scan := grating.scan())
    dock_check(path)
    for method in METHODS:
        settings = {"method": method, "preset": "quick", "steps": 20, "iterations": 20}
        options = [f"--{name}={value}" for name, value in settings.items()]
        arguments = "denoise", path, "-o", folder / "out.h5", "--overwrite", *options
        yield method, partial(tomosplit.denoise, scan, **settings), arguments, partial(dock_run, **settings)
        viewer.layers.clear()


def dock_series(paths):
    session.set_settings({"method": "gaussian"})
    # The series runs in a process of its own, which would otherwise run this script again and open a second window.
    vars(sys.modules["__main__"]).pop("__file__", None)
    dock.series.add(list(map(str, paths)))
    dock.series.start()
    idle()
    dock.series.remove.click()


def dock_vials():
    panel = dock.inspect.materials
    dock.inspect.panels.setCurrentWidget(panel)
    until(lambda: len(panel.table.source.rows) == len(ROIS))
    panel.calibrate.menu().actions()[0].trigger()
    for index, roi in enumerate(ROIS):
        panel.vials.contents.item(index, 1).setText(VIALS.get(roi.name, ""))
    panel.vials.calibrate.click()
    until(lambda: "3 vials" in panel.about.toolTip())
    panel.vials.close()


def each_study(phantom, folder):
    """A series of three scans, with a method that takes next to no time, and a calibration on vials."""
    paths, scan = [folder / f"day {day}.h5" for day in range(3)], phantom.scan()
    for path in paths:
        tomosplit.save_scan(path, scan)
    dock_check(paths[0])

    def in_a_loop():
        for path in paths:
            tomosplit.save(folder / "out.h5", tomosplit.denoise(tomosplit.load(path), method="gaussian"), True)

    arguments = "denoise", *paths, "--each", "--method", "gaussian", "-o", folder / "{}-out.h5"
    yield "A series of three", in_a_loop, arguments, partial(dock_series, paths)
    result = replace(tomosplit.load_result(folder / "out.h5"), rois=ROIS)
    tomosplit.save(stored := folder / "vials.h5", result)
    viewer.layers.clear()
    session.open([stored], with_scan=False)
    until(lambda: len(regions.rois) == len(ROIS))
    idle()
    arguments = "calibrate", stored, *(f"--vial={name}={holds}" for name, holds in VIALS.items())
    yield "Calibrate on vials", partial(tomosplit.analysis.with_vials, result, VIALS), arguments, dock_vials


def report(title, cases, *sizes):
    times = {}
    for phantoms in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, call, arguments, in_dock in cases(*phantoms, Path(folder)):
                for action in (call, arguments and partial(command, *arguments), in_dock):
                    times.setdefault(name, []).append(f"{timed(action)[1]:.2f}" if action else "")
                idle()
                settle()
        viewer.layers.clear()
    table(title, "", *(f"{size}: {way}" for size in ("Small", "Large") for way in ("Python", "command", "dock")))
    for name, seconds in times.items():
        row(name, *seconds)


def features():
    small = specimen(channels=16, size=40, rows=8, views=60), meat(48, 4, 120)
    large = specimen(channels=72, size=88, rows=56, views=160), meat(160, 40, 360)
    report("Seconds for 0.3 and 57 million values", each_feature, small, large)


def studies():
    small = vials()
    geometry = replace(small.geometry, angles_deg=np.arange(720) / 4, rows=100)
    large = replace(small, geometry=geometry, grid=geometry.grid())
    report("Seconds for 0.1 and 28 million values", each_study, [small], [large])


def methods():
    report("Seconds for three contrasts of 1 x 48² and 4 x 96²", each_method, [meat(48, 1, 120)], [meat(96, 4, 200)])


if __name__ == "__main__":
    main(features, studies, methods)
