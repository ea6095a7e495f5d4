import gc
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from helpers import rms, values

import tomosplit
from tomosplit import Cancelled, InputError, Recipe
from tomosplit.data import LazyArray
from tomosplit.description import Description
from tomosplit.execution import workspace
from tomosplit.io import inputs
from tomosplit.runs import batch
from tomosplit.simulation import specimen


@pytest.fixture(scope="module")
def tall():
    return specimen(channels=16, size=24, rows=110, views=40).scan()


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(workspace, "MOST_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(workspace, "SLAB_VALUES", 2**15)
    monkeypatch.setattr(workspace, "TILE_VALUES", 2**20)
    monkeypatch.setattr(inputs, "MOST_BYTES_READ_AT_ONCE", 0)


def test_slabs_on_disk_equal_memory_and_leave_no_files(tall, request, tmp_path, monkeypatch):
    whole = tomosplit.denoise(tall, steps=30)
    monkeypatch.setattr(workspace, "SLAB_VALUES", 2**15)
    monkeypatch.setattr(workspace, "TILE_VALUES", 2**20)
    in_memory = tomosplit.denoise(tall, steps=30)
    request.getfixturevalue("small_memory")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    sliced = tomosplit.denoise(tall, steps=30)
    assert len(list(tmp_path.rglob("values.npy"))) > 5
    np.testing.assert_allclose(sliced.plain["attenuation"], whole.plain["attenuation"], atol=2e-3)
    np.testing.assert_allclose(values(sliced), values(in_memory), atol=1e-4)
    # Each slab measures its own noise in the search for rare features, so their thickness matters a little.
    assert rms(values(sliced) - values(whole)) < 0.06 * rms(values(whole) - whole.plain["attenuation"][:])
    del sliced
    gc.collect()
    assert not list(tmp_path.glob("tomosplit-*"))


def test_an_interrupted_run_resumes_unless_its_input_changed(tall, small_memory, tmp_path):
    tomosplit.save_scan(tmp_path / "scan.h5", tall)
    order = batch.Order((tmp_path / "scan.h5",), tmp_path / "out.h5", Recipe(steps=20), Description(), overwrite=True)

    def interrupt(update):
        if update.stage == "Denoising" and update.fraction > 0.5:
            raise Cancelled

    outputs = []
    for changed in (False, True):
        with pytest.raises(Cancelled):
            batch.fulfil(order, interrupt)
        if changed:
            os.utime(tmp_path / "scan.h5", (0, 0))
        stages = Counter()
        batch.fulfil(order, lambda update, stages=stages: stages.update([update.stage]))
        assert bool(stages["Training: attenuation"]) == bool(stages["Reconstructing"]) == changed
        assert sorted(path.name for path in tmp_path.iterdir()) == ["out.h5", "scan.h5"]
        outputs.append(values(tomosplit.load_result(order.output)))
    np.testing.assert_array_equal(*outputs)


@pytest.mark.parametrize("kind", ["h5", "folder"])
def test_compressed_frames_are_unpacked_once(tall, small_memory, tmp_path, kind):
    frames, path, read = tall.data[5], tmp_path / f"scan.{kind}", []
    if kind == "h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("frames", data=frames, chunks=(1, *frames.shape[1:]), compression="gzip")
    else:
        path.mkdir()
        for view, frame in enumerate(frames):
            tifffile.imwrite(path / f"view_{view}.tif", frame, compression="zlib")
    said = {"axes": "theta,y,x", "angle_step_deg": 9, "beam": "parallel"}
    scan = tomosplit.load(path, **said)
    counting = LazyArray(scan.data.shape, lambda box: read.append(box[1].stop - box[1].start) or scan.data[box], "u2")
    found = tomosplit.reconstruct(replace(scan, data=counting))
    assert sum(read) == len(frames)
    np.testing.assert_array_equal(values(found), values(tomosplit.reconstruct(tomosplit.from_array(frames, **said))))


def test_an_input_that_goes_in_mid_run_gets_a_message(tall, small_memory, tmp_path):
    np.save(path := tmp_path / "scan.npy", tall.data)
    scan = tomosplit.load(path, axes="energy,theta,y,x", angle_step_deg=9, beam="parallel")
    with pytest.raises(InputError, match="does not exist"):
        tomosplit.denoise(
            scan, progress=lambda update: update.stage == "Reconstructing" and path.unlink(missing_ok=True)
        )


def test_a_kill_during_training_leaves_the_old_output(scan_file, tmp_path):
    (tmp_path / "out.h5").write_text("old")
    script = """
import os, sys, pathlib
from tomosplit import Recipe, description
from tomosplit.runs import batch
scan, output = map(pathlib.Path, sys.argv[1:])
order = batch.Order((scan,), output, Recipe(), description.Description(), overwrite=True)
batch.fulfil(order, lambda update: update.training and update.fraction > 0 and os._exit(9))
"""
    assert subprocess.run([sys.executable, "-c", script, scan_file, tmp_path / "out.h5"]).returncode == 9
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def test_a_cluster_equals_a_local_run_even_when_a_worker_dies(client, tall, small_memory, tmp_path):
    from tomosplit.execution.cluster import slab_runner

    tomosplit.save_scan(tmp_path / "scan.h5", tall)
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(update):
        if update.stage == "Reconstructing" and update.fraction > 0.2 and victims:
            os.kill(victims.pop(), signal.SIGTERM)
            time.sleep(0.1)

    order = batch.Order((tmp_path / "scan.h5",), tmp_path / "out.h5", Recipe(steps=10), Description())
    batch.fulfil(order, kill_one, slab_runner(client))
    assert not victims
    np.testing.assert_allclose(
        values(tomosplit.load_result(order.output)), values(tomosplit.denoise(tall, steps=10)), atol=2e-3
    )


def test_many_scans_on_a_cluster_and_one_bad_one(client, command, scan, scan_file, tmp_path):
    (bad := tmp_path / "bad.h5").write_text("no scan")
    done = command(
        "reconstruct",
        scan_file,
        bad,
        "--each",
        "-o",
        tmp_path / "{}-out.h5",
        "--scheduler",
        client.scheduler.address,
        code=2,
    )
    assert "1 of 2 scans failed" in done.stderr
    found = tomosplit.load_result(Path(tmp_path, f"{scan_file.stem}-out.h5"))
    np.testing.assert_allclose(values(found), values(tomosplit.reconstruct(scan)), atol=1e-4)


def test_a_small_scan_with_a_large_result_resumes_and_uses_no_temporary_folder(scan_file, tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "MOST_BYTES_IN_MEMORY", 4 * scan_file.stat().st_size)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    order = batch.Order((scan_file,), tmp_path / "out.h5", Recipe(size=160), Description(), denoising=False)

    def interrupt(update):
        if update.stage == "Writing":
            raise Cancelled

    with pytest.raises(Cancelled):
        batch.fulfil(order, interrupt)
    stages = set()
    assert batch.fulfil(order, lambda update: stages.add(update.stage))[0] == "An interrupted run was resumed."
    assert "Reconstructing" not in stages
    assert [path.name for path in tmp_path.iterdir()] == ["out.h5"]


@pytest.mark.parametrize(("views", "dose", "inclusions"), [(100, 1, True), (16, 100, False)])
def test_tiles_of_a_wide_scan_leave_no_seam(views, dose, inclusions, monkeypatch):
    scan = specimen(channels=8, size=104, rows=3, views=views).scan(dose)
    whole = tomosplit.denoise(scan, steps=80 if inclusions else 4, inclusions=inclusions)
    monkeypatch.setattr(workspace, "TILE_VALUES", 2**15)
    monkeypatch.setattr(workspace, "MOST_BYTES_IN_MEMORY", 1000)
    tiled = tomosplit.denoise(scan, whole.recipe)
    plain = whole.plain["attenuation"][:]
    np.testing.assert_allclose(tiled.plain["attenuation"], plain, atol=2e-3)
    assert bool(tiled.diagnostics["attenuation"]["restored"]) == inclusions
    by_row = np.sqrt(np.mean((values(tiled) - values(whole)) ** 2, axis=(0, 1, 3)))
    assert by_row.max() < 0.1 * rms(values(whole) - plain)
