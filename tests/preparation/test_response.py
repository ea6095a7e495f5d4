from dataclasses import replace

import numpy as np
import pytest
from helpers import public
from scipy import ndimage

import tomosplit
from tomosplit import InputError, Recipe, pipeline
from tomosplit.data import Equipment, Exposure
from tomosplit.physics.calibration import Calibration
from tomosplit.physics.counters import Counter
from tomosplit.physics.materials import Material
from tomosplit.physics.tube import parse_filters
from tomosplit.simulation import CDTE
from tomosplit.simulation.vials import COUNTER, ROIS, TRUTH, vials


def spectrum_error(result, phantom):
    """The worst ROI's mean relative error."""
    truth, plain = phantom.truth(), result.plain["attenuation"]
    means = [[volume.statistics(*roi.mask_in(volume))[0] for volume in (plain, truth)] for roi in ROIS]
    return max(np.abs(found / true - 1).mean() for found, true in means)


def test_spectra_are_true_and_the_uncorrected_ones_one_switch_away(vial_result):
    assert spectrum_error(vial_result, vials()) < 0.015
    assert spectrum_error(tomosplit.reconstruct(vials().scan(), response=False), vials()) > 0.1
    fitted = Calibration.of(vial_result.fitted)
    assert set(fitted.elements) == {"I", "Gd"}
    assert fitted.values["resolution_kev"] == pytest.approx(4.0, abs=3 * fitted.errors["resolution_kev"])
    assert vial_result.fitted["threshold_spread_kev"] == pytest.approx(0.3, rel=0.3)


@pytest.mark.parametrize(
    ("response", "stated"),
    [
        ({}, Equipment()),
        ({"tail_log_power": 1.1}, Equipment((Exposure(80, "Al:2.6"),), "CdTe", 1.0)),
        ({"pile_up": 0.05, "offset_kev": 1.0}, COUNTER.equipment),
    ],
    ids=["no facts", "wrong filter", "pile-up and thresholds"],
)
def test_errors_cover_the_truth_on_other_detectors(response, stated):
    phantom = vials(replace(COUNTER, response=COUNTER.response | response))
    result = tomosplit.reconstruct(replace(phantom.scan(seed=1), equipment=stated))
    assert spectrum_error(result, phantom) < 0.025
    found = tomosplit.concentrations(result, ROIS, ["water", "hydroxyapatite", "I", "Gd"])
    assert all((np.abs(own.mg_per_ml - true) < 3.5 * own.error).all() for own, true in zip(found, TRUTH))


def test_an_ideal_detector_is_left_alone(scan):
    found = pipeline.prepare(scan)
    assert found.fitted["ideal_detector"]
    assert found.sinograms["attenuation"].counts.rescaling is None


def test_an_element_that_the_fit_does_not_allow_for_survives():
    contents = {"I": {"I": 20}, "bone": {"hydroxyapatite": 300}, "Ce": {"Ce": 4}}
    phantom = vials(CDTE, np.arange(20.0, 48), contents, ("water", "hydroxyapatite", "I", "Ce"))
    result = tomosplit.reconstruct(phantom.scan(), edge_elements="I")
    assert Calibration.of(result.fitted).elements == ("I",)
    (found,) = tomosplit.concentrations(result, ROIS[2:3], ["water", "hydroxyapatite", "I", "Ce"])
    assert found.mg_per_ml[3] == pytest.approx(4, rel=0.1)
    assert [edge.lines[0].element for edge in tomosplit.measure(result, ROIS[2:3])[0].edges] == ["Ce"]


def test_the_noise_model_follows_the_correction(tmp_path, vial_result):
    tomosplit.save_calibration(tmp_path / "kept.json", vial_result)
    recipe = Recipe(calibration=str(tmp_path / "kept.json"), rings=False)
    first, second = (pipeline.prepare(vials().scan(0.1, seed), recipe).sinograms["attenuation"] for seed in (1, 2))
    true_noise = (np.asarray(first.values) - np.asarray(second.values)) / np.sqrt(2)
    photons = np.asarray(first.counts.precision) * first.counts.open_beam[:, None]
    independent = np.random.default_rng(0).normal(size=photons.shape) / np.sqrt(photons)
    true, modelled, naive = (
        noise[..., 12:52].std(axis=(1, 2, 3)) for noise in (true_noise, first.counts.coupled(independent), independent)
    )
    np.testing.assert_allclose(modelled, true, rtol=0.25)
    assert true[0] > 2 * naive[0]


def test_a_saved_calibration_serves_later_scans_and_refuses_others(tmp_path, vial_result):
    path = tmp_path / "kept.json"
    tomosplit.save_calibration(path, vial_result)
    later = vials(contents={"Gd": {"Gd": 8}, "bone": {"hydroxyapatite": 600}})
    result = tomosplit.reconstruct(later.scan(seed=3), calibration=str(path))
    assert result.fitted["detector"]["values"] == vial_result.fitted["detector"]["values"]
    assert spectrum_error(result, later) < 0.02
    with pytest.raises(InputError, match="for 80 kV, not 120"):
        pipeline.prepare(replace(later.scan(), equipment=Equipment((Exposure(120),))), Recipe(calibration=str(path)))
    whole = path.read_text()
    for text, words in {whole[:200]: "damaged", whole.replace('"version": 1', '"version": 2'): "Upgrade"}.items():
        path.write_text(text)
        with pytest.raises(InputError, match=words):
            pipeline.prepare(later.scan(), Recipe(calibration=str(path)))


def test_a_measured_response_takes_the_place_of_the_model(tmp_path):
    phantom = vials(replace(COUNTER, threshold_spread_kev=0))
    counter = Counter(phantom.channels.bounds_kev(), COUNTER.equipment)
    values = {parameter.name: parameter.usual for parameter in counter.parameters} | COUNTER.response
    spectra, photons = counter.spectra(values), counter.tube.photons(values)
    counts = (spectra.weights * spectra.open_beam[:, None]).T[photons > 0] / photons[photons > 0, None]
    titles = ",".join(["energy (keV)", *(f"{low:g}-{high:g}" for low, high in counter.bounds_kev)])
    table = np.column_stack([counter.cells_kev.mean(axis=1)[photons > 0], counts])
    np.savetxt(tmp_path / "response.csv", table, delimiter=",", header=titles, comments="")
    result = tomosplit.reconstruct(phantom.scan(), calibration=str(tmp_path / "response.csv"))
    assert result.fitted["detector"]["kind"] == "measured"
    assert spectrum_error(result, phantom) < 0.015


def test_filters_as_people_type_them():
    assert parse_filters("al 2,5 mm + Cu:0.1") == [(Material.parse("Al"), 2.5), (Material.parse("Cu"), 0.1)]
    with pytest.raises(InputError, match="Al:2"):
        parse_filters("thick")


def test_the_quail_shows_no_cupping_and_no_false_rim_of_bone():
    result = tomosplit.reconstruct(tomosplit.load(sorted(public("quail").glob("*.mat"))), pixel_binning=4)
    assert "keV" in result["attenuation"].channels.labels[0]
    image = result["attenuation"][0, 0]
    smooth = ndimage.gaussian_filter(image, 1)
    depth, soft = ndimage.distance_transform_edt(ndimage.binary_fill_holes(smooth > 0.2)), abs(smooth - 0.42) < 0.1
    rim, middle = soft & (depth > 5) & (depth < 10), soft & (depth > 20)
    assert np.median(image[rim]) == pytest.approx(np.median(image[middle]), rel=0.03)
    bone = tomosplit.analysis.with_volumes(result).maps["hydroxyapatite"][0, 0]
    assert np.median(bone[rim]) < 10
