"""Elements, planes, objects, the figure, and coming back tomorrow."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from helpers import values
from napari.components import ViewerModel
from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QApplication

import tomosplit
from tomosplit import InputError, Roi
from tomosplit.data import Mark
from tomosplit.gui.viewer.layers import result_layers
from tomosplit.gui.viewer.planes import ThreePlanes
from tomosplit.reports import View


def test_five_clicks_and_two_dialogs_lead_to_a_composite_figure_and_masses(user, inspect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda _, __, name, kinds: (name, ""))
    panel, bar = inspect.elements, inspect.panels.tabBar()
    user.press(bar, bar.tabRect(inspect.panels.indexOf(panel)).center())
    user.press(panel.find)
    user.wait(lambda: panel.findings)
    user.press(panel.colour)
    user.wait(lambda: "I (mg/ml)" in user.viewer.layers)
    user.press(panel.save_figure)
    user.press(panel.save_table)
    user.wait(lambda: {path.name for path in tmp_path.iterdir()} == {"specimen-figure.pdf", "specimen-elements.csv"})
    rows = list(csv.DictReader((tmp_path / "specimen-elements.csv").read_text("utf-8-sig").splitlines()))
    assert [row["name"] for row in rows] == [finding.content.name for finding in panel.findings]
    iodine = user.viewer.layers["I (mg/ml)"]
    assert (iodine.blending, iodine.colorbar.visible, iodine.name_overlay.visible) == ("additive", True, True)

    # The table sorts and copies, and a click on a row goes to the lens and makes it an ROI.
    panel.table.sortByColumn(5, Qt.SortOrder.DescendingOrder)
    user.qtbot.keyClick(panel.table, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    masses = [float(line.split("\t")[5]) for line in QApplication.clipboard().text().splitlines()[1:]]
    assert masses == sorted(masses, reverse=True)
    lens = min(panel.findings, key=lambda finding: np.linalg.norm(finding.position - (3.5, 17.2, 23.9)))
    row = panel.table.sorted.mapFromSource(panel.table.source.index(panel.findings.index(lens), 0))
    panel.table.scrollTo(row)
    user.press(panel.table.viewport(), panel.table.visualRect(row).center())
    assert [roi.name for roi in inspect.regions.rois] == [lens.content.name]
    assert View.of(inspect.result()).position == pytest.approx((3.5, 17.2, 23.9), abs=1)
    user.tab("Objects", inspect.panels)
    user.wait(lambda: inspect.objects.contents)
    np.testing.assert_allclose(inspect.objects.contents[0].mass_ug, lens.content.mass_ug)
    user.click(inspect.objects.cut)
    user.wait(lambda: "I object 1" in [held.name for held in inspect.objects.contents])
    # The two overlap, and neither loses a voxel to the other.
    assert inspect.regions.measurements[0].voxels == lens.content.voxels


def test_planes_pins_and_growing(user, inspect, result):
    dims, bar = user.viewer.dims, inspect.bar
    inspect.regions.add([Roi.circle("air", 3, 3, 2, 4)])
    user.qtbot.wait(100)
    heights = inspect.spectrum.plot.viewRange()[1]
    user.mouse((17, 24))
    user.wait(lambda: inspect.spectrum.probe is not None and inspect.spectrum.probe.max() > 1)
    assert inspect.spectrum.plot.viewRange()[1] == pytest.approx(heights, abs=0.01)
    user.mouse("keydown shift", "click 1", "keyup shift", (3, 3))
    np.testing.assert_allclose(inspect.spectrum.pinned, [values(result)[:, 4, 17, 24]], rtol=1e-5)
    user.click(inspect.tools.buttons["Grow"])
    user.mouse((17, 24), "click 1")
    user.wait(lambda: len(inspect.regions.rois) == 2)
    grown = tomosplit.analysis.grow(result["attenuation"], (4, 17, 24))
    np.testing.assert_array_equal(inspect.regions.rois[1].points, grown.points)

    for button, displayed in zip(bar.planes[::-1], ((1, 2), (1, 3), (2, 3))):
        user.click(button)
        assert dims.displayed == displayed
    for _ in range(4):
        dims.roll()
        assert 0 not in dims.displayed
    dims.order = (1, 2, 0, 3)
    assert dims.displayed == (2, 3)
    user.click(bar.three)
    user.wait(lambda: inspect.planes.widget.panels[1].image.image is not None)
    planes, coronal = inspect.planes.widget, inspect.planes.widget.panels[1]
    user.qtbot.wait(200)
    user.press(planes.viewport(), planes.mapFromScene(coronal.box.mapViewToScene(QPointF(7, 6))))
    user.wait(lambda: planes.position[::2] == View.of(inspect.result()).position[::2] == (6, 7))
    dims.set_current_step(1, 1)
    user.wait(lambda: planes.position[0] == 1)
    user.click(planes.parentWidget().title.close_button)
    user.wait(lambda: not bar.three.isChecked(), 5)
    user.click(bar.three)
    user.wait(inspect.planes.widget.isVisible, 5)
    user.click(user.dock.parentWidget().title.close_button)
    user.wait(lambda: not [widget for widget in QApplication.allWidgets() if isinstance(widget, ThreePlanes)], 5)
    assert all(dims.rollable)


def test_outlines_and_names_keep_their_colour_after_3d(user, inspect):
    def pink_pixels():
        user.qtbot.wait(200)
        picture = user.viewer.screenshot(canvas_only=True, flash=False)[..., :3].astype(int)
        return (np.abs(picture - (232, 93, 158)).sum(axis=-1) < 30).sum()

    inspect.regions.add([replace(Roi.circle("pink", 16, 16, 6, 1), colour="#e85d9e")])
    inspect.regions.go_to((1, 16, 16))
    before = pink_pixels()
    for layout in ("3D", "Energy cube"):
        inspect.bar.choose(layout)
        user.qtbot.wait(100)
        inspect.bar.choose("Denoised")
        assert pink_pixels() == pytest.approx(before, rel=0.1)
    assert before > 500
    shapes = user.viewer.layers["ROIs"]
    np.testing.assert_allclose(shapes.text.color.array, shapes.edge_color, atol=0.01)


def test_rois_stay_on_their_feature_on_a_finer_grid_and_marks_show(user, inspect, result, scan):
    drawn = Roi("lens", "rectangle", [[15.5, 21.5], [15.5, 25.5], [18.5, 25.5], [18.5, 21.5]], (3, 4))
    inspect.regions.add([drawn, result.rois[2]])
    voxels = [found.voxels for found in inspect.regions.measurements]
    finer = tomosplit.reconstruct(scan, voxel_size_mm=result["attenuation"].voxel_mm / 2, size=56)
    mark = Mark("saturated counts", "attenuation", (11, 12), np.array([[[False, True]]]))
    user.dock.session.result_opened.emit(result_layers(replace(finer, marks=(mark,))))
    user.result_after(inspect.regions.result)
    assert [found.voxels for found in inspect.regions.measurements] == [8 * count for count in voxels]
    assert inspect.regions.rois[0].points[0] == pytest.approx((27.5, 39.5), abs=1e-3)
    assert inspect.table.item(0, 1).text() == "z 6-9"
    inspect.table.item(0, 1).setText("y 3-4")
    assert "runs along z" in inspect.message.text()

    assert inspect.table.item(0, 3).text().startswith("⚠")
    assert "saturated counts" in inspect.spectrum.warning.text()
    user.click(inspect.bar.marks)
    veil = user.viewer.layers["specimen unreliable voxels"]
    assert veil.visible
    assert veil.data[10:13, 0, 0, 27:29].tolist() == [[0, 0], [0, 1], [0, 1]]


def test_tomorrow_everything_is_as_it_was_left(user, scan_file, tmp_path):
    dock, inspect, viewer = user.dock, user.dock.inspect, user.viewer
    (tmp_path / "private").mkdir()
    user.open(shutil.copy(scan_file, tmp_path / "private" / "scan.h5"))
    user.field("method").value = "gaussian"
    user.run()
    inspect.regions.add([Roi.circle("lens", 17.2, 23.9, 2, 4)])
    user.tab("Elements", inspect.panels)
    user.click(inspect.elements.colour)
    user.wait(lambda: "I (mg/ml)" in viewer.layers)
    inspect.materials.materials.setText("water, Ca, I")
    viewer.layers["I (mg/ml)"].contrast_limits = (5, 40)
    user.click(inspect.bar.planes[1])
    viewer.dims.current_step = (20, 2, 17, 9)
    left = inspect.result()
    user.tab("Export")
    user.type(dock.export.path, str(tmp_path / "out"))
    user.click(dock.export.export)
    user.idle()
    assert b"private" not in (tmp_path / "out.h5").read_bytes()

    viewer.layers.clear()
    user.field("method").value = "auto"
    dock.session.scan = None
    dock.data.menu.aboutToShow.emit()
    next(action for action in dock.data.menu.actions() if action.text() == "out.h5").trigger()
    user.wait(lambda: dock.session.scan and inspect.regions.rois)
    found = inspect.result()
    assert View.of(found) == View.of(left).changed(scan_files=["scan.h5"])
    np.testing.assert_array_equal(found.maps["I"], left.maps["I"])
    assert (dock.session.recipe().method, dock.tabs.currentWidget()) == ("gaussian", inspect)


def test_the_writer_takes_no_other_layers_save_and_loses_none(result, tmp_path):
    from npe2 import PluginManager

    viewer = ViewerModel()
    viewer.add_image(np.arange(12, dtype=np.uint8).reshape(3, 4), name="photo")
    viewer.layers.save(str(tmp_path / "photo.ome.tif"))
    assert tifffile.imread(tmp_path / "photo.ome.tif").dtype == np.uint8
    for ending in (".svg", ".tif", ".ome.tif", ".png", ".csv", ".zarr"):
        for kinds in (["image"], ["image", "image"], ["image", "shapes"], ["image", "labels"]):
            writer, _ = PluginManager.instance().get_writer(f"a{ending}", kinds)
            assert writer is None or writer.plugin_name != "tomosplit"
    for data, options, _ in result_layers(result):
        viewer.add_image(data, **options)
    from tomosplit.gui.plugin import write

    with pytest.raises(InputError, match="photo would be lost"):
        write(str(tmp_path / "all.h5"), [layer.as_layer_data_tuple() for layer in viewer.layers])
    assert not (tmp_path / "all.h5").exists()
