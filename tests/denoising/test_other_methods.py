import sys

import numpy as np
import pytest
import torch
from helpers import counted_scan, fan, gain_db, parallel, rms, truth, turn, values

import tomosplit
from tomosplit import InputError
from tomosplit.denoising.networks.block_unet import BlockUNet
from tomosplit.denoising.networks.msd import MixedScaleDense
from tomosplit.denoising.splits import pairing
from tomosplit.denoising.training.patches import Patches
from tomosplit.simulation import meat

SLICE = parallel(turn(100, 180), columns=72)


@pytest.fixture(scope="module")
def noisy():
    return counted_scan(SLICE, photons=500)


@pytest.mark.parametrize(
    "geometry", [SLICE, fan(turn(100), columns=72), fan(turn(60), rows=6, columns=72)], ids=["parallel", "fan", "cone"]
)
def test_tv_chooses_a_weight_that_gains_and_keeps_the_level(geometry):
    result, true = (
        tomosplit.denoise(counted_scan(geometry, photons=500), method="tv", iterations=30),
        truth(geometry.grid()),
    )
    assert gain_db(result, true) > 8
    assert values(result)[np.isclose(true, 0.2)].mean() == pytest.approx(0.2, rel=0.04)
    assert 0.1 < result.fitted["weight"] < 5


def test_a_larger_weight_flattens_more(noisy):
    variation = [
        np.abs(np.diff(values(tomosplit.denoise(noisy, method="tv", weight=w, iterations=30)))).sum()
        for w in (0.05, 0.3, 3)
    ]
    assert variation[0] > variation[1] > variation[2]


def test_sir_and_ppr_lower_the_noise_of_both_grating_contrasts():
    phantom = meat(48, 4, 90)
    for settings in ({"method": "sir", "iterations": 25, "weight": 0.5}, {"method": "ppr"}):
        result = tomosplit.denoise(phantom.scan(0.02), **settings)
        assert all(gain_db(result, phantom.truth()[contrast], contrast) > 2 for contrast in ("attenuation", "delta"))
    assert result.fitted["patch"] == 3


def test_blocks_follow_the_papers_sizes_and_overlaps():
    flat, deep = BlockUNet(4, volumetric=False), BlockUNet(4, volumetric=True, width=2)
    assert deep(torch.zeros(2, 4, 16, 16, 16)).shape == (2, 4, 16, 16, 16)
    ramp = np.broadcast_to(np.arange(96, dtype=np.float32), (4, 128, 1, 96, 96))
    patches = Patches(ramp, pairing(4, "X:1"), flat, 16, torch.device("cpu"), np.random.default_rng(0))
    assert patches.per_epoch((1, 1, 4, 4)) == 4 * 125 * 21 * 21
    batch = patches.on_lattice(32, (1, 1, 4, 4))
    assert batch.inputs.shape == (32, 4, 1, 16, 16)
    assert (batch.targets[..., 0] % 4 == 0).all()


@pytest.mark.parametrize("method", ["block-unet", "low2high"])
def test_the_block_networks_gain(noisy, method):
    assert gain_db(tomosplit.denoise(noisy, method=method, steps=150), truth(SLICE.grid())) > 1.5


def test_training_in_bfloat16_learns_as_much(noisy, monkeypatch):
    losses = []
    for mixed in (False, True):
        monkeypatch.setattr("tomosplit.denoising.networks.network.has_bfloat16", lambda device, mixed=mixed: mixed)
        history = tomosplit.denoise(noisy, method="block-unet", steps=6).diagnostics["attenuation"]["history"]
        losses.append(history["loss"][-1])
    assert losses[1] != losses[0]
    assert losses[1] == pytest.approx(losses[0], rel=0.05)


def test_msd_is_dense_and_can_keep_the_weights_closest_to_a_reference(noisy):
    layers = MixedScaleDense(12).layers
    assert [(layer.in_channels, layer.dilation[0]) for layer in layers[9:]] == [(10, 10), (11, 1), (12, 2)]
    trained = tomosplit.denoise(noisy, method="msd", preset="quick", steps=60)
    assert trained.fitted["splits"] == 4
    assert gain_db(trained, truth(SLICE.grid())) > 2
    untrained = tomosplit.denoise(noisy, method="msd", preset="quick", steps=60, reference=trained.plain)
    assert untrained.diagnostics["attenuation"]["history"]["kept_step"] == 0


def test_gaussian(noisy):
    result = tomosplit.denoise(noisy, method="gaussian", blur=2)
    assert values(result).sum() == pytest.approx(np.sum(result.plain["attenuation"]), rel=1e-4)
    air = np.s_[..., 62:68, 26:46]
    assert rms(values(result)[air]) < 0.2 * rms(result.plain["attenuation"][air])


def test_bm3d_takes_its_sigma_from_the_background(noisy):
    pytest.importorskip("bm3d")
    result = tomosplit.denoise(noisy, method="bm3d", background="28,42,6")
    assert result.diagnostics["attenuation"]["sigma"] == pytest.approx(
        result.diagnostics["attenuation"]["noise"], rel=0.4
    )
    assert gain_db(result, truth(SLICE.grid())) > 6


def test_missing_bm3d_and_misplaced_ppr_say_what_to_do(noisy, monkeypatch):
    monkeypatch.setitem(sys.modules, "bm3d", None)
    for method, words in (("bm3d", "pip install bm3d"), ("ppr", "phase steps")):
        with pytest.raises(InputError, match=words):
            tomosplit.denoise(noisy, method=method)
