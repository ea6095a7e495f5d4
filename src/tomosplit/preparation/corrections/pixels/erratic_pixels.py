"""Find pixels that respond wrongly in part of their range or of the scan, and fill them from their neighbours."""

import numpy as np
from scipy import ndimage

from ....data import Sinogram
from ...correction import Context, Corrected
from ...overview import ARCS, SECTORS, Overview
from ...repair import Repair

# An erratic run of pixels is up to this wide, and is judged against this many on either side.
WIDEST_ERRATIC, FLANK = 3, 3
# A run is suspect from this many times its flanks' variance, which noise does not reach, and needs no further evidence
# from the second, which a wall or wire that hardly moves does not reach. Lower values fill more pixels.
SUSPECT, CLEAR = 8.0, 100.0
# An edge that stays on the flanks wavers by up to this share of its own misfit, as the sample wobbles about the axis.
WOBBLE = 0.2
# A line integral that wavers by less than this leaves no visible streak.
LEAST_WAVER = 2e-3
# A run that the next rows do not follow needs no further evidence from this ratio. Flat grains near the axis reach 12.
ALONE = 16.0
# With this share of a run's wavering in two arcs half a turn apart, it saw something flat edge-on.
EDGE_ON = 0.7


def erratic_pixels(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    if sinogram.contrast != "attenuation":
        return None
    overview = context.overview(sinogram)
    arcs = overview.line_integrals(overview.arcs, 1 / ARCS)
    # Behind something opaque, the logarithm's noise differs from one pixel to the next.
    lit = np.ones(arcs.shape[1:], bool) if overview.photons is None else _is_lit(overview)
    half_turn = round(len(arcs) * 180 / sinogram.geometry.span_deg)
    if not (bad := _erratic(arcs, half_turn) & lit).any():
        return None
    # A second round finds those that lay on the flank of a worse one.
    bad |= _erratic(Repair(bad).whole(arcs), half_turn) & lit
    note = f"{bad.sum()} pixels that respond wrongly at times were filled from their neighbours."
    return Corrected(Repair(bad).applied(sinogram), note)


def _is_lit(overview: Overview) -> np.ndarray:
    """(row, column): where the beam mostly passes, if not at the pixel itself then at one of its neighbours."""
    transmission = ndimage.maximum_filter1d(overview.arcs.mean(axis=0), WIDEST_ERRATIC + 1)
    return transmission > overview.starved(1 / ARCS)


def _erratic(arcs: np.ndarray, half_turn: int) -> np.ndarray:
    """(row, column): pixels whose error changes during the scan, from (arc, row, column) line integrals.

    A parabola through the flanks of a run of pixels predicts the run's sum. Whatever moves within the sample keeps
    that sum or crosses the flanks too, so a sum that wavers far more than the flanks' own misfit is the detector's.
    `half_turn` is in arcs.
    """
    bad = np.zeros(arcs.shape[1:], bool)
    if len(arcs) < SECTORS or arcs.shape[2] < 4 * FLANK:
        return bad
    profile = arcs.mean(axis=0)
    changes = arcs - profile
    for width in range(1, WIDEST_ERRATIC + 1):
        excess, misfit, norm = _against_flanks(changes, width)
        misfit += WOBBLE**2 * _against_flanks(profile[None], width)[1]
        waver = np.mean(excess**2, axis=0)
        ratio, among_rows = (waver / (own + 1e-20) for own in (misfit, ndimage.maximum_filter1d(misfit, 3, axis=0)))
        suspect = (ratio > SUSPECT) & (waver > LEAST_WAVER**2)
        adds, conserves = _effect_on_row(changes, excess, suspect, norm)
        clear = (ratio > CLEAR) | (_alone(excess, waver) & (among_rows > ALONE))
        found = suspect & (adds | clear) & ~conserves & ~_edge_on(excess, half_turn)
        covered = [slice(FLANK + shift, FLANK + shift + found.shape[1]) for shift in range(width)]
        # A narrower run within this one explains it already.
        found &= ~np.any([bad[:, part] for part in covered], axis=0)
        found &= ratio == ndimage.maximum_filter1d(ratio, 2 * width - 1)
        for part in covered:
            bad[:, part] |= found
    return bad


def _against_flanks(changes: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, float]:
    """For each run of `width` pixels: its (arc, row, run) sum less the prediction, and the flanks' variance about the
    parabola. The sum is divided by a norm, the third value, so that white noise gives both the same variance."""
    length = width + 2 * FLANK
    inner = (np.arange(length) >= FLANK) & (np.arange(length) < FLANK + width)
    design = np.vander(np.arange(length) - (length - 1) / 2, 3)
    filters = np.zeros((length, 2 * FLANK - 2), np.float32)
    filters[inner, 0] = 1
    filters[~inner, 0] = -design[inner].sum(axis=0) @ np.linalg.pinv(design[~inner])
    norm = float(np.linalg.norm(filters[:, 0]))
    filters[:, 0] /= norm
    filters[~inner, 1:] = np.linalg.svd(design[~inner])[0][:, 3:]
    runs = changes.shape[2] - length + 1
    excess, *misfits = (ndimage.correlate1d(changes, taps, origin=-(length // 2))[..., :runs] for taps in filters.T)
    return excess, np.mean([np.mean(misfit**2, axis=0) for misfit in misfits], axis=0), norm


def _edge_on(excess: np.ndarray, half_turn: int) -> np.ndarray:
    """Where one brief event returns after half a turn, as a plate's shadow does and a pixel's fault does not."""
    returning = np.max(excess[:-half_turn] * excess[half_turn:], axis=0, initial=0)
    return 2 * returning > EDGE_ON * np.sum(excess**2, axis=0)


def _alone(excess: np.ndarray, waver: np.ndarray) -> np.ndarray:
    """Where the rows above and below do not waver along. Any part of a sample is taller than one row, or moves on."""
    if len(waver) < 3:
        return np.zeros(waver.shape, bool)
    shared = np.pad(np.mean(excess[:, 1:] * excess[:, :-1], axis=0), [(1, 1), (0, 0)])
    return np.maximum(np.abs(shared[1:]), np.abs(shared[:-1])) < 0.2 * waver


def _effect_on_row(
    changes: np.ndarray, excess: np.ndarray, suspect: np.ndarray, norm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Where a run clearly adds to the sum of its row, as a faulty pixel does, and where it clearly does not.

    What one part of a sample gains as it turns, the rest of the row loses. The sum's slope on the run's excess is
    thus 0, against `norm` or more for a fault. On differences between arcs it is free of a fan's slow change of scale.
    """
    rows, runs = np.nonzero(suspect)
    sums = ndimage.correlate1d(changes.sum(axis=2), np.ones(3), axis=1, mode="constant")
    adds, conserves = np.zeros((2, *suspect.shape), bool)
    for order in (0, 1):
        own, total = (np.diff(series, order, axis=0) for series in (excess[:, rows, runs], sums[:, rows]))
        power = np.sum(own**2, axis=0) + 1e-20
        slope = np.sum(own * total, axis=0) / power
        error = np.std(total - slope * own, axis=0) / np.sqrt(power)
        conserves[rows, runs] |= slope + 3 * error < 0.7
    adds[rows, runs] = (slope > 0.8 * norm) & (slope > 8 * error)
    return adds, conserves
