"""Faults of the geometry."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import counted_scan, fan, parallel, rms, truth, turn, values

import tomosplit
from tomosplit import InputError
from tomosplit.pipeline import prepare
from tomosplit.simulation import Ellipsoid
from tomosplit.simulation.ellipsoids import ROD_MM

RNG = np.random.default_rng(0)
GRAINS = [Ellipsoid(0, 0.2, (1.0, -1.0, 0.0), (17.0, 15.0, ROD_MM), 0.4)] + [
    Ellipsoid(0, 0.5, tuple(RNG.uniform(-10, 10, 3)), tuple(RNG.uniform(0.8, 2.5, 3))) for _ in range(60)
]


def unaware(scan):
    return replace(scan, geometry=replace(scan.geometry, axis_offset=None, roll_deg=0.0, tilt_deg=0.0))


@pytest.mark.parametrize(
    ("geometry", "roll", "tilt"),
    [
        (fan(turn(120), 32, offset=1.7), 1.5, 0),
        (fan(turn(120), 32), -4, 0),
        (fan(turn(120), 32), 0, 2),
        (parallel(turn(120), 32, offset=-2.2), -1, -2),
        (parallel(turn(120, 180), 32, offset=0.6), 2, 0),
        (fan(turn(120, 250), 32), 2, 0),
    ],
    ids=["cone", "far rolled", "tilted cone", "both", "half turn", "short scan"],
)
def test_roll_and_tilt_are_found_and_corrected(geometry, roll, tilt):
    scan = unaware(counted_scan(replace(geometry, roll_deg=roll, tilt_deg=tilt), GRAINS))
    found, level = tomosplit.reconstruct(scan), tomosplit.reconstruct(counted_scan(geometry, GRAINS))
    assert found.fitted["roll_deg"] == pytest.approx(roll, abs=0.15)
    assert found.fitted["tilt_deg"] == pytest.approx(tilt, abs=0.4)
    errors = [rms((values(result) - truth(geometry.grid(), GRAINS))[:, 5:-5]) for result in (found, level)]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize("geometry", [fan(turn(200), columns=56, offset=-19.0), parallel(turn(200), 2, 64, 23.5)])
def test_the_default_grid_holds_all_that_an_offset_detector_saw(geometry):
    result = tomosplit.reconstruct(unaware(counted_scan(geometry)))
    assert values(result).sum() == pytest.approx(truth(geometry.grid(128)).sum(), rel=0.02)
    assert not result.marks


def test_gaps_that_the_opposite_views_cover_do_no_harm():
    angles = turn(240)
    kept = angles[~((angles > 20) & (angles < 50) | (angles > 110) & (angles < 135))]
    for beam in (fan, parallel):
        result = tomosplit.reconstruct(counted_scan(beam(kept), photons=1e6))
        assert rms((values(result) - truth(beam(kept).grid()))[..., 10:-10, 10:-10]) < 0.015
        assert not result.marks


def test_a_wedge_that_no_view_covers_is_named():
    angles = turn(240)
    result = tomosplit.reconstruct(counted_scan(parallel(angles[angles % 180 < 150])))
    assert "wedge of 3" in " ".join(result.notes)
    assert [mark.cause for mark in result.marks] == ["a missing wedge of angles"]
    with pytest.raises(InputError, match="cover 120 degrees"):
        prepare(counted_scan(parallel(angles[angles % 180 < 60])))


@pytest.mark.parametrize(
    ("beam", "true", "stated"), [(parallel, 360, 180), (parallel, 180, 360), (fan, 360, 720), (fan, 360, 320)]
)
def test_angles_that_the_data_contradict_are_refused(beam, true, stated):
    scan = replace(counted_scan(beam(turn(180, true))), geometry=beam(turn(180, stated), offset=None))
    with pytest.raises(InputError, match=f"turned by {stated} degrees, but its views fit about") as refusal:
        prepare(scan)
    assert float(str(refusal.value).split("about ")[1].split(".")[0]) == pytest.approx(true, abs=4)


def test_views_in_the_wrong_order_are_marked():
    scan = counted_scan(fan(turn(120)))
    by_name = sorted(range(120), key=str)
    result = tomosplit.reconstruct(replace(scan, data=scan.data[:, by_name]))
    assert "angles that the data contradict" in [mark.cause for mark in result.marks]


@pytest.mark.parametrize(
    "scan",
    [
        counted_scan(parallel(turn(90)), []),
        counted_scan(parallel(turn(90, 180)), []),
        counted_scan(fan(turn(90), offset=46.0)),
    ],
    ids=["empty", "empty half turn", "axis at the edge"],
)
def test_an_axis_that_the_data_do_not_show_is_not_reported_as_found(scan):
    result = tomosplit.reconstruct(unaware(scan))
    assert "was found" not in " ".join(result.notes)
    assert result.marks


def test_a_files_wrong_axis_gives_way_to_the_datas():
    scan = counted_scan(fan(turn(120), offset=3.0))
    result = tomosplit.reconstruct(replace(scan, geometry=fan(turn(120), offset=0.0)))
    assert result.fitted["axis_offset"] == pytest.approx(3, abs=0.1)


def test_a_recipe_carries_no_axis_to_the_next_scan():
    first, second = (unaware(counted_scan(fan(turn(120), offset=offset))) for offset in (3.0, -2.0))
    recipe = tomosplit.reconstruct(first, filter="hann").recipe
    assert tomosplit.reconstruct(second, recipe).fitted["axis_offset"] == pytest.approx(-2, abs=0.1)
