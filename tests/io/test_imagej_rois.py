from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from roifile import ROI_TYPE, ImagejRoi, roiread, roiwrite

from tomosplit import InputError, Roi, load_rois, save_rois
from tomosplit.data import Placement

GRID = Placement((4, 12, 12), 0.1)
CORNERS = [[2.2, 3.1], [2.2, 8.7], [7.6, 8.7], [7.6, 3.1]]


def voxels(roi):
    return Roi.from_mask("", *roi.mask(GRID.shape)).points.tolist()


@given(arrays(bool, (3, 6, 6), elements=st.booleans()).filter(np.any))
def test_painted_voxels_come_back_with_their_holes(tmp_path, mask):
    roi = Roi.from_mask("paint", np.s_[1:4, 0:6, 3:9], mask)
    save_rois(tmp_path / "set.zip", [roi], overwrite=True)
    assert [voxels(found) for found in load_rois(tmp_path / "set.zip")] == [voxels(roi)]


def test_shapes_come_back_with_their_slices_names_and_colours(tmp_path):
    rois = [
        Roi("öl/1", "ellipse", CORNERS, (1, 2), colour="#123456"),
        Roi("öl/1", "rectangle", CORNERS, None, background=True),
        Roi("tri", "polygon", CORNERS[:3], (3, 9)),
        Roi("turned", "ellipse", [[1, 5], [5, 9.2], [8.1, 6], [4.1, 1.8]], (0, 0)),
        replace(Roi("side", "rectangle", np.divide(CORNERS, 3), (4, 6), normal=2), is_object=True),
    ]
    save_rois(tmp_path / "set.zip", [roi.on(GRID) for roi in rois])
    for ours, found in zip(rois, load_rois(tmp_path / "set.zip"), strict=True):
        facts = [(roi.name, roi.colour, roi.background, roi.is_object, voxels(roi)) for roi in (ours, found)]
        assert facts[0] == facts[1]
    assert roiread(tmp_path / "set.zip")[0].roitype == ROI_TYPE.OVAL


def test_imagejs_corners_and_positions(tmp_path):
    box = ImagejRoi(roitype=ROI_TYPE.RECT, left=3, top=5, right=5, bottom=6)
    for position, slices, expected in (
        ({"position": 2}, 4, [1]),
        ({"c_position": 1, "z_position": 3, "t_position": 40}, 4, [2]),
        ({"position": 40}, 1, [0, 1, 2, 3]),
    ):
        roiwrite(tmp_path / "box.roi", replace(box, **position))
        (roi,) = load_rois(tmp_path / "box.roi", slices)
        assert (roi.name, voxels(roi)) == ("box", [[z, 5, x] for z in expected for x in (3, 4)])


def test_what_has_no_area_or_is_damaged_is_refused(tmp_path):
    roiwrite(tmp_path / "line.roi", ImagejRoi(roitype=ROI_TYPE.LINE, x2=5, name="profile"))
    with pytest.raises(InputError, match="'profile'"):
        load_rois(tmp_path / "line.roi")
    (tmp_path / "set.zip").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"set\.zip"):
        load_rois(tmp_path / "set.zip")
    with pytest.raises(InputError, match="one flat shape"):
        save_rois(tmp_path / "two.roi", [Roi("", "ellipse", CORNERS, (1, 2))])
