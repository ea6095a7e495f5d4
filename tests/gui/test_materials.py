import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

import tomosplit
from tomosplit.gui.viewer.layers import result_layers


def test_from_concentrations_to_vials_and_derived_volumes_that_are_saved(user, vial_result, tmp_path):
    inspect, qtbot = user.dock.inspect, user.qtbot
    panel = inspect.materials
    user.dock.session.result_opened.emit(result_layers(vial_result))
    user.result_after()
    user.tab("Materials", inspect.panels)
    user.wait(lambda: len(panel.table.source.rows) == 5)
    assert set(panel.materials.text().split(", ")) == {"water", "hydroxyapatite", "I", "Gd"}
    user.click(panel.show_fit)
    assert panel.plot.isVisible()
    data, fit = (curve.getData()[1] for curve in panel.plot.curves[:2])
    np.testing.assert_allclose(fit, data, rtol=0.03)

    panel.table.sortByColumn(list(panel.table.source.columns).index("I (mg/ml)"), Qt.SortOrder.DescendingOrder)
    qtbot.keyClick(panel.table, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    titles, first, *_ = (line.split("\t") for line in QApplication.clipboard().text().splitlines())
    assert first[0] == "high"
    assert float(first[titles.index("I (mg/ml)")]) == pytest.approx(20, abs=3 * float(first[titles.index("± I")]))

    user.type(panel.materials, "water, I")
    user.wait(lambda: "bone: water and I cannot explain" in panel.about.text())
    user.type(panel.materials, "water, hydroxyapatite, I, Gd")

    panel.calibrate.menu().actions()[0].trigger()
    for index, text in {0: "I 5", 1: "20 mg/ml iodine", 4: "water"}.items():
        panel.vials.contents.item(index, 1).setText(text)
    user.click(panel.vials.calibrate)
    user.wait(lambda: "3 vials" in panel.about.toolTip())
    assert "I: within" in panel.vials.summary.text()
    panel.vials.close()

    user.type(panel.kev, "60")
    user.click(panel.derive)
    user.wait(lambda: "CT number at 60 keV (HU)" in user.viewer.layers)
    tomosplit.save(tmp_path / "kept.h5", inspect.result())
    kept = tomosplit.load_result(tmp_path / "kept.h5")
    assert kept.fitted["vials"]["vials"] == ["low", "high", "blank"]
    assert kept.view["materials"] == "water, hydroxyapatite, I, Gd"
    assert kept.maps["CT number at 60 keV"][0, :, 28:36, 28:36].mean() == pytest.approx(0, abs=20)
