from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import counted_scan, parallel, turn

import tomosplit
from tomosplit import Roi
from tomosplit.gui.series.tab import SeriesTab
from tomosplit.io.text.spreadsheets import to_csv


def states(series):
    return [state for _, state in series.table.source.rows]


@pytest.mark.usefixtures("in_one_process")
def test_twelve_scans_give_the_commands_table_after_a_failure_and_a_restart(user, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "scans").mkdir()
    files = [folder / f"day {day}.h5" for day in range(1, 13)]
    for day, file in enumerate(files):
        tomosplit.save_scan(file, counted_scan(parallel(turn(40), columns=80), seed=day))
    intact = files[4].read_bytes()
    files[4].write_bytes(intact[:999])
    dock, series = user.dock, user.dock.series
    user.field("method").value = "gaussian"
    user.type(user.field("axis_offset"), "3")
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(folder))
    user.tab("Series")
    user.press(series.add_all)
    user.press(series.run)
    user.wait(lambda: "1 failed" in dock.footer.status.text(), 120)
    assert states(series) == ["done"] * 4 + ["failed"] + ["done"] * 7
    assert "day 5.h5 failed" in series.message.text()

    files[4].write_bytes(intact)
    user.field("method").value = "tv"
    first = (folder / "results" / "day 1-denoised.h5").stat().st_mtime_ns
    dock.tabs.insertTab(0, series := SeriesTab(dock.session, dock.inspect), "Restarted")
    user.tab("Restarted")
    assert series.run.text() == "Resume series"
    user.press(series.run)
    user.wait(lambda: states(series) == ["done"] * 12 and not series.lane.busy, 120)
    results = [series.queue.output(entry) for entry in series.queue.entries]
    assert results[0].stat().st_mtime_ns == first
    assert tomosplit.load_result(results[4]).recipe == tomosplit.Recipe(method="gaussian")

    user.press(series.view)
    user.result_after()
    dock.inspect.regions.add([Roi.circle("rod", 41.5, 53.5, 4, 0), Roi.circle("body", 45, 30, 4, 0)])
    user.tab("Restarted")
    user.tab("Table and plot", series.pages)
    user.press(series.values.measure)
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *given: (Path(given[2]).name, ""))
    for widget, name in ((series.values.save_table, "series.csv"), (series.values.save_plot, "series.pdf")):
        user.press(widget)
        user.wait(Path(name).exists)
    assert series.values.value.currentText() == "mean (1/cm)"
    np.testing.assert_allclose(series.values.plot.curves[0].yData, [0.6] * 12, rtol=0.03)

    tomosplit.save_rois("rois.json", dock.inspect.result().rois)
    command("measure", *results, "--rois", "rois.json", "-o", "command.csv")
    assert Path("command.csv").read_bytes() == Path("series.csv").read_bytes()
    user.tab("Queue", series.pages)
    user.click(series.remove)
    assert "add scans" in series.run.text()


def test_concentrations_over_a_series_are_the_commands(user, inspect, result, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = {name: tmp_path / f"{name}.h5" for name in ("early", "late")}
    for name, path in results.items():
        tomosplit.save(path, replace(result, name=name))
    inspect.regions.add(result.rois[:1])
    inspect.materials.materials.setText("water, I")
    inspect.materials.decompose()
    user.wait(lambda: inspect.materials.decomposition)
    panel = user.dock.series.values
    panel.set_results({"failed": None} | results)
    panel.measure.click()
    user.wait(lambda: panel.tables)
    panel.value.setCurrentText("I (mg/ml)")
    assert np.isnan(panel.table.source.rows[0][1])
    tomosplit.save_rois("rois.json", inspect.result().rois)
    command("measure", *results.values(), "--rois", "rois.json", "--materials", "water,I", "-o", "all.csv")
    assert Path("all-concentrations.csv").read_bytes().decode("utf-8-sig") == to_csv(panel.tables["-concentrations"])
