"""The element search, objects and masses, on scans whose contents are known."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import tomosplit
from tomosplit import Channels, InputError, Recipe, Result, Roi, Volume, analysis
from tomosplit.analysis.composition import peaks
from tomosplit.analysis.composition.identify import elements_in
from tomosplit.analysis.composition.unmixing import Unmixing
from tomosplit.data import Mark
from tomosplit.simulation import rods, specimen
from tomosplit.simulation.spectral import WITH_ALUMINIUM

CHANNELS = Channels.from_edges(np.linspace(20, 46, 41))
VOXEL_MM = 0.2
# Element, (z, y, x) centre and mg/ml. Each is a cube of 3 voxels.
GRAINS = [("Sn", (3, 8, 30), 60), ("Cs", (4, 20, 8), 80), ("Cs", (8, 30, 30), 50), ("La", (8, 20, 20), 60)]


def rock(grains=GRAINS, channels=CHANNELS, noise=0.3):
    """Grains in calcite of uneven density. The denoiser has lost the first."""
    rng, shape = np.random.default_rng(0), (12, 40, 40)
    names = ["CaCO3", *dict.fromkeys(element for element, _, _ in grains)]
    amounts = np.zeros((len(names), *shape))
    amounts[0] = 1 + 0.3 * np.sin(np.indices(shape).sum(axis=0) / 3)
    for element, centre, mg_per_ml in grains:
        amounts[(names.index(element), *(slice(at - 1, at + 2) for at in centre))] = mg_per_ml / 1e3
    spectra = np.hstack([analysis.Decomposition.tabulated([name], channels).coefficients for name in names])
    true = np.tensordot(spectra, amounts, 1)
    kept = np.tensordot(np.delete(spectra, 1, axis=1), np.delete(amounts, 1, axis=0), 1) if grains else true
    plain, difference, denoised = (
        {"attenuation": Volume(data.astype(np.float32), channels, VOXEL_MM, "1/cm")}
        for data in (true + rng.normal(0, noise, true.shape), rng.normal(0, noise, true.shape), kept)
    )
    return Result(plain, Recipe(), denoised, difference)


@pytest.fixture(scope="module")
def grains():
    return rock()


@pytest.mark.parametrize("tile_values", [2**24, 2**15])
def test_every_grain_is_found_once_and_weighed_even_if_the_denoiser_lost_it(grains, tile_values, monkeypatch):
    monkeypatch.setattr(peaks, "TILE_VALUES", tile_values)
    found = analysis.find_elements(grains)
    assert [finding.element for finding in found] == [element for element, _, _ in GRAINS]
    for finding, (element, centre, mg_per_ml) in zip(found, GRAINS):
        held, own = finding.content, finding.content.elements.index(element)
        np.testing.assert_allclose(finding.position, centre, atol=0.4)
        assert held.volume_mm3 == pytest.approx(27 * VOXEL_MM**3, rel=0.3)
        assert abs(held.mass_ug[own] - 27 * VOXEL_MM**3 * mg_per_ml) < 4 * held.mass_error_ug[own] < 6
        (again,) = analysis.weigh(grains, [finding.roi(grains)], held.elements)
        np.testing.assert_array_equal(again.mass_ug, held.mass_ug)


def test_a_stack_without_splits_and_with_faulty_channels(grains):
    data = grains.plain["attenuation"][:].copy()
    data[4], data[33] = 0, 1.5 * data[33]
    stack = Result({"attenuation": replace(grains["attenuation"], data=data)}, Recipe())
    assert [finding.element for finding in analysis.find_elements(stack)] == ["Sn", "Cs", "Cs", "La"]


def test_marked_channels_make_no_element_and_change_no_mass(grains):
    data = grains.plain["attenuation"][:].copy()
    data[:8, :, :, :20] *= 0.5
    mark = Mark("saturated counts", "attenuation", tuple(range(8)), np.array([[[True, False]]]))
    found = analysis.find_elements(
        replace(grains, plain={"attenuation": replace(grains["attenuation"], data=data)}, marks=(mark,))
    )
    assert [finding.element for finding in found] == ["Sn", "Cs", "Cs", "La"]
    assert ["saturated" in finding.content.left_out for finding in found[:3]] == [False, True, False]
    assert found[1].content.mass_ug[1] == pytest.approx(27 * VOXEL_MM**3 * 80, rel=0.15)


def test_few_bins_name_the_common_agent_and_its_look_alikes():
    (found,) = analysis.find_elements(
        rock([("I", (5, 20, 20), 60)], Channels.from_edges([20, 27, 33, 41, 50, 70]), 0.1)
    )
    assert found.element == "I"
    assert "Xe" in found.look_alikes


def test_dense_bone_whose_lowest_bins_a_tail_has_flattened_holds_no_iodine():
    channels = Channels.from_edges([21, 26, 33, 37, 42, 47, 50, 57, 70])
    plateau = np.array([2.25, 2.35, 2.2, 1.65, 1.44, 1.13, 1.02, 0.86])
    model = Unmixing.of(rock([], channels), ())
    assert elements_in(model, ["I", "Ba"], plateau, np.full(8, 0.01), as_proof=True) == []
    stained = analysis.Decomposition.tabulated(["water", "I"], channels).coefficients @ (1, 0.004)
    assert elements_in(model, ["I", "Ba"], stained, np.full(8, 0.001), as_proof=True) == ["I"]


def test_l_edges_name_their_heavy_element():
    found = analysis.find_elements(rock([("Pb", (5, 20, 20), 60)], Channels.from_edges(np.linspace(11, 20, 61))))
    assert [finding.element for finding in found] == ["Pb"]


def test_real_reconstructions():
    stained = specimen(("Cs",), channels=32, size=40, rows=8, views=80).scan(3)
    assert {found.element for found in analysis.find_elements(tomosplit.reconstruct(stained))} == {"I", "Cs"}
    starved = rods(WITH_ALUMINIUM, channels=60, columns=96, views=90).scan(0.3)
    assert analysis.find_elements(tomosplit.reconstruct(starved)) == []


def test_growing_and_thresholding_give_the_grains(grains):
    grown = analysis.grow(grains["attenuation"], (4, 20, 8), tolerance=0.2)
    assert (len(grown.points), grown.points.mean(axis=0).tolist()) == (27, [4, 20, 8])
    assert len(analysis.grow(grains["attenuation"], (0, 0, 0), tolerance=5).points) == 12 * 40 * 40
    objects = analysis.threshold_objects(analysis.element_maps(grains, ["cesium", "LA"])["Cs"], 30)
    masses = [held.mass_ug[0] for held in analysis.weigh(grains, objects, ["Cs", "La"])]
    np.testing.assert_allclose(masses, 27 * VOXEL_MM**3 * np.array([80, 50]), rtol=0.2)


def test_no_mass_without_a_calibration_and_no_element_without_its_edge(grains):
    stack = Result({"attenuation": replace(grains["attenuation"], voxel_mm=None)}, Recipe())
    (held,) = analysis.weigh(stack, [Roi.circle("", 20, 8, 1, 4)], ["Cs"])
    assert held.mg_per_ml == pytest.approx(80, rel=0.02)
    assert np.isnan([held.volume_mm3, *held.mass_ug]).all()
    with pytest.raises(InputError, match="cannot measure Gd"):
        analysis.element_maps(grains, ["Gd"])
    with pytest.raises(InputError, match="no element"):
        analysis.element_maps(grains, ["water"])


def test_the_commands(grains, command, tmp_path, monkeypatch):
    def rows(name):
        return list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))

    monkeypatch.chdir(tmp_path)
    tomosplit.save("rock.h5", grains)
    command("elements", "rock.h5", "-o", "e.csv", "--save-rois", "e.zip")
    assert [(row["element"], *(round(float(row[axis])) for axis in "zyx")) for row in rows("e.csv")] == [
        (element, *centre) for element, centre, _ in GRAINS
    ]
    command("objects", "rock.h5", "--rois", "e.zip", "-o", "m.csv")
    assert rows("m.csv")[0]["Sn_mass_ug"] == rows("e.csv")[0]["mass_ug"]
    command("objects", "rock.h5", "--elements", "Cs,La", "--above", "Cs", 30, "--grow", 20, 20, 8, "-o", "o.csv")
    assert [(row["roi"], row["voxels"]) for row in rows("o.csv")[1:]] == [("Cs 1", "27"), ("Cs 2", "27")]
    command("maps", "rock.h5", "--elements", "Cs,La", "-o", "maps.tif")
    assert tomosplit.load_result("maps-La.tif")["map"][0, 8, 20, 20] == pytest.approx(60, rel=0.02)
    tomosplit.save("plain.h5", rock([]))
    assert "No edge" in command("elements", "plain.h5", "-o", "none.csv").output
    assert (tmp_path / "none.csv").read_text("utf-8-sig").startswith("element,name,x,y,z,")
    assert "would change the input" in command("elements", "rock.h5", "-o", "rock.h5", "--overwrite", code=2).output
