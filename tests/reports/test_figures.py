from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

import tomosplit
from tomosplit import Channels, Recipe, Result, Roi, Volume, analysis
from tomosplit.data import Mark
from tomosplit.reports import View, tints_for, view_figure
from tomosplit.reports.composite import Projection, composite, plane
from tomosplit.reports.methods import methods_paragraph
from tomosplit.reports.report import report
from tomosplit.reports.view import Tint


def texts(figure):
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def small(data, **fields):
    channels = Channels.from_energies(20 + np.arange(len(data)))
    return Result({"attenuation": Volume(np.asarray(data, np.float32), channels, 0.5, "1/cm")}, Recipe(), **fields)


def test_maps_add_their_light_and_hide_neither_each_other_nor_the_anatomy():
    result = small(np.full((2, 1, 1, 3), 0.2))
    rows = {"a": [1, 0, 1], "b": [0, 1, 1]}
    maps = {
        name: result["attenuation"].mapped(np.reshape(row, (1, 1, 1, 3)), (name,), "") for name, row in rows.items()
    }
    result = replace(result, maps=maps)
    view = View(grey=(0, 1), tints={"a": Tint("#ff0000", (0, 2)), "b": Tint("#0000ff", (0, 2))}).settled(result)
    image = composite(result, result["attenuation"], view, plane(0, 0))
    np.testing.assert_allclose(image[0] - 0.11, [[0.5, 0, 0], [0, 0, 0.5], [0.5, 0, 0.5]], atol=1e-6)


def test_a_projection_along_z_is_the_axial_maximum():
    volume = small(np.random.default_rng(0).random((1, 3, 4, 5)))["attenuation"]
    np.testing.assert_allclose(
        Projection((3, 4, 5), (-1, 0, 0), (0, -1, 0))(volume, 0), volume[0].max(axis=0), atol=1e-6
    )


def test_the_figure_has_its_width_bars_and_a_true_scale(result, command, tmp_path):
    maps = analysis.element_maps(result, ["I"])
    shown = replace(result, maps=maps, view=View(tints=tints_for(maps)).model_dump())
    figure = view_figure(shown, width_mm=89)
    labels = {text.get_text() for text in texts(figure)}
    assert {"I (mg/ml)", "Attenuation (1/cm)", "2 mm", result.rois[0].name} <= labels
    image = next(axes for axes in figure.axes if axes.images)
    assert np.ptp(image.lines[0].get_xdata()) * 32 * result["attenuation"].voxel_mm == pytest.approx(2)
    tomosplit.save(tmp_path / "r.h5", shown)
    command("figure", tmp_path / "r.h5", "-o", tmp_path / "f.png", "--width", "single", "--plane", "three")
    with Image.open(tmp_path / "f.png") as picture:
        assert picture.width / picture.info["dpi"][0] * 25.4 == pytest.approx(89, abs=0.1)
    written = command("export", tmp_path / "r.h5", "-o", tmp_path / "fiji.tif").output
    assert "fiji-I.tif" in written


def test_fifty_rois_each_get_a_plot_whose_title_overlaps_no_other():
    rois = tuple(Roi.circle(f"a long name {k}", 4 + 8 * (k // 8), 4 + 8 * (k % 8), 2) for k in range(50))
    figure = view_figure(small(np.random.default_rng(0).random((20, 1, 64, 64)), rois=rois))
    figure.draw_without_rendering()
    titles = [text for text in texts(figure) if ": a" in text.get_text()]
    boxes = [text.get_window_extent() for text in titles]
    assert len(titles) == 50
    assert min(text.get_fontsize() for text in texts(figure)) >= 6
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_figures_and_reports_say_what_is_marked():
    data = np.ones((4, 1, 8, 8))
    data[2] = 100
    mark = Mark("saturated counts", "attenuation", (2,), np.array([[[True, False]]]))
    result = small(data, marks=(mark,), rois=(Roi.circle("left", 4, 1.5, 1.5),))
    words = " ".join(text.get_text() for text in texts(view_figure(result))).replace("\n", " ")
    assert "Hatched: unreliable (saturated counts)" in words
    assert "Crosses: unreliable (saturated counts)" in words
    assert "denoised" not in words
    page = report(result, tomosplit.measure(result, result.rois)).decode()
    assert "Unreliable attenuation in 50% of the voxels: 22 keV (saturated counts)." in page
    assert "<td>1</td><td>0</td><td>Unreliable: 22 keV" in page


def test_the_methods_paragraph_tells_the_steps_in_order():
    steps = ("Rings were removed.", "The axis was found.")
    text = methods_paragraph(small(np.ones((3, 2, 4, 5)), steps=steps))
    assert "Rings were removed. The axis was found. The volume has 5 × 4 × 2 voxels of 0.5 mm" in text  # noqa: RUF001
    old = methods_paragraph(tomosplit.load_result(Path(__file__).parents[1] / "io" / "stored" / "result-1.h5"))
    assert "tomosplit 0.1.0" in old
    assert "filtered backprojection" in old
    assert "Noise2Inverse" in old
