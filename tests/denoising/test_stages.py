"""Each stage of the default method by itself."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import counted_scan, fan, gain_db, line_integrals, parallel, rms, truth, turn, values
from scipy import ndimage

import tomosplit
from tomosplit import pipeline
from tomosplit.denoising import learning
from tomosplit.denoising.held_out import HeldOutViews
from tomosplit.denoising.networks.inference import Denoiser
from tomosplit.denoising.networks.unet import UNet
from tomosplit.denoising.refinement.bias import bias, local_bias
from tomosplit.denoising.refinement.blobs import BlobFinder
from tomosplit.denoising.refinement.filters import binomial
from tomosplit.denoising.refinement.residual import Residual
from tomosplit.denoising.rescans.scanning import Rescanner
from tomosplit.reconstruction import Operator, fbp
from tomosplit.simulation import specimen

GEOMETRY = fan(turn(120), rows=6, columns=72)


def white(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.fixture(scope="module")
def A():
    return Operator(GEOMETRY, GEOMETRY.grid(), oversampling=2, voxel_means=True)


@pytest.fixture(scope="module")
def noisy():
    return counted_scan(GEOMETRY, photons=1000)


@pytest.fixture(scope="module")
def denoised(noisy):
    return tomosplit.denoise(noisy, steps=160)


def test_rescans_gain_over_noise2inverse_alone(noisy, denoised):
    alone, true = tomosplit.denoise(noisy, steps=160, rescans=False), truth(GEOMETRY.grid())
    assert gain_db(denoised, true) > gain_db(alone, true) + 0.3
    assert (denoised.fitted["steps"], alone.fitted["steps"]) == (160, 160)
    assert learning.ON_RESCANS in denoised.steps
    assert learning.ON_RESCANS not in alone.steps


def test_the_stated_error_is_the_true_one_and_lies_at_the_edges(denoised, tmp_path):
    true = truth(GEOMETRY.grid())
    stated = denoised.diagnostics["attenuation"]["error"][0]
    assert abs(20 * np.log10(stated / rms(values(denoised) - true))) < 3
    tomosplit.save(tmp_path / "result.h5", denoised)
    uncertainty = tomosplit.load_result(tmp_path / "result.h5").uncertainty["attenuation"][:]
    edges = ndimage.morphological_gradient(true, (1, 1, 3, 3)) > 0.2 * true.max()
    assert uncertainty[edges].mean() > 2 * np.median(uncertainty)
    assert rms(uncertainty) == pytest.approx(stated, rel=0.1)


def test_held_out_views_refuse_a_network_that_was_taught_wrong(noisy, monkeypatch):
    rescan = Rescanner.__call__

    def lying(*arguments):
        rescans = rescan(*arguments)
        return replace(rescans, truth=np.roll(rescans.truth, 20, axis=3))

    monkeypatch.setattr(Rescanner, "__call__", lying)
    result = tomosplit.denoise(noisy, steps=100, shrinkage=False)
    assert learning.ON_RESCANS not in result.steps
    assert gain_db(result, truth(GEOMETRY.grid())) > 0


def test_held_out_views_ask_back_what_an_estimate_lacks(A):
    trial, true = HeldOutViews(A, line_integrals(GEOMETRY), np.ones(1)), truth(A.grid)
    blurred = ndimage.gaussian_filter(true, (0, 0, 2, 2))
    assert trial.score(blurred, 2 * (true - blurred)).share == pytest.approx(0.5, abs=0.05)
    assert trial.score(true, 0.01 * white(*true.shape)).share < 0.05
    assert trial.score(blurred, 0 * true).loses_to(trial.score(true, 0 * true))


def test_simulated_noise_is_the_scans_own_also_where_pixels_share_it(A):
    noise = 0.1 * ndimage.gaussian_filter1d(white(1, 120, 6, 72), 0.7)
    rescanner = Rescanner.of(A, line_integrals(GEOMETRY) + noise, np.random.default_rng(0))
    assert rms(rescanner.noise.numpy()) == pytest.approx(rms(fbp(A, noise)), rel=0.15)


def test_the_residual_of_the_truth_is_small_by_either_way(A):
    true, plain, slab = truth(A.grid), fbp(A, line_integrals(GEOMETRY)), slice(0, 6)
    blur = Rescanner.of(A, line_integrals(GEOMETRY), np.random.default_rng(0))(
        [true], 0, np.random.default_rng(0)
    ).blur()
    errors = [rms(Residual(A, own)(A.tensor(true), A.tensor(plain), slab).numpy()) for own in (None, blur, np.zeros(3))]
    assert max(errors[:2]) < errors[2]


def test_few_views_start_from_joint_tv():
    phantom = specimen(channels=12, size=48, rows=6, views=20)
    result = tomosplit.denoise(phantom.scan(100), steps=120)
    assert learning.BY_TV in result.steps
    assert gain_db(result, phantom.truth()).mean() > 5


def test_streaks_that_both_splits_share_are_not_restored_as_inclusions():
    phantom = specimen(channels=8, size=80, rows=3, views=24)
    result = tomosplit.denoise(phantom.scan(2), steps=100)
    denoised, true = result["attenuation"].data, np.asarray(phantom.truth())
    without = np.tensordot(denoised.basis, denoised.components, 1)
    assert rms(denoised[:] - true) < 1.3 * rms(without - true)


def test_joint_tv_gains(phantom, scan):
    assert gain_db(tomosplit.denoise(scan, method="joint-tv", weight=1, iterations=15), phantom.truth()).mean() > 5


def test_an_empty_scan_stays_empty(noisy):
    counts = np.random.default_rng(0).poisson(1000, noisy.data.shape).astype(np.uint16)
    result = tomosplit.denoise(replace(noisy, data=counts), steps=120, axis_offset=0)
    assert np.abs(values(result)).max() < rms(result.plain["attenuation"][:])


def test_bias_correction_restores_a_regions_mean_and_leaves_its_neighbour():
    denoised = np.zeros((1, 16, 64, 64), np.float32)
    denoised[..., 32:] = 10
    shift = np.where(denoised > 0, np.float32(0.3), 0)
    arrays = denoised, shift + white(1, 16, 64, 64), white(1, 16, 64, 64, seed=1)
    found = bias(*map(torch.from_numpy, arrays)).numpy()
    assert found[..., 40:].mean() == pytest.approx(0.3, abs=0.03)
    assert abs(found[..., :24].mean()) < 0.03


def test_local_bias_restores_most_of_a_small_part_and_adds_little_noise():
    ball = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)[None] < 6
    residual, noise = white(1, 32, 32, 32) + np.float32(0.6) * ball, white(1, 32, 32, 32, seed=1)
    found = local_bias(torch.from_numpy(residual), torch.from_numpy(noise)).numpy()
    assert 0.3 < found[ball].mean() < 0.6
    assert rms(found[:, :5]) < 0.03


def test_blobs_are_found_in_a_crowd_and_not_in_noise():
    residual, noise = white(4, 20, 96, 96), white(4, 20, 96, 96, seed=1)
    finder = BlobFinder(noise, noise[0].size)
    assert not finder.take_from(residual)
    for y, x in np.ndindex(6, 6):
        residual[(y + x) % 4, 9:12, 7 + 16 * y : 10 + 16 * y, 7 + 16 * x : 10 + 16 * x] += 3
    assert len(finder.take_from(residual)) == 36


def test_a_blob_is_small_however_far_it_stands_out():
    residual, noise = white(2, 40, 48, 48), white(2, 40, 48, 48, seed=1)
    z, y, x = np.ogrid[-20:20, -24:24, -24:24]
    residual[0] += 1000 * np.exp(-(x**2 + y**2 + z**2) / (2 * 2.2**2))
    blob = BlobFinder(noise, noise[0].size).take_from(residual)[0]
    assert np.ptp(np.nonzero(blob.weight == 1), axis=1).max() > 16
    assert blob.is_small


def test_without_the_search_a_rare_inclusion_is_lost():
    phantom = specimen(("Ba",), 0.45, channels=48, size=48, rows=20, views=90, seed=4)
    scan, core, true = phantom.scan(4), phantom.core(2, 0.95), np.asarray(phantom.truth())
    found = (tomosplit.denoise(scan, steps=40, components=2, inclusions=on) for on in (True, False))
    kept, lost = (rms((values(result) - true)[:, core].mean(axis=1)) for result in found)
    assert kept < 0.5 * lost


def test_the_binomial_filter_equals_scipys():
    volume = expected = white(2, 3, 7, 9)
    for axis in (1, 2, 3):
        expected = ndimage.convolve1d(expected, np.array([1, 4, 6, 4, 1]) / 16, axis, mode="constant")
    np.testing.assert_allclose(binomial(volume), expected, atol=1e-6)


def test_operators_and_denoisers_travel_to_a_process_without_a_gpu():
    from tomosplit.reconstruction.engines.astra_cuda import AstraEngine

    geometry = parallel(turn(12), columns=16)
    arrived = pickle.loads(pickle.dumps(Operator(geometry, geometry.grid(), engine=AstraEngine())))
    assert arrived.fbp(torch.ones(1, 12, 1, 16, device=arrived.device)).isfinite().all()
    denoiser, splits = Denoiser(UNet(1, 0, (4, 4)), np.eye(2, dtype=np.float32)), white(2, 1, 1, 8, 8)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(denoiser))(splits, slice(0, 1)), denoiser(splits, slice(0, 1))
    )


def test_the_first_look_is_the_middle_slice_with_less_noise(monkeypatch):
    monkeypatch.setattr(pipeline, "SLAB_VALUES", 1000)
    phantom, looks = specimen(channels=3, size=48, rows=21, views=90, seed=4), []

    def watch(update):
        if update.preview and not update.training:
            looks.append(update.preview()[:][:, 0])

    result = tomosplit.denoise(phantom.scan(0.2), progress=watch, first_look=True, steps=2)
    true = np.asarray(phantom.truth())[:, 10]
    (look,) = looks
    assert rms(look - true) < 0.7 * rms(result.plain["attenuation"][:, 10] - true)
