"""The verdict on a spectrum's shape, and numbers that rest on marked channels."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import tomosplit
from tomosplit import Channels, Recipe, Result, Roi, Volume
from tomosplit.analysis import Decomposition, Measurement, find_edges, subtraction_map
from tomosplit.analysis.measuring import Spectrum
from tomosplit.analysis.trust import roi_verdict
from tomosplit.data import Mark


def bins(count):
    return Channels.from_edges(np.linspace(20, 46, count + 1))


def iodine(channels, mg_per_ml):
    return Decomposition.tabulated(["water", "I"], channels).coefficients @ [1, mg_per_ml / 1e3]


def verdict(denoised, plain, error):
    count = len(plain)
    spectra = Spectrum(denoised, 0 * error), Spectrum(plain, 0 * error)
    found = Measurement(Roi.circle("", 0, 0, 1), "attenuation", bins(count), 9, *spectra, ("",) * count, error=error)
    return roi_verdict(replace(found, plain_edges=find_edges(found.channels, plain, error)))


@pytest.mark.parametrize("count", [2, 4, 8, 19, 64, 200])
def test_an_erased_edge_differs_at_any_number_of_channels_and_noise_does_not(count):
    rng, true = np.random.default_rng(0), iodine(bins(count), 10)
    error = np.full(count, 0.005 * np.sqrt(count))
    # A smooth curve through the same points has the same mean.
    inverse = 1 / bins(count).positions
    erased = np.polyval(np.polyfit(inverse, true, min(count - 2, 2)), inverse)
    for _ in range(5):
        assert "in shape" in verdict(erased, true + rng.normal(0, error), error)
    assert sum("differs" in verdict(true, true + rng.normal(0, error), error) for _ in range(60)) <= 2


def test_a_lost_peak_and_a_tilt_differ():
    true, error = iodine(bins(100), 0), np.full(100, 0.01)
    peak = 0.05 * np.isin(np.arange(100), (40, 41))
    assert "in shape, most near 30." in verdict(true, true + peak, error)
    assert "in shape" in verdict(true, true + np.linspace(-0.012, 0.012, 100), error)


@pytest.mark.parametrize(("count", "faulty"), [(8, [1]), (8, [6]), (24, [4]), (64, [5, 6, 7]), (64, [0, 20, 63])])
@pytest.mark.parametrize("gain", [0, 0.02, 0.6, 1.5])
def test_outlying_channels_neither_make_an_edge_nor_hide_one(count, faulty, gain):
    channels, error = bins(count), np.full(count, 0.002)
    for mg_per_ml, expected in ((0, []), (25, ["I"])):
        spectrum = iodine(channels, mg_per_ml) + np.random.default_rng(0).normal(0, error)
        spectrum[faulty] *= gain
        for known in (error, None):
            assert [edge.lines[0].element for edge in find_edges(channels, spectrum, known)] == expected


@pytest.fixture
def marked():
    """Iodine everywhere. On the left, a third of the channels read half of what they should."""
    channels = bins(30)
    data = np.tile(iodine(channels, 20)[:, None, None, None], (1, 2, 8, 8))
    data += np.random.default_rng(0).normal(0, 1e-3, data.shape)
    data[:10, :, :, :4] /= 2
    mark = Mark("saturated counts", "attenuation", tuple(range(10)), np.array([[[True, False]]]))
    rois = (Roi.circle("left", 4, 1.5, 1.5, background=True), Roi.circle("right", 4, 6, 1.5))
    return Result({"attenuation": Volume(data, channels, 0.1, "1/cm")}, Recipe(), rois=rois, marks=(mark,))


def test_marked_channels_are_named_and_stay_out_of_edges_and_maps(marked):
    left, right = tomosplit.measure(marked, marked.rois)
    assert left.warning == "Unreliable: 20.43 keV to 28.23 keV (saturated counts)."
    assert (left.reliable.sum(), right.reliable.sum()) == (20, 30)
    assert "CNR's background: saturated counts" in right.warning
    assert [edge.lines[0].element for edge in left.edges] == ["I"]
    volume = marked["attenuation"]
    np.testing.assert_allclose(Decomposition.tabulated(["water", "I"], volume.channels).maps(volume)[1], 20, rtol=0.02)
    assert np.isnan(subtraction_map(volume, (20, 25), (34, 36))[0, 0, 0]).tolist() == [True] * 4 + [False] * 4


def test_nothing_is_fitted_where_everything_is_marked(marked):
    from tomosplit.reports.exporting import tables

    mark = Mark("a missing wedge", "attenuation", tuple(range(30)), np.ones((1, 1, 1), bool))
    result = replace(marked, marks=(mark,))
    model = Decomposition.tabulated(["water", "I"], bins(30))
    found = tables(result, tomosplit.measure(result, result.rois), model)
    assert found["-edges"][0]["element"] == "unreliable"
    assert np.isnan(found["-concentrations"][0]["I (mg/ml)"])


def test_the_command_says_which_numbers_are_marked(marked, command, tmp_path, monkeypatch):
    monkeypatch.setattr("tomosplit.io.is_result", lambda path: True)
    monkeypatch.setattr("tomosplit.io.load_result", lambda path: marked)
    done = command("measure", "result.h5", "--materials", "water,I", "-o", tmp_path / "m.csv")
    assert "left, attenuation: Unreliable: 20.43 keV to 28.23 keV (saturated counts)" in done.output
    spectra, edges, amounts = (
        list(csv.DictReader((tmp_path / f"m{word}.csv").read_text("utf-8-sig").splitlines()))
        for word in ("", "-edges", "-concentrations")
    )
    assert [row["unreliable"] for row in spectra[9:11]] == ["saturated counts", ""]
    assert ["saturated" in row["left_out"] for row in edges + amounts] == [True, False] * 2
    assert float(amounts[0]["I (mg/ml)"]) == pytest.approx(20, rel=0.01)
