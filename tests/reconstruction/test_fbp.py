from dataclasses import replace

import numpy as np
import pytest
from helpers import DISCS, exact_scan, fan, parallel, rms, truth, turn, values
from hypothesis import given
from hypothesis import strategies as st

import tomosplit
from tomosplit.denoising.splits import split_views
from tomosplit.pipeline import prepare
from tomosplit.reconstruction import Operator, convolution, fbp, fbp_of_splits
from tomosplit.reconstruction.weights import redundancy_weights

RNG = np.random.default_rng(0)
GEOMETRIES = {
    "parallel half turn": parallel(turn(150, 180)),
    "parallel, end included": parallel(np.linspace(0, 180, 151)),
    "parallel, off centre": parallel(turn(240), offset=6.3),
    "half the sample per view": parallel(turn(300), columns=64, offset=22.0),
    "fan": fan(turn(240)),
    "fan, backwards": fan(-turn(240)),
    "fan, short": fan(40 + turn(170, 215)),
    "fan, unequal and unsorted": fan(RNG.permutation(turn(300) + RNG.uniform(-0.5, 0.5, 300))),
    "fan, repeated end": fan(np.linspace(0, 360, 241), offset=-2.4),
    "cone": fan(turn(240), rows=12),
}


@pytest.mark.parametrize("geometry", GEOMETRIES.values(), ids=GEOMETRIES)
def test_values_and_places_match_the_truth(geometry):
    result = tomosplit.reconstruct(exact_scan(geometry), size=80, corrections=False)
    true = truth(geometry.grid(80))
    assert result["attenuation"].unit == "1/cm"
    assert rms(values(result) - true) < 0.014
    assert values(result)[np.isclose(true, 0.2)].mean() == pytest.approx(0.2, rel=0.01)


@pytest.mark.parametrize(
    ("columns", "views", "voxel"), [(48, 90, None), (192, 400, None), (192, 200, 1.3), (64, 200, 0.4)]
)
def test_fan_values_depend_on_neither_pixels_nor_views_nor_voxels(columns, views, voxel):
    geometry = replace(fan(turn(views), columns=columns), pixel_mm=76.8 / columns)
    volume = tomosplit.reconstruct(exact_scan(geometry), voxel_size_mm=voxel)["attenuation"]
    middle = (volume.shape[2] - 1) / 2
    roi = tomosplit.Roi.circle("", middle + 3 / volume.voxel_mm, middle - 5 / volume.voxel_mm, 3 / volume.voxel_mm)
    assert volume.statistics(*roi.mask(volume.shape[1:]))[0] == pytest.approx(0.2, rel=0.01)


def test_parallel_beam_agrees_with_astra():
    astra = pytest.importorskip("astra")
    geometry = replace(parallel(turn(150, 180)), pixel_mm=None)
    sinogram = exact_scan(parallel(turn(150, 180))).data
    ours = values(tomosplit.reconstruct(replace(exact_scan(geometry), data=sinogram), corrections=False))[0, 0]
    # ASTRA's 2D images have y falling with the row.
    projector = astra.create_projector(
        "linear",
        astra.create_proj_geom("parallel", 1, 96, np.deg2rad(geometry.angles_deg)),
        astra.create_vol_geom(96, 96),
    )
    theirs = astra.create_reconstruction("FBP", projector, sinogram[0, :, 0])[1][::-1]
    inside = np.hypot(*(np.indices((96, 96)) - 47.5)) < 45
    assert rms((ours - theirs)[inside]) < 0.02 * rms(theirs[inside])


def test_smoother_filters_pass_less_noise():
    scan = replace(exact_scan(parallel(turn(100, 180))), data=RNG.normal(0, 0.01, (1, 100, 1, 96)).astype(np.float32))
    settings = [{"filter": name} for name in ("ram-lak", "shepp-logan", "cosine", "hann")] + [
        {"filter": "hann", "cutoff": 0.5}
    ]
    noise = [rms(values(tomosplit.reconstruct(scan, corrections=False, **chosen))) for chosen in settings]
    assert all(np.diff(noise) < -0.05 * np.array(noise[1:]))


@given(st.integers(20, 200), st.floats(200, 360), st.floats(0, 360))
def test_every_line_counts_once(views, span, start):
    weights = redundancy_weights(fan(start + turn(views, span), columns=31))
    assert weights[:, 15].sum() == pytest.approx(np.pi, rel=0.05)


@given(st.integers(16, 200), st.integers(2, 8), st.sampled_from([180, 360]))
def test_splits_share_out_the_views_evenly(views, count, span):
    splits = split_views(parallel(turn(views, span)), count)
    assert sorted(np.concatenate(splits)) == list(range(views))
    assert np.ptp([len(split) for split in splits]) <= 2


def test_the_mean_of_the_splits_and_any_box_equal_the_whole(scan):
    prepared = prepare(scan)
    lines, A = prepared.sinograms["attenuation"].values, Operator(scan.geometry, prepared.grid)
    whole, box = fbp(A, lines), (slice(2, 5), slice(3, 20), slice(9, 12))
    np.testing.assert_allclose(fbp_of_splits(A, lines, split_views(scan.geometry, 3)).mean(axis=0), whole, atol=1e-4)
    np.testing.assert_allclose(fbp(A.within(box), lines), whole[(slice(None), *box)], atol=1e-3)


def test_cropping_rows_keeps_a_cone_beams_geometry():
    ball = [replace(DISCS[1], centre=(9.0, 3.0, 7.0), radii=(3.0, 3.0, 3.0))]
    scan = exact_scan(fan(turn(120), rows=48), ball)
    whole, part = (
        values(tomosplit.reconstruct(scan, corrections=False, **crop)) for crop in ({}, {"row_range": "26:48"})
    )
    np.testing.assert_allclose(part[:, 4:18], whole[:, 30:44], atol=2e-3)


@pytest.mark.parametrize("differential", [False, True])
@pytest.mark.parametrize("oversampling", [1, 2])
def test_wide_detectors_are_filtered_as_narrow_ones_are(monkeypatch, differential, oversampling):
    geometry = replace(fan(turn(20), rows=3, columns=37, offset=1.3), overhang=(4.0, 7.5))
    rng, found = np.random.default_rng(0), []
    y, x = rng.normal(size=(2, 20, 3, 37)), rng.normal(size=(2, *geometry.grid().shape))
    for narrow in (100, 0):
        monkeypatch.setattr(convolution, "NARROW", narrow)
        A = Operator(geometry, geometry.grid(), differential, oversampling=oversampling)
        lines = A.read(y).requires_grad_()
        volume = A.fbp(lines)
        volume.backward(A.tensor(x))
        found.append([volume.detach(), lines.grad, A(A.tensor(x))])
    for by_matrix, by_fourier in zip(*found):
        assert (by_fourier - by_matrix).norm() < 1e-5 * by_matrix.norm()
