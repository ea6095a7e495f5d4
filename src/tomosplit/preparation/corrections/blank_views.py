"""Leave out views in which the beam was off, the frame was lost or the sample was away."""

import numpy as np

from ...data import Scan
from ...errors import InputError
from ..correction import Context, Corrected
from ..intensity import dark_level, mean_frame
from ..noise import read_rows, sample_rows

ROWS = 6
# A whole row under this share of its usual counts had no beam. A turning plate changes it by a few times at most.
DARK = 0.05
# Fewer photons than this in a row can all be missing by chance.
LEAST_COUNTS = 50
# A view shows no sample if its pattern is under this share of the others', and it is brighter than they are.
FAINT = 0.3


def blank_views(scan: Scan, context: Context) -> Corrected[Scan] | None:
    """The views beside them then stand for their angles too."""
    if scan.quantity not in ("counts", "transmission", "line_integral") or len(scan.geometry) < 8:
        return None
    rows, values = sample_rows(scan.geometry.rows, ROWS), read_rows(scan.data, ROWS).astype(np.float32)
    open_beam = np.ones((len(values), len(rows), 1), np.float32)
    if scan.quantity == "line_integral":
        values = np.exp(-values.clip(min=-20) / max(1, np.nanmedian(np.abs(values)) / 3))
    elif scan.quantity == "counts":
        dark = dark_level(scan)[:, rows]
        values -= dark[:, None]
        if scan.flat is not None:
            open_beam = np.nan_to_num(mean_frame(scan.flat)[:, rows] - dark)
    values = np.nan_to_num(values, copy=False, posinf=0)
    blank = _without_beam(values, counted=scan.quantity == "counts")
    if not blank.all():
        blank[~blank] = _without_sample(values.sum(axis=0)[~blank], open_beam.sum(axis=0))
    if not blank.any():
        return None
    if blank.mean() > 0.5:
        raise InputError(
            f"{blank.sum()} of the {len(blank)} views are blank. Check the file, and the order of its axes."
        )
    listed = ", ".join(map(str, np.flatnonzero(blank)[:8])) + ", ..." * int(blank.sum() > 8)
    note = f"{blank.sum()} blank views, without beam or without sample, were left out: {listed}."
    return Corrected(scan.with_views(np.flatnonzero(~blank)), note, {"views_left_out": np.flatnonzero(blank).tolist()})


def _without_beam(values: np.ndarray, counted: bool) -> np.ndarray:
    """Which views of (channel, view, row, column) values have a row that is dark in all channels, or in one."""
    totals = values.sum(axis=3)
    totals = np.concatenate([totals, totals.sum(axis=0, keepdims=True)])
    usual = np.quantile(totals, 0.75, axis=1, keepdims=True)
    # Without counts to go by, only a channel that is about as bright as the rest is sure to have enough.
    judged = usual > (LEAST_COUNTS if counted else 0.05 * values.shape[3])
    return np.any(judged & (totals < DARK * usual), axis=(0, 2))


def _without_sample(values: np.ndarray, open_beam: np.ndarray) -> np.ndarray:
    """Which views of (view, row, column) values are bright and show no pattern: flats, or frames that are all white."""
    lit = (open_beam > 0) & (values.mean(axis=0) > 0)
    if lit.sum() < 16:
        return np.zeros(len(values), bool)
    transmission = values[:, lit] / np.broadcast_to(open_beam, lit.shape)[lit]
    level = transmission.mean(axis=1)
    shadow = transmission.mean(axis=0) - level.mean()
    depth = transmission @ shadow / (level + 1e-30)
    usual, spread = np.median(depth), 1.5 * np.median(np.abs(depth - np.median(depth)))
    # An empty scan has only noise for a shadow, on which the views disagree.
    has_sample = np.sqrt(np.mean(shadow**2)) > 0.01 * level.mean() and usual > 3 * spread
    brighter = level > np.median(level) + 0.5 * shadow.std()
    return has_sample & brighter & (depth < FAINT * usual) & (_pattern(transmission) < FAINT)


def _pattern(transmission: np.ndarray) -> np.ndarray:
    """Each (view, pixel) row's variance beyond that between neighbouring pixels, relative to the usual one."""
    relative = transmission / (transmission.mean(axis=1, keepdims=True) + 1e-30)
    variance = relative.var(axis=1) - np.diff(relative, axis=1).var(axis=1) / 2
    return np.sqrt(variance.clip(min=0) / (np.median(variance).clip(min=0) + 1e-30))
