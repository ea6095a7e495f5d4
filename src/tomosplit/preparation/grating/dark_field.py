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
from .signals import Fate, Signals, sample_bands, wrap

# A visibility that noise has taken to nothing still needs a logarithm.
LEAST_RATIO = 1e-3
# The loss for each squared radian between pixels is 1/48 for an even ramp, and up to this at the tangent to an edge.
MOST_LOSS = 0.3
# Steps of more radians than this count as this many, since the loss no longer grows with their square.
LARGEST_STEP = 1.0
# The standard errors from which a loss is believed.
SIGMAS = 6.0
# Hardening changes the log visibility by up to this share of the line integral. More is taken for scattering.
MOST_HARDENING = 0.4
# A loss of log visibility behind the thickest part that is smaller than this is left alone.
LEAST_HARDENING = 0.01
# Hardening is a function of the attenuation, so it leaves less than this share of itself unexplained, beyond noise.
UNEXPLAINED = 0.2
# The (view, row, column) window in which that is judged.
WINDOW = (5, 8, 3)


def dark_field(visibility: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(visibility, np.float32(LEAST_RATIO)))


def edge_visibility(signals: Signals, context: Context) -> Corrected[Signals] | None:
    """A phase that varies within a pixel lowers the log visibility by half its variance.

    That variance is in proportion to the squared steps of the phase to the next pixels, by a factor that depends on
    the detector's blur and is fitted. Rays that lost their phase at an edge are interpolated instead.
    """
    visibility, phase, fates = signals.visibility, signals.phase, signals.fates
    if visibility is None or phase is None or min(len(signals.geometry), signals.geometry.columns) < 8:
        return None
    factors = _edge_factors(signals)
    if not any(factors) and fates is None:
        return None

    def read(box: Box) -> np.ndarray:
        rows, inner = widen(box[2], int(factors[0] > 0), signals.geometry.rows)
        nearby = phase[box[0], box[1], rows]
        loss = sum(factor * _squared_steps(nearby, axis) for axis, factor in zip((-2, -1), factors) if factor)
        values = visibility[box[:3]] * np.exp(np.broadcast_to(loss, nearby.shape)[:, :, inner], dtype=np.float32)
        if fates is not None:
            values = np.exp(-fill_gaps(dark_field(values), fates[box[:3]] == Fate.LOST_AT_EDGE, 0.0))
        return values[..., box[3]]

    note = "The visibility that edges took was given back. Structures finer than a pixel still count as dark field."
    return Corrected(replace(signals, visibility=LazyArray(visibility.shape, read)), note, {"edge_loss": factors})


def _edge_factors(signals: Signals) -> list[float]:
    """The loss for each squared radian between rows, and between columns.

    Only peaks one pixel wide are compared, which the dark field of a scatterer has not. The next view's steps are the
    instrument, because the noise in a ray's own would lower the factor.
    """
    sums = np.zeros((2, 3))
    for band, rows in zip(signals.sample(), sample_bands(signals.geometry.rows)):
        lost = np.zeros(band.phase.shape, bool) if signals.fates is None else signals.read(signals.fates, rows) > 1
        good = ~ndimage.maximum_filter(lost, (3, 3, 5))
        for total, axis in zip(sums, (-2, -1)):
            if band.phase.shape[axis] >= 3:
                steps, loss = (
                    _peaks(v, axis) * good for v in (_squared_steps(band.phase, axis), dark_field(band.visibility))
                )
                products = steps[1:] * loss[:-1]
                total += (
                    products.sum(dtype=float),
                    np.sum(steps[1:] * steps[:-1], dtype=float),
                    np.sum(products**2, dtype=float),
                )
    return [
        float(min(product / power, MOST_LOSS)) if power > 0 and product > SIGMAS * np.sqrt(variance) else 0.0
        for product, power, variance in sums
    ]


def _squared_steps(phase: np.ndarray, axis: int) -> np.ndarray:
    """The sum over both neighbours along an axis."""
    squares = np.minimum(wrap(np.diff(phase, axis=axis)) ** 2, np.float32(LARGEST_STEP**2))
    zeros = np.zeros_like(np.take(phase, [0], axis))
    return np.concatenate([zeros, squares], axis) + np.concatenate([squares, zeros], axis)


def _peaks(values: np.ndarray, axis: int) -> np.ndarray:
    return ndimage.correlate1d(values, [-0.5, 1, -0.5], axis, mode="nearest")


def hardening_visibility(signals: Signals, context: Context) -> Corrected[Signals] | None:
    """A harder beam has another visibility, so -log(V / V0) = b L + c L^2 for a line integral L without scattering.

    A sample that scatters evenly throughout gives the same curve. Only its size tells the two apart.
    """
    visibility, attenuation = signals.visibility, signals.attenuation
    if visibility is None or attenuation is None:
        return None
    pairs = [(_cells(band.attenuation), _cells(dark_field(band.visibility))) for band in signals.sample()]
    line_integrals, losses = (np.concatenate(parts, axis=1) for parts in zip(*pairs))
    lowest, highest = np.quantile(line_integrals, [0.01, 0.99])
    curve = parabola(line_integrals, losses)
    loss = float(np.diff(polynomial.polyval([lowest, highest], curve))[0])
    behind = line_integrals > (lowest + highest) / 2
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
    gain = np.float32([0, *curve[1:]])

    def read(box: Box) -> np.ndarray:
        return visibility[box] * np.exp(polynomial.polyval(attenuation[box].clip(min(lowest, 0), 2 * highest), gain))

    note = (
        f"A dark field of {share:.2g} times the attenuation was removed as beam hardening. "
        "If the whole sample scatters that weakly and evenly, switch that correction off."
    )
    fitted = {"hardening_curve": gain[1:].tolist()}
    return Corrected(replace(signals, visibility=LazyArray(visibility.shape, read)), note, fitted)


def _cells(values: np.ndarray) -> np.ndarray:
    """(view, cell) means over windows that do not overlap."""
    centres = tuple(slice(min(size // 2, length - 1), None, size) for size, length in zip(WINDOW, values.shape))
    means = ndimage.uniform_filter(values, WINDOW)[centres]
    return means.reshape(len(means), -1)
