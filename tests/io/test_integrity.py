import shutil
from dataclasses import fields, replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

import tomosplit
from tomosplit import InputError, Result
from tomosplit.data import Mark
from tomosplit.denoising.networks.model import load_models
from tomosplit.io import inputs
from tomosplit.io.results.volumes import ROLES

STORED = Path(__file__).parent / "stored"


def zeroed(content, start, stop=None):
    return content[:start] + bytes(len(content[start:stop])) + (content[stop:] if stop else b"")


@pytest.mark.parametrize("hole", [(-16,), (-5000,), (-100_000, -96_000)])
@pytest.mark.parametrize("version", [1, 2])
def test_a_model_with_a_hole_is_refused(result, tmp_path, version, hole):
    whole = result.model if version == 2 else (STORED / "model-1.safetensors").read_bytes()
    (path := tmp_path / "model.safetensors").write_bytes(whole)
    assert list(load_models(path)) == ["attenuation"]
    path.write_bytes(zeroed(whole, *hole))
    with pytest.raises(InputError, match=r"weights in .* are damaged"):
        load_models(path)


def test_one_wrong_bit_in_a_model_is_noticed(result, tmp_path):
    content = bytearray(result.model)
    content[-777] ^= 1
    (path := tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_models(path)


def every_value(path):
    found = tomosplit.load_result(path)
    return [np.asarray(volume) for role in ROLES for volume in getattr(found, role).values()]


@pytest.mark.parametrize("ending", [".h5", ".zarr", ".ome.tif", ".tif"])
def test_marks_fitted_values_and_steps_are_stored(result, tmp_path, ending):
    cells = np.random.default_rng(0).random((3, 5, 7)) < 0.3
    marks = (
        Mark("saturated counts", "attenuation", (0, 3), cells),
        Mark("no beam", "delta", (), np.ones((1, 1, 1), bool)),
    )
    fitted, steps = {"axis_offset": 0.25, "rings": [1, 2]}, ("The axis was found.", "Rings were removed.")
    (path,) = tomosplit.save(tmp_path / f"r{ending}", replace(result, marks=marks, fitted=fitted, steps=steps))
    found = tomosplit.load_result(path)
    assert (found.fitted, found.steps) == (fitted, steps)
    assert [(mark.cause, mark.contrast, mark.channels, mark.cells.tolist()) for mark in found.marks] == [
        (mark.cause, mark.contrast, mark.channels, mark.cells.tolist()) for mark in marks
    ]


def test_every_field_of_volumes_is_a_stored_role():
    assert {field.name for field in fields(Result) if "Volume" in str(field.type)} == set(ROLES)


DAMAGES = {
    "cut": lambda content: content[: len(content) * 9 // 10],
    "cut at the very end": lambda content: content[:-300],
    "zeroed tail": lambda content: zeroed(content, -len(content) // 10),
    "zeroed end": lambda content: zeroed(content, -300),
    "hole": lambda content: zeroed(content, len(content) * 2 // 3, len(content) * 2 // 3 + 512),
}


@pytest.mark.parametrize("lazily", [False, True])
@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("ending", [".h5", ".ome.tif", ".tif"])
def test_a_damaged_result_is_refused(result, tmp_path, monkeypatch, ending, damage, lazily):
    monkeypatch.setattr(inputs, "MOST_BYTES_READ_AT_ONCE", 0 if lazily else 2**29)
    (path,) = tomosplit.save(tmp_path / f"r{ending}", result)
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    with pytest.raises(InputError, match=r"damaged|incomplete"):
        every_value(path)


@pytest.mark.parametrize("damage", list(DAMAGES)[:4])
@pytest.mark.parametrize("ending", [".h5", ".ome.tif", ".tif"])
def test_a_damaged_result_of_version_1_is_refused_unless_its_values_are_whole(tmp_path, ending, damage):
    whole = STORED / f"result-1{ending}"
    (path := tmp_path / f"r{ending}").write_bytes(DAMAGES[damage](whole.read_bytes()))
    if (ending, damage) == (".tif", "zeroed tail"):
        # Only the directories of later pages lie there.
        np.testing.assert_array_equal(every_value(path), every_value(whole))
        return
    with pytest.raises(InputError, match=r"damaged|incomplete"):
        every_value(path)


@pytest.mark.parametrize("fault", ["chunk gone", "chunk cut", "chunk zeroed", "volume gone", "model gone"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_zarr_result_with_parts_missing_is_refused(result, tmp_path, version, fault):
    path = tmp_path / "r.zarr"
    tomosplit.save(path, result) if version == 2 else shutil.copytree(STORED / "result-1.zarr", path)
    chunk = path / "plain/attenuation/0/c/0/1/0/0"
    if fault == "model gone" and version == 1:
        zarr.open_group(path).create_array("model", data=np.ones(9, np.uint8))
    {
        "chunk gone": chunk.unlink,
        "chunk cut": lambda: chunk.write_bytes(chunk.read_bytes()[:-8]),
        "chunk zeroed": lambda: chunk.write_bytes(zeroed(chunk.read_bytes(), -64)),
        "volume gone": lambda: shutil.rmtree(path / "plain"),
        "model gone": lambda: (path / "model/c/0").unlink(),
    }[fault]()
    with pytest.raises(InputError, match=r"damaged|incomplete"):
        every_value(path)


@pytest.mark.parametrize("ending", [".h5", ".zarr", ".ome.tif", ".tif"])
def test_a_result_of_zeros_is_not_taken_for_a_damaged_one(result, tmp_path, ending):
    blank = replace(result["attenuation"], data=np.zeros((2, 3, 5, 5), np.float32))
    (path,) = tomosplit.save(tmp_path / f"r{ending}", Result({"attenuation": blank}, result.recipe))
    assert [values.any() for values in every_value(path)] == [False]


def test_a_result_edited_through_h5py_opens_even_while_h5py_has_it(result, tmp_path):
    (path,) = tomosplit.save(tmp_path / "r.h5", result)
    with h5py.File(path, "a") as file:
        file["attenuation"][3] = 7
        assert np.all(tomosplit.load_result(path)["attenuation"][3] == 7)


@pytest.mark.parametrize("ending", [".h5", ".zarr", ".tif"])
def test_a_large_result_never_shows_the_values_of_its_successor(result, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(inputs, "MOST_BYTES_READ_AT_ONCE", 0)
    (path,) = tomosplit.save(tmp_path / f"r{ending}", result)
    shown = tomosplit.load_result(path)
    tomosplit.save(path, replace(result, name="another scan", denoised=result.plain), overwrite=True)
    with pytest.raises(InputError, match="has changed since it was opened"):
        shown["attenuation"][0, 0]
