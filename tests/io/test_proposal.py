import numpy as np
import pytest
import tifffile
from helpers import line_integrals, parallel, public, turn

import tomosplit
from tomosplit.io import propose
from tomosplit.simulation import meat, specimen

PHANTOM = specimen(channels=6, size=40, rows=20, views=90)
SCAN = PHANTOM.scan()
TRANSMISSION = (SCAN.data + 0.5) / SCAN.flat
VALUES = {"counts": SCAN.data, "transmission": TRANSMISSION, "line_integral": -np.log(TRANSMISSION)}
AXES = ["energy", "theta", "y", "x"]


def proposed(folder, kind=None, **arrays):
    for name, values in arrays.items():
        np.save(folder / name, values)
    return propose([folder / f"{name}.npy" for name in arrays], kind=kind)


@pytest.mark.parametrize("quantity", VALUES)
@pytest.mark.parametrize("axes", ["energy,theta,y,x", "y,theta,x,energy", "theta,y,x", "theta,x", "x,theta"])
def test_axes_and_values_of_projections(tmp_path, axes, quantity):
    kept = [name for name in AXES if name in axes.split(",")]
    values = VALUES[quantity][tuple(slice(None) if name in kept else 3 if name == "energy" else 10 for name in AXES)]
    found = proposed(tmp_path, scan=values.transpose([kept.index(name) for name in axes.split(",")]))
    assert (found.kind, found.settings) == ("spectral", {"axes": axes, "quantity": quantity, "total_rotation_deg": 360})


def test_half_a_turn_about_an_axis_off_the_middle(tmp_path):
    found = proposed(tmp_path, scan=line_integrals(parallel(turn(120, 180), offset=5.0))[0, :, 0])
    assert found.settings == {"axes": "theta,x", "quantity": "line_integral", "total_rotation_deg": 180}
    assert tomosplit.load(tmp_path / "scan.npy", beam="parallel", **found.settings).geometry.span_deg == 180


def test_phase_steps_and_a_pair_of_grating_sinograms(tmp_path):
    scan = meat(48, 4, 80).scan()
    found = proposed(tmp_path, steps=scan.data.swapaxes(0, 1))
    assert (found.kind, found.settings["axes"]) == ("grating", "theta,step,y,x")
    sample, reference = (np.fft.rfft(values[:, :, 2], axis=0) for values in (scan.data, scan.flat))
    found = proposed(tmp_path, a=np.angle(sample[1] / reference[1]), b=(sample[0] / reference[0]).real)
    assert (found.kind, found.settings["contrasts"]) == ("grating", "differential_phase,transmission")


def test_reconstructed_slices(tmp_path):
    volume = np.asarray(tomosplit.reconstruct(SCAN)["attenuation"])
    for values, axes in ((volume, "energy,z,y,x"), (volume[3], "z,y,x"), (volume[:, 10], "energy,y,x")):
        found = proposed(tmp_path, stack=values)
        assert (found.kind, found.settings) == ("slices", {"axes": axes})
    assert proposed(tmp_path, "spectral", stack=volume[3, 10]).kind == "spectral"


def test_the_real_slice():
    found = propose(sorted(public("kedge-slice").glob("*.tif")))
    assert (found.kind, found.settings) == ("slices", {"axes": "energy,y,x"})


def test_the_command_shows_the_proposal_and_does_not_act_on_it(tmp_path, command):
    tifffile.imwrite(path := tmp_path / "sinogram.tif", VALUES["line_integral"][3, :, 10].astype(np.float32))
    assert (
        "to be checked: spectral projections. --axes theta,x --quantity line_integral" in command("info", path).stdout
    )
    assert "Name the axes" in command("reconstruct", path, "-o", tmp_path / "r.h5", code=2).stderr
