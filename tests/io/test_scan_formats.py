import struct
import subprocess
import sys
from dataclasses import replace

import h5py
import hdf5plugin
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from helpers import public, turn, values
from hypothesis import given, settings
from hypothesis import strategies as st

import tomosplit
from tomosplit import InputError, Scan, Stepping
from tomosplit.io import inputs, survey
from tomosplit.simulation import meat, specimen

SCAN = specimen(channels=3, size=16, rows=4, views=12).scan()
COUNTS, FLAT = SCAN.data.astype(np.uint16), SCAN.flat[:, 0].round().astype(np.uint16)
SCAN = replace(SCAN, flat=FLAT[:, None])
GEOMETRY = {"pixel_mm": 1.25, "source_axis_mm": 332, "axis_detector_mm": 270, "angle_step_deg": 30}
ORDER = GEOMETRY | {"axes": "energy,theta,y,x"}


def put(file, name, value, units=None):
    file[name] = value
    if units:
        file[name].attrs["units"] = units


def exchange(folder):
    tomosplit.save_scan(folder / "scan.h5", SCAN)
    return folder / "scan.h5", {}


def nxtomo(folder):
    for channel in range(3):
        with h5py.File(folder / f"{channel}.nx", "w") as file:
            entry = file.create_group("entry1/tomo_entry")
            frames = [
                FLAT[channel],
                0 * FLAT[0],
                *COUNTS[channel, :5],
                FLAT[0] + 9,
                FLAT[channel],
                *COUNTS[channel, 5:],
            ]
            put(entry, "instrument/detector/data", frames)
            put(entry, "instrument/detector/image_key", [1.0, 2, *[0] * 5, 3, 1, *[0] * 7])
            put(entry, "sample/rotation_angle", np.deg2rad(np.insert(turn(12), [0, 0, 5, 5], 0)), "rad")
            for name, value, units in (
                ("detector/x_pixel_size", 1250, "µm"),
                ("detector/distance", 0.27, "m"),
                ("source/distance", -33.2, "cm"),
            ):
                put(entry, f"instrument/{name}", value, units)
            entry["gone"] = h5py.ExternalLink("gone.h5", "/data")
    return [folder / f"{channel}.nx" for channel in range(3)], {}


def music(folder):
    with h5py.File(folder / "sinogram.h5", "w") as file:
        file["data/value"], file["flat"] = COUNTS.transpose(1, 2, 3, 0), FLAT.transpose(1, 2, 0)
    return folder / "sinogram.h5", GEOMETRY | {
        "dataset": "/data/value",
        "flat": "flat",
        "axes": "angle slice column channel",
    }


def dectris(folder):
    for name, frames in (("scan", COUNTS), ("flat", FLAT[:, None])):
        with h5py.File(folder / f"{name}.h5", "w") as file:
            above = np.cumsum(frames[::-1], axis=0, dtype=np.uint32)[::-1].swapaxes(0, 1)
            file.create_dataset("entry/data/data", data=above, **hdf5plugin.Bitshuffle())
            for index in range(3):
                put(
                    file,
                    f"entry/instrument/detector/threshold_{index + 1}_channel/threshold_energy",
                    1e4 * (2 + index),
                    "eV",
                )
    return folder / "scan.h5", GEOMETRY | {"flat": "flat.h5"}


def matlab_5(folder):
    scipy.io.savemat(folder / "scan.mat", {"s": {"counts": COUNTS, "flat": FLAT}})
    return folder / "scan.mat", ORDER | {"dataset": "s.counts", "flat": "s.flat"}


def matlab_73(folder):
    with h5py.File(folder / "scan.mat", "w", userblock_size=512) as file:
        file["counts"], file["flat"] = COUNTS.T, FLAT.T
    return folder / "scan.mat", ORDER | {"dataset": "counts", "flat": "flat"}


def tiff_per_frame(folder):
    (folder / "scan" / "Flats").mkdir(parents=True)
    for channel, view in np.ndindex(3, 12):
        tifffile.imwrite(folder / "scan" / f"p_{view + 1}_{channel + 9}.TIF", COUNTS[channel, view])
        tifffile.imwrite(folder / "scan" / "Flats" / f"{channel}.tif", FLAT[channel], compression="zlib")
    (folder / "scan" / "._p_1_9.TIF").write_bytes(b"0")
    return folder / "scan", GEOMETRY | {"axes": "theta,energy,y,x"}


def tiff_per_energy(folder):
    for channel, view in np.ndindex(3, 12):
        tifffile.imwrite(folder / f"e{channel}.tif", COUNTS[channel, view], append=True, byteorder=">")
    np.save(folder / "flat.npy", FLAT)
    (folder / "angles.csv").write_text("View;Angle (deg)\n" + "\n".join(f"{view};{30 * view},0" for view in range(12)))
    given = GEOMETRY | {"angle_step_deg": None, "angles": "angles.csv", "flat": "flat.npy", "energies": "20, 30, 40"}
    return [folder / f"e{channel}.tif" for channel in (2, 0, 1)], given


def numpy_file(folder):
    np.savez(folder / "scan.npz", counts=COUNTS, flat=FLAT)
    return folder / "scan.npz", ORDER | {"dataset": "counts", "flat": "flat"}


def npy_file(folder):
    np.save(folder / "scan.npy", np.asfortranarray(COUNTS / FLAT[:, None]))
    return folder / "scan.npy", ORDER | {"quantity": "transmission"}


def zarr_group(folder):
    zarr.save_group(folder / "scan.zarr", counts=COUNTS, flat=FLAT)
    return folder / "scan.zarr", ORDER | {"dataset": "counts", "flat": "flat"}


def hexitec(folder):
    (folder / "scan").mkdir()
    for name, frame in {"flat": FLAT, **{f"view{view}": COUNTS[:, view] for view in range(12)}}.items():
        header = struct.pack("<8sQ156x3I", b"HEXITECH", 3, 4, 16, 3)
        (folder / "scan" / f"{name}.hxt").write_bytes(
            header + np.arange(3.0).tobytes() + frame.transpose(1, 2, 0).astype("<f8").tobytes()
        )
    return folder / "scan", GEOMETRY


FORMATS = [
    exchange,
    nxtomo,
    music,
    dectris,
    matlab_5,
    matlab_73,
    tiff_per_frame,
    tiff_per_energy,
    numpy_file,
    npy_file,
    zarr_group,
    hexitec,
]


def reconstructed(scan):
    return values(tomosplit.reconstruct(scan, axis_offset=0, reverse_rotation=False, corrections=False))


@pytest.mark.parametrize("lazily", [False, True])
@pytest.mark.parametrize("write", FORMATS)
def test_every_format_gives_the_same_reconstruction(write, lazily, tmp_path, monkeypatch):
    if lazily:
        monkeypatch.setattr(inputs, "MOST_BYTES_READ_AT_ONCE", 0)
    paths, description = write(tmp_path)
    # Without counts, the half photon in the logarithm has to be estimated.
    np.testing.assert_allclose(
        reconstructed(tomosplit.load(paths, **description)),
        reconstructed(SCAN),
        atol=0.03 if write is npy_file else 1e-4,
    )


def test_an_array_in_memory():
    scan = tomosplit.from_array(-np.log((COUNTS + 0.5) / FLAT[:, None]), quantity="line_integral", **ORDER)
    np.testing.assert_allclose(reconstructed(scan), reconstructed(SCAN), atol=1e-4)


@pytest.mark.parametrize("write", FORMATS)
@settings(max_examples=12)
@given(st.floats(0, 0.99), st.integers(0, 2**16), st.booleans())
def test_damaged_files_open_or_get_a_message(write, tmp_path_factory, where, seed, cut):
    paths, description = write(folder := tmp_path_factory.mktemp("damaged"))
    rng = np.random.default_rng(seed)
    victim = rng.choice(sorted(path for path in folder.rglob("[!.]*") if path.is_file() and path.suffix != ".csv"))
    content = victim.read_bytes()
    at = int(where**3 * len(content))
    victim.write_bytes(content[:at] if cut else content[:at] + rng.bytes(4) + content[at + 4 :])
    try:
        scan = tomosplit.load(paths, **description)
    except InputError as error:
        assert len(str(error)) > 20
    else:
        assert not cut or np.array_equal(
            reconstructed(scan),
            reconstructed(tomosplit.load(write(tmp_path_factory.mktemp("whole"))[0], **description)),
        )


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_huge_claims_are_refused_under_a_memory_cap(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("exchange/data", (10**5, 10**4, 10**4), "f4", chunks=(1, 64, 64))[0, 0, 0] = 1
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["exchange/data"] = COUNTS[0]
        file.create_dataset("exchange/theta", (10**11,), "f8", chunks=(1000,))[0] = 1
    with (tmp_path / "c.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (2000,) * 3})
    (tmp_path / "d.hxt").write_bytes(struct.pack("<8sQ156x3I", b"HEXITECH", 3, *[5000] * 3))
    zarr.create_array(tmp_path / "e.zarr", shape=(10**6,) * 3, dtype="f4")
    script = """
import resource, sys, pathlib, tomosplit
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        tomosplit.load(path)
    except tomosplit.InputError as error:
        print("allocate" in str(error) or "MemoryError" in str(error))
"""
    assert (
        subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True).stdout.split()
        == ["False"] * 5
    )


def test_the_lizard_heads_layout_needs_its_axes_and_opens_by_the_documented_file(tmp_path, command):
    from pathlib import Path

    array = np.random.default_rng(0).random((8, 180, 8, 180), np.float32)
    path = tmp_path / "lizard_180Proj_Supp_1_180.mat"
    scipy.io.savemat(path, {path.stem: array})
    scipy.io.savemat(tmp_path / "Energy_axis.mat", {"E_axis": 0.2774 * np.arange(1, 181) + 0.6619})
    assert (
        "axes"
        in survey(path, tomosplit.description.Description(angles=tuple(turn(180)), energies="Energy_axis.mat")).missing
    )
    assert "Missing: Name the axes" in command("info", path).stdout
    manual = (Path(__file__).parents[2] / "docs" / "your-data.md").read_text()
    path.with_name(f"{path.name}.tomosplit.toml").write_text(manual.split("```toml")[1].split("```")[0])
    scan = tomosplit.load(path)
    np.testing.assert_array_equal(scan.data, array.transpose(3, 1, 0, 2))
    assert (scan.geometry.beam, scan.geometry.angles_deg[1], scan.quantity) == ("cone", -2, "line_integral")
    assert scan.channels.step_kev == pytest.approx(0.2774)


def test_phase_step_series_with_references_at_intervals(tmp_path):
    scan = replace(meat(24, 2, 12), stepping=Stepping.regular(4, 1, True)).scan()
    for step, view in np.ndindex(4, 12):
        tifffile.imwrite(tmp_path / f"meat_{view + 1}_{step + 1}.tif", scan.data[step, view])
        if view in (0, 11):
            tifffile.imwrite(tmp_path / f"flat_{view + 1}_{step + 1}.tif", scan.flat[step, 0])
    given = {"angles": tuple(turn(12)), "beam": "parallel", "end_included": True}
    found = tomosplit.load(tmp_path, **given)
    np.testing.assert_array_equal(found.data, scan.data)
    assert found.flat_views.tolist() == [0, 11]
    (tmp_path / "meat_7_2.tif").unlink()
    with pytest.raises(InputError, match="lacks the file numbered 7, 2"):
        tomosplit.load(tmp_path, **given)


def test_grating_scans_round_trip(tmp_path):
    stepped = replace(meat(24, 2, 12).scan(), flat_views=np.array([3.0]))
    names = ("transmission", "differential_phase")
    retrieved = Scan(
        np.ones((2, 12, 2, 24)), stepped.geometry, stepped.channels, names, interferometer=stepped.interferometer
    )
    for scan in (stepped, retrieved):
        tomosplit.save_scan(tmp_path / "scan.h5", scan, overwrite=True)
        found = tomosplit.load(tmp_path / "scan.h5")
        assert (found.describe(), found.quantity, found.interferometer) == (
            scan.describe(),
            scan.quantity,
            scan.interferometer,
        )
    assert list(tomosplit.reconstruct(found)) == ["attenuation", "delta", "electron_density"]


def test_nothing_is_guessed(tmp_path):
    paths, description = tiff_per_frame(tmp_path)
    assert set(survey(paths).missing) == {"axes", "angles", "beam"}
    for channel in range(3):
        (paths / f"p_5_{channel + 9}.TIF").unlink()
    with pytest.raises(InputError, match="jump after 4"):
        tomosplit.load(paths, **description)
    path, _ = exchange(tmp_path)
    with h5py.File(path, "a") as file:
        del file["geometry/source_object_distance"].attrs["units"]
    assert "beam" in survey(path).missing
    with pytest.raises(InputError, match="12 views but 3 angles"):
        tomosplit.load(path, angles="0 10 20", source_axis_mm=332)


def test_the_real_nexus_file():
    scan = tomosplit.load(public("nexus/k11-18014.nxs"))
    assert (scan.data.shape, scan.flat.shape[1], scan.dark.shape[1]) == ((1, 3001, 22, 26), 100, 100)
    assert np.isfinite(values(tomosplit.reconstruct(scan))).all()
