"""Scale each view by its free beam, which undoes a flat of another exposure and a tube that drifts or flickers."""

from functools import partial

import numpy as np

from ...data import Sinogram, blocks
from ...data.arrays import Box
from ...execution.compiled import in_parallel
from ..correction import Context, Corrected
from ..findings import Doubt
from ..noise import sample_rows
from ..overview import SECTORS, Overview, averaging

# Free beam is sought in this many bands of rows at either edge, in strips of these shares of the width.
BANDS, STRIP_SHARES = 4, (1 / 8, 1 / 16, 1 / 32, 1 / 64)
# Continued to the middle, the slope at the edge of a wide sample gives twice its contrast or more. Free beam may give
# this share of it, since a beam's profile changes a little too.
LEVEL = 0.15
# A change of the beam that is smaller than this share is not worth the noise that its correction adds.
LEAST_CHANGE = 2e-3
# An offset of this share of the sample's line integrals changes its values by about as much.
UNCHECKED_SHARE = 0.02
# Up to this many channels may each be a scan of their own, with its own drift.
SEPARATE_CHANNELS = 8


def beam_level(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    if sinogram.contrast != "attenuation":
        return None
    overview = context.overview(sinogram)
    if not (strips := _free_strips(overview)):
        return _by_the_brightest_edge(sinogram, overview, context.scan.is_grating)
    # The outer and the inner half of each strip give a level each, and their disagreement shows what is chance.
    halves = [(rows, part) for rows, columns in strips for part in _halved(columns)]
    levels = np.stack(in_parallel(partial(_mean_in, sinogram), halves))
    offsets = _offsets(levels, sinogram, context.forced)
    if not offsets.any():
        return None
    gains = np.exp(-sinogram.channel_weights() @ offsets)
    level = f"{gains.min():.3f}" + f" to {gains.max():.3f}" * bool(np.ptp(gains))
    note = f"The free beam was {level} times the flat field's, and was divided out."
    if gains.mean() < 0.9:
        note += " If it passed through a bath, values are relative to that."
    return Corrected(sinogram.minus(offsets.astype(np.float32)[:, :, None, None]), note)


def _by_the_brightest_edge(sinogram: Sinogram, overview: Overview, may_be_in_bath: bool) -> Corrected[Sinogram] | None:
    """Without free beam, the flat still holds if an edge shows its level in some views.

    An edge that is brighter proves a stronger beam, by that much or more. A darker one may as well be the sample's.
    """
    lines = overview.line_integrals(overview.arcs.mean(axis=1), 1 / len(overview.arcs))
    if lines.shape[1] < 16:
        return None
    level = float(min(lines[:, :2].mean(axis=1).min(), lines[:, -2:].mean(axis=1).min()))
    noise = np.median(np.abs(np.diff(lines, 2))) / 0.6745 / np.sqrt(6 * 2)
    if abs(level) < max(UNCHECKED_SHARE * np.ptp(lines.mean(axis=0)), 5 * LEAST_CHANGE) + 5 * noise:
        return None
    doubts = [Doubt("no free beam to check the flat's exposure by", sinogram.contrast)]
    # What is lighter than its bath is brighter than the flat too, by up to the sample's own contrast.
    if level > -np.ptp(lines) * may_be_in_bath:
        return Corrected(sinogram, doubts=doubts)
    note = f"No edge is free throughout, but the beam was at least {np.exp(-level):.3f} times the flat field's. "
    return Corrected(
        sinogram.minus(np.full((1, 1, 1, 1), level, np.float32)), note + "That was divided out.", doubts=doubts
    )


def _free_strips(overview: Overview) -> list[Box]:
    """The (row, column) boxes at the detector's edges that the sample never enters."""
    lines = overview.line_integrals(overview.thumbnail, 1 / len(overview.thumbnail))
    (_, rows, columns), (row_bin, column_bin) = lines.shape, overview.bins
    profile = lines.mean(axis=0)
    contrast = float(np.ptp(np.quantile(profile, [0.02, 0.98])))
    strips = []
    for band in blocks(rows, -(-rows // BANDS)):
        for far in (False, True):
            widths = sorted({max(4, round(share * columns)) for share in STRIP_SHARES}, reverse=True)
            parts = (slice(columns - width, columns) if far else slice(0, width) for width in widths)
            free = next((part for part in parts if _is_free(lines[:, band, part], contrast, columns / 2)), None)
            if free and columns >= 16:
                box = (band.start * row_bin, band.stop * row_bin), (free.start * column_bin, free.stop * column_bin)
                strips.append(tuple(slice(*ends) for ends in box))
    return strips


def _is_free(strip: np.ndarray, contrast: float, to_middle: float) -> bool:
    """Whether (view, row, column) line integrals are level along the columns, and change with the views as one."""
    views, _, width = strip.shape
    profiles = strip.mean(axis=1)
    if views < 2 * SECTORS:
        return False
    shapes = profiles - profiles.mean(axis=1, keepdims=True)
    noise = np.mean(np.diff(shapes, 2, axis=0) ** 2) / 6
    turning = np.var(averaging(np.arange(views), SECTORS) @ shapes, axis=0).mean()
    still = turning < 3 * noise * SECTORS / views + (0.01 * contrast) ** 2

    mean = profiles.mean(axis=0)
    positions = np.arange(width) - (width - 1) / 2
    rise = abs(mean @ positions) / (positions @ positions) * to_middle
    # The pixels' own errors limit how well the slope is known.
    rise_error = np.sqrt(np.mean(np.diff(mean, 2) ** 2) / 6 / (positions @ positions)) * to_middle
    as_bright_as_flat = abs(mean.mean()) < 0.02
    decided = 3 * rise_error < contrast or as_bright_as_flat
    return bool(still and decided and rise < LEVEL * contrast + 3 * rise_error)


def _halved(part: slice) -> tuple[slice, slice]:
    middle = (part.start + part.stop) // 2
    return slice(part.start, middle), slice(middle, part.stop)


def _mean_in(sinogram: Sinogram, box: Box) -> np.ndarray:
    """(channel, view): the mean of the measured values in a few rows of a box."""
    rows, columns = box
    height = min(rows.stop - rows.start, 16)
    first = rows.start + sample_rows(rows.stop - rows.start - height + 1, 1)[0]
    return sinogram.measured[:, :, first : first + height, columns].mean(axis=(2, 3), dtype=float)


def _offsets(levels: np.ndarray, sinogram: Sinogram, forced: bool) -> np.ndarray:
    """(channel, view) line integrals of the free beam, from the (strip, channel, view) means of the measured values.

    They are the sum of a constant, a term for each view, one for each channel and, for few channels, one for each
    pair. A term is kept only where the strips agree on it.
    """
    weights = sinogram.channel_weights()

    def line_integrals(means: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(means, 1e-6)) if sinogram.counts else means

    pooled = line_integrals(np.einsum("c,scv->sv", weights, levels)[:, None])
    constant = pooled.mean(axis=2, keepdims=True)
    by_channel = line_integrals(levels.mean(axis=2, keepdims=True))
    terms = [constant, pooled - constant, (by_channel - constant) * (weights > 0)[:, None]]
    if len(weights) <= SEPARATE_CHANNELS:
        terms.append((line_integrals(levels) - by_channel - terms[1]) * (weights > 0)[:, None])
    offsets = np.zeros(levels.shape[1:])
    for index, term in enumerate(terms):
        mean = term.mean(axis=0)
        size, disagreement = np.sqrt(np.mean(mean**2)), np.sqrt(term.var(axis=0, ddof=1).mean())
        # A single number from few strips can agree by luck, so it has to agree better.
        margin = 2 + 12 / np.sqrt(mean.size * (len(term) - 1)) ** 1.5
        if size > max(margin * disagreement, LEAST_CHANGE) or (forced and index < 2):
            offsets += mean
    return offsets
