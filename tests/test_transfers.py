import numpy as np
import pytest
import torch
from helpers import rms, values
from simulated_gpu import GPU, SimulatedGpu

import tomosplit
from tomosplit import pipeline
from tomosplit.execution import compiled, devices, workspace
from tomosplit.reconstruction.engines.torch_engine import TorchEngine
from tomosplit.simulation import specimen

# These work on samples or weights, whose size is bounded however large the scan is.
ON_SAMPLES = {"learn", "_whitening", "overall", "model_of"}


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(compiled, "CORES", 1)
    monkeypatch.setattr(devices, "free_bytes", lambda device: 10**9 * (device == GPU))
    monkeypatch.setattr(
        torch.accelerator, "current_accelerator", lambda check_available=False: GPU if check_available else None
    )
    monkeypatch.setattr(pipeline, "choose_engine", lambda device, ordinary: TorchEngine(GPU.type))
    return SimulatedGpu()


def test_the_counts_go_to_the_gpu_once_and_each_volume_comes_back_once(request, monkeypatch):
    monkeypatch.setattr(workspace, "SLAB_VALUES", 2**15)
    scan = specimen(channels=12, size=24, rows=36, views=48).scan()
    on_cpu, gpu = tomosplit.denoise(scan, steps=8), request.getfixturevalue("gpu")
    with gpu:
        result = tomosplit.denoise(scan, steps=8)
        plain = result.plain["attenuation"][:]
        assert rms(values(result) - values(on_cpu)) < 0.05 * rms(values(on_cpu) - plain)

    def crossed(up, within=None, without=()):
        outside = ON_SAMPLES | set(without)
        chosen = (own for own in gpu.transfers if own.up == up and not own.callers & outside)
        return sum(own.values for own in chosen if within is None or within in own.callers)

    components = result.fitted["components"] * plain[0].size
    assert crossed(True, "uploaded") == scan.data.size
    # The rest are filters, weights and open beams. The torch engine also sends each call's angles.
    assert crossed(True, without=["uploaded"]) < 0.25 * scan.data.size
    assert crossed(False, without=["restored"]) == 2 * plain.size + components
    # The search for inclusions runs on the host, and takes the splits and one row of line integrals there.
    assert crossed(False, "restored", ["_outside_basis"]) == result.fitted["splits"] * components


@pytest.mark.parametrize(
    ("views", "settings"),
    [(10, {}), (40, {"method": "n2i"}), (40, {"method": "block-unet"}), (40, {"method": "tv", "iterations": 2})],
)
def test_other_paths_keep_their_tensors_on_one_device(gpu, views, settings):
    scan = specimen(channels=6, size=24, rows=6, views=views).scan(100)
    with gpu:
        assert np.isfinite(values(tomosplit.denoise(scan, **{"steps": 4} | settings))).all()
    assert any(own.up for own in gpu.transfers)
