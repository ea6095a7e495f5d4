"""Step errors: where each frame was really taken, and with what flux. It needs no free beam."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy import fft, ndimage

from ...data import Array, Scan
from ...data.grating import TrueSteps
from ..correction import Context, Corrected
from ..intensity import dark_level
from .retrieval import NO_FRINGES, SteppedScan, check_fringes
from .robust import biweight, parabola, spread
from .signals import sample_bands
from .step_fit import CurveFits, Expectation, StepFit, StepProblem, equalised, fit_curves

# Pixels are binned into cells while this many remain, and while the fringe keeps this share of its amplitude.
LEAST_CELLS, LEAST_AMPLITUDE = 500, 0.9
# More cells than this would only cost time.
MOST_CELLS = 2048
# The sample's dark field is taken to change little over this many views, and the frames' errors from each to the next.
WINDOW = 11
# The evidence that counts as more than noise, which gives 1.
LEAST_EVIDENCE = 3.0
# Errors that shift the phase by less than this many radians are left alone.
LEAST_MOIRE = 5e-3
# The visibility is not expected to follow any model more closely than this share.
MODEL_ERROR = 2e-3
# A moire is no chance likeness if its removal leaves less than this share of the visibility's misfit.
LEFT_OVER = 0.5
# The reference's own visibility may vary over the detector as a polynomial of this degree. A higher one mistakes
# fewer flaws of the gratings for moire, but needs more fringes.
DEGREE = 4
# A sample's dark field is alike in about this many cells, which therefore count as one. More trusts them less.
CELLS_ALIKE = 20
# The power of white errors, as it is estimated here, exceeds its median by up to this factor.
WHITE_SCATTER = 4.0
# A transmission that stands for none at all.
OPAQUE = 1e-6


@dataclass(frozen=True, eq=False)
class Cells:
    """Binned pixels of some rows. `views`, in order of angle, and `references` are (series, step, cell) counts."""

    views: np.ndarray
    references: np.ndarray
    rows: np.ndarray
    columns: np.ndarray


def step_errors(stepped: SteppedScan, context: Context) -> Corrected[SteppedScan] | None:
    scan = stepped.scan
    assert scan.stepping is not None
    nominal, cells = scan.stepping.positions, _cells(scan)
    if len(cells.rows) < 8 * len(nominal):
        return None
    as_stated = TrueSteps.nominal(nominal, len(cells.references))
    check_fringes(fit_curves(cells.references, as_stated).visibility)
    of_references = _fitted(_reference_problem(cells, nominal), forced=False)
    reference = fit_curves(cells.references, of_references or as_stated)
    of_views = _fitted(_view_problem(cells, nominal, reference), context.forced)
    steps, whose = (of_views, "frames") if of_views else (of_references, "reference's frames")
    if steps is None:
        return None
    of_views = of_views and _with_common_flux(of_views, cells)[scan.geometry.angle_ranks]
    missed, flicker = float(np.std(steps.positions - nominal)), float(np.std(steps.flux))
    note = f"The {whose} missed their steps by {missed:.1%} of a period and their flux by {flicker:.1%}, as fitted."
    return Corrected(SteppedScan(scan, of_views, of_references), note, {"step_error": missed, "flicker": flicker})


def _reference_problem(cells: Cells, nominal: np.ndarray) -> StepProblem:
    """Without a sample the visibility is smooth."""
    y, x = (2 * (place - place.min()) / max(np.ptp(place), 1) - 1 for place in (cells.rows, cells.columns))
    degrees = np.add.outer(np.arange(DEGREE + 1), np.arange(DEGREE + 1)).ravel()
    smooth = legendre.legvander2d(y, x, [DEGREE, DEGREE]).T[degrees <= DEGREE].astype(np.float32)
    to_smooth = np.linalg.pinv(smooth, 1e-4)

    def expect(visibility: np.ndarray) -> Expectation:
        expected = visibility @ to_smooth @ smooth
        misfit = visibility / np.maximum(expected, NO_FRINGES) - 1
        sigma = max(spread(misfit), MODEL_ERROR)
        return Expectation(expected, biweight(misfit, sigma), sigma, sigma)

    return StepProblem(equalised(cells.references), nominal, expect, smooth)


def _view_problem(cells: Cells, nominal: np.ndarray, reference: CurveFits) -> StepProblem:
    """Most rays keep the reference's visibility, or lose it in step with their attenuation.

    Those that scatter more are told by a misfit that lasts from view to view, and are given little weight.
    """
    open_visibility = np.maximum(reference.visibility.mean(axis=0), NO_FRINGES)
    line_integrals = -np.log(np.maximum(cells.views.mean(axis=1) / reference.mean.mean(axis=0), OPAQUE))

    def expect(visibility: np.ndarray) -> Expectation:
        ratio = visibility / open_visibility
        trend = polynomial.polyval(line_integrals, parabola(line_integrals, ratio).astype(np.float32))
        lasting = ndimage.uniform_filter1d(ratio - trend, WINDOW, axis=0)
        passing = ratio - trend - lasting
        noise, lasting_sigma = (max(spread(misfit), MODEL_ERROR) for misfit in (passing, lasting))
        variances = noise**2 + CELLS_ALIKE * np.maximum(lasting.var(axis=0) - 2 * noise**2 / WINDOW, 0)
        calm = np.minimum(1, np.quantile(variances, 0.25) / variances)
        weights = calm * biweight(passing, noise) * biweight(lasting, lasting_sigma)
        return Expectation(trend * open_visibility, weights, np.hypot(noise, lasting_sigma), lasting_sigma)

    return StepProblem(equalised(cells.views), nominal, expect, np.ones((1, len(cells.rows)), np.float32))


def _fitted(problem: StepProblem, forced: bool) -> TrueSteps | None:
    """None where the errors are within the noise, or too small to matter.

    The residual is always believed, and the moire only as far as no pattern of the sample or the gratings can have
    caused it. What all series share must explain most of the visibility's misfit, and the rest must be white.
    """
    first = problem.improved(problem.start)
    if not (forced or _matters(first, first.errors, 1.0)):
        return None
    with_moire, without_moire = problem.solved(), problem.solved(moire=False)
    from_moire = with_moire.errors - without_moire.errors
    explains = with_moire.expected.lasting_misfit < LEFT_OVER * first.expected.lasting_misfit
    shared = explains * from_moire.mean(axis=0)
    errors = without_moire.errors + shared + white_part(from_moire - shared)
    return problem.steps(errors) if forced or _matters(with_moire, errors, LEAST_EVIDENCE) else None


def white_part(series: np.ndarray) -> np.ndarray:
    """Wiener's estimate of white noise along the first axis, under a signal that changes slowly.

    The gain is P_white / P wherever the power P, a mean over the second axis and a few frequencies, exceeds chance.
    """
    if len(series) < 2 * WINDOW:
        return series - series.mean(axis=0)
    spectrum = fft.dct(series, axis=0, norm="ortho")
    power = ndimage.uniform_filter1d(np.mean(spectrum**2, axis=1), 5)
    white = np.median(power[len(power) // 2 :])
    gain = np.where(power > WHITE_SCATTER * white, white / (power + 1e-30), 1)
    return fft.idct(spectrum * gain[:, None], axis=0, norm="ortho")


def _matters(fit: StepFit, errors: np.ndarray, least_evidence: float) -> bool:
    log_flux, positions = np.split(errors, 2, axis=1)
    moire = np.hypot(2 * np.pi * positions.std(), log_flux.std() / max(np.median(fit.expected.visibility), NO_FRINGES))
    return bool(moire > LEAST_MOIRE and fit.evidence(errors) > least_evidence)


def _with_common_flux(steps: TrueSteps, cells: Cells) -> TrueSteps:
    """A view's total attenuation changes smoothly with the angle, so what is rough in it is all its steps' flux."""
    from scipy.signal import savgol_filter

    means = fit_curves(cells.views, steps).mean
    seen = (means > 0).all(axis=0)
    window = len(means) // 8 | 1
    if window < 5 or not seen.any():
        return steps
    level = np.log(means[:, seen]).mean(axis=1, dtype=float)
    return TrueSteps(steps.positions, steps.flux * np.exp(level - savgol_filter(level, window, 2))[:, None])


def _cells(scan: Scan) -> Cells:
    """A sum of stepping curves is a stepping curve, so bins lose nothing until they blur the fringe."""
    assert scan.flat is not None
    dark, bands = dark_level(scan), sample_bands(scan.geometry.rows)

    def read(frames: Array) -> list[np.ndarray]:
        return [frames[:, :, rows].astype(np.float32) - dark[:, None, rows] for rows in bands]

    def binned(parts: list[np.ndarray], size: int) -> np.ndarray:
        return np.concatenate([_bins(part, size) for part in parts], axis=2).swapaxes(0, 1)

    def amplitude(counts: np.ndarray) -> float:
        return float(np.nanmean(counts.std(axis=1)))

    flats = read(scan.flat)
    for size in (4, 2, 1):
        references = binned(flats, size)
        if references.shape[2] >= LEAST_CELLS and amplitude(references) > LEAST_AMPLITUDE * amplitude(binned(flats, 1)):
            break
    views = binned(read(scan.data), size)[scan.geometry.angle_order]
    places = np.indices((scan.geometry.rows, scan.geometry.columns), np.float32)[:, None]
    rows, columns = binned([places[:, :, band] for band in bands], size)[0]
    lit = np.flatnonzero((references.mean(axis=1) > 0).all(axis=0) & np.isfinite(views.sum(axis=(0, 1))))
    kept = np.sort(np.random.default_rng(0).permutation(lit)[:MOST_CELLS])
    return Cells(views[..., kept], references[..., kept], rows[kept], columns[kept])


def _bins(frames: np.ndarray, size: int) -> np.ndarray:
    """(step, series, cell) means over squares of the last two axes."""
    tall = min(size, frames.shape[2])
    rows, columns = frames.shape[2] // tall * tall, frames.shape[3] // size * size
    total = sum(frames[:, :, y:rows:tall, x:columns:size] for y in range(tall) for x in range(size))
    return np.reshape(total, (*frames.shape[:2], -1)) / np.float32(tall * size)
