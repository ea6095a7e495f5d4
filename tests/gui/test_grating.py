"""A grating scan's previews, and the Density panel."""

from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import QPointF

from tomosplit import Roi
from tomosplit.gui.viewer.layers import map_of
from tomosplit.simulation import meat, meat_in_a_lab


def test_previews_calibration_lasso_and_effective_z(user):
    phantom = meat_in_a_lab(96, 6, 150)
    dock, preview, inspect = user.dock, user.dock.data.preview, user.dock.inspect
    dock.session.open_scan(lambda: phantom.scan(30))
    user.wait(lambda: dock.session.prepared)

    def previewed(kind):
        preview.kind.setCurrentText(kind)
        user.wait(lambda: not preview.lane.busy)
        return [image.image for _, _, image in preview.pictures.panels[: preview.pictures.shown]]

    previewed("Fitted steps")
    misses = phantom.frames()[0][:, 1:].T - phantom.stepping.positions
    misses -= misses.mean(axis=1, keepdims=True)
    assert np.corrcoef(preview.plot.curves[0].yData, misses.ravel())[0, 1] > 0.95
    fitted, stated = previewed("Fringe residual")
    assert np.median(fitted) < 0.3 * np.median(stated)
    assert 0.01 < np.mean(previewed("Lost rays")[0] > 0) < 0.15

    dock.session.open_scan(lambda: replace(meat(96, 6, 150).scan(30), interferometer=None))
    user.idle()
    dock.session.set_settings({"method": "gaussian", "blur": 0.5, "bath": "water", "energy_kev": 27.0})
    user.run()
    panel = inspect.density
    user.tab("Density", inspect.panels)
    inspect.regions.add([Roi.circle("rod", 59.5, 80.8, 4.5)])
    user.wait(lambda: "Calibrate delta" in panel.values.text())
    user.click(panel.calibrate)
    user.wait(lambda: "Type what the first ROI is made of" in inspect.message.text())
    user.type(panel.known, "PMMA")
    user.click(panel.calibrate)
    user.wait(lambda: dock.session.recipe().density_scale or inspect.message.text())
    assert not inspect.message.text()
    result = user.run()
    user.wait(lambda: "effective Z" in panel.values.text() and panel.backdrop, 10)
    assert float(panel.values.text().split()[-1]) == pytest.approx(6.5, abs=0.1)
    user.qtbot.wait(200)

    # A loop around PMMA's cross, with the real mouse.
    (x, y), plot = panel.backdrop.materials["PMMA"], panel.plot
    places = []
    for dx, dy in ((-0.1, -0.15), (0.1, -0.15), (0.1, 0.15), (-0.1, 0.15)):
        at = plot.mapToGlobal(plot.mapFromScene(plot.plotItem.vb.mapViewToScene(QPointF(x + dx, y * 1e7 + dy))))
        places.append(f"mousemove {at.x()} {at.y()}")
    user.mouse(places[0], "mousedown 1", *places[1:], "mouseup 1")
    user.wait(lambda: len(inspect.regions.rois) == 2, 5)
    chosen = tuple(inspect.regions.rois[1].points.T)
    rod = phantom.truth()["delta"][0] > 0.8 * phantom.constants[1, 1]
    assert rod[chosen].mean() > 0.9
    assert len(chosen[0]) > 0.7 * rod.sum()
    user.wait(lambda: "lasso" in panel.values.text())

    user.click(panel.z_map)
    user.wait(lambda: any(map(map_of, user.viewer.layers)))
    assert user.viewer.layers["effective Z"].data[3, 6, 48] == pytest.approx(7.45, abs=0.15)
    assert result["delta"].unit == "1"
