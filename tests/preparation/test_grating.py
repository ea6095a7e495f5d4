from dataclasses import replace

import numpy as np
import pytest
from helpers import fan, parallel, rms, turn, values

import tomosplit
from tomosplit import InputError, Interferometer, Recipe, Roi, Scan, Stepping
from tomosplit.analysis.calibration import calibrating_setting
from tomosplit.physics.materials import Material
from tomosplit.pipeline import prepare
from tomosplit.preparation.grating.retrieval import Retrieval, SteppedScan
from tomosplit.simulation import Ellipsoid, GratingPhantom, meat
from tomosplit.simulation.ellipsoids import ROD_MM

DISC = Ellipsoid(0, 1.0, (11.0, -6.0, 0.0), (7.0, 7.0, ROD_MM))


def disc_in(geometry, **options):
    return GratingPhantom([DISC], np.array([[0.2, 4e-8, 0.3]]), geometry, geometry.grid(), **options)


def core(phantom):
    middle, voxel = (phantom.grid.size - 1) / 2, phantom.grid.voxel_mm
    return Roi.circle("", middle - 6 / voxel, middle + 11 / voxel, 4.5 / voxel)


def mean_in(volume, roi):
    return volume.statistics(*roi.mask(volume.shape[1:]))[0][0]


@pytest.fixture(scope="module")
def sample():
    return meat(64, 6, 120)


@pytest.mark.parametrize(
    "geometry",
    [
        parallel(turn(150, 180)),
        replace(fan(turn(240)), source_axis_mm=50.0, axis_detector_mm=30.0),
        fan(turn(200), 8),
        fan(turn(200, 225)),
    ],
    ids=["parallel", "wide fan", "cone", "short fan"],
)
def test_an_off_centre_disc_reconstructs_to_one_percent(geometry):
    phantom = disc_in(geometry)
    result = tomosplit.reconstruct(phantom.scan(1e4))
    for contrast, true in zip(("attenuation", "delta", "dark_field"), phantom.constants[0]):
        assert mean_in(result[contrast], core(phantom)) == pytest.approx(true, rel=0.01)


def test_phase_noise_is_what_poisson_statistics_predict():
    phantom = replace(disc_in(parallel(turn(200), 4)), shapes=[])
    phase = Retrieval(SteppedScan(phantom.scan())).signals[1]
    assert rms(phase) == pytest.approx(np.sqrt(2 / (0.115**2 * 5 * 1850)), rel=0.05)


@pytest.mark.parametrize(
    "stepping",
    [Stepping.regular(3), Stepping.regular(9, 2), Stepping.regular(6, 1, True), Stepping([0, 0.1, 0.35, 0.5, 0.85])],
)
def test_any_stepping_retrieves_the_signals(stepping):
    phantom = disc_in(parallel(turn(8)), stepping=stepping)
    np.testing.assert_allclose(Retrieval(SteppedScan(phantom.scan(1e5))).signals[:], phantom.signals(), atol=5e-3)


def test_references_taken_during_the_scan_follow_its_drift():
    phantom = disc_in(parallel(turn(41)))
    empty, drift = replace(phantom, shapes=[]), np.linspace(0, 2, 41)[:, None, None]
    flat = empty.scan(1e5, drift=drift).data[:, ::10].astype(np.float32)
    scan = replace(phantom.scan(1e5, drift=drift), flat=flat, flat_views=np.arange(0, 41, 10))
    np.testing.assert_allclose(Retrieval(SteppedScan(scan)).signals[1], phantom.signals()[1], atol=8e-3)


def test_phase_drift_is_fitted_on_the_free_beam():
    phantom, rng = disc_in(parallel(turn(120), 6, columns=112)), np.random.default_rng(0)
    drift = rng.normal(0, 0.5, (120, 1, 1)) + rng.normal(0, 0.003, (120, 1, 1)) * np.arange(112)
    steady, on, off = (
        values(tomosplit.reconstruct(phantom.scan(100, drift=d), phase_drift=switch), "delta")
        for d, switch in ((0.0, None), (drift, None), (drift, False))
    )
    assert rms(on - steady) < 0.1 * rms(off - steady)


def test_the_axis_is_found_from_differential_data_alone():
    for geometry in (parallel(turn(200), offset=2.3), parallel(turn(150, 180), offset=2.3), fan(turn(200), offset=2.3)):
        phase = Retrieval(SteppedScan(disc_in(geometry).scan(100))).signals[1:2]
        scan = Scan(
            phase, replace(geometry, axis_offset=None), tomosplit.Channels.uncalibrated(1), "differential_phase"
        )
        result = tomosplit.reconstruct(scan)
        assert result.fitted["axis_offset"] == pytest.approx(2.3, abs=0.1)
        assert list(result) == ["delta"]
        assert result["delta"].unit == "uncalibrated"


def test_sign_and_sample_position():
    front = Interferometer(4.8, 518.0, -108.0, 1080.0, 27.0)
    assert front.lever_mm == pytest.approx(518 * 0.9)
    phantom = disc_in(parallel(turn(100)), interferometer=front)
    result = tomosplit.reconstruct(phantom.scan(1e4), phase_sign="negative")
    assert mean_in(result["delta"], core(phantom)) == pytest.approx(-4e-8, rel=0.01)


def test_a_bath_gives_absolute_electron_density_and_pmma_the_energy(sample):
    rod = Roi.circle("", 31.5 + 4.5 / 0.5625, 31.5 + 12.5 / 0.5625, 2.5)
    scan = sample.scan(1e4)
    relative, absolute = tomosplit.reconstruct(scan), tomosplit.reconstruct(scan, bath="water", energy_kev=30)
    assert mean_in(relative["attenuation"], rod) < 0
    assert calibrating_setting(relative, rod, "PMMA", "water")["energy_kev"] == pytest.approx(27, rel=0.01)
    assert calibrating_setting(absolute, rod, "PMMA")["energy_kev"] == pytest.approx(27, rel=0.01)
    density = mean_in(tomosplit.reconstruct(scan, bath="water")["electron_density"], rod)
    assert density == pytest.approx(Material.parse("PMMA").electron_density(), rel=0.003)
    assert Material.parse("water").electron_density() == pytest.approx(334.3, abs=0.3)


def test_pixels_without_visibility_are_masked_and_wraps_counted(sample):
    scan = sample.scan()
    scan.flat[:, :, 2, 20] = scan.flat[:, :, 2, 20].mean()
    assert "1 pixels without visibility" in " ".join(prepare(scan).notes)
    strong = replace(disc_in(parallel(turn(60))), constants=np.array([[0.2, 2e-6, 0]]))
    assert "was lost" in " ".join(prepare(strong.scan()).notes)


def test_bad_stepping_is_refused(sample):
    scan = sample.scan()
    with pytest.raises(InputError, match="at least 3 steps"):
        Stepping.regular(2)
    with pytest.raises(InputError, match="need a reference"):
        replace(scan, flat=None)
    with pytest.raises(InputError, match="has 4 steps"):
        replace(scan, flat=scan.flat[:4])
    with pytest.raises(InputError, match=r"do not follow a sine|no fringes"):
        prepare(replace(scan, stepping=Stepping.regular(5, 2)))
    with pytest.raises(InputError, match="odd"):
        prepare(scan, Recipe(patch=2))
