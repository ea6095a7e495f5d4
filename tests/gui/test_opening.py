import numpy as np
import pytest
import tifffile
from helpers import line_integrals, parallel, public, turn
from qtpy.QtCore import Qt

import tomosplit
from tomosplit.description import Description
from tomosplit.gui.opening.reading import Source, first_reading, read
from tomosplit.gui.plugin import read as read_in_napari
from tomosplit.simulation import meat


@pytest.fixture
def thresholds(scan, tmp_path):
    """A folder with a series of frames and flats for each of three thresholds."""
    for name, counts in (("proj", scan.data), ("flat", np.rint(scan.flat))):
        for level in range(3):
            (folder := tmp_path / "mouse" / f"Th{level}").mkdir(parents=True, exist_ok=True)
            for view, frame in enumerate(counts[8 * level :].sum(axis=0)):
                tifffile.imwrite(folder / f"{name}_{view:03}.tif", frame.astype(np.uint32))
    return tmp_path / "mouse"


@pytest.fixture
def contrasts(tmp_path):
    """Retrieved sinograms, under names that would pass for a numbered series."""
    scan = meat(48, 4, 80).scan()
    sample, reference = (np.fft.rfft(values[:, :, 2], axis=0) for values in (scan.data, scan.flat))
    transmission, phasor = (sample[0] / reference[0]).real, sample[1] / reference[1]
    for number, values in enumerate((transmission, np.angle(phasor), np.abs(phasor) / transmission), 1):
        np.save(tmp_path / f"sino{number}.npy", values)
    return sorted(tmp_path.glob("sino*.npy"))


def shown(panel):
    return [title.text() for title, _, _ in panel.pictures.panels[: panel.pictures.shown]]


def open_with_the_mouse(user, paths, *answers, pictures):
    """One input for the button, one for its dialog, one for each answer, and one to accept."""
    data, panel = user.dock.data, user.dock.data.opening
    user.monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getOpenFileNames", lambda *_: (list(map(str, paths)), ""))
    user.monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(paths[0]))
    user.tab("Data")
    user.press(data.folder if paths[0].is_dir() else data.open)
    user.wait(lambda: panel.isVisible() and shown(panel) == pictures)
    assert panel.pictures.geometry().bottom() < panel.questions.mapTo(panel, panel.questions.pos()).y()
    for answer in answers:
        assert not panel.open.isEnabled()
        user.press(answer)
        user.wait(lambda: not panel.lane.busy)
    user.press(panel.open)
    user.wait(data.run.isEnabled)
    return user.dock.session.scan or user.dock.session.stack


def test_unlabelled_files_open_with_five_inputs_of_the_mouse_at_most(user, scan, thresholds, contrasts, tmp_path):
    asked = user.dock.data.opening.questions
    parallel_beam, above_thresholds = asked.beam.buttons["parallel"], asked.cumulative.buttons[True]
    found = open_with_the_mouse(
        user, [thresholds], above_thresholds, parallel_beam, pictures=["Frame", "Sinogram", "Slice"]
    )
    np.testing.assert_array_equal(found.data[0], scan.data[:8].sum(axis=0))
    assert found.geometry.span_deg == 360

    np.save(tmp_path / "bare.npy", line_integrals(parallel(turn(120, 180)))[0, :, 0].T)
    found = open_with_the_mouse(user, [tmp_path / "bare.npy"], parallel_beam, pictures=["Sinogram", "Slice"])
    assert (found.data.shape, found.quantity, found.geometry.span_deg) == ((1, 120, 1, 96), "line_integral", 180)

    for count in (2, 3):
        found = open_with_the_mouse(user, contrasts[:count], parallel_beam, pictures=["Sinogram", "Slice"])
        assert found.quantity == ("transmission", "differential_phase", "visibility_ratio")[:count]


def test_a_wrong_entry_closes_nothing_and_a_scanner_is_kept(user, thresholds, monkeypatch):
    dock, panel = user.dock, user.dock.data.opening
    asked, fields = panel.questions, panel.questions.form.fields
    dock.session.open([thresholds])
    for answer in (asked.cumulative.buttons[False], asked.beam.buttons["divergent"]):
        user.click(answer)
    user.wait(lambda: "give the distances" in panel.open.text())
    assert not asked.more.fields["periods"].native.isVisibleTo(asked.more)
    for name, text in {"pixel_mm": "0,625", "source_axis_mm": "332", "axis_detector_mm": "270"}.items():
        user.type(fields[name], text)
    user.click(panel.open)
    first = dock.session.scan
    assert first.geometry.pixel_mm == 0.625

    user.click(dock.data.describe)
    for wrong in ("20, 30", "twenty"):
        user.type(fields["bin_edges"], wrong)
        user.wait(lambda: "correct the entry" in panel.open.text())
        assert (dock.session.scan, fields["bin_edges"].value) == (first, wrong)
        assert panel.problem.isVisible()
    user.type(fields["bin_edges"], "")
    user.click(asked.ordering.toggleButton())
    user.wait(panel.open.isEnabled)
    asked.channels.table.item(0, 0).setText("all")
    user.wait(panel.open.isEnabled)
    user.click(asked.channels.reverse)
    monkeypatch.setattr("qtpy.QtWidgets.QInputDialog.getText", lambda *_: ("Lab 2", True))
    user.click(panel.save)
    user.click(panel.open)
    assert dock.session.scan.channels.labels == ("Th2", "Th1", "all")
    np.testing.assert_array_equal(dock.session.scan.data[:], first.data[::-1])

    dock.session.open([thresholds])
    user.wait(panel.isVisible)
    user.qtbot.keyClick(panel.scanner, Qt.Key.Key_Down)
    user.click(panel.keep)
    user.wait(lambda: "Wrote" in dock.footer.status.text())
    assert tomosplit.load(thresholds).channels.labels == ("Th2", "Th1", "all")
    tomosplit.io.delete_scanner("Lab 2")


def test_slices_that_are_dropped_on_the_canvas_are_calibrated_and_denoised(user, result, tmp_path):
    panel, plain = user.dock.data.opening, np.asarray(result.plain["attenuation"])[::4, 4]
    for index, image in enumerate(plain):
        tifffile.imwrite(path := tmp_path / f"bin{index}.tif", image / 2)
        read_in_napari(str(path))
    user.wait(panel.isVisible)
    assert panel.kinds.buttons["slices"].isChecked()
    for name, text in {"bin_edges": "18 22 26 30 34 38 44", "voxel_mm": "0.3", "factor": "2"}.items():
        user.type(panel.questions.form.fields[name], text)
    user.click(panel.open)
    stack = user.result_after()["attenuation"]
    assert (stack.unit, stack.voxel_mm, stack.channels.labels[0]) == ("1/cm", 0.3, "20 keV")
    np.testing.assert_array_equal(stack[:, 0], plain)
    inspect = user.dock.inspect
    inspect.regions.add([tomosplit.Roi.circle("middle", 16, 16, 5, 0)])
    user.type(user.field("steps"), "5")
    user.run()
    user.wait(lambda: inspect.regions.result and inspect.regions.result.denoised)
    np.testing.assert_array_equal(inspect.regions.volume, tomosplit.denoise_stack(stack, steps=5)["attenuation"])
    assert sorted(layer.name.split()[-1] for layer in user.viewer.layers) == ["ROIs", "denoised", "imported"]
    user.tab("Trust", inspect.panels)
    user.wait(lambda: "middle: by" in inspect.trust.verdict.text(), 10)


def test_the_kind_that_the_user_names_is_held_to(contrasts):
    source = Source("sino1", (contrasts[0],))
    reading = first_reading(source)
    assert (reading.kind, reading.unanswered, reading.is_usable) == ("spectral", ("beam",), False)
    assert "no phase" in read(source, "grating", reading.description).problem


def test_axes_can_be_changed_one_at_a_time(scan):
    source = Source("array", array=np.array(scan.data[:3, :, 4]))

    def with_axes(kind, axes, **more):
        return read(source, kind, Description(axes=axes, beam="parallel", cumulative=False, **more))

    halfway = with_axes("spectral", "energy,y,x")
    assert (halfway.description.axes, halfway.is_usable) == ("energy,y,x", False)
    retrieved = with_axes("grating", "contrast,theta,x")
    assert len(retrieved.data.quantity) == 3
    stepped = with_axes("grating", "step,theta,x", contrasts=retrieved.description.contrasts)
    assert "need a reference" in stepped.problem
    assert "flat" in stepped.asked
    assert not with_axes("slices", "energy,y,x").asked


def test_the_real_slice_needs_no_answer():
    reading = first_reading(Source("slice", (public("kedge-slice"),)))
    assert reading.is_usable
    assert reading.data["attenuation"].shape == (8, 1, 690, 690)
