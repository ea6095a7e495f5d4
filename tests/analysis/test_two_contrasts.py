from dataclasses import replace

import numpy as np
import pytest

import tomosplit
from tomosplit import InputError, Roi, analysis
from tomosplit.physics.materials import Material
from tomosplit.simulation import meat

ROD, WATER = Roi.circle("rod", 39.5, 53.7, 2.5), Roi.circle("water", 5, 32, 3)


@pytest.fixture(scope="module")
def steps():
    return meat(64, 4, 120).scan(1e4)


@pytest.fixture(scope="module")
def absolute(steps):
    return tomosplit.reconstruct(steps, bath="water")


@pytest.fixture(scope="module")
def uncalibrated(steps):
    return tomosplit.reconstruct(replace(steps, interferometer=None))


@pytest.mark.parametrize(("name", "z"), [("C", 6), ("Al", 13), ("Fe", 26), ("water", 7.45)])
def test_effective_z_of_tabulated_materials(name, z):
    material = Material.parse(name)
    found = analysis.effective_z(material.attenuation(27), material.electron_density(), 27)
    assert found == pytest.approx(z, abs=0.05)


def test_effective_z_of_a_scan(absolute, steps):
    assert analysis.roi_composition(absolute, ROD).effective_z == pytest.approx(6.5, abs=0.05)
    assert analysis.effective_z_map(absolute)[0, 2, 5, 32] == pytest.approx(7.45, abs=0.1)
    # Values that are relative to a bath give none.
    assert np.isnan(analysis.roi_composition(tomosplit.reconstruct(steps), ROD).effective_z)


def test_a_known_material_scales_delta_without_the_constants(absolute, uncalibrated, tmp_path):
    with pytest.raises(InputError, match="Calibrate delta"):
        analysis.effective_z_map(uncalibrated)
    with pytest.raises(InputError, match="Give the energy"):
        analysis.calibrated_on(uncalibrated, ROD, "PMMA", "water")
    tomosplit.save(tmp_path / "scaled.h5", analysis.calibrated_on(uncalibrated, ROD, "PMMA", "water", 40))
    # A second calibration replaces the first, also after a round trip.
    scaled = analysis.calibrated_on(tomosplit.load_result(tmp_path / "scaled.h5"), ROD, "PMMA", energy_kev=27)
    assert scaled["delta"].unit == "1"
    for contrast in ("attenuation", "delta", "electron_density"):
        np.testing.assert_allclose(scaled[contrast], absolute[contrast], rtol=3e-3)


def test_without_an_energy_only_the_electron_density_is_calibrated(uncalibrated):
    scaled = analysis.calibrated_on(uncalibrated, ROD, "PMMA")
    density = scaled["electron_density"]
    assert scaled["delta"].unit == "uncalibrated"
    assert density.statistics(*ROD.mask_in(density))[0] == pytest.approx(383.3, abs=0.1)


def test_the_commands_find_and_apply_the_scale(steps, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tomosplit.save_scan("scan.h5", replace(steps, interferometer=None))
    tomosplit.save_rois("rois.json", [ROD, WATER])
    command("reconstruct", "scan.h5", "-o", "raw.h5")
    option = command("measure", "raw.h5", "--rois", "rois.json", "--calibrate", "PMMA", "--bath", "water").stdout
    command("reconstruct", "scan.h5", "-o", "scaled.h5", *option.split(), "--bath", "water", "--energy", 27)
    assert "rod: 383.3 electrons/nm³, effective Z 6." in command("measure", "scaled.h5", "--rois", "rois.json").output


def test_a_lasso_takes_the_voxels_within_it(absolute):
    attenuation, delta = (absolute[name][0] for name in ("attenuation", "delta"))
    roi = analysis.lasso(absolute, [(0.3, 3.4e-7), (0.5, 3.4e-7), (0.3, 4.4e-7)])
    inside = (attenuation > 0.3) & (delta > 3.4e-7) & ((attenuation - 0.3) / 0.2 + (delta - 3.4e-7) / 1e-7 < 1)
    assert inside[tuple(roi.points.T)].mean() > 0.98
    assert len(roi.points) == pytest.approx(inside.sum(), rel=0.02)
    with pytest.raises(InputError, match="No voxel"):
        analysis.lasso(absolute, [(5, 0), (6, 0), (6, 1)])
