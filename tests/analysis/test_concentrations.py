import csv
from dataclasses import replace

import numpy as np
import pytest
from helpers import public
from hypothesis import given
from hypothesis import strategies as st

import tomosplit
from tomosplit import Channels, InputError, Recipe, Result, Roi, Volume, analysis
from tomosplit.analysis.concentrations.vials import parse_contents
from tomosplit.physics.materials import Material, mass_attenuation
from tomosplit.simulation.vials import NAMES, ROIS, TRUTH, vials

VIALS = {"low": "I 5", "high": "iodine 20", "Gd": "15 mg/ml Gd", "blank": "water"}


@pytest.fixture(scope="module")
def stack():
    """The vials as another program would have reconstructed them."""
    volume = tomosplit.reconstruct(vials().scan(), response=False)["attenuation"]
    return Result({"attenuation": replace(volume, channels=vials().channels)}, Recipe(), rois=ROIS)


def uniform(channels, **g_per_ml):
    spectrum = mass_attenuation(list(g_per_ml), channels.bounds_kev()) @ list(g_per_ml.values())
    data = spectrum[:, None, None, None] + np.random.default_rng(0).normal(0, 1e-3, (len(channels), 1, 24, 24))
    return Result({"attenuation": Volume(data, channels, 0.1, "1/cm")}, Recipe(), fitted={"ideal_detector": True})


def test_materials_are_chosen_from_the_data_and_read_true_within_their_errors(vial_result):
    assert set(analysis.default_materials(vial_result)) == set(NAMES)
    for found, true in zip(tomosplit.concentrations(vial_result, ROIS, NAMES), TRUTH):
        assert (np.abs(found.mg_per_ml - true) < 3 * found.error).all()
        assert (found.error < 0.08 * true + (30, 8, 0.5, 0.6)).all()
        assert (found.mg_per_ml[true == 0] < found.detection_limit[true == 0]).all()
        np.testing.assert_allclose(found.plain, found.mg_per_ml, rtol=0.05, atol=5)


def test_numbers_are_withheld_where_a_material_is_missing(vial_result):
    found = tomosplit.concentrations(vial_result, ROIS, ["water", "I"])
    assert [own.roi.name for own in found if own.is_withheld] == ["Gd", "bone"]
    assert "add a material" in str(found[3])


def test_two_channels_cannot_show_a_misfit_but_do_show_an_impossible_density():
    bone = uniform(Channels.from_edges([50, 60, 70]), hydroxyapatite=3.1)
    (found,) = tomosplit.concentrations(bone, [Roi.circle("bone", 12, 12, 8)], ["water", "Au"])
    assert found.is_withheld


def test_iodine_in_fat_is_not_lowered_by_holding_mineral_at_zero():
    fat = uniform(Channels.from_edges(np.arange(20, 62, 3)), fat=0.95, I=0.003)
    (found,) = tomosplit.concentrations(fat, [Roi.circle("fat", 12, 12, 8)], NAMES[:3])
    assert found.mg_per_ml[2] == pytest.approx(3, abs=0.1)
    assert found.mg_per_ml[1] < 0
    assert "fat" in found.remark


def test_an_unknown_detector_widens_the_errors():
    ideal = uniform(Channels.from_edges([25, 33, 40, 60]), water=1, I=0.02)
    known, unknown = (
        tomosplit.concentrations(own, [Roi.circle("vial", 12, 12, 8)], ["water", "I"])[0]
        for own in (ideal, replace(ideal, fitted={}))
    )
    np.testing.assert_allclose(unknown.mg_per_ml, known.mg_per_ml)
    assert known.error[1] < 0.1 < 3 < unknown.error[1]


def test_a_stack_gets_its_detector_fitted(stack):
    fitted = analysis.with_detector(stack)
    assert set(analysis.default_materials(fitted)) == set(NAMES)
    found = tomosplit.concentrations(fitted, ROIS, NAMES)
    assert found[1].mg_per_ml[2] == pytest.approx(20, rel=0.12)
    assert all((np.abs(own.mg_per_ml - true) < 3 * own.error).all() for own, true in zip(found, TRUTH))


def test_the_real_slice_agrees_with_its_authors_coefficients():
    files = sorted(public("kedge-slice").glob("bin*.tif"))
    result = tomosplit.io.import_stack(files, 22.08, bin_edges="21,26,33,37,42,47,50,57,70")
    rois = [Roi.circle(*vial, 35) for vial in (("I", 315, 133), ("Ba", 452, 172), ("Gd", 520, 295))]
    found = tomosplit.concentrations(result, rois)
    own = [each.mg_per_ml[each.names.index(each.roi.name)] for each in found]
    np.testing.assert_allclose(own, [33.5, 30.4, 40.4], rtol=0.12)


def test_vials_calibrate_even_uncalibrated_channels_and_serve_a_later_stack(stack, tmp_path):
    nameless = replace(stack, plain={"attenuation": replace(stack["attenuation"], channels=Channels.uncalibrated(6))})
    calibrated = analysis.with_vials(nameless, VIALS)
    summary = analysis.VialCalibration.of(calibrated.fitted)
    assert summary.materials == ("water", "I", "Gd")
    assert summary.nonlinearity[1] < 0.03
    assert summary.cross_talk.max() < 0.5
    tomosplit.save_calibration(tmp_path / "vials.json", calibrated)
    (high,) = tomosplit.concentrations(tomosplit.with_calibration(nameless, tmp_path / "vials.json"), ROIS[1:2])
    assert high.mg_per_ml[1] == pytest.approx(20, abs=2 * high.error[1])


def test_vials_do_not_serve_a_scan_that_was_corrected_otherwise(stack, vial_result, tmp_path):
    tomosplit.save_calibration(tmp_path / "vials.json", analysis.with_vials(stack, VIALS))
    with pytest.raises(InputError, match="corrected differently"):
        tomosplit.with_calibration(vial_result, tmp_path / "vials.json")
    again = tomosplit.reconstruct(vials().scan(seed=2), calibration=str(tmp_path / "vials.json"))
    assert tomosplit.concentrations(again, ROIS[:1])[0].mg_per_ml[1] == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ({"low": "I 5"}, "Add an ROI of water"),
        ({"low": "I 20", "high": "I 5", "blank": "water"}, "contradict"),
        ({"lo": "I 5"}, "No ROI is called"),
        ({"low": "I five, Gd 3", "blank": "water"}, "not understood"),
    ],
)
def test_bad_vials_are_refused(vial_result, contents, words):
    with pytest.raises(InputError, match=words):
        analysis.with_vials(vial_result, contents)


@given(
    st.dictionaries(st.sampled_from(["I", "Gd", "soft tissue", "CaCO3"]), st.integers(1, 9999), min_size=1),
    st.sampled_from(["{0} {1}", "{0}: {1} mg/ml", "{1} mg/mL {0}", "{0}={1}"]),
    st.sampled_from([", ", "; ", " + "]),
    st.sampled_from(".,"),
)
def test_contents_as_people_type_them(tenths, form, joint, point):
    text = joint.join(form.format(name, f"{amount / 10:g}".replace(".", point)) for name, amount in tenths.items())
    assert parse_contents(text) == {"water": 1000} | {name: amount / 10 for name, amount in tenths.items()}


def test_derived_volumes_are_true_and_saved(vial_result, command, tmp_path):
    tomosplit.save(tmp_path / "result.h5", vial_result)
    command("derive", tmp_path / "result.h5", "--materials", ",".join(NAMES), "--kev", 70, "-o", tmp_path / "more.h5")
    maps = tomosplit.load_result(tmp_path / "more.h5").maps

    def mean(name, roi):
        return maps[name].statistics(*roi.mask_in(maps[name]))[0][0]

    high, blank, water, iodine = ROIS[1], ROIS[4], Material("H2O").attenuation(70), Material("I", 0.02).attenuation(70)
    assert mean("I", high) == pytest.approx(20, rel=0.05)
    assert mean("70 keV", high) == pytest.approx(water + iodine, rel=0.02)
    assert mean("CT number at 70 keV", high) == pytest.approx(1000 * iodine / water, abs=25)
    assert mean("non-contrast at 70 keV", high) == pytest.approx(0, abs=25)
    assert mean("effective Z", blank) == pytest.approx(7.42, abs=0.2)
    assert mean("electron density", blank) == pytest.approx(334.3, rel=0.02)


def test_the_commands_calibrate_and_measure(vial_result, command, tmp_path):
    result, kept = tmp_path / "result.h5", tmp_path / "kept.json"
    tomosplit.save(result, vial_result)
    said = command("calibrate", result, *(f"--vial={name}={held}" for name, held in VIALS.items()), "-o", kept).output
    assert "Detector: tube" in said
    assert "I: within" in said
    command("measure", result, "--calibration", kept, "-o", tmp_path / "m.csv")
    rows = list(csv.DictReader((tmp_path / "m-concentrations.csv").read_text("utf-8-sig").splitlines()))
    assert list(rows[0])[:5] == ["roi", "water (mg/ml)", "I (mg/ml)", "Gd (mg/ml)", "left_out"]
    assert float(rows[0]["I (mg/ml)"]) == pytest.approx(5, abs=3 * float(rows[0]["I error (mg/ml)"]))
    assert not rows[3]["I (mg/ml)"]
    assert "add a material" in rows[3]["remark"]
