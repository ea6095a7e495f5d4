import numpy as np
import pytest
import tifffile

import tomosplit
from tomosplit import InputError
from tomosplit.io import import_stack

STACK = np.random.default_rng(0).integers(0, 3000, (2, 5, 6, 7)).astype(np.uint16)


def dicom(folder, depths=(0, 0.5, 1, 1.5, 2)):
    """Named in no useful order, and without an ending."""
    from pydicom import Dataset
    from pydicom.uid import CTImageStorage, generate_uid

    for channel, stack in enumerate(STACK):
        series = generate_uid(entropy_srcs=[str(channel)])
        for z, (plane, depth) in enumerate(zip(stack, depths)):
            image = Dataset()
            image.set_pixel_data(plane, "MONOCHROME2", 16)
            image.update({"SOPClassUID": CTImageStorage, "Modality": "CT", "SeriesInstanceUID": series})
            image.update({"SeriesNumber": channel + 1, "SeriesDescription": f"bin {channel}", "InstanceNumber": 9 - z})
            image.update({"ImagePositionPatient": [0, 0, depth], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]})
            image.update({"PixelSpacing": [0.5, 0.5], "RescaleSlope": 2, "RescaleIntercept": -1024})
            image.save_as(folder / f"IM{(3 * z) % 5}{1 - channel}", enforce_file_format=True)
    return folder


def test_dicom_slices_go_by_position_and_series(tmp_path):
    volume = tomosplit.load_stack(dicom(tmp_path))
    np.testing.assert_array_equal(volume, 2.0 * STACK - 1024)
    assert (volume.voxel_mm, volume.unit, volume.channels.labels) == (0.5, "HU", ("bin 0", "bin 1"))
    with pytest.raises(InputError, match="reconstructed slices, not projections"):
        tomosplit.load(tmp_path)
    (tmp_path / "IM10").unlink()
    with pytest.raises(InputError, match="not evenly spaced"):
        tomosplit.load_stack(tmp_path)


def test_voxels_that_are_no_cubes_stay_uncalibrated(tmp_path):
    result = import_stack(dicom(tmp_path, depths=range(5)))
    assert result["attenuation"].voxel_mm is None
    assert "1 x 0.5 x 0.5 mm" in result.notes[0]


@pytest.mark.parametrize(("unit", "voxel_mm"), [("micron", 0.05), ("unknown", None)])
def test_nifti_in_one_file_or_one_for_each_channel(tmp_path, unit, voxel_mm):
    import nibabel

    for name, values in {"all.nii": STACK, "e/bin1.nii.gz": STACK[0], "e/bin2.nii.gz": STACK[1]}.items():
        image = nibabel.Nifti1Image(values.T, np.diag([50, 50, 50, 1]))
        image.header.set_xyzt_units(unit)
        image.header.set_slope_inter(0.5, 1)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image.to_filename(tmp_path / name)
    for path in ("all.nii", "e"):
        volume = tomosplit.load_stack(tmp_path / path)
        np.testing.assert_array_equal(volume, STACK / 2 + 1)
        assert volume.voxel_mm == voxel_mm


def test_imagej_and_ome_give_their_voxel_size(tmp_path):
    metadata = {"axes": "ZYX", "spacing": 20, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", STACK[0], imagej=True, resolution=(0.05, 0.05), metadata=metadata)
    metadata = {"axes": "ZYX"} | {f"PhysicalSize{axis}": 20 for axis in "XYZ"}
    tifffile.imwrite(tmp_path / "b.ome.tif", STACK[0], metadata=metadata)
    tifffile.imwrite(tmp_path / "c.tif", STACK[0], resolution=(72, 72))
    found = [tomosplit.load_stack(tmp_path / name) for name in ("a.tif", "b.ome.tif", "c.tif")]
    assert [(volume.shape[:2], volume.voxel_mm) for volume in found] == [((1, 5), 0.02)] * 2 + [((1, 5), None)]
    assert tomosplit.load_stack(tmp_path / "a.tif", energies="20,30,40,50,60").shape[:2] == (5, 1)


@pytest.mark.parametrize("names", [("bin1_slice07", "bin2_slice07"), ("soft", "hard")])
def test_a_file_for_each_channel(tmp_path, names):
    for name, values in zip(names, STACK[:, 0]):
        tifffile.imwrite(tmp_path / f"{name}.tif", values)
    np.testing.assert_array_equal(tomosplit.load_stack([tmp_path / f"{name}.tif" for name in names]), STACK[:, :1])
