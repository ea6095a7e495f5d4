"""Visibility that is lost without any scattering: at edges, and to a beam that the sample hardens."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import polynomial
from scipy import ndimage

from ...data import LazyArray
from ...data.arrays import Box, widen
from ..correction import Context, Corrected
from ..gaps import fill_gaps
from .robust import parabola, spread
from .signals import Band, Fate, Noise, Signals, either_side, sample_bands, wrap

# A visibility that noise has taken to nothing still needs a logarithm.
LEAST_RATIO = 1e-3
# The pixels at a step of more radians than this lose about a percent of their visibility or more. A smaller value
# leaves less of an edge in the dark field, and interpolates more rays.
MILD_STEP = 0.2
# Steps are judged on a mean over this many rows, from this many times their noise. A false one does little harm.
EDGE_ROWS, EDGE_SIGMAS = 3, 3.0
# Edges are looked for in this many views, and left alone if they take less log visibility from a whole row than this.
SURVEYED_VIEWS, LEAST_EXCESS = 64, 0.02
# The standard errors from which a loss is believed.
SIGMAS = 6.0
# Hardening changes the log visibility by up to this share of the line integral. More is taken for scattering.
MOST_HARDENING = 0.4
# A loss of log visibility behind the thickest part that is smaller than this is left alone.
LEAST_HARDENING = 0.01
# Hardening is a function of the attenuation, so it leaves less than this share of itself unexplained, beyond noise.
UNEXPLAINED = 0.2
# The share of the rays behind the sample, thinnest first, that the curve is fitted to. It goes on as a straight line.
BULK = 0.7
# No more log visibility than this is given back, since a ray without photons has any line integral.
MOST_GAIN = 5.0
# The (view, row, column) window in which that is judged.
WINDOW = (5, 4, 3)


def dark_field(visibility: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(visibility, np.float32(LEAST_RATIO)))


def edge_visibility(signals: Signals, context: Context) -> Corrected[Signals] | None:
    """A phase that varies within a pixel lowers the log visibility by half its variance, as it does at an edge.

    That variance depends on where in the pixel the edge lies, which is not known. So the dark field of the pixels at
    an edge is interpolated from those beside them, if it stands out from theirs.
    """
    visibility, geometry = signals.visibility, signals.geometry
    if visibility is None or signals.phase is None or min(len(geometry), geometry.columns) < 8:
        return None

    def interpolated(views: slice, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        wider, inner = widen(rows, EDGE_ROWS // 2, geometry.rows)
        band = signals.band(wider, views)
        edges = _edges(band, signals.noise)[:, inner]
        if signals.fates is not None:
            edges |= signals.fates[0, views, rows] == Fate.LOST_AT_EDGE
        measured = dark_field(band.visibility[:, inner])
        return measured, fill_gaps(measured.copy(), edges, 0.0)

    some = slice(0, len(geometry), max(1, len(geometry) // SURVEYED_VIEWS))
    excess = np.concatenate(
        [np.subtract(*interpolated(some, rows)).sum(axis=2) for rows in sample_bands(geometry.rows)], 1
    )
    stands_out = excess.mean() > SIGMAS * excess.mean(axis=1).std() / np.sqrt(len(excess)) + LEAST_EXCESS
    if not (stands_out or context.forced):
        return None

    def read(box: Box) -> np.ndarray:
        return np.exp(-interpolated(box[1], box[2])[1])[None, ..., box[3]]

    note = "Refracting edges took visibility, so the dark field was interpolated across them and is less sharp there."
    return Corrected(replace(signals, visibility=LazyArray(visibility.shape, read)), note)


def _edges(band: Band, noise: Noise) -> np.ndarray:
    """The pixels on both sides of each step in the phase."""
    rows = min(EDGE_ROWS, band.phase.shape[1])
    steps = ndimage.uniform_filter1d(wrap(np.diff(band.phase)), rows, axis=1, mode="nearest")
    # A ray's own visibility would let its noise decide whether it is kept.
    visibility = ndimage.uniform_filter1d(band.visibility, 5, axis=2, mode="nearest")
    variance = 2 * noise.phase * band.dimness / rows / np.maximum(visibility, np.float32(LEAST_RATIO)) ** 2
    return either_side(steps**2 > np.maximum(MILD_STEP**2, EDGE_SIGMAS**2 * variance[..., 1:]))


def hardening_visibility(signals: Signals, context: Context) -> Corrected[Signals] | None:
    """A harder beam has another visibility, so -log(V / V0) = b L + c L^2 for a line integral L without scattering.

    A sample that scatters evenly throughout gives the same curve. Only its size tells the two apart.
    """
    visibility, attenuation = signals.visibility, signals.attenuation
    if visibility is None or attenuation is None:
        return None
    pairs = [(_cells(band.attenuation), _cells(dark_field(band.visibility))) for band in signals.sample]
    line_integrals, losses = (np.concatenate(parts, axis=1) for parts in zip(*pairs))
    lowest, thick = np.quantile(line_integrals, [0.01, 0.8])
    # The thickest rays often pass through a bone, which does scatter.
    highest = np.quantile(line_integrals[line_integrals >= (lowest + thick) / 2], BULK)
    bulk = line_integrals <= highest
    curve = parabola(line_integrals[bulk], losses[bulk])
    loss = float(np.diff(polynomial.polyval([lowest, highest], curve))[0])
    behind = bulk & (line_integrals > (lowest + highest) / 2)
    if len(losses) < 3 or not behind.any():
        return None
    misfit = losses - polynomial.polyval(line_integrals, curve)
    noise = spread(np.diff(misfit, axis=0)[behind[1:]]) / np.sqrt(2)
    follows = spread(misfit[behind]) ** 2 < (UNEXPLAINED * loss) ** 2 + 1.5 * noise**2
    shows = abs(loss) > max(LEAST_HARDENING, SIGMAS * noise / np.sqrt(behind.sum()))
    if not (context.forced or (follows and shows)):
        return None
    share = loss / (highest - lowest + 1e-30)
    if share > MOST_HARDENING and not context.forced:
        note = f"The dark field is {share:.2g} times the attenuation throughout. Part of that may be beam hardening."
        return Corrected(signals, note)

    def read(box: Box) -> np.ndarray:
        own = attenuation[box]
        within = own.clip(np.float32(lowest), np.float32(highest))
        hardening = polynomial.polyval(within, curve.astype(np.float32)) + np.float32(share) * (own - within)
        return visibility[box] * np.exp(hardening.clip(max=MOST_GAIN))

    note = (
        f"A dark field of {share:.2g} times the attenuation was removed as beam hardening. "
        "If the whole sample scatters that weakly and evenly, switch that correction off."
    )
    fitted = {"hardening_curve": curve.tolist()}
    return Corrected(replace(signals, visibility=LazyArray(visibility.shape, read)), note, fitted)


def _cells(values: np.ndarray) -> np.ndarray:
    """(view, cell) means over windows that do not overlap."""
    centres = tuple(slice(min(size // 2, length - 1), None, size) for size, length in zip(WINDOW, values.shape))
    means = ndimage.uniform_filter(values, WINDOW)[centres]
    return means.reshape(len(means), -1)
