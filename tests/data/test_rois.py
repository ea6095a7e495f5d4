from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tomosplit
from tomosplit import InputError, Roi
from tomosplit.data import Placement
from tomosplit.simulation import specimen

HOME = Placement((10, 20, 20), 0.5)
GRIDS = st.builds(
    Placement,
    st.tuples(st.integers(30, 40), *[st.integers(50, 61)] * 2),
    st.sampled_from([0.2, 0.25, 0.37, 0.5]),
    st.floats(-2, 2),
)


def filled(roi, shape):
    box, mask = roi.mask(shape)
    whole = np.zeros(shape, bool)
    whole[box] = mask
    return whole


@given(GRIDS, st.sampled_from([0, 1, 2, "painted"]))
def test_an_roi_keeps_its_place_and_depth_in_mm(grid, normal):
    if normal == "painted":
        roi = Roi.from_mask("", np.s_[3:7, 3:7, 3:7], np.ones((4, 4, 4), bool))
    else:
        roi = Roi("", "rectangle", [[2.5, 2.5], [2.5, 6.5], [6.5, 6.5], [6.5, 2.5]], (3, 6), normal)
    centres_mm = np.moveaxis(np.indices(grid.shape), 0, -1) * grid.voxel_mm + grid.first_centre
    distance = np.abs(centres_mm - (HOME.first_centre + 4.5 * 0.5)).max(axis=-1)
    found = filled(roi.on(HOME).on(grid), grid.shape)
    assert (found == (distance < 1))[np.abs(distance - 1) > 1e-3].all()


def test_what_is_thinner_than_a_new_voxel_keeps_one():
    coarse = Placement((2, 4, 4), 2.5)
    for roi in (Roi("", "labels", [[0, 0, 0]]), Roi.circle("", 2, 2, 2, 0)):
        assert np.argwhere(filled(roi.on(HOME).on(coarse), coarse.shape)).tolist() == [[0, 0, 0]]


def test_mm_are_never_guessed():
    roi = Roi.circle("", 5, 5, 2).on(HOME)
    np.testing.assert_array_equal(roi.on(replace(HOME, voxel_mm=None)).points, roi.points)
    with pytest.raises(InputError, match="voxel size"):
        roi.on(Placement((10, 30, 30), None))


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("settings", [{"size": 45}, {"pixel_binning": 2}, {"row_range": "4:14"}])
def test_saved_rois_find_their_feature_on_another_grid(settings, calibrated, tmp_path):
    phantom = specimen(channels=2, size=48, rows=24, views=72)
    scan = phantom.scan(1e3)
    if not calibrated:
        scan = replace(scan, geometry=tomosplit.Geometry(scan.geometry.angles_deg, 24, 48, axis_offset=0.0))
    core = np.argwhere(phantom.core(1, 0.8))
    rois = (Roi("painted", "labels", core), Roi.circle("drawn", *core.mean(axis=0)[1:], 2, 12))
    first = replace(tomosplit.reconstruct(scan, corrections=False), rois=rois)
    tomosplit.save_rois(tmp_path / "rois.json", first.rois)
    tomosplit.save(tmp_path / "other.h5", tomosplit.reconstruct(scan, corrections=False, **settings))
    moved = tomosplit.measure(tomosplit.load_result(tmp_path / "other.h5"), tomosplit.load_rois(tmp_path / "rois.json"))
    # Without mm, attenuation is per binned pixel.
    scale = 1 if calibrated else settings.get("pixel_binning", 1)
    for before, after in zip(tomosplit.measure(first, rois), moved, strict=True):
        np.testing.assert_allclose(after.values.mean / scale, before.values.mean, rtol=0.12)


def test_rois_of_the_first_release_count_in_the_voxels_of_their_result():
    stored = Path(__file__).parents[1] / "io" / "stored"
    result = tomosplit.load_result(stored / "result-1.h5")
    lens, paint = (found.roi for found in tomosplit.measure(result, tomosplit.load_rois(stored / "rois-1.json")))
    assert (lens.points[0].tolist(), lens.extent) == ([4.5, 7.5], (1, 1))
    assert paint.points.tolist() == [[0, 5, 5], [1, 5, 6]]
