import numpy as np
import pytest
from helpers import public

import tomosplit
from tomosplit import Channels, InputError, Recipe, Result, Roi
from tomosplit.analysis import Decomposition, calibrate_channels, find_edges
from tomosplit.io.text.tables import read_columns
from tomosplit.physics.materials import Material

CHANNELS = Channels.from_energies(np.linspace(18, 60, 120))


def mixture(channels=CHANNELS, **mg_per_ml):
    return Decomposition.tabulated(["water", *mg_per_ml], channels).coefficients @ [
        1,
        *np.divide(list(mg_per_ml.values()), 1e3),
    ]


@pytest.mark.parametrize("known", [True, False])
def test_three_elements_are_named(known):
    error = np.full(120, 0.01)
    spectrum = mixture(I=10, Ba=15, Gd=20) + np.random.default_rng(0).normal(0, error)
    edges = find_edges(CHANNELS, spectrum, error if known else None)
    assert [str(edge.lines[0]) for edge in edges] == ["I K", "Ba K", "Gd K"]
    np.testing.assert_allclose([edge.energy_kev for edge in edges], [33.169, 37.441, 50.239], atol=0.15)


def test_the_width_and_the_jumps_interval():
    from scipy.ndimage import gaussian_filter1d

    rng, error = np.random.default_rng(0), np.full(120, 0.02)
    blurred = mixture() + gaussian_filter1d(mixture(I=20) - mixture(), 0.6 / 0.353, mode="nearest")
    jump = 0.02 * np.diff(Material("I").attenuation([33.16, 33.18]))[0]
    edges = [
        max(find_edges(CHANNELS, blurred + rng.normal(0, error), error), key=lambda edge: edge.jump) for _ in range(100)
    ]
    assert np.mean([edge.width_kev for edge in edges]) == pytest.approx(0.6, rel=0.1)
    assert 0.88 <= np.mean([abs(edge.jump - jump) < 1.96 * edge.jump_error for edge in edges]) <= 0.99


@pytest.mark.parametrize("count", [8, 24, 120])
@pytest.mark.parametrize("known", [True, False])
def test_spectra_without_an_edge_rarely_show_one(count, known):
    rng, channels, alarms = np.random.default_rng(1), Channels.from_energies(np.linspace(20, 120, count)), 0
    spectra = [Material.parse(name).attenuation(channels.positions) for name in ("water", "Al", "CaCO3@1.5")]
    for index in range(300):
        error = spectra[index % 3].mean() * 10 ** rng.uniform(-4, -1 if known else -2) * np.linspace(1.5, 1, count)
        alarms += bool(find_edges(channels, spectra[index % 3] + rng.normal(0, error), error if known else None))
    assert alarms < 3


def test_two_edges_calibrate_the_energies():
    spectra = {"I": mixture(I=20), "gd": mixture(Gd=20)}
    np.testing.assert_allclose(
        calibrate_channels(Channels.uncalibrated(120), spectra).energies_kev, CHANNELS.energies_kev, atol=0.25
    )
    with pytest.raises(InputError, match="not in the order"):
        calibrate_channels(Channels.uncalibrated(120), dict(zip(spectra, reversed(spectra.values()))))


@pytest.mark.parametrize(("name", "element", "energy"), [("CdO_10K_01", "Cd", 26.711), ("SrCO3_rt_01", "Sr", 16.107)])
def test_measured_spectra(name, element, energy):
    _, table = read_columns(public(f"edge-spectra/{name}.xdi"))
    spectrum = np.log(table[:, 1] / table[:, 2]) if element == "Cd" else table[:, 1]
    (edge,) = find_edges(Channels.from_energies(table[:, 0] / 1e3), spectrum)
    assert edge.lines[0].element == element
    assert edge.energy_kev == pytest.approx(energy, abs=0.02)


def test_the_real_slice_with_three_vials():
    files = [public(f"kedge-slice/bin{index}_slice0194.tif") for index in range(1, 9)]
    volume = tomosplit.load_stack(files, factor=1 / 0.0453, bin_edges=(21, 26, 33, 37, 42, 47, 50, 57, 70))
    rois = [Roi.circle(name, y, x, 35) for name, y, x in (("I", 315, 133), ("Ba", 452, 172), ("Gd", 520, 295))]
    # Effective coefficients in cm2/g, from Di Trapani, Brombal and Brun, Opt. Express 30, 42995 (2022).
    coefficients = [
        [0.3222, 0.3220, 0.2911, 0.2635, 0.2442, 0.2304, 0.2186, 0.2049],
        [15.6188, 12.7954, 20.3665, 20.9604, 16.4106, 13.1529, 10.4335, 7.4192],
        [15.1741, 12.5767, 9.4394, 19.2138, 18.2928, 14.7074, 11.6919, 8.3326],
        [13.1257, 13.8609, 10.7791, 7.8003, 5.8833, 7.6278, 14.7015, 11.5078],
    ]
    model = Decomposition(("water", "I", "Ba", "Gd"), np.transpose(coefficients))
    measured = tomosplit.measure(Result({"attenuation": volume}, Recipe()), rois)
    for index, (found, boundary, amount) in enumerate(zip(measured, (33, 37, 50), (33.5, 30.4, 40.4))):
        (edge,) = found.edges
        assert (edge.energy_kev, edge.lines[0].element) == (boundary, found.roi.name)
        assert len(edge.lines) > 1
        assert model.concentrations(found.values.mean)[1 + index] == pytest.approx(amount, rel=0.02)
