import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import fan, line_integrals, parallel, rms, truth, turn

from tomosplit.reconstruction import Operator
from tomosplit.reconstruction.engines import choice as engines
from tomosplit.reconstruction.engines.astra_cuda import detector_vectors
from tomosplit.reconstruction.engines.cpu import CpuEngine
from tomosplit.reconstruction.engines.trial import disagreement

BEAMS = {
    "parallel": parallel(turn(40), 3, offset=1.3),
    "fan": fan(turn(40), offset=-2.0),
    "cone": fan(turn(40), 10),
    "tilted": replace(parallel(turn(40), 10), tilt_deg=1.0),
}


@pytest.mark.parametrize("differential", [False, True])
@pytest.mark.parametrize("geometry", BEAMS.values(), ids=BEAMS)
def test_projection_and_backprojection_are_adjoint(geometry, differential):
    A = Operator(geometry, geometry.grid(), differential)
    x = torch.randn(2, *A.shape, generator=torch.Generator().manual_seed(0))
    assert float(A(x).square().sum()) == pytest.approx(float((x * A.T(A(x))).sum()), rel=1e-4)


def test_all_three_maps_are_differentiable():
    A = Operator(BEAMS["cone"], BEAMS["cone"].grid(24))[::2]
    x, direction = torch.randn(2, 1, *A.shape, generator=torch.Generator().manual_seed(0))
    for back in (A.T, A.fbp):
        (gradient,) = torch.autograd.grad((back(A(x.requires_grad_())) * x.detach()).sum(), x)
        expected = (back(A(direction)) * x.detach()).sum()
        assert float((gradient * direction).sum()) == pytest.approx(float(expected), rel=1e-3)


@pytest.mark.parametrize("voxel", [None, 0.8])
@pytest.mark.parametrize("geometry", BEAMS.values(), ids=BEAMS)
def test_projections_agree_with_analytic_ones(geometry, voxel):
    A = Operator(geometry, geometry.grid(None, voxel))
    exact = A.read(line_integrals(geometry))[:, :, A.complete].numpy()
    assert rms(A(A.tensor(truth(A.grid)))[:, :, A.complete].numpy() - exact) < 0.02 * rms(exact)


def test_the_torch_engine_equals_the_cpu():
    assert disagreement(engines.make_engine("torch", "cpu"), differential=True) < 1e-4


def test_the_trial_catches_an_engine_that_mirrors():
    class Mirrored(CpuEngine):
        def backproject(self, projections, rays, volume):
            super().backproject(projections.flip(1), rays, volume)

    assert disagreement(Mirrored(), differential=False) > 0.1


def test_astras_vectors_put_voxels_where_the_rays_say():
    geometry = replace(BEAMS["cone"], tilt_deg=2.0)
    rays = Operator(geometry, geometry.grid())._projection.rays
    source, centre, across, up = detector_vectors(rays, 300, 20).reshape(-1, 4, 3)[7]
    x, y, z = voxel = np.array([11.0, -5.0, 3.0])
    _, column, row = np.linalg.solve(np.stack([source - voxel, across, up], axis=1), source - centre)
    cos, sin = np.cos(rays.angles[7]), np.sin(rays.angles[7])
    m = 1 / (1 + rays.convergence * (y * cos - x * sin))
    expected = (
        rays.axis_sample + rays.samples_per_voxel * m * (x * cos + y * sin),
        rays.axis_plane + m * (z + rays.lean * (y * cos - x * sin)),
    )
    np.testing.assert_allclose([column + 149.5, row + 9.5], expected)


@pytest.fixture
def fresh_trials(monkeypatch, tmp_path):
    monkeypatch.setattr(engines, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(engines, "may_have_gpu", lambda: True)
    engines.trial.cache_clear()
    yield
    engines.trial.cache_clear()


def test_a_trial_runs_in_a_process_and_is_remembered(fresh_trials, monkeypatch):
    assert engines.trial("torch", "cpu").passed
    engines.trial.cache_clear()
    monkeypatch.setattr(subprocess, "run", None)
    assert engines.trial("torch", "cpu").passed


def test_a_driver_that_crashes_leaves_the_cpu_and_a_reason(fresh_trials, monkeypatch):
    run = subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda _, **options: run([sys.executable, "-c", "import os; os._exit(139)"], **options)
    )
    assert engines.choose_engine("auto").name == "CPU"
    assert "exit code 139" in engines.refusals("auto")[0]
