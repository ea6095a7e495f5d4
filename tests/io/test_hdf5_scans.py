import errno
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import zarr
from helpers import turn

import tomosplit
from tomosplit import InputError
from tomosplit.io import inputs, survey

RNG = np.random.default_rng(0)
VIEWS, FLATS = RNG.poisson(900, (12, 4, 6)).astype(np.uint16), RNG.poisson(2000, (5, 4, 6)).astype(np.uint16)
BARE = {"angle_step_deg": 30, "beam": "parallel"}


def write(path, datasets, attributes=()):
    """A tuple is a value and its unit."""
    with h5py.File(path, "a") as file:
        for name, value in datasets.items():
            value, unit = value if isinstance(value, tuple) else (value, None)
            file[name] = value
            if unit:
                file[name].attrs["units"] = unit
        for name, values in dict(attributes).items():
            file[name].attrs.update(values)
    return path


def exchange(folder, attributes=(), **more):
    datasets = {"data": VIEWS, "data_white": FLATS, "theta": (turn(12), "deg")} | more
    datasets = {name if "/" in name else f"exchange/{name}": v for name, v in datasets.items() if v is not None}
    return write(folder / "scan.h5", datasets, attributes)


def nxtomo(folder, attributes=(), **more):
    """Two flats, five views, a flat, seven views and two flats."""
    frames = np.concatenate([FLATS[:2], VIEWS[:5], FLATS[2:3], VIEWS[5:], FLATS[3:]])
    datasets = {
        "instrument/detector/data": frames,
        "instrument/detector/image_key": [1, 1, *[0] * 5, 1, *[0] * 7, 1, 1],
        "sample/rotation_angle": (np.insert(turn(12), [0, 0, 5, 12, 12], 0), "degree"),
    }
    datasets |= {name if "/" in name else f"instrument/detector/{name}": value for name, value in more.items()}
    return write(folder / "scan.nxs", {f"entry/{name}": v for name, v in datasets.items() if v is not None}, attributes)


def test_nxtomo_places_its_flats_among_the_views(tmp_path):
    scan = tomosplit.load(nxtomo(tmp_path))
    assert scan.flat_views.tolist() == [-0.5, -0.5, 4.5, 11.5, 11.5]
    assert (scan.data.dtype, scan.flat.dtype) == (np.uint16, np.uint16)


@pytest.mark.parametrize(
    ("more", "pixel_mm", "at_axis_mm"),
    [
        ({}, 0.1, 0.1),
        ({"distance": (300, "mm"), "instrument/source/distance": (-0.1, "m")}, 0.4, 0.1),
        ({"sample/x_pixel_size": 100.0}, None, None),
    ],
)
def test_nxtomos_pixel_size_is_the_samples(tmp_path, more, pixel_mm, at_axis_mm):
    sizes = {"x_pixel_size": (1.0, "mm"), "sample/x_pixel_size": (100.0, "micrometer")}
    geometry = tomosplit.load(nxtomo(tmp_path, **sizes | more)).geometry
    assert (geometry.pixel_mm, geometry.pitch_mm) == pytest.approx((pixel_mm, at_axis_mm))


def test_nxtomos_alignment_frames_are_no_views(tmp_path):
    scan = tomosplit.load(nxtomo(tmp_path, image_key_control=[1, 1, *[0] * 5, 1, *[0] * 5, -1, -1, 1, 1]))
    np.testing.assert_array_equal(scan.data[0], VIEWS[:10])
    assert (scan.geometry.angles_deg.tolist(), scan.flat_views[-1]) == (turn(12)[:10].tolist(), 9.5)


@pytest.mark.parametrize(
    ("version", "flip", "axes"),
    [
        (1.1, "x_flipped", -1),
        (1.1, "y_flipped", -2),
        (1.4, (0, 0, 1), -1),
        (1.4, (0, 1, 0), -2),
        (2.0, (0, 1, 0), -1),
        (2.0, (1, 0, 0), -2),
        (2.0, (0, 0, 1), (-1, -2)),
    ],
)
def test_nxtomos_flips_are_undone(tmp_path, version, flip, axes):
    mask, attributes = np.eye(4, 6, dtype=np.uint32), {"entry": {"version": version}}
    more = {flip: True} if isinstance(flip, str) else {"instrument/detector/transformations/r": (180, "degree")}
    if not isinstance(flip, str):
        attributes["entry/instrument/detector/transformations/r"] = {"vector": flip, "transformation_type": "rotation"}
    scan = tomosplit.load(nxtomo(tmp_path, attributes, pixel_mask=mask, **more))
    for found, stored in ((scan.data[0], VIEWS), (scan.flat[0], FLATS), (scan.masked, mask)):
        np.testing.assert_array_equal(found, np.flip(stored, axes))


def test_nxdata_names_the_angles_and_the_order_of_the_frames_axes(tmp_path):
    angles = np.insert(turn(12), [0, 0, 5, 12, 12], 0)
    more = {"sample/rotation_angle": None, "plot/rot": (angles, "deg"), "other/two_theta": np.arange(17.0)}
    more["plot/data"] = h5py.SoftLink("/entry/instrument/detector/data")
    plot = {"NX_class": "NXdata", "signal": "data", "axes": ["rot", "x", "y"]}
    scan = tomosplit.load(nxtomo(tmp_path, {"entry/plot": plot}, **more))
    np.testing.assert_array_equal(scan.data[0], VIEWS.swapaxes(1, 2))
    np.testing.assert_array_equal(scan.geometry.angles_deg, turn(12))


def test_nxdata_alone_describes_a_spectral_scan(tmp_path):
    counts = RNG.poisson(50, (12, 12, 4, 6))
    datasets = {
        "e/d/counts": counts,
        "e/d/phi": (np.deg2rad(turn(12)), "rad"),
        "e/d/en": (np.arange(20, 33) * 1e3, "eV"),
    }
    attributes = {"e/d": {"NX_class": "NXdata", "signal": "counts", "axes": ["phi", "en", ".", "."]}}
    scan = tomosplit.load(write(tmp_path / "scan.nxs", datasets, attributes), beam="parallel")
    np.testing.assert_array_equal(scan.data, counts.swapaxes(0, 1))
    assert (scan.geometry.angles_deg[1], scan.channels.edges_kev[-1]) == pytest.approx((30, 32))


def test_each_frames_exposure_is_divided_out(tmp_path):
    seconds = np.array([3, 3, 1, 1, 1, 1, 2, 3, *[1] * 7, 0.5, 0.5, 1])
    frames = (100 + 1000 * seconds[:, None, None] * np.ones((4, 6))).astype(np.uint16)
    frames[-1], frames[:, 2, 3] = 100, 65535
    keys, angles = [1, 1, *[0] * 5, 1, *[0] * 7, 1, 1, 2], np.insert(turn(12), [0, 0, 5, 12, 12, 12], 0)
    more = {"data": frames, "image_key": keys, "count_time": (1000 * seconds, "ms"), "sample/rotation_angle": angles}
    scan = tomosplit.load(nxtomo(tmp_path, **more))
    assert np.argwhere(scan.masked).tolist() == [[2, 3]]
    for values in (scan.data, scan.flat):
        np.testing.assert_allclose(values[..., ~scan.masked], 1100)


@pytest.mark.parametrize(("flag", "factor"), [("Different", 0.5), (None, 0.5), ("Same", 1)])
def test_data_exchanges_flats_of_another_exposure(tmp_path, flag, factor):
    more = {
        "measurement/instrument/detector/exposure_time": [0.1],
        "process/acquisition/flat_fields/flat_exposure_time": [0.2],
        "process/acquisition/flat_fields/different_flat_exposure": flag and [flag.encode()],
    }
    np.testing.assert_allclose(tomosplit.load(exchange(tmp_path, **more)).flat[0], factor * FLATS)


@pytest.mark.parametrize(
    "more",
    [
        {"theta_white": ([-1, -1, 135, 331, 331], "deg")},
        {
            "defaults/HDF5FrameLocation": [
                b"/exchange/data" + b"_white" * k for k in (1, 1, *[0] * 5, 1, *[0] * 7, 1, 1)
            ]
        },
    ],
)
def test_data_exchange_places_its_flats_among_the_views(tmp_path, more):
    assert tomosplit.load(exchange(tmp_path, **more)).flat_views.tolist() == [-0.5, -0.5, 4.5, 11.5, 11.5]


@pytest.mark.parametrize("frames", [0, 1])
@pytest.mark.parametrize("name", ["data_dark", "data_white"])
def test_a_dark_or_flat_that_was_never_written_is_absent(tmp_path, name, frames):
    with h5py.File(path := exchange(tmp_path, **{name: None}), "a") as file:
        file.create_dataset(f"exchange/{name}", (frames, 4, 6), "u2", maxshape=(None, 4, 6))
    scan = tomosplit.load(path)
    assert (scan.dark, scan.flat is None) == (None, name == "data_white")


def test_frames_that_were_never_written_are_left_out_and_other_holes_refused(tmp_path):
    with h5py.File(path := exchange(tmp_path, data=None, data_white=None), "a") as file:
        for name, frames, lost in (("data", VIEWS, 3), ("data_white", FLATS, 4)):
            dataset = file.create_dataset(f"exchange/{name}", frames.shape, "u2", chunks=(1, 4, 6))
            for index in set(range(len(frames))) - {lost}:
                dataset[index] = frames[index]
        file.create_dataset("half", VIEWS.shape, "u2", chunks=(12, 2, 6))[:, :2] = 1
    scan = tomosplit.load(path)
    np.testing.assert_array_equal(scan.data[0], np.delete(VIEWS, 3, axis=0))
    np.testing.assert_array_equal(scan.geometry.angles_deg, np.delete(turn(12), 3))
    np.testing.assert_array_equal(scan.flat[0], FLATS[:4])
    with pytest.raises(InputError, match="never written"):
        tomosplit.load(path, dataset="half", axes="theta,y,x", **BARE)


def test_a_zarr_scan_with_a_lost_chunk_is_refused(tmp_path):
    zarr.create_array(path := tmp_path / "scan.zarr", data=VIEWS / 2000, chunks=(3, 4, 6))
    (path / "c/2/0/0").unlink()
    with pytest.raises(InputError, match=r"1 of the 4 chunks .* are missing"):
        tomosplit.load(path, axes="theta,y,x", quantity="line_integral", **BARE)


def test_save_scan_keeps_the_mask_the_cut_off_the_flats_places_and_names(tmp_path):
    scan = tomosplit.load(nxtomo(tmp_path, pixel_mask=np.eye(4, 6), saturation_value=4095), channel_names="soft")
    tomosplit.save_scan(tmp_path / "again.h5", scan)
    found = tomosplit.load(tmp_path / "again.h5")
    assert (found.saturation, found.channels.labels, found.data.dtype) == (4095, ("soft",), np.uint16)
    np.testing.assert_array_equal(found.masked, np.eye(4, 6, dtype=bool))
    np.testing.assert_array_equal(found.flat_views, scan.flat_views)


def dectris(path, data, **more):
    datasets = {f"entry/instrument/detector/{name.replace('__', '/')}": value for name, value in more.items()}
    return write(path, datasets | {f"entry/data/{name}": value for name, value in data.items()})


def test_dectris_legacy_layout(tmp_path):
    links = {}
    for number, frames in ((1, VIEWS[:7]), (2, VIEWS[7:])):
        write(tmp_path / f"s_data_{number:06}.h5", {"entry/data/data": frames})
        links[f"data_{number:06}"] = h5py.ExternalLink(f"s_data_{number:06}.h5", "entry/data/data")
    mask = np.zeros((4, 6), np.uint32)
    mask[0, :3] = 1, 16, 2**31
    fields = {"detectorSpecific__pixel_mask": mask, "detectorSpecific__countrate_correction_count_cutoff": 5000}
    fields |= {"x_pixel_size": (75e-6, "m"), "threshold_energy": (2e4, "eV")}
    master = dectris(tmp_path / "s_master.h5", links, count_time=(0.1, "s"), **fields)
    dectris(tmp_path / "flat.h5", {"data": FLATS}, count_time=(0.4, "s"), **fields)
    scan = tomosplit.load(master, flat="flat.h5", **BARE)
    np.testing.assert_array_equal(scan.data[0], VIEWS)
    np.testing.assert_allclose(scan.flat[0], FLATS / 4)
    assert (np.argwhere(scan.masked).tolist(), scan.saturation) == ([[0, 0], [0, 1]], 5000)
    assert (scan.geometry.pixel_mm, scan.channels.labels) == (pytest.approx(0.075), ("above 20 keV",))
    assert tmp_path / "s_data_000002.h5" in scan.sources
    (tmp_path / "s_data_000002.h5").unlink()
    with pytest.raises(InputError, match=r"s_data_000002\.h5, which is missing"):
        tomosplit.load(master, **BARE)


@pytest.mark.parametrize(
    "names",
    [
        ("threshold_1", "threshold_2", "difference"),
        ("difference", "threshold_2", "threshold_1"),
        ("threshold_2", "difference"),
    ],
)
def test_dectris_difference_channel_and_gaps(tmp_path, names):
    high = VIEWS // 3
    counts = {"threshold_1": VIEWS.copy(), "threshold_2": high.copy(), "difference": VIEWS - high}
    for frames in counts.values():
        frames[:, 1, 2] = 65535
    energies = {"threshold_1": 2e4, "threshold_2": 3e4, "difference": [3e4, 2e4]}
    fields = {f"{name}_channel__threshold_energy": (energies[name], "eV") for name in names}
    data = {"data": np.stack([counts[name] for name in names], axis=1), "channel": [name.encode() for name in names]}
    scan = tomosplit.load(dectris(tmp_path / "s.h5", data, **fields), **BARE)
    np.testing.assert_array_equal(scan.data, [counts["difference"], counts["threshold_2"]])
    assert (scan.channels.labels, scan.data.dtype) == (("20-30 keV", "above 30 keV"), np.uint16)
    assert "threshold_1" not in names or np.argwhere(scan.masked).tolist() == [[1, 2]]


def virtual(path, name, *sources):
    layout = h5py.VirtualLayout(VIEWS.shape, VIEWS.dtype)
    for index, source in enumerate(sources):
        part = slice(12 * index // len(sources), 12 * (index + 1) // len(sources))
        layout[part] = h5py.VirtualSource(str(source), "d", VIEWS[part].shape)[: part.stop - part.start]
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset(name, layout)


@pytest.mark.parametrize("fault", [None, "gone", "renamed", "short", "unwritten"])
def test_nested_virtual_datasets_in_a_moved_folder(tmp_path, monkeypatch, fault):
    (old := tmp_path / "old").mkdir()
    write(old / "a.h5", {"d": VIEWS[:6]})
    virtual(old / "middle.h5", "d", old / "a.h5", "b.h5")
    virtual(exchange(old, data=None), "exchange/data", old / "middle.h5")
    if fault == "unwritten":
        with h5py.File(old / "b.h5", "w") as file:
            file.create_dataset("d", (6, 4, 6), "u2", chunks=(1, 4, 6))[:5] = 1
    elif fault != "gone":
        write(old / "b.h5", {"e" if fault == "renamed" else "d": VIEWS[6 : 9 if fault == "short" else 12]})
    # HDF5 would take this one, which is another scan's.
    monkeypatch.chdir(write(tmp_path / "b.h5", {"d": VIEWS[:6]}).parent)
    path = shutil.move(old, tmp_path / "new") / "scan.h5"
    if fault:
        with pytest.raises(InputError, match=r"b\.h5"):
            tomosplit.load(path)
    else:
        np.testing.assert_array_equal(tomosplit.load(path).data[0], VIEWS)


@pytest.mark.parametrize(("mode", "locking"), [("r", None), ("a", None), ("r", False), ("r", True)])
def test_h5py_may_have_the_file_before_and_after(tmp_path, monkeypatch, mode, locking):
    monkeypatch.setattr(inputs, "MOST_BYTES_READ_AT_ONCE", 0)
    with h5py.File(path := exchange(tmp_path), mode, locking=locking):
        scan = tomosplit.load(path)
        np.testing.assert_array_equal(scan.data[0], VIEWS)
    with h5py.File(path, mode, locking=locking) as file:
        assert "exchange" in file


@pytest.mark.parametrize("newest_format", [False, True])
def test_a_file_that_another_program_is_writing(tmp_path, newest_format):
    libver = "latest" if newest_format else "earliest"
    h5py.File(tmp_path / "scan.h5", "w", libver=libver).close()
    script = (
        f"import h5py, sys; file = h5py.File(sys.argv[1], 'a', libver={libver!r}); print(flush=True); sys.stdin.read()"
    )
    path, pipes = exchange(tmp_path), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as writer:
        writer.stdout.readline()
        if newest_format:
            with pytest.raises(InputError, match="is locked by a program"):
                tomosplit.load(path)
        else:
            np.testing.assert_array_equal(tomosplit.load(path).data[0], VIEWS)


def test_a_missing_codec_is_named(tmp_path):
    with h5py.File(path := exchange(tmp_path, data=None), "a") as file:
        options = {"chunks": VIEWS.shape, "compression": 32999, "allow_unknown_filter": True}
        file.create_dataset("exchange/data", VIEWS.shape, "u2", **options).id.write_direct_chunk((0, 0, 0), b"packed")
    with pytest.raises(InputError, match="filter 32999, a codec that is not installed"):
        tomosplit.load(path)
    zarr.create_array(path := tmp_path / "scan.zarr", data=VIEWS)
    (path / "zarr.json").write_text((path / "zarr.json").read_text().replace("zstd", "secret"))
    with pytest.raises(InputError, match="needs a codec"):
        tomosplit.load(path)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "free memory"),
        (ValueError("<COMPRESSION.JPEGXR: 22610> requires the 'imagecodecs' package"), "needs a codec"),
        (OSError(errno.EMFILE, ""), "Too many open files"),
        (OSError(errno.ESTALE, ""), "network"),
        (BlockingIOError(11, "Unable to open file (unable to lock file)"), "locked"),
    ],
)
def test_only_damage_is_called_damage(error, words):
    with pytest.raises(InputError, match=words) as caught, inputs.reading("scan.h5"):
        raise error
    assert "damaged" not in str(caught.value)


def test_a_long_list_of_datasets_is_counted_and_info_has_all(tmp_path, command):
    path = write(tmp_path / "many.h5", {f"d{index}": np.ones((2, 2)) for index in range(30)} | {"z": VIEWS})
    assert survey(path).missing["dataset"].startswith("Choose a dataset from z (12, 4, 6)")
    with pytest.raises(InputError, match="and 19 more"):
        tomosplit.load(path, dataset="absent")
    assert command("info", path).stdout.count("Dataset: ") == 31


@pytest.mark.parametrize("name", ["data", "data_white", "data_dark", "nxtomo"])
def test_a_link_to_a_lost_file_is_no_absent_dataset(tmp_path, name):
    link = h5py.ExternalLink("lost.h5", "d")
    with pytest.raises(InputError, match=r"lost\.h5, which is missing"):
        tomosplit.load(nxtomo(tmp_path, data=link) if name == "nxtomo" else exchange(tmp_path, **{name: link}))


@pytest.mark.parametrize("source_views", [10, 6])
def test_views_that_a_virtual_dataset_maps_nowhere_are_left_out(tmp_path, source_views):
    layout = h5py.VirtualLayout(VIEWS.shape, VIEWS.dtype)
    layout[:10] = h5py.VirtualSource(write(tmp_path / "a.h5", {"d": VIEWS[:source_views]}), "d", (10, 4, 6))
    with h5py.File(path := exchange(tmp_path, data=None), "a") as file:
        file.create_virtual_dataset("exchange/data", layout)
    if source_views == 10:
        np.testing.assert_array_equal(tomosplit.load(path).data[0], VIEWS[:10])
    else:
        with pytest.raises(InputError, match="short"):
            tomosplit.load(path)
