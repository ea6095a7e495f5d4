import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import counted_scan, parallel, turn

import tomosplit
from tomosplit import Recipe
from tomosplit.description import Description
from tomosplit.execution.progress import silent
from tomosplit.runs import agreement, batch, series


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two scans whose files state a pixel of 0.5 mm."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("a.h5", "b.h5")):
        tomosplit.save_scan(name, counted_scan(parallel(turn(40), columns=80), seed=seed))
    return tmp_path


def link_data(scan, to):
    with h5py.File(scan, "a") as file, h5py.File(to, "w") as other:
        file.copy("exchange/data", other, "data")
        del file["exchange/data"]
        file["exchange/data"] = h5py.ExternalLink(to, "data")


@pytest.mark.parametrize("victim_is", ["a scan", "a link to a scan", "linked data", "a kept flat", "the model"])
def test_no_output_of_a_series_replaces_an_input(folder, command, victim_is):
    victim, arguments = Path("a_2.h5"), ["a.h5", "b.h5"]
    if victim_is == "a scan":
        arguments.append(shutil.copy("b.h5", victim))
    elif victim_is == "a link to a scan":
        os.link("b.h5", victim)
    elif victim_is == "linked data":
        link_data("b.h5", str(victim))
    elif victim_is == "a kept flat":
        shutil.copy("b.h5", victim)
        Path("b.h5.tomosplit.toml").write_text(f'flat = "{victim}"')
    else:
        arguments += ["--model", shutil.copy("b.h5", victim)]
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "change the input" in command("denoise", *arguments, "--each", "-o", "{}_2.h5", "--overwrite", code=2).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_one_scans_output_spares_its_linked_data(folder, command):
    link_data("a.h5", "frames.h5")
    assert "change the input" in command("reconstruct", "a.h5", "-o", "frames.h5", "--overwrite", code=2).stderr


@pytest.mark.parametrize(("other", "output"), [("b.h5", "all.h5"), ("A.hdf5", "{}-r.h5"), ("a-delta.h5", "{}.tif")])
def test_no_two_scans_share_an_output(folder, command, other, output):
    assert "share one output" in command("reconstruct", "a.h5", other, "--each", "-o", output, code=2).stderr


def test_a_series_makes_its_folders_and_goes_on_after_a_bad_scan(folder, command):
    done = command("reconstruct", "gone.h5", "b.h5", "--each", "--no-corrections", "-o", "results/{}/fbp.h5", code=2)
    assert "gone.h5 failed" in done.stderr
    assert tomosplit.load_result("results/b/fbp.h5").name == "b"


@pytest.mark.parametrize(("error", "words"), [(MemoryError(), "Out of memory"), (KeyError("x"), "Unexpected KeyError")])
def test_a_failure_of_any_kind_is_one_scans_alone(folder, monkeypatch, error, words):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(batch, "reconstruct", fail)
    order = batch.Order((Path("a.h5"),), Path("out.h5"), Recipe(), Description(), denoising=False)
    worked, (line,) = series._try_to_fulfil(order, silent)
    assert not worked
    assert words in line


class Fatal:
    """Ends the process that receives it, as the system does when memory runs out."""

    def __reduce__(self):
        return os._exit, (9,)


def test_a_process_that_dies_costs_one_scan(folder):
    first, second = series.one_order_each(
        batch.Order((Path("a.h5"), Path("b.h5")), Path("{}-r.h5"), Recipe(), Description(), denoising=False)
    )
    stages = set()
    receipts = list(
        series.fulfil_each([replace(first, replay=Fatal()), second], lambda update: stages.add(update.stage))
    )
    assert [receipt.worked for receipt in receipts] == [False, True]
    assert "a.h5 failed: its process crashed or was killed" in receipts[0].lines[0]
    assert "Writing" in stages


def voxel_mm(command, scan, *options):
    done = command("reconstruct", scan, "-o", "again.h5", "--overwrite", "--recipe", "first.zarr", *options)
    return tomosplit.load_result("again.h5")["attenuation"].voxel_mm, "its own values stand" in done.stderr


def test_a_recipe_replays_its_description_on_its_own_scan_and_fills_gaps_in_others(folder, command):
    command("reconstruct", "a.h5", "-o", "first.h5", "--pixel-size", 0.2)
    command("export", "first.h5", "-o", "first.zarr")
    assert voxel_mm(command, shutil.copy("a.h5", "renamed.h5")) == (0.2, False)
    assert voxel_mm(command, "a.h5", "--pixel-size", 0.3) == (0.3, False)
    shutil.copy("b.h5", "a.h5")
    assert voxel_mm(command, "a.h5") == (0.5, True)
    scan = tomosplit.load("b.h5")
    tomosplit.save_scan("bare.h5", replace(scan, geometry=replace(scan.geometry, pixel_mm=None)))
    assert voxel_mm(command, "bare.h5") == (0.2, False)


def test_a_recipe_describes_the_next_bare_array(folder, command):
    for name in "ab":
        np.savez(name, counts=tomosplit.load(f"{name}.h5").data, other=np.ones((3, 3)))
    said = ["--dataset", "counts", "--axes", "theta,x", "--quantity", "counts", "--total-rotation", 360]
    command("reconstruct", "a.npz", "-o", "first.zarr", *said, "--beam", "parallel", "--pixel-size", 0.2)
    assert voxel_mm(command, "b.npz") == (0.2, False)


def test_what_one_scan_needs_all_get_but_each_has_its_own_axis(folder, command, in_one_process):
    for name, offset, spread in (("a.h5", -2, 0), ("b.h5", 1.5, 0.03)):
        gain = 1 + spread * np.random.default_rng(0).normal(size=96)
        scan = counted_scan(parallel(turn(90), offset=offset), gain=gain)
        Path(name).unlink()
        tomosplit.save_scan(name, replace(scan, geometry=replace(scan.geometry, axis_offset=None)))
    assert not tomosplit.reconstruct(tomosplit.load("a.h5")).fitted.get("rings")
    Path("recipe.json").write_text(Recipe(axis_offset=7).to_json())
    done = command("reconstruct", "a.h5", "b.h5", "--each", "--recipe", "recipe.json", "-o", "{}-r.h5")
    assert "All scans get these corrections: rings" in done.stderr
    first, second = (tomosplit.load_result(f"{name}-r.h5") for name in "ab")
    assert first.recipe == second.recipe
    assert first.steps == second.steps
    assert [first.fitted["axis_offset"], second.fitted["axis_offset"]] == pytest.approx([-2, 1.5], abs=0.2)


def test_a_series_carries_its_model_on_and_resumes_only_what_is_unchanged(folder):
    def run(**settings):
        order = batch.Order((Path("a.h5"), Path("b.h5")), Path("{}-r.h5"), Recipe(steps=2, **settings), Description())
        return [series._try_to_fulfil(each, silent) for each in series.one_order_each(order, carry_model=True)]

    assert all(receipt.worked for receipt in run())
    assert Path(tomosplit.load_result("b-r.h5").recipe.model).read_bytes() == tomosplit.load_result("a-r.h5").model
    assert all("up to date" in receipt.lines[0] for receipt in run())
    assert all("exists" in receipt.lines[0] for receipt in run(seed=1))
    os.utime("b.h5", (0, 0))
    assert [receipt.worked for receipt in run()] == [True, False]


def test_one_calibration_goes_to_the_scans_with_the_same_open_beam(folder):
    orders = series.one_order_each(batch.Order(tuple(map(Path, "abc")), Path("{}.zarr"), Recipe(), Description()))
    bins, stained = ("low", "high"), {"materials": ["water", "I"]}
    needs = [
        agreement.Needs({"detector": {"materials": ["water"]}}, bins, [100, 50]),
        agreement.Needs({"detector": stained}, bins, [200, 101]),
        agreement.Needs({"ideal_detector": True}, bins, [100, 80]),
    ]
    shared, notes = agreement.with_one_calibration(orders, needs)
    first, second, third = (order.recipe.calibration for order in shared)
    assert (first, third) == (second, None)
    assert json.loads(Path(first).read_text())["detector"] == stained
    assert notes[1].endswith("keep their own: c.")
