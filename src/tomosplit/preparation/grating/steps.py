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
from .robust import MEDIAN_DEVIATE, biweight, parabola, spread, thinned
from .signals import BAND_ROWS, sample_bands
from .step_fit import CurveFits, Expectation, StepFit, StepProblem, equalised, fit_curves

# Rows are binned into cells while the fringe keeps this share of its amplitude, so that a scatterer stands out of
# the noise. Columns are binned down to this many: in wider cells, refraction would blur the fringe and feign a moire.
LEAST_AMPLITUDE, LEAST_COLUMNS = 0.9, 128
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
# The reference alone tells moire from visibility if no such polynomial holds this share of the fringe's power. Else
# the views help, in so many rounds.
ROUGH_SHARE, WITNESS_ROUNDS = 0.03, 2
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
    if len(cells.rows) < 4 * len(nominal):
        return None
    as_stated = TrueSteps.nominal(nominal, len(cells.references))
    check_fringes(fit_curves(cells.references, as_stated).visibility)
    smooth = _smooth_patterns(cells)

    def fitted_with(reference_problem: StepProblem) -> tuple[TrueSteps | None, CurveFits, TrueSteps | None]:
        of_references = _fitted(reference_problem, forced=False)
        reference = fit_curves(cells.references, of_references or as_stated)
        return of_references, reference, _fitted(_view_problem(cells, nominal, reference), context.forced)

    of_references, reference, of_views = fitted_with(_reference_problem(cells, nominal, smooth))
    needs_witness = of_views is not None and _hides_moire(reference, smooth)
    for _ in range(WITNESS_ROUNDS * needs_witness):
        seen = _seen_in_views(cells, nominal, reference, of_views or TrueSteps.nominal(nominal, len(cells.views)))
        of_references, reference, of_views = fitted_with(_reference_problem(cells, nominal, seen))
    of_views = of_views and _with_common_flux(of_views, cells)[scan.geometry.angle_ranks]
    steps, whose = (of_views, "frames") if of_views else (of_references, "reference's frames")
    if steps is None:
        return None
    missed, flicker = float(np.std(steps.positions - nominal)), float(np.std(steps.flux))
    note = f"The {whose} missed their steps by {missed:.1%} of a period and their flux by {flicker:.1%}, as fitted."
    if needs_witness and of_references and len(cells.references) == 1:
        note += " So few fringes leave the reference's flicker, and delta, a few percent unsure: take more references."
    return Corrected(SteppedScan(scan, of_views, of_references), note, {"step_error": missed, "flicker": flicker})


def _smooth_patterns(cells: Cells) -> np.ndarray:
    """(pattern, cell) polynomials, of which the visibility without a sample is a sum."""
    y, x = (2 * (place - place.min()) / max(np.ptp(place), 1) - 1 for place in (cells.rows, cells.columns))
    degrees = np.add.outer(np.arange(DEGREE + 1), np.arange(DEGREE + 1)).ravel()
    return legendre.legvander2d(y, x, [DEGREE, DEGREE]).T[degrees <= DEGREE].astype(np.float32)


def _hides_moire(reference: CurveFits, smooth: np.ndarray) -> bool:
    """With about one fringe across the detector, a moire is as smooth as the visibility itself may be."""
    fringe = reference.direction[0]
    rough = fringe - fringe @ np.linalg.pinv(smooth, 1e-4) @ smooth
    return bool(np.mean(rough**2) < ROUGH_SHARE * np.mean(fringe**2))


def _seen_in_views(cells: Cells, nominal: np.ndarray, reference: CurveFits, steps: TrueSteps) -> np.ndarray:
    """(pattern, cell): the views' mean visibility, and its products with the powers of the line integral.

    Over many views flicker averages to nothing, so a sum of these is the visibility without the sample's hardening.
    """
    steady = TrueSteps(steps.positions, steps.flux / steps.flux.mean(axis=0))
    fits = fit_curves(cells.views, steady)
    weights = _view_problem(cells, nominal, reference).expect(fits).weights + np.float32(1e-6)
    line_integrals = _line_integrals(cells, reference)
    return np.stack(
        [np.average(fits.visibility * line_integrals**power, axis=0, weights=weights) for power in range(3)]
    )


def _line_integrals(cells: Cells, reference: CurveFits) -> np.ndarray:
    return -np.log(np.maximum(cells.views.mean(axis=1) / reference.mean.mean(axis=0), OPAQUE))


def _reference_problem(cells: Cells, nominal: np.ndarray, smooth: np.ndarray) -> StepProblem:
    """The visibility should be a sum of these (pattern, cell) values."""
    to_smooth = np.linalg.pinv(smooth, 1e-4)

    def expect(fits: CurveFits) -> Expectation:
        visibility = fits.visibility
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
    line_integrals = _line_integrals(cells, reference)

    def expect(fits: CurveFits) -> Expectation:
        ratio = fits.visibility / open_visibility
        weights = judged(ratio, parabola(line_integrals, ratio)).weights
        calm = weights >= np.median(thinned(weights)) / 2
        # A moire that all views share would pass for hardening, were it not fitted alongside.
        moire = [part[calm] for part in fits.direction.swapaxes(0, 1)]
        return judged(ratio, parabola(line_integrals[calm], ratio[calm], moire))

    def judged(ratio: np.ndarray, curve: np.ndarray) -> Expectation:
        trend = polynomial.polyval(line_integrals, curve.astype(np.float32))
        lasting = ndimage.uniform_filter1d(ratio - trend, WINDOW, axis=0)
        passing = ratio - trend - lasting
        noise, lasting_sigma = (max(spread(misfit), MODEL_ERROR) for misfit in (passing, lasting))
        variances = noise**2 + CELLS_ALIKE * np.maximum(lasting.var(axis=0) - 2 * noise**2 / WINDOW, 0)
        calm = np.minimum(1, np.quantile(variances, 0.25) / variances)
        # A view that is still far from its fit must not lose its cells for that.
        own_noise = np.maximum(np.median(np.abs(passing), axis=1, keepdims=True) / MEDIAN_DEVIATE, noise)
        weights = calm * biweight(passing / own_noise, 1.0) * biweight(lasting, lasting_sigma)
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
    without_moire = problem.solved(problem.start, moire=False)
    with_moire = problem.solved(without_moire.errors, moire=True)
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

    def binned(parts: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
        return np.concatenate([_bins(part, size) for part in parts], axis=2).swapaxes(0, 1)

    def amplitude(counts: np.ndarray) -> float:
        return float(np.nanmean(counts.std(axis=1)))

    flats, wide = read(scan.flat), max(1, scan.geometry.columns // LEAST_COLUMNS)
    for size in ((BAND_ROWS, wide), (2, min(2, wide)), (1, 1)):
        references = binned(flats, size)
        if amplitude(references) > LEAST_AMPLITUDE * amplitude(binned(flats, (1, 1))):
            break
    views = binned(read(scan.data), size)[scan.geometry.angle_order]
    places = np.indices((scan.geometry.rows, scan.geometry.columns), np.float32)[:, None]
    rows, columns = binned([places[:, :, band] for band in bands], size)[0]
    lit = np.flatnonzero((references.mean(axis=1) > 0).all(axis=0) & np.isfinite(views.sum(axis=(0, 1))))
    kept = np.sort(np.random.default_rng(0).permutation(lit)[:MOST_CELLS])
    return Cells(views[..., kept], references[..., kept], rows[kept], columns[kept])


def _bins(frames: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(step, series, cell) means over rectangles of the last two axes."""
    tall, wide = min(size[0], frames.shape[2]), size[1]
    rows, columns = frames.shape[2] // tall * tall, frames.shape[3] // wide * wide
    total = sum(frames[:, :, y:rows:tall, x:columns:wide] for y in range(tall) for x in range(wide))
    return np.reshape(total, (*frames.shape[:2], -1)) / np.float32(tall * wide)
