from dataclasses import replace

import numpy as np
import pytest
from helpers import line_integrals, parallel, public, turn

import tomosplit
from tomosplit import Channels, InputError, Scan
from tomosplit.description import Description
from tomosplit.io import delete_scanner, save_scanner, scanner_names, survey
from tomosplit.io.scans.loading import survey_array
from tomosplit.simulation import specimen

RNG = np.random.default_rng(0)
GEOMETRY = parallel(turn(12), 4, 6)
COUNTS = RNG.poisson(900, (4, 12, 4, 6)).astype(np.uint16)
SAID = {"axes": "energy,theta,y,x", "total_rotation_deg": 360, "beam": "parallel"}


def above(bins):
    return np.cumsum(bins[::-1], axis=0, dtype=bins.dtype)[::-1]


def binned(spectrum, photons, rows, views):
    """A textured sample whose attenuation falls with energy."""
    lines = line_integrals(parallel(turn(views), rows)) * (1 + 0.2 * RNG.random((views, 1, 96)))
    strengths = np.linspace(2, 1, len(spectrum))[:, None, None, None]
    return RNG.poisson(photons * np.reshape(spectrum, (-1, 1, 1, 1)) * np.exp(-strengths * lines)).astype(np.uint32)


@pytest.mark.parametrize("spectrum", [(1, 1), (1, 0.15), (1, 0.6, 0.3, 0.1), (0.3, 1, 1, 0.8, 0.5, 0.2)])
@pytest.mark.parametrize(("photons", "rows", "views"), [(8, 4, 60), (300, 1, 90), (20_000, 6, 40)])
def test_thresholds_are_noticed_and_bins_are_not(spectrum, photons, rows, views):
    bins = binned(spectrum, photons, rows, views)
    np.testing.assert_array_equal(tomosplit.from_array(bins, **SAID).data, bins)
    for order in (slice(None), slice(None, None, -1)):
        with pytest.raises(InputError, match="--cumulative or --no-cumulative"):
            tomosplit.from_array(above(bins)[order], **SAID)
        scan = tomosplit.from_array(above(bins)[order], cumulative=True, **SAID)
        np.testing.assert_array_equal(scan.data, bins[order], strict=True)


def test_thresholds_in_a_file_each_or_in_a_saved_scan(tmp_path):
    bins, said = binned((1, 0.6, 0.3), 500, 4, 40), SAID | {"axes": "theta,y,x"}
    files = [tmp_path / f"{name}.npy" for name in "abc"]
    for path, counts in zip(files, above(bins)):
        np.save(path, counts)
    assert set(survey(files, Description(**said)).missing) == {"cumulative"}
    np.testing.assert_array_equal(tomosplit.load(files, cumulative=True, **said).data, bins)
    tomosplit.save_scan(tmp_path / "as is.h5", tomosplit.load(files, cumulative=False, **said))
    np.testing.assert_array_equal(tomosplit.load(tmp_path / "as is.h5").data, above(bins))
    with pytest.raises(InputError, match="no thresholds in this order"):
        tomosplit.load([files[0], files[2], files[1]], cumulative=True, **said)


def test_thresholds_from_separate_exposures_are_asked_about_by_their_names(tmp_path):
    for index, photons in enumerate((900, 500)):
        np.save(tmp_path / f"Th{index}.npy", RNG.poisson(photons, (12, 4, 6)))
    with pytest.raises(InputError, match="cumulative"):
        tomosplit.load(sorted(tmp_path.iterdir()), **SAID | {"axes": "theta,y,x"})


@pytest.mark.parametrize(("dtype", "gap"), [(np.uint16, 65535), (np.uint32, 2**32 - 1), (np.int32, -1)])
def test_gaps_and_full_counters_survive_the_subtraction(dtype, gap):
    counts = above(COUNTS[:2].astype(dtype))
    counts[0, :, :, 0], counts[:, :, 2, 3] = 4095, gap
    scan = tomosplit.from_array(counts, cumulative=True, **SAID)
    assert (np.argwhere(scan.masked).tolist(), scan.saturation, scan.data.dtype) == ([[2, 3]], 4095, dtype)
    assert np.all(scan.data[0, :, :, 0] == 4095)
    assert np.all(scan.data[:, :, 2, 3] == gap)


def saved(folder, name, channels, values, quantity="counts"):
    tomosplit.save_scan(folder / f"{name}.h5", Scan(values, GEOMETRY, channels, quantity))
    return folder / f"{name}.h5"


def test_several_files_keep_their_bin_edges_and_go_by_energy(tmp_path):
    parts = {"high": ([30, 45, 80], COUNTS[2:]), "low": ([20, 24], COUNTS[:1]), "mid": ([24, 30], COUNTS[1:2])}
    files = [saved(tmp_path, name, Channels.from_edges(edges), values) for name, (edges, values) in parts.items()]
    scan = tomosplit.load(files)
    np.testing.assert_array_equal(scan.data, COUNTS)
    assert scan.channels.edges_kev.tolist() == [20, 24, 30, 45, 80]
    assert "have gaps" in tomosplit.load(files[:2]).notes[-1]


def test_several_files_go_by_the_kv_in_their_names_and_energies_follow(tmp_path):
    files = [
        saved(tmp_path, f"rat_{kv}kV", Channels.uncalibrated(1), COUNTS[[k]]) for k, kv in ((2, 120), (0, 50), (1, 80))
    ]
    for energies in ("60,30,45", "30,45,60"):
        scan = tomosplit.load(files, energies=energies)
        np.testing.assert_array_equal(scan.data, COUNTS[:3])
        assert (scan.name, scan.channels.energies_kev.tolist()) == ("rat", [30, 45, 60])


def test_the_quail_opens_in_order_of_kv():
    assert tomosplit.load(sorted(public("quail").glob("*.mat"))).channels.labels == ("50 kV", "80 kV", "120 kV")


@pytest.mark.parametrize("ending", [".h5", ".npy", ".tif"])
def test_several_files_as_contrasts(tmp_path, ending):
    import tifffile

    values, names = RNG.random((3, 12, 6), np.float32), ("differential_phase", "transmission", "visibility_ratio")
    files = [tmp_path / f"{name}{ending}" for name in ("dpc", "flat_corrected", "dark_field")]
    for path, sinogram, name in zip(files, values, names):
        if ending == ".h5":
            tomosplit.save_scan(path, Scan(sinogram[None, :, None], parallel(turn(12), 1, 6), Channels(("a",)), name))
        else:
            (np.save if ending == ".npy" else tifffile.imwrite)(path, sinogram)
    said = {} if ending == ".h5" else SAID | {"axes": "theta,x", "contrasts": ",".join(names)}
    scan = tomosplit.load(files, **said)
    assert scan.quantity == names
    np.testing.assert_array_equal(scan.data[:, :, 0], values)


def test_channels_are_reordered_and_named(tmp_path):
    scan = replace(
        specimen(channels=4, size=8, rows=2, views=6).scan(), channels=Channels.from_edges([20, 30, 40, 50, 60])
    )
    tomosplit.save_scan(path := tmp_path / "scan.h5", scan)
    found = tomosplit.load(path, channel_order="2, 1", channel_names="iodine, below")
    np.testing.assert_array_equal(found.data, scan.data[[2, 1]])
    np.testing.assert_array_equal(found.flat, scan.flat[[2, 1]])
    assert (found.channels.labels, found.channels.edges_kev.tolist()) == (("iodine", "below"), [50, 40, 30])
    found = tomosplit.load(path, energies="40,20,30,50", channel_names=("c", "a", "b", "d"))
    np.testing.assert_array_equal(found.data, scan.data[[1, 2, 0, 3]])
    assert found.channels.labels == ("a", "b", "c", "d")
    for said, words in (({"channel_order": "0,2,1"}, "order of energy"), ({"channel_order": "0,0"}, "at most once")):
        with pytest.raises(InputError, match=words):
            tomosplit.load(path, **said)


@pytest.mark.parametrize(
    ("views", "total", "included", "step"),
    [(180, 180, None, 1), (181, 180, None, 1), (721, -360, None, -0.5), (7, 100, None, 100 / 7), (10, 180, False, 18)],
)
def test_a_total_rotation(views, total, included, step):
    said = Description(axes="theta,x", beam="parallel", total_rotation_deg=total, last_angle_included=included)
    scan = survey_array(np.ones((views, 4), int), "a", said).require()
    np.testing.assert_allclose(scan.geometry.angles_deg, step * np.arange(views))
    assert any("The last view" in note for note in scan.notes) == (included is None)


def test_a_scanner_is_saved_and_chosen_next_time(tmp_path, monkeypatch, command):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    np.save(path := tmp_path / "scan.npy", COUNTS)
    options = ["--axes", SAID["axes"], "--total-rotation", 360, "--beam", "parallel", "--pixel-size", 0.055]
    command("info", path, *options, "--save-scanner", "Lab 2 / µCT")
    assert scanner_names() == ["Lab 2 / µCT"]
    assert "Pixel size: 0.055 mm" in command("info", path, "--scanner", "lab 2 / µct").stdout
    assert tomosplit.load(path, scanner="Lab 2 / µCT", angle_step_deg=15).geometry.span_deg == 180
    with pytest.raises(InputError, match="exists"):
        save_scanner("LAB 2 / µCT", Description(pixel_mm=1))
    delete_scanner("Lab 2 / µCT")
    assert "No scanner is called" in command("info", path, "--scanner", "Lab 2 / µCT", code=2).stderr
