from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, optimize, special

import tomosplit
from tomosplit import Channels, InputError, Roi, Volume, analysis
from tomosplit.analysis.quality import per_channel
from tomosplit.analysis.trust import roi_verdict
from tomosplit.simulation import rods, specimen


def test_statistics_and_cnr(result):
    lens, air, _ = tomosplit.measure(result, result.rois)
    found = []
    for roi in result.rois[:2]:
        box, mask = roi.mask((8, 32, 32))
        found.append(np.asarray(result["attenuation"])[(slice(None), *box)][:, mask])
    np.testing.assert_allclose(lens.values.mean, found[0].mean(axis=1), rtol=1e-5)
    np.testing.assert_allclose(
        lens.values.cnr, abs(found[0].mean(1) - found[1].mean(1)) / (found[0].std(1) + found[1].std(1)), rtol=1e-3
    )
    assert air.values.cnr is None
    assert lens.edges[0].lines[0].element == lens.plain_edges[0].lines[0].element == "I"


def test_an_roi_outside_is_empty(result):
    (found,) = tomosplit.measure(result, [Roi.circle("away", -50, 4, 3)])
    assert found.voxels == 0
    assert np.isnan(found.values.mean).all()
    assert "empty" in roi_verdict(found)


def test_intervals_cover_the_truth_few_edges_are_invented_and_a_shift_is_noticed():
    phantom, rng = rods(channels=40, columns=128, views=240), np.random.default_rng(0)
    result, clean = tomosplit.denoise(phantom.scan(), steps=0), tomosplit.reconstruct(phantom.scan(1e4))["attenuation"]
    rois = [Roi.circle("", *rng.uniform(25, 103, 2), rng.uniform(1, 12)) for _ in range(150)]
    measured = tomosplit.measure(result, rois)
    misses = [
        (found.plain.mean - clean.statistics(*found.roi.mask(clean.shape[1:]))[0]) / found.error for found in measured
    ]
    assert 0.9 < np.mean(np.abs(misses) < 1.96) < 0.99
    assert np.mean([bool(found.edges or found.plain_edges) for found in measured]) < 0.01
    assert np.mean(["agrees" in roi_verdict(found) for found in measured]) > 0.9
    shifted = replace(result, denoised={"attenuation": result["attenuation"].rescaled(1.03)})
    assert "differs" in roi_verdict(tomosplit.measure(shifted, [Roi.circle("", 89, 89, 6)])[0])


def test_decomposition_is_non_negative_least_squares():
    rng, channels = np.random.default_rng(0), Channels.from_edges([20, 28, 33, 37, 45, 60])
    model = analysis.Decomposition.tabulated(["water", "I", "Ba"], channels)
    data = np.tensordot(
        model.coefficients, rng.random((3, 2, 4, 5)) * [[[[1]]], [[[0.01]]], [[[0.01]]]], 1
    ) + rng.normal(0, 0.1, (5, 2, 4, 5))
    expected = np.apply_along_axis(lambda spectrum: 1e3 * optimize.nnls(model.coefficients, spectrum)[0], 0, data)
    volume = Volume(data, channels, 1.0, "1/cm")
    np.testing.assert_allclose(model.maps(volume), expected, atol=1e-2)
    np.testing.assert_allclose(
        analysis.subtraction_map(volume, (20, 33), (33, 37))[0], data[2] - data[:2].mean(axis=0), atol=1e-5
    )
    with pytest.raises(InputError, match="1/cm"):
        model.maps(replace(volume, unit="1/pixel"))
    with pytest.raises(InputError, match="too alike"):
        analysis.Decomposition.tabulated(["water", "H2O"], channels)


@pytest.mark.parametrize("photons", [0, 0.3, 3])
def test_channels_with_hardly_any_beam_change_no_concentration_and_make_no_edge(photons, tmp_path):
    phantom = specimen(channels=32, size=40, rows=8, views=80)
    phantom = replace(phantom, open_beam=np.where(np.arange(32) < 4, photons, 4 * phantom.open_beam))
    tomosplit.save(tmp_path / "r.h5", tomosplit.reconstruct(phantom.scan()))
    result, lens = tomosplit.load_result(tmp_path / "r.h5"), Roi("lens", "labels", np.argwhere(phantom.core(1)))
    volume, (found,) = result["attenuation"], tomosplit.measure(result, [lens])
    model = analysis.Decomposition.tabulated(["water", "I"], phantom.truth().channels)
    true = model.concentrations(phantom.truth()[:][:, phantom.core(1)].mean(axis=1))
    np.testing.assert_allclose(model.fitted_to(volume).concentrations(found.values.mean), true, rtol=0.08)
    np.testing.assert_allclose(model.maps(volume)[:][:, phantom.core(1)].mean(axis=1), true, rtol=0.08)
    assert [edge.lines[0].element for edge in found.edges] == ["I"]


def test_edge_width_and_noise_power():
    image = np.tile(special.ndtr((np.arange(60) - 30.3) / 2), (20, 1))
    assert analysis.edge_width(*analysis.line_profile(image, (10, 10), (10, 50))) == pytest.approx(2 * 2.563, rel=0.02)
    noise = np.random.default_rng(0).normal(0, 3, (40, 32, 32))
    assert np.isnan(analysis.edge_width(np.arange(32.0), noise[0, 0]))
    frequencies, power = analysis.noise_power_spectrum(noise, 0.5)
    assert frequencies[-1] == 1
    np.testing.assert_allclose(power[2:], 9 * 0.25, rtol=0.2)


def test_quality_measures():
    true = np.pad(np.ones((1, 1, 20, 20)), [(0, 0), (0, 0), (22, 22), (22, 22)])
    figures = per_channel(analysis.image_quality(true + 0.01, true))
    assert (figures["PSNR"], figures["NRMSE"], figures["EPRa"]) == pytest.approx((40, 0.01, 1))
    extra = true[0, 0].copy()
    extra[5:12, 5:50] = 1
    kept, real = analysis.edge_preservation(extra, true[0, 0], 1)
    assert kept == 1
    assert real < 0.6
    assert analysis.edge_preservation(ndimage.gaussian_filter(true[0, 0], 6), true[0, 0], 1)[0] < 0.7


def test_mean_glandular_dose():
    table = np.array([[10, 1.0], [50, 9.0]])
    assert analysis.mean_glandular_dose(20, np.array([[30, 5e4]]), table) == pytest.approx(20 * 5 * 0.114)
    # Air absorbs 0.5389 and 0.0683 cm2/g at these energies, so most kerma is the softer line's.
    share = 20 * 0.5389 / (20 * 0.5389 + 40 * 0.0683)
    expected = 0.114 * (3 * share + 7 * (1 - share))
    assert analysis.mean_glandular_dose(1, np.array([[20, 1], [40, 1]]), table) == pytest.approx(expected, rel=0.02)
    with pytest.raises(InputError, match="cover"):
        analysis.mean_glandular_dose(1, np.array([[80, 1]]), table)
