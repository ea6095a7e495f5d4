"""Faults of the beam and of whole frames or channels."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import DISCS, counted_scan, fan, harm, line_integrals, parallel, random_clean_scan, rms, turn, values

import tomosplit
from tomosplit import InputError, Roi
from tomosplit.pipeline import prepare
from tomosplit.simulation import Ellipsoid, meat, rods, specimen
from tomosplit.simulation.ellipsoids import ROD_MM

GEOMETRY = fan(turn(120), rows=6, offset=1.3)


@pytest.fixture(scope="module")
def clean():
    return counted_scan(GEOMETRY)


@pytest.fixture(scope="module")
def spectral():
    return specimen(channels=12, size=48, rows=6, views=60).scan(20)


def causes(result):
    return {mark.cause for mark in result.marks}


@pytest.mark.parametrize("seed", range(500, 524))
def test_no_correction_changes_a_clean_scan(seed):
    scan, offset = random_clean_scan(seed)
    found = prepare(scan)
    assert found.fitted.keys() == {"axis_offset", "reverse_rotation", "roll_deg", "tilt_deg", "size"}
    assert (found.fitted["reverse_rotation"], found.fitted["roll_deg"], found.fitted["tilt_deg"]) == (False, 0, 0)
    assert found.fitted["axis_offset"] == pytest.approx(offset, abs=0.5)
    assert not found.marks


@pytest.mark.parametrize(
    "seed",
    [293, 224, 56, 336, 387, 163],
    ids=["oval", "plate", "plate in a cone", "flat grain", "speck near the axis", "thin tube"],
)
def test_what_lingers_on_a_few_pixels_is_not_blamed_on_them(seed):
    found = prepare(random_clean_scan(seed)[0])
    assert not found.fitted.keys() & {"bad_pixels", "rings"}
    assert not found.marks


@pytest.mark.parametrize("exposure", [0.25, 0.97, 1.5, 10])
def test_flats_of_another_exposure(clean, spectral, exposure):
    for scan in (clean, spectral):
        assert harm(replace(scan, flat=scan.flat * exposure), scan) < 0.005


def test_each_channel_may_have_its_own_exposure_and_drift():
    scan, rng = specimen(channels=3, size=48, rows=6, views=60).scan(20), np.random.default_rng(0)
    levels = rng.uniform(0.5, 2, (3, 1, 1, 1)) * rng.normal(1, 0.03, (3, 60, 1, 1))
    assert harm(replace(scan, data=scan.data * levels), scan) < 0.01


def test_a_grating_scans_reference_of_another_exposure():
    scan = meat(64, 6, 60).scan(50)
    assert harm(replace(scan, flat=scan.flat * 1.5), scan) < 0.05


@pytest.mark.parametrize("exposure", [0.8, 0.93, 1, 1.25, 2])
def test_another_exposure_without_free_beam_is_marked_and_a_stronger_beam_divided_out(exposure):
    scan = counted_scan(parallel(turn(120), 4), [Ellipsoid(0, 0.2, (0.0, 0.0, 0.0), (35.0, 20.0, ROD_MM))])
    exposed = replace(scan, flat=scan.flat / exposure)
    assert any("flat's exposure" in mark.cause for mark in prepare(exposed).marks) == (exposure != 1)
    found, true = (values(tomosplit.reconstruct(own)) for own in (exposed, scan))
    assert exposure < 1 or rms(found - true) < 0.02 * rms(true)


def test_an_offset_detector_has_free_beam_on_one_side():
    scan = counted_scan(parallel(turn(120), 4, columns=64, offset=20.0))
    assert harm(replace(scan, flat=scan.flat * 1.5), scan, size=104) < 0.01


@pytest.mark.parametrize("radii", [(35.0, 20.0), (30.0, 27.0), (60.0, 58.0)])
def test_a_sample_that_reaches_the_edges_is_not_taken_for_a_change_of_the_beam(radii):
    scan = counted_scan(parallel(turn(120), 4), [Ellipsoid(0, 0.2, (0.0, 0.0, 0.0), (*radii, ROD_MM))])
    assert "beam_drift" not in prepare(scan).fitted


def test_flats_before_and_after_follow_a_moving_beam(clean):
    def beam(time):
        u = np.arange(96) - 48 - 10 * np.reshape(time, (-1, 1, 1))
        return np.broadcast_to(np.exp(-((u / 70) ** 2)) * (1 + 0.03 * np.sin(u / 9)), (1, len(u), 6, 96))

    times, rng = np.repeat([0, 1], 10), np.random.default_rng(0)
    data = clean.data * beam(np.linspace(0, 1, 120))
    moved = replace(clean, data=data, flat=rng.poisson(2e4 * beam(times)), flat_views=times * 120 - 0.5)
    assert harm(moved, clean) < 0.4 * harm(moved, clean, flat_drift=False)
    steady = replace(moved, data=clean.data, flat=rng.poisson(2e4, moved.flat.shape))
    assert "flat_drift" not in prepare(steady).fitted


@pytest.mark.parametrize(
    ("where", "value"),
    [
        (np.s_[:, [0, 40, 41]], 0),
        (np.s_[:, 50:56], 3),
        (np.s_[:, [7]], np.nan),
        (np.s_[:, [7, 90]], 2e4),
        (np.s_[:, [33]], 65535),
        (np.s_[:, [33], 3:], 0),
    ],
    ids=["beam off", "for a while", "lost", "sample away", "all white", "half a frame"],
)
def test_blank_views_are_left_out(clean, where, value):
    data = clean.data.copy()
    data[where] = value
    faulty = replace(clean, data=data)
    assert prepare(faulty).fitted["views_left_out"] == np.arange(120)[where[1]].tolist()
    assert harm(faulty, clean) < 0.08


def test_a_view_that_lacks_one_channel_or_step_is_left_out(spectral):
    for scan in (spectral, meat(48, 4, 60).scan()):
        data = scan.data.copy()
        data[2, 17] = 0
        assert prepare(replace(scan, data=data)).fitted["views_left_out"] == [17]


@pytest.mark.parametrize("kind", ["in the flat too", "in the views", "only noise"])
def test_a_dead_channel_reads_zero_and_is_marked(spectral, kind):
    data, flat = spectral.data.copy(), spectral.flat.copy()
    data[4] = np.random.default_rng(0).poisson(flat[4], data[4].shape) if kind == "only noise" else 0
    flat[4] *= kind != "in the flat too"
    result = tomosplit.denoise(replace(spectral, data=data, flat=flat), steps=2)
    assert [(mark.cause, mark.channels) for mark in result.marks] == [("a dead channel", (4,))]
    assert not values(result)[4].any()
    lens = Roi.circle("lens", 26.2, 36.1, 2)
    others = np.arange(12) != 4
    found, true = (tomosplit.measure(r, [lens])[0].values.mean for r in (result, tomosplit.reconstruct(spectral)))
    np.testing.assert_allclose(found[others], true[others], rtol=0.05)


@pytest.mark.parametrize("ceiling", [255, 4095, 11810, 65535, 2**20 - 1])
@pytest.mark.parametrize("flat_too", [True, False])
def test_saturation_at_any_depth_is_marked(ceiling, flat_too):
    scan = counted_scan(GEOMETRY, photons=1.3 * ceiling)
    flat = np.minimum(scan.flat, ceiling) if flat_too else scan.flat / 2
    result = tomosplit.reconstruct(replace(scan, data=np.minimum(scan.data, ceiling).astype(np.uint32), flat=flat))
    assert "saturated counts" in causes(result)
    assert "saturated" in " ".join(result.notes)


@pytest.mark.parametrize("stated", [False, True])
def test_gaps_in_16_bit_data_are_filled_and_not_saturated(clean, stated):
    data, flat, masked = clean.data.astype(np.uint16), clean.flat.astype(np.uint16), np.zeros((6, 96), bool)
    masked[:, 30:33] = masked[2, 60] = True
    data[..., masked] = flat[..., masked] = 900 if stated else 65535
    faulty = replace(clean, data=data, flat=flat, masked=masked if stated else None)
    assert harm(faulty, clean) < 0.05
    assert not prepare(faulty).marks
    binned = values(tomosplit.reconstruct(clean, pixel_binning=2))
    assert rms(values(tomosplit.reconstruct(faulty, pixel_binning=2)) - binned) < 0.05 * rms(binned)


def test_rays_without_photons_mark_the_metal_and_not_the_rest():
    metal = Ellipsoid(0, 40.0, (7.0, 1.0, 0.0), (3.0, 3.0, ROD_MM))
    result = tomosplit.reconstruct(counted_scan(parallel(turn(120), 2), [DISCS[0], metal], photons=2000))
    (mark,) = result.marks
    marked = mark.voxels((2, 96, 96), (slice(0, 1), slice(0, 96), slice(0, 96)))[0]
    assert mark.cause == "rays without photons"
    assert marked[46:54, 58:66].all()
    assert marked.mean() < 0.5


def test_starved_channels_are_marked_unless_the_counts_are_fitted(spectral):
    dim = np.where(np.arange(12) == 0, 1e-4, 1)[:, None, None, None]
    data = np.random.default_rng(0).binomial(spectral.data.astype(int), dim)
    scan = replace(spectral, data=data, flat=spectral.flat * dim)
    assert [(mark.cause, mark.channels) for mark in tomosplit.reconstruct(scan).marks] == [("too few photons", (0,))]
    assert not tomosplit.denoise(scan, steps=2).marks


@pytest.mark.parametrize("gain", [1, 7.3, 100])
def test_counts_in_adu_are_turned_into_photons(gain):
    scan = counted_scan(GEOMETRY, photons=100)
    found = prepare(replace(scan, data=np.round(scan.data * gain).astype(np.uint16), flat=scan.flat * gain))
    assert found.sinograms["attenuation"].open_beam() == pytest.approx(100, rel=0.2)
    assert "zingers" not in found.fitted


def test_a_scan_that_is_mostly_blank_is_refused(clean):
    data = clean.data * (np.arange(120) % 3 == 0)[:, None, None]
    with pytest.raises(InputError, match="views are blank"):
        prepare(replace(clean, data=data))


@pytest.mark.parametrize(("width", "axis"), [(3, 3), (2, 3), (3, 2)])
def test_wide_pixels_are_spread_out(width, axis):
    ball = [*DISCS, Ellipsoid(0, 0.5, (-6.0, 5.0, 4.0), (3.0, 3.0, 3.0))]
    whole = counted_scan(fan(turn(90), rows=32 if axis == 2 else 4), ball)
    length = whole.data.shape[axis]
    starts = np.r_[0 : length // 3, length // 3 + np.array([0, width]), length // 3 + 2 * width : length]
    data, flat = (np.add.reduceat(frames, starts, axis) for frames in (whole.data, whole.flat))
    geometry = replace(whole.geometry, rows=data.shape[2], columns=data.shape[3], axis_offset=None)
    assert harm(replace(whole, data=data, flat=flat, geometry=geometry), whole) < 0.06


def test_a_pair_of_pixels_that_merely_count_more_is_left_in_place(clean):
    gain = np.where(np.isin(np.arange(96), (33, 34)), 2, 1)
    assert "wide_pixels" not in prepare(replace(clean, data=clean.data * gain, flat=clean.flat * gain)).fitted


@pytest.mark.parametrize("where", [np.s_[:, 35], np.s_[2, 50], np.s_[:, 60:62]], ids=["column", "pixel", "pair"])
@pytest.mark.parametrize("kind", ["in the shadow", "for a while", "flickering"])
def test_pixels_that_fail_at_times_are_filled(clean, where, kind):
    data, views = clean.data.copy(), np.arange(120)[:, None, None]
    wrong = {
        "in the shadow": np.where(line_integrals(GEOMETRY) > np.median(line_integrals(GEOMETRY), 1), 0.7, 1) * data,
        "for a while": data * np.where((views > 30) & (views < 50), 0.5, 1),
        "flickering": data * np.random.default_rng(0).choice([0.6, 1], (120, 1, 1)),
    }[kind]
    data[(..., *where)] = wrong[(..., *where)]
    faulty = replace(clean, data=data)
    assert harm(faulty, clean) < 0.3 * harm(faulty, clean, bad_pixels=False)


@pytest.mark.parametrize("share", [0.15, 0.35])
def test_detector_lag_is_undone(share):
    scan = counted_scan(parallel(turn(180, 180), rows=6), photons=300)
    frames = scan.data.astype(np.float32)
    for view in range(1, 180):
        frames[:, view] += share * (frames[:, view - 1] - frames[:, view])
    lagging = replace(scan, data=frames)
    assert prepare(lagging).fitted["lag_share"] == pytest.approx(share, abs=0.03)
    assert harm(lagging, scan) < 0.3 * harm(lagging, scan, lag=False)


@pytest.mark.parametrize("dose", [1, 100, 1e4])
def test_sharp_edges_at_a_high_dose_are_no_lag(dose):
    assert "lag" not in prepare(rods(columns=96, views=120, channels=16).scan(dose)).fitted
