from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import counted_scan, gain_db, parallel, rms, turn, values

import tomosplit
from tomosplit import Cancelled, Channels, InputError, StopTraining
from tomosplit.data import FactoredArray
from tomosplit.denoising.networks import inference
from tomosplit.denoising.networks.unet import UNet
from tomosplit.denoising.spectral.poisson import fit_rays
from tomosplit.physics.materials import Material
from tomosplit.simulation import Ellipsoid, GratingPhantom, rods, specimen
from tomosplit.simulation.ellipsoids import ROD_MM


def small_rods(**options):
    return rods(columns=96, views=120, **{"channels": 32} | options)


def edge_step(spectrum, energies, element):
    import xraydb

    distance = energies - xraydb.xray_edge(element, "K").energy / 1e3
    return spectrum[(distance > 0) & (distance < 3)].mean() - spectrum[(distance < 0) & (distance > -3)].mean()


@pytest.mark.parametrize(("channels", "least_db"), [(1, 1.5), (2, 1.5), (8, 4), (800, 15)])
def test_any_number_of_channels_gains(channels, least_db):
    phantom = small_rods(channels=channels)
    result = tomosplit.denoise(
        phantom.scan(0.02), steps=80, voxel_size_mm=phantom.grid.voxel_mm, size=phantom.grid.size
    )
    gains = gain_db(result, phantom.truth())
    assert gains.mean() > least_db
    assert gains.min() > 0


@pytest.mark.parametrize(
    ("tracers", "radius"), [(("Ba",), 0.45), (("Sn",), 0.7), (("Ce", "Ag", "Ba", "Ce", "Cd", "Cs"), 0.45)]
)
def test_rare_inclusions_keep_their_edges(tracers, radius):
    phantom = specimen(tracers, radius, channels=48, size=48, rows=20, views=90, seed=4)
    result = tomosplit.denoise(phantom.scan(4), steps=100)
    true = np.asarray(phantom.truth())
    assert gain_db(result, true).min() > 3
    for index, element in enumerate(tracers):
        core = phantom.core(2 + index, 0.95)
        found, plain, wanted = (
            edge_step(np.asarray(volume)[:, core].mean(axis=1), phantom.energies_kev, element)
            for volume in (result["attenuation"], result.plain["attenuation"], true)
        )
        jump = np.abs(np.diff(true[:, core].mean(axis=1))).max()
        # FBP blurs so small an inclusion, so the result may lie anywhere from there to the truth.
        assert min(plain, wanted) - 0.15 * jump < found < max(plain, wanted) + 0.15 * jump, element


def test_nine_materials_keep_their_spectra():
    salts = [Material(f"{element}(H2O)400", 1.02) for element in ("Mo", "Sn", "I", "Ce", "Gd", "Yb", "W", "Bi")]
    phantom = rods([Material("H2O"), *salts], channels=64, columns=128, views=150)
    result = tomosplit.denoise(phantom.scan(2), voxel_size_mm=phantom.grid.voxel_mm, size=phantom.grid.size)
    assert result.fitted["components"] >= 7
    for index in range(9):
        found, true = (
            np.asarray(v)[:, phantom.core(index)].mean(axis=1) for v in (result["attenuation"], phantom.truth())
        )
        assert np.mean(np.abs(found / true - 1)) < 0.02


def test_the_ray_fit_is_unbiased_where_most_channels_count_nothing():
    basis = torch.linspace(3, 0.5, 40)[:, None]
    photons = torch.full((40, 20000), 4.0)
    counts = torch.poisson(photons * torch.exp(-basis), generator=torch.Generator().manual_seed(0))
    assert (counts == 0).float().mean() > 0.4
    assert float(fit_rays(counts, photons, basis).amounts.mean()) == pytest.approx(1, abs=0.005)


def test_line_integrals_unequal_bins_and_shared_noise_do_as_well():
    phantom = small_rods()
    scan, grid = phantom.scan(0.2), {"voxel_size_mm": phantom.grid.voxel_mm, "size": phantom.grid.size, "steps": 60}
    logs = replace(scan, data=-np.log(np.maximum(scan.data, 0.5) / scan.flat), flat=None, quantity="line_integral")
    unequal = replace(scan, channels=Channels.from_energies(np.geomspace(20, 150, 32)))
    errors = [rms(values(tomosplit.denoise(s, **grid))[2:-4] - phantom.truth()[2:-4]) for s in (scan, logs, unequal)]
    assert max(errors) < 1.12 * errors[0]

    grid["response"] = False

    def shared(frames):
        frames = frames.astype(np.float32)
        return (
            frames
            + 0.1 * np.roll(frames, 1, axis=3)
            + 0.1 * np.roll(frames, -1, axis=3)
            + 0.1 * frames[[0, *range(31)]]
        )

    clean = tomosplit.reconstruct(
        replace(scan, data=shared(phantom.scan(1e4).data) / 5e4, flat=shared(scan.flat)), **grid
    )
    result = tomosplit.denoise(replace(scan, data=shared(scan.data), flat=shared(scan.flat)), **grid)
    assert np.median(gain_db(result, clean["attenuation"])) > 5


def test_a_scan_without_noise_is_not_harmed():
    phantom = small_rods()
    result = tomosplit.denoise(phantom.scan(1e4), steps=80, voxel_size_mm=phantom.grid.voxel_mm, size=phantom.grid.size)
    assert gain_db(result, phantom.truth()).min() > -0.1


def test_the_recipe_replays_the_run_and_the_seed_matters(scan, result):
    assert isinstance(result["attenuation"].data, FactoredArray)
    assert None not in (result.fitted["splits"], result.fitted["components"], result.fitted["axis_offset"])
    assert result.recipe == tomosplit.Recipe(steps=30)
    np.testing.assert_array_equal(values(tomosplit.denoise(scan, result.recipe)), values(result))
    assert not np.array_equal(values(tomosplit.denoise(scan, result.recipe, seed=1)), values(result))
    np.testing.assert_allclose(result.plain["attenuation"], values(tomosplit.reconstruct(scan)), atol=1e-4)


@pytest.mark.parametrize("settings", [{"splits": 4}, {"splits": 3, "strategy": "1:X"}, {"method": "n2i"}])
def test_other_splits_and_no_basis(phantom, scan, settings):
    assert gain_db(tomosplit.denoise(scan, steps=60, **settings), phantom.truth()).min() > 1


def test_tiled_inference_equals_untiled_also_after_running_out_of_memory():
    torch.manual_seed(0)
    network = UNet(2, 1, (4, 4, 4))
    torch.nn.init.normal_(network.last.weight)
    volume = torch.rand(2, 4, 78, 90)
    whole = inference.apply(network, volume, 2)
    np.testing.assert_allclose(inference.apply(network, volume, 2, tile=24), whole, atol=1e-4)

    def small_card(module, inputs):
        if inputs[0].shape[-1] > 70:
            raise torch.OutOfMemoryError

    network.register_forward_pre_hook(small_card)
    np.testing.assert_allclose(inference.apply(network, volume, 2), whole, atol=1e-4)


def test_stopping_keeps_the_weights_so_far_and_cancelling_raises(scan):
    def after_some_steps(error):
        def progress(update):
            if update.training and update.fraction > 5e-4:
                raise error

        return progress

    history = tomosplit.denoise(scan, steps=100_000, progress=after_some_steps(StopTraining)).diagnostics[
        "attenuation"
    ]["history"]
    assert history["kept_step"] == 51
    with pytest.raises(Cancelled):
        tomosplit.denoise(scan, steps=100_000, progress=after_some_steps(Cancelled))


def test_a_model_applies_to_a_like_scan_and_refuses_others(phantom, scan, tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(tomosplit.denoise(scan, steps=120).model)
    applied, trained = (tomosplit.denoise(phantom.scan(seed=1), **how) for how in ({"model": str(path)}, {"steps": 0}))
    assert applied.fitted["steps"] == 0
    assert gain_db(applied, phantom.truth()).mean() > gain_db(trained, phantom.truth()).mean() + 0.5
    with pytest.raises(InputError, match=r"times the noise.*Fine-tune"):
        tomosplit.denoise(phantom.scan(0.1), model=str(path))
    assert gain_db(tomosplit.denoise(phantom.scan(0.1), model=str(path), steps=30), phantom.truth()).min() > 6
    with pytest.raises(InputError, match="24 channels"):
        tomosplit.denoise(scan, model=str(path), channel_binning=2)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="not a readable"):
        tomosplit.denoise(scan, model=str(path))


def test_each_contrast_is_denoised_and_none_leaks_into_another():
    shapes = [Ellipsoid(index, 1.0, (x, 0.0, 0.0), (4.0, 4.0, ROD_MM)) for index, x in enumerate((-10.0, 0.0, 10.0))]
    geometry = parallel(turn(150), rows=8, columns=64)
    phantom = GratingPhantom(shapes, np.diag([0.05, 3e-8, 0.8]), geometry, geometry.grid())
    result, true = tomosplit.denoise(phantom.scan(), steps=120), phantom.truth()
    for contrast, volume in true.items():
        assert gain_db(result, volume, contrast) > 2
        for other in true.keys() - {contrast}:
            assert abs(values(result, contrast)[true[other][:] > 0].mean()) < 0.03 * volume[:].max()


@pytest.mark.parametrize(
    ("change", "settings", "words"),
    [
        ({}, {"splits": 40}, "fewer splits"),
        ({"data": np.zeros((1, 60, 1, 96))}, {}, "only zeros"),
        ({}, {"device": "cuda:9"}, "no device"),
    ],
)
def test_bad_input(change, settings, words):
    with pytest.raises(InputError, match=words):
        tomosplit.denoise(replace(counted_scan(parallel(turn(60))), **change), **settings)
