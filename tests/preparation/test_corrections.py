from dataclasses import replace

import numpy as np
import pytest
from helpers import DISCS, counted_scan, exact_scan, fan, harm, parallel, rms, truth, turn, values

import tomosplit
from tomosplit import InputError
from tomosplit.pipeline import prepare
from tomosplit.simulation import Ellipsoid, specimen
from tomosplit.simulation.ellipsoids import ROD_MM

GEOMETRY = fan(turn(180), rows=12, offset=1.3)


@pytest.fixture(scope="module")
def clean():
    return counted_scan(GEOMETRY)


def changed(scan, where, value, flat_too=False):
    data, flat = scan.data.copy(), scan.flat.copy()
    for frames in (data, flat)[: 1 + flat_too]:
        frames[where] = value
    return replace(scan, data=data, flat=flat)


@pytest.mark.parametrize("make", [counted_scan, exact_scan])
@pytest.mark.parametrize("geometry", [GEOMETRY, parallel(turn(150, 180)), fan(turn(200))])
def test_a_clean_scan_is_left_alone(geometry, make):
    assert harm(make(geometry), make(geometry)) == 0


@pytest.mark.parametrize(
    ("where", "value", "flat_too"),
    [
        (np.s_[..., 5, 40], 0, False),
        (np.s_[..., 5, 40], 0, True),
        (np.s_[..., 3, 60], np.nan, False),
        (np.s_[..., 3, 60], 65535, False),
        (np.s_[..., 3, 60], 7000, False),
        (np.s_[..., 30:33], 0, True),
        (np.s_[..., 30:33], 2**32 - 1, True),
        (np.s_[..., 5:7, :], -1, True),
    ],
)
def test_bad_pixels_and_module_gaps_are_filled(clean, where, value, flat_too):
    assert harm(changed(clean, where, value, flat_too), clean) < 0.04


def test_zingers_are_removed(clean):
    hit = np.random.default_rng(1).random(clean.data.shape) < 1e-3
    faulty = changed(clean, hit, 65535)
    assert harm(faulty, clean) < 0.1 * harm(faulty, clean, zingers=False)


def test_beam_drift_is_divided_out(clean):
    faulty = replace(clean, data=clean.data * np.linspace(1.1, 0.85, 180, dtype=np.float32)[:, None, None])
    assert harm(faulty, clean) < 0.15 * harm(faulty, clean, beam_drift=False)


@pytest.mark.parametrize("geometry", [GEOMETRY, parallel(turn(180, 180))])
@pytest.mark.parametrize("share", [0.04, 1])
def test_rings_shrink_and_no_ghost_appears(geometry, share):
    rng, scan = np.random.default_rng(2), counted_scan(geometry)
    shape = (geometry.rows, geometry.columns)
    gain = 1 + (rng.random(shape) < share) * rng.normal(0, 0.05 if share < 1 else 0.01, shape)
    faulty = replace(scan, data=(scan.data * gain).astype(np.float32))
    assert harm(faulty, scan) < 0.6 * harm(faulty, scan, rings=False)


@pytest.mark.parametrize("direction", [1, -1])
def test_rings_that_grow_during_the_scan_are_followed(direction):
    geometry = parallel(direction * turn(180, 180), rows=2, columns=192)
    scan = counted_scan(geometry, photons=1e5)
    gain = 1 + np.random.default_rng(3).normal(0, 0.02, (2, 192)) * np.linspace(0, 1, 180)[:, None, None]
    faulty = replace(scan, data=(scan.data * gain).astype(np.float32))
    # No constant offset could leave less than half.
    assert harm(faulty, scan) < 0.45 * harm(faulty, scan, rings=False)


def test_pixels_that_face_each_other_by_chance_are_no_wall():
    scan, gain = counted_scan(parallel(turn(180, 180), columns=192)), np.ones(192, np.float32)
    gain[[10, 30, 50, 160]] = 1.05, 0.95, 1.04, 1.06
    faulty = replace(scan, data=scan.data * gain)
    assert harm(faulty, scan) < 0.2 * harm(faulty, scan, rings=False)


@pytest.mark.parametrize("geometry", [GEOMETRY, parallel(turn(180, 180), offset=0.3)])
@pytest.mark.parametrize("radii", [(8.0,), (0.6,), (9.0, 8.5)], ids=["cylinder", "wire", "tube"])
def test_round_things_on_the_axis_survive_ring_removal(geometry, radii):
    shapes = [Ellipsoid(0, sign * 1.5, (0.0, 0.0, 0.0), (r, r, ROD_MM)) for r, sign in zip(radii, (1, -1))]
    scan = counted_scan(geometry, shapes)
    faulty = replace(scan, data=scan.data * np.where(np.arange(96) == 12, 1.06, 1).astype(np.float32))
    before, after = (values(tomosplit.reconstruct(s, rings=on)) for s, on in ((scan, False), (faulty, True)))
    inside = before > 0.75
    assert after[inside].mean() == pytest.approx(before[inside].mean(), rel=0.02)


@pytest.mark.parametrize("real", [False, True])
def test_a_flat_loses_its_noise_but_keeps_a_real_pattern(real):
    phantom, rng = specimen(channels=24, size=32, rows=16, views=60), np.random.default_rng(0)
    scan = phantom.scan()
    pattern = rng.poisson(3 * scan.flat) / (3 * scan.flat)
    faulty = replace(scan, flat=(scan.flat * pattern).astype(np.float32), data=scan.data * (pattern if real else 1))
    if real:
        assert harm(faulty, scan) < 0.02
    else:
        assert harm(faulty, scan, rings=False) < 0.45 * harm(faulty, scan, corrections=False)


def test_a_sample_wider_than_the_detector_keeps_its_level():
    shapes = [replace(DISCS[0], centre=(0.0, 0.0, 0.0), radii=(33.0, 31.0, ROD_MM)), DISCS[1]]
    geometry = parallel(turn(150, 180))
    inside, true = np.hypot(*(np.indices((96, 96)) - 47.5)) < 44, truth(geometry.grid(), shapes)
    on, off = (
        rms((values(tomosplit.reconstruct(counted_scan(geometry, shapes, 1e6), wide_sample=w)) - true)[..., inside])
        for w in (None, False)
    )
    assert on < 0.2 * off


def test_counts_below_the_dark_level_stay_finite(clean):
    scan = replace(clean, dark=np.full_like(clean.flat, 0.6 * 2e4))
    assert (scan.data < scan.dark).any()
    assert np.isfinite(values(tomosplit.reconstruct(scan))).all()


@pytest.mark.parametrize("centre", [0.0, 6.0])
def test_true_zeros_are_data(centre):
    scan = counted_scan(GEOMETRY, [Ellipsoid(0, 30.0, (centre, 0.0, 0.0), (3.0, 3.0, ROD_MM))], photons=300)
    assert (scan.data == 0).mean() > 0.05
    assert harm(scan, scan) < 0.02


def test_the_logarithm_is_nearly_unbiased_at_few_counts():
    scan = counted_scan(parallel(turn(400)), [], photons=5)
    assert abs(prepare(scan, tomosplit.Recipe(corrections=False)).sinograms["attenuation"].values[:].mean()) < 0.01


def test_binning_keeps_values_and_calibration(phantom):
    scan = phantom.scan(100)
    whole = tomosplit.reconstruct(scan, channel_range="4:12")["attenuation"]
    binned = tomosplit.reconstruct(scan, channel_range="4:13", channel_binning=2, pixel_binning=2, column_range="2:32")[
        "attenuation"
    ]
    assert binned.shape == (4, 4, 15, 15)
    assert binned.voxel_mm == pytest.approx(2 * whole.voxel_mm)
    np.testing.assert_allclose(binned.channels.energies_kev, whole.channels.energies_kev.reshape(4, 2).mean(axis=1))
    assert 8 * np.sum(binned) == pytest.approx(np.sum(whole) / 2, rel=0.03)
    with pytest.raises(InputError, match="within 0:24"):
        tomosplit.reconstruct(scan, channel_range="20:30")
