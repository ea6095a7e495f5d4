"""Undo a real detector's response and the hardening of the beam."""

from dataclasses import replace

import numpy as np

from ...data import Array, Channels, LazyArray, PhotonCounts, Sinogram, blocks
from ...execution.compiled import in_parallel
from ...execution.progress import Progress
from ...physics.calibration import Calibration
from ...physics.counters import Counter
from ...physics.fitting.pooling import Pooling
from ..correction import Context, Corrected
from ..intensity import photon_counts
from ..overview import row_bands
from .judging import judge
from .linearising import Linearisation
from .thresholds import threshold_errors

STAGE = "Correcting the detector"
# Rays are corrected in groups of this many, whose terms stay in a CPU's cache.
GROUP_RAYS = 2**13


def detector_response(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    equipment, has_energies = context.scan.equipment, sinogram.channels.energies_kev is not None
    if context.scan.is_grating or not (
        has_energies or equipment.exposures[0].voltage_kv or context.given or context.forced
    ):
        return None
    counts = sinogram.counts or _as_counts(sinogram)
    verdict = judge(counts, sinogram.channels, context)
    if not verdict.calibration:
        return Corrected(sinogram, verdict.note, {"ideal_detector": True} if verdict.is_ideal else {})
    calibration = _remembered(verdict.calibration, context)
    errors_kev = _threshold_errors(calibration, counts, sinogram.channels)
    open_beam = counts.open_beam.mean(axis=(1, 2), dtype=float)
    linearisation = Linearisation.of(calibration, calibration.bounds_kev(sinogram.channels), open_beam)
    factors = _factors(linearisation, counts, errors_kev, context)

    shape, before = factors.shape, sinogram.measured
    if sinogram.counts:
        transmission = LazyArray(shape, lambda box: before[box] * factors[box])
        noise = replace(counts, transmission=transmission, rescaling=factors, coupling=linearisation.coupling())
        true = sinogram.with_counts(noise)
    else:
        true = replace(sinogram, values=LazyArray(shape, lambda box: before[box] - np.log(factors[box])))
    if calibration.effective_kev:
        labels = (f"{label} ({kev:g} keV)" for label, kev in zip(sinogram.channels.labels, calibration.effective_kev))
        true = replace(true, channels=replace(true.channels, labels=tuple(labels)))

    fitted: dict[str, object] = {"detector": calibration.model_dump(mode="json")}
    if errors_kev is not None:
        fitted["threshold_spread_kev"] = float(errors_kev.std())
    is_saved = isinstance(context.given, Calibration)
    return Corrected(true, _note(calibration, is_saved), fitted, sentence=_sentence(calibration, is_saved))


def _as_counts(sinogram: Sinogram) -> PhotonCounts:
    """For line integrals whose noise is not that of counts: the counts that would be about as noisy."""
    shape = sinogram.values.shape
    transmission = LazyArray(shape, lambda box: np.exp(-sinogram.values[box].clip(min=-20)))
    ones = np.ones((shape[0], *shape[2:]), np.float32)
    return replace(photon_counts(transmission, sinogram.geometry, ones, whole=False), logged=True)


def _remembered(calibration: Calibration, context: Context) -> Calibration:
    """A resumed run must go on with the very values that its finished slabs were corrected with."""
    text = np.frombuffer(calibration.model_dump_json().encode(), np.uint8)
    return Calibration.model_validate_json(
        context.workspace.remember("detector", lambda: {"json": text})["json"].tobytes()
    )


def _threshold_errors(calibration: Calibration, counts: PhotonCounts, channels: Channels) -> np.ndarray | None:
    """(2, channel, row, column) keV, or None if the flat shows none."""
    bounds = calibration.bounds_kev(channels)
    instrument = calibration.instrument(bounds)
    used = Pooling.of(bounds, counts.open_beam.min(axis=(1, 2)), len(bounds)).members.any(axis=0)
    if not isinstance(instrument, Counter) or not np.ptp(counts.open_beam, axis=(1, 2)).any():
        return None
    per_kev = instrument.threshold_spectra(calibration.values).sum(axis=2)
    errors = np.zeros((2, *counts.open_beam.shape), np.float32)
    errors[:, used] = threshold_errors(counts.open_beam[used], bounds[used], per_kev[:, used])
    return errors if errors.any() else None


def _factors(
    linearisation: Linearisation, counts: PhotonCounts, errors_kev: np.ndarray | None, context: Context
) -> Array:
    """What each ray's transmission is multiplied by. It is computed once, as the sinogram is read several times."""
    shape = counts.transmission.shape

    def compute(band: slice, progress: Progress) -> np.ndarray:
        transmission, errors = counts.transmission[:, :, band], None if errors_kev is None else errors_kev[:, :, band]
        factors = np.empty(transmission.shape, np.float32)

        def fill(views: slice) -> None:
            factors[:, views] = linearisation.factors(transmission[:, views], counts.open_beam[:, band], errors)

        in_parallel(fill, blocks(shape[1], GROUP_RAYS / transmission[0, 0].size))
        return factors

    return context.workspace.fill("response", shape, row_bands(shape), compute, STAGE, context.progress, axis=2)


def _note(calibration: Calibration, is_saved: bool) -> str:
    what = "Beam hardening was removed" if calibration.kind == "voltages" else "The detector's response was undone"
    edges = f" It allows for {', '.join(calibration.elements)}." * bool(calibration.elements)
    return f"{what}{' by the saved calibration' * is_saved}: {calibration.describe()}.{edges}"


def _sentence(calibration: Calibration, is_saved: bool) -> str:
    source = "an earlier scan" if is_saved else "the scan itself"
    if calibration.kind == "voltages":
        model = "Beam hardening was corrected ray by ray with a model of the tube and the detector"
    elif calibration.kind == "measured":
        model = "Each ray was corrected with the detector's measured response and a model of the tube"
    else:
        model = (
            "Each ray was corrected for the detector's energy resolution, charge sharing, K escape, pile-up and "
            "threshold dispersion, and for beam hardening, with a model of the tube and the "
            f"{calibration.equipment.sensor} sensor"
        )
    return f"{model} that was fitted to {source} ({calibration.describe()})."
