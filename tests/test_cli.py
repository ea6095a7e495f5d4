import csv
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from helpers import values

import tomosplit


def test_the_command_equals_python_and_a_result_replays_itself(command, scan, scan_file, tmp_path):
    result = tomosplit.denoise(scan, steps=30)
    command("denoise", scan_file, "-o", tmp_path / "a.h5", "--steps", 30)
    command("denoise", scan_file, "-o", tmp_path / "b.zarr", "--recipe", tmp_path / "a.h5")
    for name in ("a.h5", "b.zarr"):
        np.testing.assert_array_equal(values(tomosplit.load_result(tmp_path / name)), values(result))
    assert "denoised by auto" in command("info", tmp_path / "a.h5").stdout


def test_options_reach_the_recipe(command, scan_file, tmp_path):
    command(
        "reconstruct",
        scan_file,
        "-o",
        tmp_path / "a.h5",
        "--size",
        20,
        "--voxel-size",
        0.5,
        "--no-corrections",
        "--filter",
        "Hann",
    )
    found = tomosplit.load_result(tmp_path / "a.h5")
    assert (found["attenuation"].shape[2:], found["attenuation"].voxel_mm) == ((20, 20), 0.5)
    assert (found.recipe.corrections, found.recipe.filter) == (False, "hann")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["gone.h5", "-o", "out.h5"], "does not exist"),
        (["cut.h5", "-o", "out.h5"], "cut short"),
        (["scan.h5", "-o", "out.xyz"], "names no format"),
        (["scan.h5", "-o", "no/out.h5"], "folder"),
        (["scan.h5", "-o", "scan.h5", "--overwrite"], "input"),
        (["scan.h5", "-o", "cut.h5"], "exists"),
        (["scan.h5", "-o", "out.h5", "--splits", "50"], "fewer splits"),
        (["scan.h5", "-o", "out.h5", "--size", "0"], "size"),
        (["scan.h5", "-o", "out.h5", "--angles", "1,2,3"], "60 views but 3 angles"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_output(command, scan_file, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    for name, length in (("scan.h5", None), ("cut.h5", 5000)):
        (tmp_path / name).write_bytes(scan_file.read_bytes()[:length])
    (line,) = command("denoise", *arguments, code=2).stderr.splitlines()
    assert words in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut.h5", "scan.h5"]


def test_info_keeps_a_description_beside_the_data(command, scan, tmp_path):
    np.save(path := tmp_path / "scan.npy", scan.data)
    assert command("info", path).stdout.count("Missing") == 3
    command("info", path, "--axes", "energy,theta,y,x", "--angle-step", 6, "--beam", "parallel", "--keep")
    assert "Pixel size: uncalibrated" in command("info", path).stdout
    assert tomosplit.load(path).geometry.span_deg == 360


def test_measure_gives_pythons_numbers_also_on_a_stack_from_elsewhere(command, result, tmp_path):
    tomosplit.save(tmp_path / "r.h5", result)
    tomosplit.save_rois(tmp_path / "rois.json", result.rois)
    tifffile.imwrite(tmp_path / "stack.tif", values(result) / 4)
    stack = [
        "stack.tif",
        "--rois",
        tmp_path / "rois.json",
        "--factor",
        4,
        "--energy-start",
        18,
        "--energy-step",
        26 / 23,
    ]
    for name, *options in (["r.h5"], stack):
        done = command("measure", tmp_path / name, *options, "--materials", "water,I")
        rows = list(csv.DictReader(done.stdout.splitlines()))
        np.testing.assert_allclose(
            [float(row["cnr"]) for row in rows[:24]], tomosplit.measure(result, result.rois)[0].values.cnr, rtol=1e-3
        )
        assert "I K" in done.stderr


@pytest.mark.parametrize("with_reference", [False, True])
def test_compare(command, phantom, scan_file, tmp_path, with_reference):
    options = [
        "--methods",
        "auto,gaussian,tv,ppr",
        "--weights",
        "0.3,1",
        "--steps",
        20,
        "--iterations",
        8,
        "-o",
        tmp_path / "c.html",
    ]
    if with_reference:
        tomosplit.save(tmp_path / "reference.h5", tomosplit.reconstruct(phantom.scan(1e4)))
        (tmp_path / "rois.csv").write_text("name,x,y,radius\nlens,24,17,2\nbackground,3,3,2\n")
        options += ["--reference", tmp_path / "reference.h5", "--rois", tmp_path / "rois.csv"]
    done = command("compare", scan_file, *options)
    rows = {row["method"]: row for row in csv.DictReader(done.stdout.splitlines())}
    assert list(rows) == ["FBP", "auto", "gaussian", "tv 0.3", "tv 1"]
    assert "ppr did not run" in done.stderr
    if with_reference:
        assert float(rows["auto"]["PSNR"]) > float(rows["FBP"]["PSNR"]) + 5
    else:
        assert float(rows["auto"]["Held-out error"]) < 1.4 < float(rows["FBP"]["Held-out error"]) == 2
    assert (tmp_path / "c.html").read_text().count("<img") == 2


@pytest.mark.parametrize("name", ["spectral", "grating"])
def test_the_demo_without_a_display(command, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.modules["tomosplit.cli.demo"], "has_display", lambda: False)
    command("demo", name, "--steps", 5, "--preset", "quick")
    assert len(tomosplit.load_result(f"tomosplit-demo-{name}.h5").rois) == 3
    assert (tmp_path / f"tomosplit-demo-{name}.png").stat().st_size > 10_000


def test_doctor(command):
    assert "Reconstruction: " in command("doctor").stdout


def test_help_loads_neither_torch_nor_qt():
    script = "import sys, tomosplit.cli; print(*{'torch', 'qtpy', 'napari', 'numba', 'scipy'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.strip() == ""
    )


def test_several_results_give_one_table(command, result, tmp_path):
    later = replace(result, name="day 2", denoised={"attenuation": result["attenuation"].rescaled(2)})
    files = [tomosplit.save(tmp_path / name, each)[0] for name, each in (("a.h5", result), ("b.zarr", later))]
    command("measure", *files, "--materials", "water,I", "-o", tmp_path / "m.csv")
    for table, column in (("m.csv", "mean"), ("m-concentrations.csv", "water (mg/ml)")):
        rows = list(csv.DictReader((tmp_path / table).read_text("utf-8-sig").splitlines()))
        first, second = ([float(row[column]) for row in rows if row["scan"] == name] for name in (result.name, "day 2"))
        assert next(iter(rows[0])) == "scan"
        assert len(first) == len(rows) / 2
        np.testing.assert_allclose(second, np.multiply(first, 2), rtol=1e-4, atol=1e-3)
    tomosplit.save(tmp_path / "c.h5", result)
    rows = csv.DictReader(command("measure", files[0], tmp_path / "c.h5").stdout.splitlines())
    assert {row["scan"] for row in rows} == {str(files[0]), str(tmp_path / "c.h5")}
