import numpy as np
import pytest
import tifffile
from helpers import gain_db, values
from scipy import ndimage

import tomosplit
from tomosplit import Channels, InputError, Volume


def textured_stack(bins, shape=(1, 72, 96), seed=0):
    """Two materials with fine structure, a speck of a third, and correlated noise that differs between the bins."""
    rng, energies = np.random.default_rng(seed), np.linspace(1, 2, bins)
    amounts = ndimage.gaussian_filter(rng.normal(size=(2, *shape)), (0, 1, 3, 3)) > 0
    truth = np.tensordot(np.stack([energies**-3, energies**0], axis=1), amounts, 1)
    truth[bins // 2 :, :, 30:33, 40:43] += 1.5
    noise = ndimage.gaussian_filter(rng.normal(size=truth.shape), (0, 0, 0.5, 0.5))
    noisy = truth + noise * np.linspace(0.15, 0.45, bins)[:, None, None, None]
    return Volume(noisy.astype(np.float32), Channels.uncalibrated(bins), None, "uncalibrated"), truth


@pytest.mark.parametrize(("bins", "least_db"), [(4, 3), (24, 9)])
def test_noise_falls_while_means_and_a_rare_speck_stay(bins, least_db):
    stack, truth = textured_stack(bins)
    result = tomosplit.denoise_stack(stack, steps=60)
    assert gain_db(result, truth).mean() > least_db
    np.testing.assert_allclose(values(result).mean(axis=(1, 2, 3)), stack[:].mean(axis=(1, 2, 3)), rtol=0.005)
    lost = (truth - values(result))[:, 0, 30:33, 40:43].mean(axis=(1, 2))
    assert abs(lost[bins // 2 :].mean() - lost[: bins // 2].mean()) < 0.25 * 1.5


def test_masked_and_missing_voxels_and_a_dead_bin_stay_as_they_were():
    stack, _ = textured_stack(6, (3, 48, 48))
    stack.data[..., :6], stack.data[2], stack.data[0, 1, 20, 20] = 0, 0, np.nan
    denoised = values(tomosplit.denoise_stack(stack, steps=3))
    assert not denoised[..., :6].any()
    assert np.abs(denoised[2]).max() < 1e-3
    np.testing.assert_array_equal(np.isnan(denoised), np.isnan(stack.data))
    assert np.nanstd(denoised - stack.data) > 0.05


def test_what_cannot_be_denoised_is_refused():
    with pytest.raises(InputError, match="3 or more energy bins"):
        tomosplit.denoise_stack(textured_stack(2)[0])
    with pytest.raises(InputError, match="need projections"):
        tomosplit.denoise_stack(textured_stack(4)[0], method="tv")


def test_the_command_equals_python(command, tmp_path):
    stack, _ = textured_stack(4, (1, 48, 48))
    files = [tmp_path / f"bin{index}.tif" for index in range(4)]
    for file, image in zip(files, stack[:, 0]):
        tifffile.imwrite(file, image)
    options = ["-o", tmp_path / "out.h5", "--steps", 3, "--voxel-size", 0.2, "--bin-edges", "20,30,40,50,60"]
    assert "--reconstructed" in command("denoise", *files, *options, code=2).stderr
    assert "Slices hold no views" in command("denoise", *files, *options, "--reconstructed").stderr
    saved = tomosplit.load_result(tmp_path / "out.h5")
    assert (saved["attenuation"].voxel_mm, saved.is_stack) == (0.2, True)
    np.testing.assert_array_equal(values(saved), values(tomosplit.denoise_stack(stack, steps=3)))
    assert "denoised already" in command("denoise", tmp_path / "out.h5", "-o", tmp_path / "twice.h5", code=2).stderr
