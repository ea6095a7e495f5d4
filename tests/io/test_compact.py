import csv
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import values

import tomosplit
from tomosplit import InputError
from tomosplit.data import FactoredArray, Inclusion, Mark
from tomosplit.io import inputs, load_header
from tomosplit.simulation import meat

NEEDS_FBP = "need the FBP"


@pytest.fixture(scope="module")
def furnished(result):
    """With inclusions that overlap, a map, a mark and a view."""
    rng, volume = np.random.default_rng(0), result["attenuation"]
    inclusions = [
        Inclusion(corner, rng.random((24, shape[0]), np.float32), rng.random(shape, np.float32) / 100)
        for corner, shape in (((1, 2, 3), (1, 2, 3, 4)), ((2, 3, 4), (2, 3, 2, 5)))
    ]
    data = FactoredArray(volume.data.basis, volume.data.components, [*volume.data.inclusions, *inclusions])
    return replace(
        result,
        denoised={"attenuation": replace(volume, data=data)},
        maps={"I": volume.mapped(volume[:1], ("I",), "mg/ml")},
        marks=(Mark("saturated counts", "attenuation", (0,), np.ones((1, 1, 1), bool)),),
        view={"layout": "Residual", "elements": ["I"]},
    )


@pytest.fixture
def files(furnished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tomosplit.save("full.h5", furnished)
    tomosplit.save("compact.h5", furnished, compact=True)


def rows(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("most_bytes", [0, 2**29])
def test_a_compact_file_keeps_all_but_the_fbp(files, furnished, monkeypatch, most_bytes):
    monkeypatch.setattr(inputs, "MOST_BYTES_READ_AT_ONCE", most_bytes)
    found = tomosplit.load_result("compact.h5")
    for role, name in (("denoised", "attenuation"), ("uncertainty", "attenuation"), ("maps", "I")):
        np.testing.assert_array_equal(getattr(found, role)[name], getattr(furnished, role)[name])
    assert (found.plain, found.difference, found.model) == ({}, {}, furnished.model)
    header = load_header(Path("full.h5"))
    del header["volumes"]["plain/attenuation"], header["volumes"]["difference/attenuation"]
    assert load_header(Path("compact.h5")) == header
    tomosplit.save("again.h5", found, compact=True)
    np.testing.assert_array_equal(values(tomosplit.load_result("again.h5")), values(furnished))


def test_a_stored_compact_file_opens():
    found = values(tomosplit.load_result(Path(__file__).parent / "stored" / "result-2-compact.h5"))
    assert (found.sum(), found[4, 1, 3, 5]) == pytest.approx((546.9728, 6.343904))


def test_its_recipe_gives_the_full_result(files, command, scan_file, result):
    command("denoise", scan_file, "--recipe", "compact.h5", "-o", "again.h5")
    found = tomosplit.load_result("again.h5")
    np.testing.assert_array_equal(values(found), values(result))
    np.testing.assert_array_equal(found.plain["attenuation"], result.plain["attenuation"])


def test_only_the_full_file_has_arrays_of_every_channel(files, furnished):
    with h5py.File("full.h5") as full, h5py.File("compact.h5") as compact:
        assert set(full) - set(compact) == {"attenuation", "plain", "difference"}
        assert set(compact) - set(full) == {"factors"}
    assert Path("full.h5").stat().st_size - Path("compact.h5").stat().st_size > 2.5 * values(furnished).nbytes


@pytest.mark.parametrize("ending", [".h5", ".zarr", ".ome.tif", ".tif"])
def test_export_gives_the_full_array(files, furnished, command, ending):
    command("export", "compact.h5", "-o", f"out{ending}")
    found = tomosplit.load_result(f"out{ending}")
    assert isinstance(found["attenuation"].data, np.ndarray)
    np.testing.assert_array_equal(values(found), values(furnished))
    assert found.lacks_fbp


@pytest.mark.parametrize("part", ["basis", "components", *(f"inclusions/{n}" for n in ("boxes", "spectra", "weights"))])
def test_one_wrong_bit_in_a_factor_is_noticed(files, part):
    with h5py.File("compact.h5") as file:
        chunk = file[f"factors/attenuation/{part}"].id.get_chunk_info(0)
    content = bytearray(Path("compact.h5").read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 1
    Path("compact.h5").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        tomosplit.load_result("compact.h5")


def test_measure_gives_the_same_spectra_and_withholds_the_rest(files, command):
    command("measure", "full.h5", "--materials", "water,I", "-o", "full.csv")
    assert NEEDS_FBP in command("measure", "compact.h5", "--materials", "water,I", "-o", "compact.csv").output
    for full, compact in zip(rows("full.csv"), rows("compact.csv"), strict=True):
        for column in ("mean", "sd", "cnr"):
            assert float(compact[column] or 0) == pytest.approx(float(full[column] or 0), rel=1e-4, abs=1e-6)
        assert not any(cell for column, cell in compact.items() if "fbp" in column)
    assert {row["element"] for row in rows("compact-edges.csv")} == {"needs the FBP"}
    assert {(row["I (mg/ml)"], NEEDS_FBP in row["remark"]) for row in rows("compact-concentrations.csv")} == {
        ("", True)
    }


def test_derived_maps_are_those_of_the_full_file(files, command):
    for name in ("full", "compact"):
        command("derive", f"{name}.h5", "--materials", "water,I", "-o", f"{name}-derived.h5")
    full, compact = (tomosplit.load_result(f"{name}-derived.h5").maps for name in ("full", "compact"))
    assert "water" in full
    for name, volume in full.items():
        np.testing.assert_array_equal(compact[name], volume)


@pytest.mark.parametrize(
    "arguments",
    [
        ["elements"],
        ["objects", "--elements", "I"],
        ["maps", "--elements", "Ba", "-o", "maps.tif"],
        ["measure", "--materials", "auto"],
        ["derive", "-o", "derived.h5"],
        ["calibrate", "--vial", "_air=water"],
    ],
)
def test_what_rests_on_the_fbp_says_so(files, command, arguments):
    assert NEEDS_FBP in command(*arguments, "compact.h5", code=2).output


def test_no_detector_is_fitted_to_denoised_values(result):
    with pytest.raises(InputError, match=NEEDS_FBP):
        tomosplit.analysis.with_detector(replace(result, plain={}, difference={}, fitted={}))


def test_the_report_figure_and_volumes_need_no_fbp(files, command):
    assert "without its FBP" in command("info", "compact.h5").output
    command("export", "compact.h5", "-o", "report.html")
    assert NEEDS_FBP in Path("report.html").read_text("utf-8")
    assert "Wrote" in command("figure", "compact.h5", "-o", "figure.svg").output
    assert NEEDS_FBP in command("objects", "compact.h5", "-o", "objects.csv").output
    assert rows("objects.csv")[-1]["voxels"] == "3"


def test_a_grating_result_keeps_every_contrast(tmp_path):
    result = tomosplit.denoise(meat(32, 1, 48).scan(), steps=2, bath="water")
    found = tomosplit.load_result(*tomosplit.save(tmp_path / "r.h5", result, compact=True))
    assert list(found) == ["attenuation", "delta", "dark_field", "electron_density"]
    for contrast in found:
        np.testing.assert_array_equal(found[contrast], result[contrast])
    with pytest.raises(InputError, match=NEEDS_FBP):
        tomosplit.analysis.calibrated_on(found, tomosplit.Roi.circle("bath", 16, 16, 2), "water")


def test_a_result_without_factors_is_refused(files, scan):
    with pytest.raises(InputError, match="only its full arrays"):
        tomosplit.save("out.h5", tomosplit.load_result("full.h5"), compact=True)
    with pytest.raises(InputError, match="auto or joint-tv"):
        tomosplit.save("out.h5", tomosplit.reconstruct(scan, corrections=False), compact=True)
    assert not Path("out.h5").exists()


def test_the_only_fbp_is_never_replaced(files, furnished):
    for result, compact in ((furnished, True), (tomosplit.load_result("compact.h5"), False)):
        with pytest.raises(InputError, match="only FBP"):
            tomosplit.save("full.h5", result, overwrite=True, compact=compact)
    assert tomosplit.load_result("full.h5").plain
    assert tomosplit.save("compact.h5", furnished, overwrite=True, compact=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-o", "out.zarr"], "End the name in .h5"),
        (["-o", "{}.tif", "--each"], "End the name in .h5"),
        (["-o", "out.h5", "--method", "tv"], "auto or joint-tv"),
        (["-o", "full.h5", "--overwrite"], "only FBP"),
    ],
)
def test_the_command_refuses_before_it_runs(files, command, scan_file, monkeypatch, arguments, words):
    monkeypatch.delattr("tomosplit.runs.batch.denoise")
    assert words in command("denoise", scan_file, "--compact", *arguments, code=2).output


def test_slices_are_refused_before_they_are_denoised(files, command, result, monkeypatch):
    monkeypatch.delattr("tomosplit.runs.batch.denoise_stack")
    np.save("slices.npy", values(result))
    said = command("denoise", "slices.npy", "--reconstructed", "--compact", "-o", "out.h5", code=2).output
    assert "only projections" in said


def test_a_compact_series_does_not_pass_for_a_full_one(command, scan_file, tmp_path, in_one_process):
    output = tmp_path / f"{scan_file.stem}.h5"
    series = ("denoise", scan_file, "--each", "-o", tmp_path / "{}.h5", "--method", "joint-tv", "--no-corrections")
    series += ("--iterations", 2, "--weight", 1)
    command(*series, "--compact")
    compact = tomosplit.load_result(output)
    assert compact.lacks_fbp
    assert "up to date" in command(*series, "--compact").output
    command(*series, "--overwrite")
    assert tomosplit.load_result(output).plain
    np.testing.assert_array_equal(values(tomosplit.load_result(output)), values(compact))
