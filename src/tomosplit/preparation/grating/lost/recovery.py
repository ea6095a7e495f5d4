"""The correction that unwraps and fills the phase, band by band, and keeps the result."""

from dataclasses import replace

import numpy as np
from scipy.special import exp1

from ....data import Array, blocks
from ....data.arrays import channel_range, widen
from ....execution.progress import Progress, track
from ....execution.workspace import SLAB_VALUES
from ...correction import Context, Corrected
from ...findings import Doubt
from ...overview import averaging
from ..signals import Fate, Noise, Signals
from . import finding, ratios
from .filling import filled
from .finding import judge
from .ratios import kinds_of_edge
from .runs import Jumps, Runs

STAGE = "Recovering the phase"
# The need is judged in every row, on this many arcs of this many views. An edge lasts longer than the gaps between.
ARCS, ARC_VIEWS = 12, 5
# The kinds of edge are found from about this many rays, which gives their ratios to half a percent.
SURVEYED_RAYS = 4_000_000
# Fewer lost rays than this share of those judged are noise, or a stray pixel.
LEAST_SHARE = 1e-4
# The arrays of a band's size that are held at once, relative to other stages.
LOAD = 4
# The (view, row, column) cells in which errors are kept for the marks.
ERROR_CELLS = (180, 64, 128)
# A weaker fringe, in units of the noise, cannot be told from none.
LEAST_POWER = 0.1


def lost_phase(signals: Signals, context: Context) -> Corrected[Signals] | None:
    geometry = signals.geometry
    if signals.phase is None or len(signals.phase) > 1 or geometry.columns < 8:
        return None
    noise = signals.noise
    if _survey(signals, noise, ARCS)[0] < LEAST_SHARE and not context.forced:
        return None
    affordable = SURVEYED_RAYS // (ARC_VIEWS * geometry.rows * geometry.columns)
    kinds = kinds_of_edge(_survey(signals, noise, max(ARCS, affordable))[1])

    def recover(part: slice, progress: Progress) -> np.ndarray:
        rows, inner = widen(part, finding.HALO + ratios.HALO, geometry.rows)
        band = signals.band(rows)
        verdicts = judge(band, noise, kinds[0] if kinds else 0.0)
        phase, errors = filled(Runs.of(band, verdicts, noise), kinds, np.cos(geometry.fan_angles) ** 3)
        conditions = [verdicts.faded, verdicts.lost, verdicts.phase != band.phase]
        fates = np.select(conditions, [Fate.FADED, Fate.LOST_AT_EDGE, Fate.UNWRAPPED], Fate.MEASURED).astype(np.int8)
        return np.stack([values[:, inner][geometry.angle_ranks] for values in (phase, fates, errors)])

    shape = (3, *signals.phase.shape[1:])
    parts = blocks(geometry.rows, max(16, SLAB_VALUES / LOAD / len(geometry) / geometry.columns))
    stored = context.workspace.fill("phase", shape, parts, recover, STAGE, context.progress, axis=2)
    phase, fates, errors = (channel_range(stored, slice(index, index + 1)) for index in range(3))
    signals = replace(signals, phase=phase, fates=fates)
    shares, errors_in_cells, faded_in_cells = _summary(signals, errors, parts, context.progress)

    lost = shares[Fate.LOST_AT_EDGE] + shares[Fate.FADED]
    note = f"The phase was lost and filled in {lost:.2%} of the rays, and unwrapped in {shares[Fate.UNWRAPPED]:.2%}."
    doubts = [Doubt("lost phase", "delta", errors=errors_in_cells)]
    if shares[Fate.FADED] > LEAST_SHARE:
        note += f" In {shares[Fate.FADED]:.2%} no fringe was left, so the dark field there is only a lower bound."
        doubts.append(Doubt("no visibility left", "dark_field", errors=faded_in_cells))
    fitted = {"rays_unwrapped": float(shares[Fate.UNWRAPPED]), "rays_lost": float(lost)}
    return Corrected(signals, note, fitted, doubts)


def _survey(signals: Signals, noise: Noise, count: int) -> tuple[float, Jumps]:
    """The share of the rays that have lost their phase, and the jumps across their runs, on so many arcs."""
    order = signals.geometry.angle_order
    arcs = [order[arc][:ARC_VIEWS] for arc in blocks(len(order), max(ARC_VIEWS, -(-len(order) // count)))]
    shares, jumps = [], []
    for views in arcs:
        band = signals.band(slice(None), views)
        verdicts = judge(band, noise)
        shares.append(verdicts.lost.mean())
        jumps.append(Runs.of(band, verdicts, noise).steady_flanks.jumps())
    return float(np.mean(shares)), Jumps(*np.concatenate(jumps, axis=1))


def _summary(
    signals: Signals, errors: Array, parts: list[slice], progress: Progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each fate's share of the rays, and the means of the phase's and the dark field's errors in cells."""
    assert signals.fates is not None
    lengths = errors.shape[1:]
    to_views, to_rows, to_columns = (averaging(np.arange(n), min(n, most)) for n, most in zip(lengths, ERROR_CELLS))
    counts, cells = np.zeros(len(Fate)), np.zeros((2, len(to_views), len(to_rows), len(to_columns)), np.float32)
    for rows in track(parts, STAGE, progress):
        fates = signals.read(signals.fates, rows)
        counts += [np.count_nonzero(fates == fate) for fate in Fate]
        for total, values in zip(cells, (signals.read(errors, rows), _unseen(signals, rows, fates))):
            total += to_rows[:, rows] @ (np.tensordot(to_views, values, 1) @ to_columns.T)
    return counts / counts.sum(), cells[0], cells[1]


def _unseen(signals: Signals, rows: slice, fates: np.ndarray) -> np.ndarray:
    """The dark field that noise hides in faded rays. A Rician amplitude's logarithm is E1(power / 2) / 2 too high."""
    errors, faded = np.zeros_like(fates), fates == Fate.FADED
    if faded.any():
        power = finding.fringe_power(signals.band(rows), signals.noise)[faded]
        errors[faded] = exp1(np.maximum(power, LEAST_POWER) / 2) / 2
    return errors
