import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import exact_scan, fan, parallel, rms, truth, turn

from tomosplit.pipeline import prepare
from tomosplit.recipe import Recipe
from tomosplit.reconstruction import Reconstructor
from tomosplit.reconstruction.engines import choice as engines
from tomosplit.reconstruction.engines.astra_cuda import detector_vectors
from tomosplit.reconstruction.engines.cpu import CpuEngine
from tomosplit.reconstruction.engines.trial import disagreement
from tomosplit.reconstruction.projector import Projector

BEAMS = {"parallel": parallel(turn(40), 3, offset=1.3), "fan": fan(turn(40), offset=-2.0), "cone": fan(turn(40), 10)}


def projector(geometry, voxel=None, contrast="attenuation"):
    prepared = prepare(exact_scan(geometry), Recipe(corrections=False, voxel_size_mm=voxel, reverse_rotation=False))
    sinogram = replace(prepared.sinograms["attenuation"], contrast=contrast)
    return Projector(sinogram, Reconstructor(prepared.grid), range(prepared.grid.slices)), sinogram, prepared.grid


@pytest.mark.parametrize("contrast", ["attenuation", "delta"])
@pytest.mark.parametrize("geometry", BEAMS.values(), ids=BEAMS)
def test_projection_and_backprojection_are_adjoint(geometry, contrast):
    operator, _, grid = projector(geometry, contrast=contrast)
    volume = np.random.default_rng(0).normal(size=(2, *grid.shape)).astype(np.float32)
    lines = operator.forward(volume)
    assert np.sum(lines**2, dtype=float) == pytest.approx(
        np.sum(volume * operator.adjoint(lines), dtype=float), rel=1e-4
    )


@pytest.mark.parametrize("voxel", [None, 0.8])
@pytest.mark.parametrize("geometry", BEAMS.values(), ids=BEAMS)
def test_projections_agree_with_analytic_ones(geometry, voxel):
    operator, sinogram, grid = projector(geometry, voxel)
    exact = operator.in_planes(sinogram.values[:, :, operator.rows])[:, :, operator.complete]
    assert rms(operator.forward(truth(grid))[:, :, operator.complete] - exact) < 0.02 * rms(exact)


def test_the_torch_engine_equals_the_cpu():
    assert disagreement(engines.make_engine("torch", "cpu"), differential=True) < 1e-4


def test_the_trial_catches_an_engine_that_mirrors():
    class Mirrored(CpuEngine):
        def backproject(self, projections, rays):
            return super().backproject(projections, rays)[..., ::-1]

    assert disagreement(Mirrored(), differential=False) > 0.1


def test_astras_vectors_put_voxels_where_the_rays_say():
    rays = projector(BEAMS["cone"])[0].rays
    source, centre, across, up = detector_vectors(rays, 300, 20).reshape(-1, 4, 3)[7]
    x, y, z = voxel = np.array([11.0, -5.0, 3.0])
    _, column, row = np.linalg.solve(np.stack([source - voxel, across, up], axis=1), source - centre)
    cos, sin = np.cos(rays.angles[7]), np.sin(rays.angles[7])
    m = 1 / (1 + rays.convergence * (y * cos - x * sin))
    expected = rays.axis_sample + rays.samples_per_voxel * m * (x * cos + y * sin), rays.axis_plane + m * z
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
