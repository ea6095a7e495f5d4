from dataclasses import replace

import pytest
from helpers import counted_scan, parallel, turn
from scipy.signal import lfilter

from tomosplit import Recipe
from tomosplit.pipeline import prepare
from tomosplit.runs.preview import split_preview


@pytest.mark.parametrize(("lag", "words"), [(0, "is independent"), (0.4, "correlate by")])
def test_a_detector_that_lags_is_noticed(lag, words):
    scan = counted_scan(parallel(turn(400)), photons=2000)
    lagging = lfilter([1 - lag], [1, -lag], scan.data - scan.data[:, :1], axis=1) + scan.data[:, :1]
    preview = split_preview(
        prepare(replace(scan, data=lagging), Recipe(lag=False)), "attenuation", Recipe(splits=2), 0, 0
    )
    assert "Sampling is good" in preview.verdicts[0]
    assert words in preview.verdicts[1]
    undone = split_preview(prepare(replace(scan, data=lagging)), "attenuation", Recipe(splits=2), 0, 0)
    assert "is independent" in undone.verdicts[1]


def test_a_channel_without_beam_shows_no_counts(scan):
    flat = scan.flat.copy()
    flat[0] = 0
    counts = prepare(replace(scan, flat=flat)).sinograms["attenuation"].open_beam()
    assert counts == pytest.approx(flat[:, 0, 0, 0], rel=1e-3)
