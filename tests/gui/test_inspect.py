from dataclasses import replace

import numpy as np
import pytest
from helpers import values
from qtpy.QtCore import Qt

import tomosplit
from tomosplit import Roi
from tomosplit.gui.viewer.layers import result_layers
from tomosplit.io.text.rois import to_records
from tomosplit.simulation import meat


def plotted(inspect):
    return inspect.spectrum.plot.curves[1].yData


def test_the_plot_follows_a_real_drag(user, inspect, result):
    user.click(inspect.tools.buttons["Rectangle"])
    user.mouse((9.5, 9.5), "mousedown 1", (11, 12), (13.5, 15.5), "mouseup 1")
    drawn = values(result)[:, 4, 10:14, 10:16].mean(axis=(1, 2))
    user.qtbot.waitUntil(lambda: np.testing.assert_allclose(plotted(inspect), drawn, rtol=1e-5))
    user.click(inspect.tools.buttons["Move"])
    user.mouse((12, 12), "mousedown 1", (14, 16), (17, 21))
    moved = values(result)[:, 4, 15:19, 19:25].mean(axis=(1, 2))
    user.qtbot.waitUntil(lambda: np.testing.assert_allclose(plotted(inspect), moved, rtol=1e-5))
    user.mouse("mouseup 1")

    user.viewer.dims.set_current_step(0, 19)
    user.viewer.layers["ROIs"].refresh()
    user.viewer.dims.set_current_step(0, 20)
    assert [inspect.table.item(0, column).text() for column in range(4)] == ["ROI 1", "z 4", "24", f"{moved[20]:.4g}"]
    assert inspect.spectrum.cursor_line.value() == result["attenuation"].channels.energies_kev[20]
    inspect.spectrum.cursor_line.setValue(18.1)
    inspect.spectrum.cursor_line.sigDragged.emit(inspect.spectrum.cursor_line)
    assert user.viewer.dims.current_step[0] == 0
    user.mouse((3, 4))
    user.wait(lambda: inspect.spectrum.probe == pytest.approx(values(result)[:, 4, 3, 4], abs=1e-6), 5)

    user.click(inspect.tools.buttons["Ellipse"])
    user.mouse((1, 1), "mousedown 1", (3, 3), (6, 6), "mouseup 1")
    user.click(inspect.tools.buttons["Paint"])
    user.mouse((25, 10), "mousedown 1", (25, 12), (25, 14), "mouseup 1")
    assert [roi.name for roi in inspect.regions.rois] == ["ROI 1", "ROI 2", "Paint 1"]
    assert len({roi.colour for roi in inspect.regions.rois}) == 3
    inspect.table.item(1, 6).setCheckState(Qt.CheckState.Checked)
    inspect.table.item(0, 1).setText("3-5")
    first = tomosplit.measure(result, inspect.regions.rois)[0]
    assert first.voxels == 72
    np.testing.assert_allclose(inspect.regions.measurements[0].values.cnr, first.values.cnr)


def test_rois_survive_rolled_axes_and_follow_scale_and_translation(user, inspect, result):
    sideways = Roi("side", "rectangle", [[1.5, 9.5], [1.5, 14.5], [4.5, 14.5], [4.5, 9.5]], (12, 12), normal=1)
    inspect.regions.add([sideways, Roi.circle("away", -40, 0, 2, 4)])
    inspect.regions.add([sideways])
    assert len(inspect.regions.rois) == 2
    user.viewer.dims.order = (0, 2, 1, 3)
    np.testing.assert_allclose(plotted(inspect), values(result)[:, 2:5, 12, 10:15].mean(axis=(1, 2)), rtol=1e-5)
    assert inspect.table.item(1, 2).text() == "empty"
    inspect.regions.image.translate = inspect.regions.image.translate + np.array(
        [0, 0, 0, 2 * result["attenuation"].voxel_mm]
    )
    np.testing.assert_allclose(plotted(inspect), values(result)[:, 2:5, 12, 8:13].mean(axis=(1, 2)), rtol=1e-5)


def test_edges_maps_and_trust(user, inspect, result):
    inspect.regions.add([result.rois[0], Roi("air", "rectangle", [[0, 0], [0, 9], [9, 9], [9, 0]], background=True)])
    user.tab("Edges", inspect.panels)
    user.wait(lambda: "I K at 33" in inspect.edges.found.text())
    user.click(inspect.edges.subtract)
    user.wait(lambda: "subtraction (1/cm)" in user.viewer.layers)
    assert user.viewer.layers["subtraction (1/cm)"].data[4, 17, 24] > 0.8
    user.tab("Materials", inspect.panels)
    user.wait(lambda: inspect.materials.table.source.rows)
    assert inspect.materials.materials.text().startswith("water, hydroxyapatite, I")
    user.click(inspect.materials.maps)
    user.wait(lambda: "I (mg/ml)" in user.viewer.layers)
    assert user.viewer.layers["I (mg/ml)"].data[4, 17, 24] == pytest.approx(54, rel=0.15)
    assert user.viewer.layers["I (mg/ml)"].colorbar.visible
    user.viewer.layers["ROIs"].add_lines([[[4, 16, 0], [4, 16, 7]]])
    user.tab("Trust", inspect.panels)
    for index, words in enumerate(("agrees", "Edge width", "In air", "dB")):
        inspect.trust.check.setCurrentIndex(index)
        user.wait(lambda words=words: words in inspect.trust.verdict.text(), 5)
    inspect.regions.edit(0, name="Xe")
    inspect.materials._calibrate()
    user.wait(lambda: inspect.regions.volume.channels.energies_kev[0] > 19, 10)


def test_two_scans_share_the_canvas(user, result):
    inspect, viewer = user.dock.inspect, user.viewer
    other = tomosplit.reconstruct(meat(32, 4, 60).scan())
    other = replace(other, rois=(Roi.circle("mine", 3, 3, 2, 2, background=True),))
    user.dock.session.result_opened.emit(result_layers(replace(result, rois=result.rois[:1])))
    user.wait(lambda: inspect.regions.rois)
    inspect.regions.add([Roi.circle("mine", 9, 9, 3, 4, background=True)])
    user.dock.session.result_opened.emit(result_layers(other))
    user.wait(lambda: "mine 2" in [roi.name for roi in inspect.regions.rois])
    assert [(roi.name, roi.background) for roi in inspect.regions.rois] == [("mine", False), ("mine 2", True)]
    assert str(viewer.layers.extent.units[-1]) == "millimeter"
    assert viewer.scene.camera.center[-2:] == pytest.approx((0, 0), abs=1e-6)
    inspect.source.setCurrentText("specimen denoised")
    assert 18 <= viewer.dims.point[0] <= 44
    assert "keV" in viewer.canvas.overlays["text"].text
    width_mm = 32 * result["attenuation"].voxel_mm
    assert width_mm * viewer.scene.camera.zoom == pytest.approx(0.95 * min(viewer.canvas.size))


def test_a_stack_from_elsewhere_in_a_dock_of_its_own(viewer, qtbot, result):
    viewer.add_image(values(result)[:, 4] / 4, name="stack")
    inspect = viewer.window.add_plugin_dock_widget("tomosplit", "Inspect")[1]
    assert inspect.regions.volume.unit == "uncalibrated"
    inspect.calibration.energies.set({"energy_start_kev": 18, "energy_step_kev": 26 / 23})
    inspect.calibration.factor.setText("4")
    inspect.calibration.factor.editingFinished.emit()
    inspect.regions.add([Roi.circle("lens", 17.2, 23.9, 2)])
    qtbot.waitUntil(lambda: bool(inspect.regions.measurements and inspect.regions.measurements[0].edges))
    (found,) = inspect.regions.measurements
    np.testing.assert_allclose(found.values.mean, tomosplit.measure(result, result.rois)[0].values.mean, rtol=1e-5)
    assert found.edges[0].lines[0].element == "I"
    assert inspect.bar.layout.currentText() == "Image"
    assert inspect.result().view["grey"] == pytest.approx(4 * np.array(viewer.layers["stack"].contrast_limits))


def test_naparis_open_save_and_samples(user, result, scan_file, tmp_path):
    viewer = user.viewer
    tomosplit.save(tmp_path / "in.h5", result)
    viewer.open(tmp_path / "in.h5", plugin="tomosplit")
    assert [type(layer).__name__ for layer in viewer.layers] == ["Image", "Image", "Shapes", "Labels"]
    viewer.layers.save(str(tmp_path / "out.tomosplit.ome.tif"), plugin="tomosplit")
    found = tomosplit.load_result(tmp_path / "out.tomosplit.ome.tif")
    np.testing.assert_array_equal(found["attenuation"], values(result))
    for ours, theirs in zip(to_records(result.rois), to_records(found.rois), strict=True):
        assert (ours["name"], ours["extent"], ours["background"]) == (
            theirs["name"],
            theirs["extent"],
            theirs["background"],
        )
        np.testing.assert_allclose(*(record.get("points", record.get("runs")) for record in (ours, theirs)), atol=1e-4)
    viewer.layers.clear()
    viewer.open(scan_file, plugin="tomosplit")
    user.wait(lambda: user.dock.session.scan)
    viewer.open_sample("tomosplit", "rods")
    user.wait(lambda: user.dock.session.scan.name == "rods")
