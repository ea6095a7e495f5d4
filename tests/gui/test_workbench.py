import gc
import shutil
import sys
import threading
import weakref
from dataclasses import replace

import h5py
import numpy as np
import pytest
from helpers import values
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QAbstractButton, QComboBox, QLineEdit, QScrollArea
from superqt import QCollapsible

import tomosplit
from tomosplit.gui.viewer.canvas import LAYOUTS
from tomosplit.simulation import rods


def test_from_open_to_export_the_dock_equals_python(user, scan_file, result, tmp_path):
    dock = user.dock
    assert "open a scan" in dock.data.run.text()
    user.open(scan_file)
    assert "24 bins, 18-44 keV, 60 views" in dock.header.text()
    user.type(user.field("steps"), "30")
    user.click(dock.data.run)
    user.result_after()
    fbp, denoised = user.viewer.layers
    assert [str(unit) for unit in denoised.units] == ["kiloelectron_volt", *["millimeter"] * 3]
    assert denoised.data_to_world((23, 0, 0, 16.5))[::3] == pytest.approx((44, result["attenuation"].voxel_mm))
    assert "keV" in user.viewer.canvas.overlays["text"].text
    denoised.contrast_limits = (0.1, 0.9)
    assert fbp.contrast_limits == [0.1, 0.9]
    for view in (*LAYOUTS[1:], LAYOUTS[0]):
        dock.inspect.bar.layout.setCurrentText(view)
        user.qtbot.wait(50)
        assert (fbp.visible, user.viewer.dims.ndisplay) == (
            view in ("FBP", "Side by side"),
            3 if view in ("3D", "Energy cube") else 2,
        )
        assert (view == "Uncertainty") == any(
            own.visible and "standard error" in own.name for own in user.viewer.layers
        )

    user.tab("Export")
    user.type(dock.export.path, str(tmp_path / "out"))
    for expected in ("", "exists"):
        user.click(dock.export.export)
        user.idle()
        assert expected in dock.footer.error.text()
    np.testing.assert_array_equal(values(tomosplit.load_result(tmp_path / "out.h5")), values(result))

    user.type(user.field("seed"), "1")
    assert denoised.name.endswith("(out of date)")
    user.run()
    np.testing.assert_array_equal(denoised.data[:], values(result))
    assert [layer.name.removeprefix(scan_file.stem) for layer in user.viewer.layers][1:] == [
        " denoised (out of date)",
        " FBP minus denoised (out of date)",
        " standard error (out of date)",
        " FBP 2",
        " denoised 2",
    ]


@pytest.mark.parametrize(("name", "layers"), [("spectral", 3), ("grating", 9)])
def test_the_demos_with_stop_and_keep(user, name, layers):
    dock = user.dock
    user.type(user.field("steps"), "100000")
    user.click(dock.data.demos[name])
    user.wait(lambda: len(dock.denoise.history) > 1 and dock.footer.keep.isEnabled())
    assert dock.denoise.picture.shown == 1
    user.click(dock.footer.keep)
    user.wait(lambda: len(user.viewer.layers) == layers)
    user.wait(lambda: [found.voxels > 0 for found in dock.inspect.regions.measurements] == [True] * 3)
    assert "stopped after" in dock.footer.status.text()
    user.tab("Data")
    preview = dock.data.preview
    for index in range(preview.kind.count()):
        preview.kind.setCurrentIndex(index)
        user.wait(lambda: not preview.lane.busy)
    if name == "grating":
        preview.kind.setCurrentText("Stepping curve")
        user.wait(lambda: not preview.lane.busy)
        user.qtbot.wait(200)
        user.qtbot.mouseClick(preview.pictures.viewport(), Qt.MouseButton.LeftButton)
        user.wait(lambda: preview.pixel and not preview.lane.busy)
        # They are shown at equal flux.
        np.testing.assert_allclose(
            preview.plot.curves[2].yData, dock.session.scan.data[(slice(None), 0, *preview.pixel)], rtol=0.06
        )
        # Another bath needs no training, which here would never end.
        absolute = dock.inspect.regions.result["electron_density"][:]
        user.type(user.field("bath"), "")
        np.testing.assert_allclose(absolute - user.run()["electron_density"], 334.3, atol=0.1)
        user.wait(lambda: "relative to" in dock.footer.status.text())
    assert not dock.footer.error.text()


def test_only_cancel_ends_a_run(user, scan_file, tmp_path, monkeypatch):
    dock = user.dock
    user.open(scan_file)
    user.type(user.field("steps"), "100000")
    user.click(dock.data.run)
    user.wait(dock.footer.keep.isEnabled)
    assert gc.isenabled()
    assert sys.getswitchinterval() == 0.005
    first = dock.denoise.history
    dock.run()
    assert dock.denoise.history is first
    user.click(dock.footer.cancel)
    user.click(dock.denoise.run)
    user.wait(dock.footer.keep.isEnabled)

    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (str(tmp_path / "recipe.json"), ""))
    user.click(dock.denoise.save_recipe)
    user.wait((tmp_path / "recipe.json").exists)
    tomosplit.save_scan(tmp_path / "other.h5", rods(channels=2, columns=32, views=40).scan())
    dock.session.open([tmp_path / "other.h5"])
    user.wait(lambda: dock.header.text().startswith("other"))
    assert not user.viewer.layers
    user.click(dock.footer.keep)
    assert user.result_after().name == scan_file.stem
    assert dock.data.run.isEnabled()


def test_a_file_that_contradicts_itself_can_be_put_right(user, scan_file, tmp_path):
    with h5py.File(path := shutil.copy(scan_file, tmp_path), "a") as file:
        del file["exchange/theta"]
        file["exchange/theta"] = np.arange(61) * 6.0
    user.open(path)
    panel = user.dock.data.opening
    assert "60 views but 61 angles" in panel.problem.text()
    user.type(panel.questions.more.fields["angle_step_deg"], "6")
    user.click(panel.open)
    user.wait(user.dock.data.run.isEnabled)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "Bin the pixels"),
        (RuntimeError("CUDA out of memory"), "Bin the pixels"),
        (KeyError("x"), "KeyError"),
    ],
)
def test_a_failing_job_leaves_the_dock_usable(user, scan_file, monkeypatch, error, words):
    def fail(*arguments, **settings):
        raise error

    user.open(scan_file)
    user.field("method").value = "gaussian"
    with monkeypatch.context() as patch:
        patch.setattr("tomosplit.pipeline.denoise", fail)
        user.click(user.dock.data.run)
        user.wait(lambda: words in user.dock.footer.error.text())
    assert user.run().recipe.method == "gaussian"


@pytest.mark.parametrize("what", ["dock", "window"])
def test_closing_in_mid_run_ends_the_job(user, scan_file, what):
    user.open(scan_file)
    user.field("method").value = "gaussian"
    user.run()
    user.field("method").value = "auto"
    user.type(user.field("steps"), "100000")
    user.tab("Denoise")
    user.click(user.dock.denoise.run)
    user.wait(user.dock.footer.keep.isEnabled)
    user.viewer.layers.pop()
    if what == "dock":
        user.click(user.dock.parentWidget().title.close_button)
        user.viewer.add_image(np.zeros((3, 4, 4)))
        user.viewer.theme = "light"
    else:
        user.viewer.close()
    user.wait(lambda: "tomosplit job" not in [thread.name for thread in threading.enumerate()], 10)


def test_jobs_keep_no_result_whose_layers_are_gone(user, scan_file):
    user.open(scan_file)
    user.field("method").value = "gaussian"
    kept = []
    for _ in range(4):
        kept.append(weakref.ref(user.run().plain["attenuation"]))
        user.viewer.layers.clear()
        assert sum(reference() is not None for reference in kept) <= 2


def test_a_dropped_file_is_described_previewed_and_nudged(user, scan, tmp_path):
    dock = user.dock
    np.save(tmp_path / "scan.npy", scan.data)
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(tmp_path / "scan.npy"))])
    dock.dropEvent(
        QDropEvent(
            QPointF(5, 5), Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        )
    )
    user.click(dock.data.opening.questions.beam.buttons["parallel"])
    assert not dock.denoise.run.isEnabled()
    user.click(dock.data.opening.open)

    image = dock.data.preview.pictures.panels[0][2]
    user.wait(lambda: image.image is not None and not dock.data.preview.lane.busy)
    before = image.image
    user.click(dock.data.preview.nudges[1])
    user.wait(lambda: not np.array_equal(image.image, before))
    assert dock.session.recipe().axis_offset == pytest.approx(dock.session.prepared.fitted["axis_offset"] + 0.25)
    user.tab("Splits")
    user.type(user.field("splits"), "4")
    user.wait(lambda: "15 views each" in dock.splits.verdict.text())
    assert "is independent" in dock.splits.verdict.text()
    user.type(user.field("splits"), "one")
    assert "splits" in dock.footer.error.text()
    user.tab("Export")
    assert not dock.footer.error.isVisible()
    user.tab("Splits")
    assert dock.footer.error.isVisible()


def test_picked_files_become_channels_in_the_order_of_their_numbers(user, scan, tmp_path):
    one = replace(scan, data=scan.data[:1], flat=scan.flat[:1], channels=tomosplit.Channels.uncalibrated(1))
    for number in (10, 2, 1):
        tomosplit.save_scan(tmp_path / f"bin{number}.h5", one)
    user.open(*(tmp_path / f"bin{number}.h5" for number in (10, 2, 1)))
    assert "Channels: bin1, bin2, bin10" in user.dock.data.summary.text()


def test_the_tab_key_goes_down_each_tab(user, scan_file):
    dock = user.dock
    user.open(scan_file)
    for index in range(dock.tabs.count()):
        dock.tabs.setCurrentIndex(index)
        user.qtbot.wait(50)
        tab, widget, places = dock.tabs.currentWidget(), dock.tabs.tabBar(), []
        while (widget := widget.nextInFocusChain()) is not dock.tabs.tabBar():
            stop = widget.focusPolicy().value & Qt.FocusPolicy.TabFocus.value and widget.isVisible()
            if stop and tab.isAncestorOf(widget) and isinstance(widget, QAbstractButton | QComboBox | QLineEdit):
                places.append(widget.mapTo(tab, widget.rect().center()).y())
        assert len(places) > 2
        assert min(np.diff(places)) > -20, dock.tabs.tabText(index)


def test_compare(user, scan_file):
    box = user.dock.denoise.compare
    user.open(scan_file)
    user.tab("Denoise")
    user.click(box.parentWidget().parentWidget().toggleButton())
    for name in ("auto", "tv"):
        user.click(box.methods[name])
    user.click(box.start)
    user.wait(box.dialog.isVisible)
    assert "gaussian" in box.page.toPlainText()


def test_every_tab_fits_and_every_control_has_a_tooltip(user, scan_file):
    dock = user.dock
    user.open(scan_file)
    for box in dock.findChildren(QCollapsible):
        box.expand(animate=False)
    dock.parentWidget().setFloating(True)
    dock.setFixedSize(420, 580)
    for index in range(dock.tabs.count()):
        dock.tabs.setCurrentIndex(index)
        user.qtbot.wait(50)
        assert dock.minimumSizeHint().width() <= 420
        assert dock.minimumSizeHint().height() <= 580
        assert all(
            area.widget().width() <= area.viewport().width()
            for area in dock.findChildren(QScrollArea)
            if area.isVisible()
        )
        controls = [
            c for kind in (QAbstractButton, QComboBox, QLineEdit) for c in dock.findChildren(kind) if c.isVisible()
        ]
        assert not [c for c in controls if not (c.toolTip() or c.parentWidget().toolTip())]
