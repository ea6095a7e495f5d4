"""Phase drift between reference and sample: an offset and two ramps in each view."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...data import LazyArray
from ...data.arrays import Box
from ..correction import Context, Corrected
from ..findings import Doubt
from .robust import biweight, spread
from .signals import Signals, phasor, sample_bands, wrap

# Free beam is trusted from this many columns at either side, and if its line integral is under this.
LEAST_FREE_COLUMNS, FREE_LINE_INTEGRAL = 3, 0.1
# A column is not free if a line through those outside it misses by this many times the noise's variance.
BENT = 2.0
# Nor is it if a part of the sample passes through it, which shows by so many standard errors over so many views.
PASSING_SIGMAS, PASSING_VIEWS = 5.0, 9
# A term is removed if its variance is this many times what noise gives it, and it exceeds this many radians.
LEAST_EVIDENCE, LEAST_DRIFT = 3.0, 1e-3
# Behind a sample, the phase that its attenuation does not explain reaches this share of what it does explain.
UNEXPLAINED = 0.1
# Trial ratios of phase to attenuation gradient: so many, over this range of radians for a typical gradient.
TRIALS, TRIAL_RANGE = 40, (0.02, 5.0)


class Planes(NamedTuple):
    """(view, 3) radians, in order of angle: the offset, and the rise from the middle to the last row and column.

    `errors` is what each of the three may be off by.
    """

    terms: np.ndarray
    errors: np.ndarray


def phase_drift(signals: Signals, context: Context) -> Corrected[Signals] | None:
    geometry, phase = signals.geometry, signals.phase
    if phase is None or len(phase) > 1 or geometry.columns < 4 * LEAST_FREE_COLUMNS:
        return None
    bands, patterns = signals.sample, _patterns(geometry.rows, geometry.columns)
    fringe = np.stack([band.fringe.mean(axis=1) for band in bands], axis=1)
    attenuation = np.stack([band.attenuation.mean(axis=1) for band in bands], axis=1)
    design = np.stack([patterns[rows].mean(axis=0) for rows in sample_bands(geometry.rows)])
    free = free_columns(fringe, attenuation)
    if in_free_beam := free[0] and free[-1]:
        planes = _fit_planes(fringe[..., free], design[:, free])
    elif signals.attenuation is not None or context.forced:
        planes = _behind_the_sample(fringe, attenuation, design)
    else:
        return None

    terms = planes.terms[geometry.angle_ranks]
    if not in_free_beam:
        terms[:, 2] -= _at_the_start(terms[:, 2])
    needed = np.mean(terms**2, axis=0) > LEAST_EVIDENCE * planes.errors**2 + LEAST_DRIFT**2
    if not (needed.any() or context.forced):
        return None
    terms = (terms * (needed | [context.forced, False, False])).astype(np.float32)

    def read(box: Box) -> np.ndarray:
        return wrap(phase[box] - np.einsum("vk,rck->vrc", terms[box[1]], patterns[box[2:]]))

    offsets, doubts = np.unwrap(terms[:, 0]), []
    largest = np.max(np.abs(offsets) + np.abs(terms[:, 1:]).sum(axis=1))
    note = f"A phase drift of up to {largest:.2g} rad was removed"
    note += "." if in_free_beam else ". Without free beam, it was fitted to the attenuation."
    if needed[2] and not in_free_beam:
        unknown_ramp = np.abs(terms[:, 2].mean()) * patterns[None, :1, :, 2]
        doubts.append(Doubt("a phase ramp without free beam", "delta", errors=unknown_ramp))
    return Corrected(replace(signals, phase=LazyArray(phase.shape, read), drift=offsets), note, doubts=doubts)


def free_columns(fringe: np.ndarray, attenuation: np.ndarray) -> np.ndarray:
    """The columns at either edge that the sample never enters, from (view, line, column) signals."""
    free = np.zeros(fringe.shape[2], bool)
    for inwards in (slice(None), slice(None, None, -1)):
        phase, line_integrals = np.unwrap(np.angle(fringe[..., inwards])), attenuation[..., inwards]
        width = min(_straight_width(phase), _straight_width(line_integrals))
        if width >= LEAST_FREE_COLUMNS and abs(line_integrals[..., :2].mean()) < FREE_LINE_INTEGRAL:
            free[inwards][:width] = True
    return free


def _straight_width(values: np.ndarray) -> int:
    """How many columns at the start of (view, line, column) values lie on a straight line, as far as noise shows."""
    # The least curved columns give the noise. White noise has six times its variance in the second difference.
    noise = np.quantile(np.mean(np.diff(values, 2) ** 2, axis=(0, 1)), 0.1) / 6 + 1e-12
    half = values.shape[2] // 2
    for width in range(2, half):
        design = np.vander(np.arange(width + 1), 2)
        predictor = design[-1] @ np.linalg.pinv(design[:-1])
        misfit = (values[..., width] - values[..., :width] @ predictor) / np.sqrt(1 + predictor @ predictor)
        passing = ndimage.uniform_filter1d(misfit.mean(axis=1) - misfit.mean(), PASSING_VIEWS, mode="constant")
        by_chance = PASSING_SIGMAS**2 * noise / PASSING_VIEWS / misfit.shape[1]
        if np.mean(misfit**2) > BENT * noise or np.max(passing**2) > by_chance:
            # The sample has grazed the last columns before it shows.
            return width - 2
    return half


def _behind_the_sample(fringe: np.ndarray, attenuation: np.ndarray, design: np.ndarray) -> Planes:
    """Along a row, the phase adds up to the change of the projected delta from one end to the other.

    That is zero if the sample is within view, and else follows the change of the attenuation. So the drift is what is
    left of the phase, on average, once a multiple of the attenuation's gradient is taken away.
    """
    between, gradient = (fringe[..., 1:] + fringe[..., :-1]) / 2, np.diff(attenuation)
    explained = _main_ratio(between, gradient) * gradient
    planes = _fit_planes(between * phasor(-explained), (design[:, 1:] + design[:, :-1]) / 2)
    typical = spread(explained)
    misjudged = UNEXPLAINED * np.array([spread(explained.mean(axis=2)) + typical / 10, typical, typical])
    return Planes(planes.terms, np.hypot(planes.errors, misjudged))


def _main_ratio(fringe: np.ndarray, gradient: np.ndarray) -> float:
    """The r at which |sum of fringe exp(-i r gradient)| over a view is greatest, which no wrap or offset changes."""
    from scipy.optimize import minimize_scalar

    some = slice(None, None, max(1, len(fringe) // 32))
    fringe, gradient = fringe[some], gradient[some]

    def incoherence(ratio: float) -> float:
        return -float(np.abs(np.mean(fringe * phasor(np.float32(-ratio) * gradient), axis=(1, 2))).sum(dtype=float))

    if not (typical := spread(gradient)):
        return 0.0
    sizes = np.geomspace(*TRIAL_RANGE, TRIALS) / typical
    trials = np.concatenate([-sizes[::-1], sizes])
    best = int(np.clip(np.argmin([incoherence(ratio) for ratio in trials]), 1, len(trials) - 2))
    return float(minimize_scalar(incoherence, bounds=trials[[best - 1, best + 1]], method="bounded").x)


def _fit_planes(fringe: np.ndarray, design: np.ndarray) -> Planes:
    """Robust least squares on the phase of (view, line, column) values. `design` is (line, column, 3)."""
    fringe, design = fringe.reshape(len(fringe), -1), design.reshape(-1, 3).astype(float)
    phase, strength = np.angle(fringe), np.minimum(np.abs(fringe), 1) ** 2
    terms = np.zeros((len(fringe), 3))
    terms[:, 0] = np.angle(fringe.sum(axis=1))
    for _ in range(4):
        residuals = wrap(phase - terms @ design.T)
        sigma = spread(residuals)
        # Twice the usual reach keeps the sample's own texture, which cancels only if all of it counts.
        weighted = (strength * biweight(residuals, 2 * sigma))[:, None] * design.T
        inverse = np.linalg.pinv(weighted @ design, 1e-9)
        terms += (inverse @ (weighted @ residuals[..., None]))[..., 0]
    return Planes(terms, sigma * np.sqrt(np.median(np.diagonal(inverse, axis1=1, axis2=2), axis=0)))


def _at_the_start(series: np.ndarray) -> float:
    """A sample gives a ramp of its own, alike in all views. The drift's is taken to be zero when the scan began."""
    return float(np.polynomial.polynomial.polyfit(np.arange(len(series)), series, 1)[0])


def _patterns(rows: int, columns: int) -> np.ndarray:
    """(row, column, 3): one, and the place along the rows and the columns, from -1 to 1."""
    y, x = np.meshgrid(*((np.arange(n) - (n - 1) / 2) / (n / 2) for n in (rows, columns)), indexing="ij")
    return np.stack([np.ones_like(y), y, x], axis=-1).astype(np.float32)
