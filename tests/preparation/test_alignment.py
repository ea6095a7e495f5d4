from dataclasses import replace

import numpy as np
import pytest
from helpers import counted_scan, fan, parallel, public, turn

import tomosplit
from tomosplit import Recipe
from tomosplit.pipeline import prepare

BEAMS = {
    "half turn": lambda **k: parallel(turn(150, 180), **k),
    "half turn with its end": lambda **k: parallel(np.linspace(0, 180, 151), **k),
    "full turn": lambda **k: parallel(turn(200), **k),
    "fan": lambda **k: fan(turn(200), **k),
    "short fan": lambda **k: fan(turn(180, 235), **k),
    "cone": lambda **k: fan(turn(120), rows=8, **k),
}


@pytest.mark.parametrize(("columns", "offset"), [(96, 0.0), (97, 0.5), (96, -3.3), (161, 38.7)])
@pytest.mark.parametrize("beam", BEAMS)
def test_the_axis_is_found_to_a_tenth_of_a_column(beam, columns, offset):
    geometry = BEAMS[beam](columns=columns, offset=offset)
    # An uneven beam would mislead a search on raw counts.
    profile = np.linspace(0.6, 1.4, columns, dtype=np.float32)
    scan = counted_scan(geometry, gain=profile)
    found = prepare(replace(scan, flat=scan.flat * profile, geometry=replace(geometry, axis_offset=None))).fitted
    assert found["axis_offset"] == pytest.approx(offset, abs=0.1)
    assert not found["reverse_rotation"]


@pytest.mark.parametrize("rows", [1, 8])
def test_the_wrong_direction_is_noticed(rows):
    scan = counted_scan(fan(turn(200), rows, offset=1.2))
    found = prepare(replace(scan, geometry=fan(-turn(200), rows, offset=None))).fitted
    assert found["reverse_rotation"]
    assert found["axis_offset"] == pytest.approx(1.2, abs=0.1)


def test_the_real_tooth():
    prepared = prepare(tomosplit.load(public("tooth/tooth.h5")))
    assert prepared.sinograms["attenuation"].geometry.axis_column == pytest.approx(295.8, abs=1)
    assert prepared.sinograms["attenuation"].unit == "1/pixel"


def test_the_real_quail():
    scan = tomosplit.load(
        [public(f"quail/QuailChestPhantomA{name}_ct_project_2d.mat") for name in ("Low", "Mid", "High")]
    )
    result = tomosplit.reconstruct(scan)
    assert scan.channels.labels == ("50 kV", "80 kV", "120 kV")
    assert scan.channels.energies_kev is None
    assert 275.5 + result.fitted["axis_offset"] == pytest.approx(275.3, abs=0.3)
    image = result["attenuation"][0, 0]
    assert np.median(image[image > 0.2]) == pytest.approx(0.4, abs=0.05)


def test_another_scans_axis_is_used_but_noted():
    scan = counted_scan(fan(turn(180), offset=2.0))
    scan = replace(scan, geometry=replace(scan.geometry, axis_offset=None))
    notes = [" ".join(prepare(scan, Recipe(axis_offset=offset)).notes) for offset in (2.4, -3)]
    assert "axis" not in notes[0]
    assert "set to -3.00, but the data show +" in notes[1]
