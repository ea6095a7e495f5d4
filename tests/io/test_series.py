import numpy as np
import pytest
import tifffile
from helpers import turn
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import tomosplit
from tomosplit import InputError
from tomosplit.io import survey
from tomosplit.io.scans.series.numbering import number_files

RNG = np.random.default_rng(0)
VIEWS, FLATS = RNG.poisson(900, (2, 12, 4, 6)).astype(np.uint16), RNG.poisson(2000, (2, 4, 4, 6)).astype(np.uint16)
BARE = {"angle_step_deg": 30, "beam": "parallel"}


def write(folder, pattern, frames, first=0, save=tifffile.imwrite):
    for index, frame in enumerate(frames, first):
        path = folder / (pattern(index) if callable(pattern) else pattern.format(index))
        path.parent.mkdir(parents=True, exist_ok=True)
        save(path, frame)


def lzw(path, frame):
    Image.fromarray(frame).save(path, compression="tiff_lzw")


def fits(path, frame, seconds=1.0):
    from astropy.io import fits

    fits.PrimaryHDU(frame, fits.Header({"EXPTIME": seconds})).writeto(path)


@pytest.mark.parametrize(("ending", "save"), [("tif", lzw), ("npy", np.save), ("fits", fits)])
def test_folders_of_frames(tmp_path, ending, save):
    write(tmp_path, f"white_mouse_{{}}.{ending}", VIEWS[0], save=save)
    write(tmp_path, f"ob/{{}}.{ending}", FLATS[0], save=save)
    np.save(tmp_path / "angles.npy", turn(12))
    scan = tomosplit.load(tmp_path, angles=str(tmp_path / "angles.npy"), beam="parallel")
    np.testing.assert_array_equal(scan.data[0], VIEWS[0])
    np.testing.assert_array_equal(scan.flat[0], FLATS[0])
    assert (scan.data.dtype, scan.flat_views) == (np.uint16, None)


def test_flats_are_scaled_by_the_exposure_in_their_headers(tmp_path):
    write(tmp_path, "fits/view{}.fits", VIEWS[0], save=fits)
    write(tmp_path, "fits/flat{}.fits", FLATS[0], save=lambda path, frame: fits(path, frame, 4.0))
    for name, frames, fraction in (("view", VIEWS, (1, 10)), ("flat", FLATS, (4, 10))):
        tag = [(33434, "2I", 1, fraction, True)]
        write(
            tmp_path, f"tif/{name}{{}}.tif", frames[0], save=lambda p, f, tag=tag: tifffile.imwrite(p, f, extratags=tag)
        )
    for folder in ("fits", "tif"):
        np.testing.assert_allclose(tomosplit.load(tmp_path / folder, **BARE).flat[0], FLATS[0] / 4)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Flat_Before/RUN10_Flat_Before_{}.tif", "Flat_After/RUN13_Flat_After_{}.tif"),
        ("preflat{}.tif", "postflat{}.tif"),
        ("flat_{}.tif", "flat_end_{}.tif"),
    ],
)
def test_flats_before_and_after(tmp_path, before, after):
    write(tmp_path, "Tomo/RUN12_Tomo_{}.tif", VIEWS[0])
    write(tmp_path, before, FLATS[0, :3])
    write(tmp_path, after, FLATS[0, 3:])
    write(tmp_path, "Dark_Before/d_{}.tif", FLATS[0] // 100)
    scan = tomosplit.load(tmp_path, **BARE)
    np.testing.assert_array_equal(scan.flat[0], FLATS[0])
    assert (scan.flat_views.tolist(), scan.dark.shape[1]) == ([-0.5, -0.5, -0.5, 11.5], 4)
    named = tomosplit.load(tmp_path / "Tomo", flat=str(tmp_path), **BARE)
    assert named.flat_views.tolist() == scan.flat_views.tolist()


def test_flats_that_share_the_views_counter_or_carry_their_numbers(tmp_path):
    write(tmp_path, lambda k: f"one/proj_{k + 1 + 2 * (k > 5)}.tif", VIEWS[0])
    write(tmp_path, lambda k: f"one/flat_{(0, 7, 8, 15)[k]}.tif", FLATS[0])
    assert tomosplit.load(tmp_path / "one", **BARE).flat_views.tolist() == [-0.5, 5.5, 5.5, 11.5]
    write(tmp_path, "two/proj_{}.tif", VIEWS[0])
    write(tmp_path, lambda k: f"two/ref{k % 2:04}_{11 * (k // 2):04}.tif", FLATS[0])
    scan = tomosplit.load(tmp_path / "two", **BARE)
    np.testing.assert_array_equal(scan.flat[0], FLATS[0])
    assert scan.flat_views.tolist() == [0, 0, 11, 11]


@pytest.mark.parametrize(
    ("names", "views", "flats", "runs_on"),
    [
        (("Th0_9keV", "Th1_27keV"), "{name}/proj_{{}}.tif", "{name}/flat_{{}}.tif", False),
        (("Th1_9keV", "Th0_27keV"), "{name}/proj_{{}}.tif", "flats/{{}}_{name}.tif", True),
        (("low", "high"), "proj/{name}/{{}}.tif", "flat/{name}/{{}}.tif", False),
        (("80kV", "120kV"), "p{{}}_{name}.tif", "flat{{}}_{name}.tif", False),
    ],
)
def test_a_folder_or_a_word_for_each_channel(tmp_path, names, views, flats, runs_on):
    for channel, name in enumerate(names):
        write(tmp_path, views.format(name=name), VIEWS[channel], first=12 * channel * runs_on)
        write(tmp_path, flats.format(name=name), FLATS[channel])
    scan = tomosplit.load(tmp_path, **BARE)
    np.testing.assert_array_equal(scan.data, VIEWS)
    np.testing.assert_array_equal(scan.flat, FLATS)
    assert scan.channels.labels == tuple(name.replace("_", " ") for name in names)
    next(tmp_path.rglob("*5*.tif")).unlink()
    with pytest.raises(InputError, match="lacks the file"):
        tomosplit.load(tmp_path, **BARE)


@pytest.mark.parametrize("pattern", ["brick_{angle}_{frame:03}.tif", "{frame}_brick_{angle:.2f}.tif"])
def test_names_that_hold_an_angle_and_a_frame_number(tmp_path, pattern):
    angles = np.round(np.arange(12) * 111.25 % 360 - 180, 2)
    write(tmp_path, lambda k: pattern.format(angle=angles[k], frame=k), VIEWS[0])
    for said in ("names", tuple(angles), tuple(np.sort(angles))):
        scan = tomosplit.load(tmp_path, angles=said, beam="parallel")
        np.testing.assert_array_equal(scan.data[0], VIEWS[0])
        np.testing.assert_array_equal(scan.geometry.angles_deg, angles)
    with pytest.raises(InputError, match="--angles names"):
        tomosplit.load(tmp_path, **BARE)


def test_angles_with_their_unit_in_the_names_need_no_list(tmp_path):
    write(tmp_path, lambda k: f"p_{k}_{30.5 * k}deg.tif", VIEWS[0])
    assert tomosplit.load(tmp_path, beam="parallel").geometry.angles_deg[2] == 61


@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.integers(0, 11), st.booleans(), st.randoms())
def test_any_grid_of_numbers_is_found_in_any_order(shape, first, with_time, random):
    names = {
        str(place): "s3_" + "_".join(str(first + k) for k in place) + f"_t{random.random():.9f}" * with_time
        for place in np.ndindex(*shape)
    }
    shuffled = dict(random.sample(sorted(names.items()), len(names)))
    found = number_files(shuffled, with_levels=True).files
    assert (found.shape, found.ravel().tolist()) == (tuple(shape), list(names))


@pytest.mark.parametrize(
    ("options", "letters"),
    [({"imagej": True}, "ZCYX"), ({"imagej": True}, "TCYX"), ({"ome": True}, "CZYX"), ({"ome": True}, "TCYX")],
)
def test_imagej_and_ome_name_their_axes(tmp_path, options, letters):
    stored = np.moveaxis(VIEWS, 0, letters.index("C"))
    tifffile.imwrite(
        path := tmp_path / "s.tif", stored, photometric="minisblack", metadata={"axes": letters}, **options
    )
    np.testing.assert_array_equal(tomosplit.load(path, **BARE).data, VIEWS)
    np.testing.assert_array_equal(tomosplit.load_stack(path), VIEWS)


def test_a_tiff_of_several_images_is_not_cut_to_its_first(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "s.ome.tif") as file:
        for frames in (FLATS[0], VIEWS[0]):
            file.write(frames, photometric="minisblack", metadata={"axes": "TYX"})
    assert "dataset" in survey(path).missing
    scan = tomosplit.load(path, dataset="image 1", flat="image 0", **BARE)
    np.testing.assert_array_equal(scan.flat[0], FLATS[0])


@pytest.mark.parametrize("options", [{"ome": True}, {"imagej": True}, {"compression": "zlib"}, {"metadata": None}])
@pytest.mark.parametrize("kept", [0.4, 0.9, 0.99])
def test_a_cut_stack_is_refused(tmp_path, options, kept):
    tifffile.imwrite(path := tmp_path / "s.tif", RNG.random((9, 30, 30), np.float32), **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"cut short|too short"):
        tomosplit.load_stack(path)


NIKON = """[XTekCT]
Name=part 2
OperatorID=Jürgen
InputFolderName=
SrcToObject=50
SrcToDetector=400
DetectorPixelSizeX=0.2
DetectorPixelSizeY=0.2
WhiteLevel=60000
Projections=11
InitialAngle=10
AngularStep=32.7272727
[Xrays]
XraykV=120
"""
BRUKER = """[System]
Camera Pixel Size (um)=   9.0
[Acquisition]
Filename Prefix=part 2_
Number Of Files=   13
Camera binning=2x2
Object to Source (mm)=50,0
Camera to Source (mm)=400.0
Source Voltage (kV)=  120
Image Pixel Size (um)=25.0
Rotation Step (deg)=30.000
Scanning Trajectory=ROUND
"""


@pytest.mark.parametrize("by_folder", [False, True])
@pytest.mark.parametrize(("name", "text", "views"), [("part 2.xtekct", NIKON, 11), ("part 2_.log", BRUKER, 12)])
def test_laboratory_scanners(tmp_path, name, text, views, by_folder):
    write(tmp_path, "part 2_{:04}.tif", VIEWS[0], first=1)
    write(tmp_path, lambda k: ("part 2_arc.tif", "rec/part 2_rec0001.tif")[k], FLATS[0, :2])
    (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    scan = tomosplit.load(tmp_path if by_folder else tmp_path / name)
    geometry = scan.geometry
    np.testing.assert_array_equal(scan.data[0], VIEWS[0, :views])
    assert (geometry.pixel_mm, geometry.source_axis_mm, geometry.axis_detector_mm) == pytest.approx((0.2, 50, 350))
    assert (geometry.span_deg, scan.channels.labels) == (360, ("120 kV",))
    assert views == 12 or (geometry.angles_deg[0], scan.flat.max()) == (10, 60000)
    (tmp_path / "part 2_0005.tif").unlink()
    with pytest.raises(InputError, match="Copy them again"):
        tomosplit.load(tmp_path / name)
