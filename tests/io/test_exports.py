import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy
import tifffile
import torch
from helpers import rms, values

import tomosplit
from tomosplit import Cancelled, Channels, InputError
from tomosplit.denoising.networks.model import load_models
from tomosplit.io import load_recipe
from tomosplit.io.text.rois import to_records
from tomosplit.reports.exporting import export
from tomosplit.simulation import meat

ENDINGS = [".h5", ".zarr", ".ome.tif", ".tif"]
STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("ending", ENDINGS)
def test_results_round_trip(result, tmp_path, ending):
    (path,) = tomosplit.save(tmp_path / f"résultat 1{ending}", result)
    found = tomosplit.load_result(path)
    for role in ("denoised",) if ending == ".tif" else ("denoised", "plain", "difference"):
        ours, theirs = (getattr(r, role)["attenuation"] for r in (result, found))
        np.testing.assert_array_equal(ours, theirs)
        assert (theirs.voxel_mm, theirs.unit, theirs.channels.labels) == (ours.voxel_mm, "1/cm", ours.channels.labels)
        np.testing.assert_array_equal(ours.channels.energies_kev, theirs.channels.energies_kev)
    assert found.recipe == load_recipe(path) == result.recipe
    assert to_records(found.rois) == to_records(result.rois)
    assert found.model == (None if "tif" in ending else result.model)
    assert [entry.name for entry in tmp_path.iterdir()] == [path.name]


@pytest.mark.parametrize("ending", ENDINGS)
def test_several_contrasts_without_calibration(tmp_path, ending):
    scan = meat(16, 1, 24).scan()
    result = tomosplit.reconstruct(replace(scan, geometry=replace(scan.geometry, pixel_mm=None), name="<a> & 'b'"))
    found = {
        name: v
        for path in tomosplit.save(tmp_path / f"r{ending}", result)
        for name, v in tomosplit.load_result(path).items()
    }
    assert list(found) == ["attenuation", "delta", "dark_field", "electron_density"]
    for contrast, volume in found.items():
        np.testing.assert_array_equal(volume, result[contrast])
        assert (volume.voxel_mm, volume.channels.energies_kev) == (None, None)


def test_other_programs_see_the_calibration(result, tmp_path):
    import yaozarrs

    voxel = result["attenuation"].voxel_mm
    for ending in ENDINGS:
        tomosplit.save(tmp_path / f"r{ending}", result)
    for image in ("r.zarr", "r.zarr/plain/attenuation"):
        yaozarrs.validate_zarr_store(tmp_path / image)
    with h5py.File(tmp_path / "r.h5") as file:
        assert (file["attenuation"].dtype, file["attenuation"].shape, file["energy"][0]) == (
            np.float32,
            (24, 8, 32, 32),
            18,
        )
    with tifffile.TiffFile(tmp_path / "r.tif") as file:
        assert (file.series[0].axes, file.imagej_metadata["unit"], file.imagej_metadata["spacing"]) == (
            "TZYX",
            "mm",
            voxel,
        )
        assert file.pages.first.resolution[0] == pytest.approx(1 / voxel)
        np.testing.assert_array_equal(file.asarray(), values(result))
    pixels = tifffile.xml2dict(tifffile.tiffcomment(tmp_path / "r.ome.tif"))["OME"]["Image"][0]["Pixels"]
    assert (pixels["PhysicalSizeX"], pixels["Channel"][0]["Name"]) == (pytest.approx(1e3 * voxel), "18 keV")


def test_names_stay_text_in_tables_figures_and_reports(result, tmp_path):
    spectra, edges = export(tmp_path / "m.csv", result)
    rows = list(csv.DictReader(spectra.read_text("utf-8-sig").splitlines()))
    assert rows[0]["roi"] == "'=lens <b>$1$"
    np.testing.assert_allclose(
        [float(row["mean"]) for row in rows[:24]], tomosplit.measure(result, result.rois)[0].values.mean, rtol=1e-6
    )
    assert "I K" in edges.read_text()
    assert "no edge" in edges.read_text()
    report = export(tmp_path / "r.html", result)[0].read_text()
    assert "=lens &lt;b&gt;$1$" in report
    assert "<b>" not in report
    for ending, start in ((".png", b"\x89PNG"), (".pdf", b"%PDF"), (".svg", b"<?xml")):
        assert export(tmp_path / f"f{ending}", result)[0].read_bytes().startswith(start)
    assert "_air" in (tmp_path / "f.svg").read_text()
    assert to_records(tomosplit.load_rois(export(tmp_path / "rois.json", result)[0])) == to_records(result.rois)


@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_is_replaced_unasked_and_an_input_never(result, tmp_path, ending):
    (path,) = tomosplit.save(tmp_path / f"r{ending}", result)
    with pytest.raises(InputError, match="exists"):
        tomosplit.save(path, result)
    with pytest.raises(InputError, match="input"):
        tomosplit.save(path, tomosplit.load_result(path), overwrite=True)

    def cancel(update):
        raise Cancelled

    with pytest.raises(Cancelled):
        tomosplit.save(path, replace(result, name="new"), True, cancel)
    assert tomosplit.load_result(path).name == result.name
    tomosplit.save(path, replace(result, name="new"), overwrite=True)
    assert tomosplit.load_result(path).name == "new"
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_that_is_not_ours_is_never_replaced(result, tmp_path):
    (tmp_path / "mine.zarr").mkdir()
    with pytest.raises(InputError, match="is a folder"):
        tomosplit.save(tmp_path / "mine.zarr", result, overwrite=True)


FAULT = """
import os, resource, signal, sys, pathlib, tomosplit
from tomosplit.reports.exporting import export
import tomosplit.reports.report
result = tomosplit.load_result(sys.argv[1])
for path in sys.argv[3:]:
    if not os.fork():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN if sys.argv[2] == "full" else signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (300 if path.endswith("json") else 5000,) * 2)
        try:
            export(pathlib.Path(path), result, overwrite=True)
        except tomosplit.InputError as error:
            print(error, flush=True)
        os._exit(0)
    print("status", os.wait()[1], flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and a limit on file size")
@pytest.mark.parametrize("fault", ["full", "killed"])
def test_a_full_disk_or_a_kill_in_mid_write_loses_nothing(result, tmp_path, fault):
    (source,) = tomosplit.save(tmp_path / "source.h5", result)
    endings = [*ENDINGS, ".csv", ".html", ".png", ".json", ".safetensors"]
    paths = [export(tmp_path / f"old{ending}", replace(result, name="old"))[0] for ending in endings]
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    done = subprocess.run([sys.executable, "-B", "-c", FAULT, source, fault, *paths], capture_output=True, text=True)
    assert done.stdout.count("Free some space" if fault == "full" else "status 25") == len(paths), (
        done.stdout + done.stderr
    )
    assert all(file.read_bytes() == content for file, content in before.items())
    assert set(tmp_path.glob("*" if fault == "full" else "[!.]*")) == {source, *paths, tmp_path / "old-edges.csv"}
    for path in paths[:2]:
        export(path, result, overwrite=True)
        assert not list(tmp_path.glob(f".{path.name}.*"))


@pytest.mark.parametrize("ending", ENDINGS)
def test_version_1_results_open_whole(ending):
    found = tomosplit.load_result(STORED / f"result-1{ending}")
    assert found["attenuation"].shape == (5, 2, 12, 12)
    assert np.sum(found["attenuation"]) == pytest.approx(json.loads((STORED / "sums.json").read_text())["denoised"])
    assert [roi.name for roi in found.rois] == ["lens", "paint"]
    assert (found.recipe.steps, found["attenuation"].channels.energies_kev[-1]) == (20, 44)


def test_version_1_scans_recipes_models_and_rois_open():
    scan, recipe = tomosplit.load(STORED / "scan-1.h5"), load_recipe(STORED / "recipe-1.json")
    applied = tomosplit.denoise(scan, recipe, model=str(STORED / "model-1.safetensors"), steps=0)
    stored = tomosplit.load_result(STORED / "result-1.h5")
    # The network gives what it gave when it was stored. The refinements that follow it are today's.
    network = load_models(STORED / "model-1.safetensors")["attenuation"].network
    probe = 3 * torch.arange(network.channels * network.depth * 64.0).sin().view(1, -1, network.depth, 8, 8)
    change = (network(probe) - probe[:, :, network.context, None])[0, 0, 0, 3, 2:6]
    assert change.tolist() == pytest.approx([-0.2714, -0.2706, -0.1908, -0.1219], abs=0.03)
    assert rms(values(applied) - values(stored)) < 0.5 * rms(stored.plain["attenuation"][:] - values(stored))
    weights = safetensors.numpy.load(applied.model)
    for name, expected in safetensors.numpy.load_file(STORED / "model-1.safetensors").items():
        np.testing.assert_allclose(weights[name], expected, rtol=1e-3, atol=1e-6)
    assert [roi.shape for roi in tomosplit.load_rois(STORED / "rois-1.json")] == ["ellipse", "labels"]
    assert tomosplit.load(STORED / "scan-1.h5").description == {"pixel_mm": pytest.approx(20 / 12)}


def test_newer_results_and_models_are_refused(result, scan, tmp_path):
    (path,) = tomosplit.save(tmp_path / "r.h5", result)
    with h5py.File(path, "a") as file:
        file["header"][()] = file["header"][()].replace(b'"version": 2', b'"version": 9', 1)
    with pytest.raises(InputError, match="Upgrade"):
        tomosplit.load_result(path)
    (tmp_path / "m").write_bytes(result.model.replace(b'version\\": 2', b'version\\": 9'))
    with pytest.raises(InputError, match="Upgrade"):
        tomosplit.denoise(scan, model=str(tmp_path / "m"))


def test_unequal_bins_keep_their_edges(result, tmp_path):
    channels = Channels.from_edges(np.geomspace(10, 90, 25))
    (path,) = tomosplit.save(
        tmp_path / "r.zarr",
        replace(result, denoised={"attenuation": replace(result["attenuation"], channels=channels)}),
    )
    np.testing.assert_array_equal(tomosplit.load_result(path)["attenuation"].channels.edges_kev, channels.edges_kev)


def test_version_2_results_and_models_open_whole():
    found = tomosplit.load_result(STORED / "result-2.h5")
    assert np.sum(found["attenuation"]) == pytest.approx(430.2558)
    assert np.sum(found.uncertainty["attenuation"]) == pytest.approx(3.026569)
    assert found.fitted["steps"] == 20
    applied = tomosplit.denoise(tomosplit.load(STORED / "scan-1.h5"), model=str(STORED / "model-2.safetensors"))
    assert rms(values(applied) - values(found)) < 0.5 * rms(found.plain["attenuation"][:] - values(found))
