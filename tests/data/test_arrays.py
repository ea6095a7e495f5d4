import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tomosplit import Channels, Volume
from tomosplit.data import LazyArray
from tomosplit.data.arrays import channel_range, item, joined

ARRAY = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
SMALL = st.integers(-3, 3)
ENTRIES = st.one_of(
    SMALL,
    st.slices(5),
    st.sampled_from([None, Ellipsis, 1.0, "a", np.uint8(1), [], [True, False], [True, False, True]]),
    st.lists(SMALL, min_size=1, max_size=2),
    arrays(np.int8, array_shapes(min_dims=0, max_dims=2, max_side=2), elements=st.integers(-2, 1)),
    arrays(bool, st.sampled_from([(2,), (4,), (5,), (2, 3), (3, 4), (4, 5), ARRAY.shape])),
)


def strict(box):
    assert all(0 <= part.start < part.stop <= n and part.step is None for part, n in zip(box, ARRAY.shape, strict=True))
    return ARRAY[box]


LAZY = [
    LazyArray(ARRAY.shape, strict),
    joined([ARRAY[:, :, :1], ARRAY[:, :, 1:]], 2),
    item(LazyArray((1, *ARRAY.shape), ARRAY[None].__getitem__), 0),
    channel_range(np.concatenate([ARRAY[:1], ARRAY]), slice(1, 3)),
    Volume(ARRAY.astype(float) / 2, Channels.uncalibrated(2), None, "").rescaled(2),
]


@settings(max_examples=500)
@given(st.one_of(ENTRIES, st.lists(ENTRIES, max_size=5).map(tuple)))
def test_lazy_arrays_give_numpys_answer_or_its_error(key):
    try:
        expected = ARRAY[key]
    except (IndexError, TypeError) as error:
        with pytest.raises(type(error)):
            LAZY[0][key]
        return
    for lazy in LAZY:
        np.testing.assert_array_equal(lazy[key], expected, strict=True)


def test_what_cannot_be_lazy_is_refused():
    with pytest.raises(IndexError):
        LAZY[0][True]
    with pytest.raises(ValueError, match="copy"):
        np.asarray(LAZY[0], copy=False)
    np.array(LAZY[0])[:] = 0
    assert ARRAY.any()
