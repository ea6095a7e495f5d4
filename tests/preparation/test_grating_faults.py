"""Grating scans as laboratories take them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import rms, turn
from scipy import ndimage

import tomosplit
from tomosplit import Geometry, Stepping
from tomosplit.io.scans.proposal import propose
from tomosplit.physics.materials import Material
from tomosplit.pipeline import prepare
from tomosplit.simulation import Ellipsoid, GratingFaults, GratingPhantom, meat
from tomosplit.simulation.ellipsoids import ROD_MM
from tomosplit.simulation.grating import INTERFEROMETER, optical_constants

LAB = GratingFaults(step_error=0.03, flicker=0.015, drift=0.2)
MATERIALS = ("H2O", 1.05), ("C5H8O2", 1.18), ("Ca10P6O26H2C8H14O6", 1.8)
CONSTANTS = np.array([*(optical_constants(Material(*each), 27.0) for each in MATERIALS), [0, 0, 1]])
PARALLEL = Geometry(turn(160), 4, 96, 0.36, axis_offset=0.0)
CONE = Geometry(turn(160), 4, 96, 0.54, 120.0, 60.0, 0.0)
ROD, BUBBLE, BONE, FOAM, TISSUE = (5, 3), (-6, 4), (-2, -5), (5, -4), (0, 8)


def in_air(radii=(13.0, 11.5), inside=(), geometry=PARALLEL, **options):
    """Tissue with a PMMA rod, and with what else is `inside`."""
    shapes = [Ellipsoid(0, 1.0, (0.0, 0.0, 0.0), (*radii, ROD_MM), 0.4)]
    for place in (ROD, *inside):
        amounts = {ROD: {0: -1, 1: 1}, BUBBLE: {0: -1}, BONE: {0: -1, 2: 1}, FOAM: {3: 1}}[place]
        shapes += [Ellipsoid(index, amount, (*place, 0.0), (2.3, 2.3, ROD_MM)) for index, amount in amounts.items()]
    interferometer = replace(INTERFEROMETER, g2_period_um=3.0)
    settings = {"visibility": 0.2, "photons": 6000.0, "faults": LAB, "fringes_per_pixel": 4} | options
    return GratingPhantom(shapes, CONSTANTS, geometry, geometry.grid(), interferometer, **settings)


@cache
def tissue_scan():
    return in_air().scan()


def mean_at(result, contrast, place, radii=(0, 1.4)):
    volume = result[contrast]
    y, x = (np.indices(volume.shape[2:]) - (volume.shape[-1] - 1) / 2) * volume.voxel_mm
    distance = np.hypot(x - place[0], y - place[1])
    return volume[0][:, (distance >= radii[0]) & (distance < radii[1])].mean()


def assert_right(result, within=0.015):
    for index, contrast in enumerate(("attenuation", "delta")):
        for material, place in enumerate((TISSUE, ROD)):
            assert mean_at(result, contrast, place) == pytest.approx(CONSTANTS[material, index], rel=within)


@pytest.mark.parametrize("steps", [3, 4, 11])
def test_missed_steps_flicker_drift_and_a_lost_rim(steps):
    phantom = in_air(stepping=Stepping.regular(steps))
    assert_right(tomosplit.reconstruct(phantom.scan()))


def test_steps_that_miss_by_a_third_of_their_spacing():
    assert_right(tomosplit.reconstruct(in_air(faults=replace(LAB, step_error=0.07, flicker=0.04)).scan()))


def test_without_the_corrections_delta_is_far_off():
    result = tomosplit.reconstruct(tissue_scan(), corrections=False)
    assert mean_at(result, "delta", TISSUE) < 0.9 * CONSTANTS[0, 1]


@pytest.mark.parametrize("radii", [(17.1, 16.8), (20.0, 19.0)], ids=["fills the view", "is wider"])
def test_a_sample_without_free_beam(radii):
    result = tomosplit.reconstruct(in_air(radii).scan())
    assert "Without free beam" in " ".join(result.notes)
    assert_right(result)


@pytest.mark.parametrize("geometry", [PARALLEL, CONE], ids=["parallel", "cone"])
def test_a_bubble_a_bone_and_a_foam_show_only_in_their_own_contrasts(geometry):
    result = tomosplit.reconstruct(in_air(inside=(BUBBLE, BONE, FOAM), geometry=geometry).scan(3))
    assert_right(result)
    tissue = CONSTANTS[0]
    assert mean_at(result, "delta", BONE) == pytest.approx(CONSTANTS[2, 1], rel=0.015)
    assert abs(mean_at(result, "delta", BUBBLE)) < 0.015 * tissue[1]
    assert mean_at(result, "dark_field", FOAM) == pytest.approx(1, rel=0.1)
    for contrast in ("attenuation", "delta"):
        assert mean_at(result, contrast, FOAM) == pytest.approx(mean_at(result, contrast, FOAM, (2.8, 3.8)), rel=0.015)
    for edge in (BUBBLE, BONE, ROD):
        assert abs(mean_at(result, "dark_field", edge, (2.0, 2.6))) < 0.1


def test_edges_show_in_the_dark_field_unless_corrected():
    result = tomosplit.reconstruct(in_air(inside=(BUBBLE,)).scan(), edge_visibility=False)
    assert mean_at(result, "dark_field", BUBBLE, (2.0, 2.6)) > 0.5


def test_hardening_is_taken_out_of_the_dark_field_and_a_foam_is_left():
    result = tomosplit.reconstruct(in_air(inside=(FOAM,), faults=replace(LAB, hardening=0.2)).scan())
    assert abs(mean_at(result, "dark_field", TISSUE, (0, 2.5))) < 0.025
    assert mean_at(result, "dark_field", FOAM) == pytest.approx(1, rel=0.1)


def test_rays_without_a_fringe_mark_their_voxels():
    phantom = in_air(inside=(FOAM,))
    result = tomosplit.reconstruct(replace(phantom, constants=CONSTANTS * [1, 1, 20]).scan())
    assert {mark.contrast for mark in result.marks} == {"delta", "dark_field"}
    assert "lower bound" in " ".join(result.notes)


def test_the_sign_is_found():
    scan = tissue_scan()
    backwards = [0, 4, 3, 2, 1]
    result = tomosplit.reconstruct(replace(scan, data=scan.data[backwards], flat=scan.flat[backwards]))
    assert result.fitted["phase_sign"] == "negative"
    assert_right(result)


def test_blocks_of_brighter_references_before_and_after():
    scan, empty = tissue_scan(), replace(in_air(faults=GratingFaults()), shapes=[], geometry=PARALLEL[:6])
    # Between the blocks the fringe turns by half a period, where noise could send each pixel either way round.
    flat = empty.scan(1.5, seed=1, drift=np.repeat([0, np.pi], 3)[:, None, None]).data
    scan = replace(scan, flat=flat, flat_views=np.repeat([-0.5, 159.5], 3))
    assert_right(tomosplit.reconstruct(scan))
    blocks = prepare(scan).grating.retrieval.references.mean
    assert blocks.std(axis=(1, 2)) == pytest.approx([np.sqrt(9000 / 15)] * 2, rel=0.15)


@pytest.mark.parametrize("logged", [False, True])
def test_contrasts_in_separate_files_are_recognised_and_mended(logged, tmp_path):
    phantom = in_air(inside=(FOAM,))
    signals = prepare(phantom.scan()).grating.retrieval.signals[:]
    if logged:
        signals[[0, 2]] = -np.log(signals[[0, 2]])
    files = [tmp_path / f"{name}.npy" for name in ("amp", "dpc", "dci")]
    for file, signal in zip(files, signals):
        np.save(file, signal)
    contrasts = propose(files).settings["contrasts"]
    constants = {"g2_period_um": 3, "g1_g2_mm": 518, "g1_sample_mm": 85, "pixel_mm": 0.36, "beam": "parallel"}
    scan = tomosplit.load(files, contrasts=contrasts, axes="theta,y,x", total_rotation_deg=360, **constants)
    result = tomosplit.reconstruct(scan)
    assert_right(result)
    assert mean_at(result, "dark_field", FOAM) == pytest.approx(1, rel=0.1)


def test_the_noise_is_independent_between_views_and_follows_its_model():
    phantom = in_air(inside=(FOAM,), photons=1500.0)
    scans = [phantom.scan(1e4)]
    scans.append(
        replace(scans[0], data=np.random.default_rng(0).poisson(scans[0].data / 1e4), flat=scans[0].flat / 1e4)
    )
    exact, noisy = (prepare(scan) for scan in scans)
    measured = ndimage.maximum_filter(np.maximum(*(own.grating.signals.fates[:] for own in (exact, noisy))), 3) == 0
    sinogram = noisy.sinograms["delta"]
    noise = (sinogram.values[:] - exact.sinograms["delta"].values[:]) * np.sqrt(sinogram.noise.precision[:]) * measured
    assert abs(np.mean(noise[:, 1:] * noise[:, :-1])) < 0.03 * np.mean(noise**2)
    dim = noisy.sinograms["attenuation"].values[:] > 0.8
    assert rms(noise[measured & dim]) == pytest.approx(rms(noise[measured & ~dim]), rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_scan_is_left_alone(seed):
    found = prepare(meat(96, 6, 150, seed).scan(4.0**seed, seed))
    assert not [name for name, value in found.fitted.items() if value is True]
    assert not found.marks
