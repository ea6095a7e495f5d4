import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomosplit import Channels, Geometry, InputError, Roi, Volume
from tomosplit.data import FactoredArray, Inclusion, blocks
from tomosplit.reconstruction import Operator


@given(st.integers(1, 500), st.floats(0, 600))
def test_blocks_cover_a_length_once(length, most):
    parts = blocks(length, most)
    assert [i for part in parts for i in range(length)[part]] == list(range(length))
    assert max(part.stop - part.start for part in parts) <= max(most, 1)


def test_factored_statistics_equal_dense_ones():
    rng = np.random.default_rng(0)
    inclusion = Inclusion((1, 2, 3), rng.random((6, 2), np.float32), rng.random((2, 2, 3, 3), np.float32))
    data = FactoredArray(rng.random((6, 2)), rng.random((2, 4, 9, 9), np.float32), [inclusion])
    box, mask = Roi.circle("", 4, 4, 3).mask(data.shape[1:])
    dense = data[:][(slice(None), *box)][:, mask]
    for array in (data, data[:]):
        mean, sd = Volume(array, Channels.uncalibrated(6), 1, "1/cm").statistics(box, mask)
        np.testing.assert_allclose([mean, sd], [dense.mean(axis=1), dense.std(axis=1)], rtol=1e-4)


@given(st.floats(-15, 45), st.floats(-15, 45), st.floats(0.1, 20), st.integers(-2, 6))
def test_a_circle_holds_the_voxels_whose_centres_lie_in_it(y, x, radius, z):
    box, mask = Roi.circle("", y, x, radius, z).mask((4, 30, 25))
    found = np.zeros((4, 30, 25), bool)
    found[box] = mask
    zs, ys, xs = np.indices(found.shape)
    distance = np.hypot(ys - y, xs - x) / radius
    assert (found == ((distance <= 1) & (zs == z)))[np.abs(distance - 1) > 1e-4].all()


@given(st.integers(2, 60), st.floats(0.4, 3), st.floats(-20, 20), st.data())
def test_a_slab_needs_only_the_rows_that_the_geometry_names(rows, zoom, offset, data):
    geometry = Geometry(np.arange(0, 360, 30), rows, 32, 1.0, 90.0, 30.0, source_offset=offset)
    grid = geometry.grid(None, zoom * geometry.pitch_mm)
    z = data.draw(st.integers(0, grid.slices - 1))
    needed, depth = Operator(geometry, grid).within(slice(z, z + 1)).rows, geometry.corner_depth(grid)
    for side in (-depth, depth):
        row = geometry.source_row + (z - geometry.source_slice(grid)) * geometry.zoom(grid) / (1 + side)
        assert needed.start - 0.5 <= np.clip(row, 0, rows - 1) <= needed.stop - 0.5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(([0, np.nan], 1, 8), "view 1"), (([0, 1], 1, 8, -1.0), "pixel size"), (([0, 1], 1, 8, 1.0, 100.0), "all three")],
)
def test_bad_geometry_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        Geometry(*arguments)


def test_the_grey_range_passes_over_a_bubble_but_not_over_the_air_around_a_sample():
    values = np.random.default_rng(0).normal(334, 2, (1, 3, 50, 50))
    values[..., 30:40, 30:40] = 380

    def black(air):
        values[..., :air, :air] = 0
        return Volume(values, Channels.uncalibrated(1), None, "1").contrast_limits()[0]

    assert 290 < black(air=8) < 325
    assert black(air=25) == 0
