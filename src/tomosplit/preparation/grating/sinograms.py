"""One sinogram for each contrast of a grating scan: fit the steps, retrieve, and correct what was retrieved."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...data import Array, Channels, LazyArray, Quantity, RayPrecision, Scan, Sinogram
from ...data.arrays import Box, channel_range
from ...errors import InputError
from ...execution.progress import Progress
from ..correction import Context, Correction, corrected
from ..corrections.registry import BEFORE_AXIS
from ..intensity import are_whole_numbers, finite, from_line_integrals, normalised, photon_counts
from ..overview import row_bands
from .dark_field import dark_field, edge_visibility, hardening_visibility
from .drift import phase_drift
from .lost.recovery import lost_phase
from .retrieval import Retrieval, SteppedScan
from .sign import with_sign
from .signals import Fate, Signals
from .steps import step_errors

ON_STEPS: list[Correction[SteppedScan]] = [
    Correction(
        "step_errors", step_errors, "Each frame's grating position and flux were fitted to the stepping curves."
    ),
]
# The phase must be free of drift before it is unwrapped, and unwrapped before its steps say what edges took.
ON_SIGNALS: list[Correction[Signals]] = [
    Correction("phase_drift", phase_drift, "Phase drift was removed as a plane fitted to each view."),
    Correction(
        "lost_phase",
        lost_phase,
        "The differential phase was unwrapped, and rays that had lost it were filled from the attenuation's gradient "
        "scaled to the adjacent phase, or else from the adjacent phase alone.",
    ),
    Correction("edge_visibility", edge_visibility, "The dark field was interpolated across refracting edges."),
    Correction(
        "hardening_visibility",
        hardening_visibility,
        "The dark field was corrected for beam hardening by a quadratic in the attenuation's line integral.",
    ),
]
ONE_CHANNEL = Channels(("all energies",))
RETRIEVED: tuple[Quantity, ...] = ("transmission", "differential_phase", "visibility_ratio")
# A filled ray counts this much beside a measured one. Its error is about five times the noise.
FILLED_WEIGHT = 0.04
# One whose fringe had faded is off by about a radian, which is ten times the usual noise.
FADED_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class GratingChain:
    """The sinograms, and what shows how they came about. There is no `retrieval` for a scan that came retrieved."""

    sinograms: dict[str, Sinogram]
    retrieval: Retrieval | None
    signals: Signals


def grating_chain(context: Context) -> GratingChain:
    scan, findings, geometry = context.scan, context.findings, context.scan.geometry
    channels = scan.channels if scan.quantity == "differential_phase" else ONE_CHANNEL
    retrieval = _retrieval(context)
    given = _retrieved(retrieval, context) if retrieval else _given(scan)

    sinograms, ones = {}, np.ones((1, geometry.rows, geometry.columns), np.float32)
    open_beam = retrieval.mean[None] * len(scan.data) * retrieval.patch**2 if retrieval else ones
    if "transmission" in given:
        counted = retrieval is not None and are_whole_numbers(scan.data)
        counts = photon_counts(normalised(given["transmission"], ones), geometry, open_beam, counted)
        sinograms["attenuation"] = Sinogram.from_counts(counts, geometry, channels)
    elif "line_integral" in given:
        sinograms["attenuation"] = from_line_integrals(given["line_integral"], geometry, channels)
    # The phase is mended from the attenuation, which must first be rid of bad pixels and of the flat's exposure.
    sinograms = {contrast: corrected(own, BEFORE_AXIS, context) for contrast, own in sinograms.items()}

    measured = Signals(
        geometry,
        sinograms["attenuation"].values if sinograms else None,
        finite(given["differential_phase"]) if "differential_phase" in given else None,
        normalised(given["visibility_ratio"], ones) if "visibility_ratio" in given else None,
        open_beam[0] * retrieval.visibility**2 if retrieval else ones[0],
    )
    signals = with_sign(corrected(measured, ON_SIGNALS, context), findings)
    noise = _precision(measured, signals.fates)
    if (phase := signals.phase) is not None:
        factor = np.float32(scan.interferometer.refraction_per_radian if scan.interferometer else 1)
        refraction = LazyArray(phase.shape, lambda box: phase[box] * factor)
        delta = Sinogram("delta", refraction, geometry, channels, noise, bool(scan.interferometer))
        sinograms["delta"] = corrected(delta, BEFORE_AXIS, context)
        # The corrections guessed their errors in radians.
        findings.doubts = [
            replace(doubt, errors=doubt.errors * factor)
            if doubt.contrast == "delta" and doubt.errors is not None
            else doubt
            for doubt in findings.doubts
        ]
    if (visibility := signals.visibility) is not None:
        scatter = LazyArray(visibility.shape, lambda box: dark_field(visibility[box]))
        sinograms["dark_field"] = corrected(
            Sinogram("dark_field", scatter, geometry, channels, noise), BEFORE_AXIS, context
        )
    return GratingChain(sinograms, retrieval, signals)


def _retrieval(context: Context) -> Retrieval | None:
    patch = context.findings.recipe.patch or 1
    if patch % 2 == 0:
        raise InputError(f"A patch of {patch} pixels has no middle and would shift the image. Use an odd size.")
    if context.scan.stepping:
        return Retrieval(corrected(SteppedScan(context.scan), ON_STEPS, context), patch)
    if patch > 1:
        raise InputError("Patchwise phase retrieval needs the phase steps, and this scan is already retrieved.")
    return None


def _retrieved(retrieval: Retrieval, context: Context) -> dict[Quantity, Array]:
    """The curves are fitted once, since every later stage reads the signals again."""
    signals = retrieval.signals

    def retrieve(rows: slice, progress: Progress) -> np.ndarray:
        return signals[:, :, rows]

    bands = row_bands(context.scan.data.shape)
    stored = context.workspace.fill("signals", signals.shape, bands, retrieve, "Retrieving", context.progress, axis=2)
    context.findings.step("Transmission, differential phase and visibility were fitted to each stepping curve.")
    if masked := int(retrieval.masked.sum()):
        context.findings.note(f"{masked} pixels without visibility were filled from their neighbours.")
    return _by_name(stored, RETRIEVED)


def _given(scan: Scan) -> dict[Quantity, Array]:
    given = _by_name(scan.data, scan.quantity) if isinstance(scan.quantity, tuple) else {scan.quantity: scan.data}
    if (logs := given.get("dark_field")) is not None:
        given["visibility_ratio"] = LazyArray(logs.shape, lambda box: np.exp(-logs[box].astype(np.float32)))
    return given


def _by_name(signals: Array, names: tuple[Quantity, ...]) -> dict[Quantity, Array]:
    return {name: channel_range(signals, slice(index, index + 1)) for index, name in enumerate(names)}


def _precision(measured: Signals, fates: Array | None) -> RayPrecision | None:
    """The phase's variance is 2 / (counts x visibility^2), and the dark field's much the same.

    The visibility is that of the adjacent columns. A weight from a ray's own would favour those that read high.
    """
    attenuation, visibility = measured.attenuation, measured.visibility
    if (some := visibility if visibility is not None else fates) is None:
        return None

    def read(box: Box) -> np.ndarray:
        lines = box[:3]
        share = np.ones((), np.float32)
        if visibility is not None:
            share = ndimage.correlate1d(visibility[lines], [0.5, 0, 0.5], mode="mirror").clip(max=1) ** 2
        if fates is not None:
            fate = fates[lines]
            share = np.where(
                fate == Fate.LOST_AT_EDGE, FILLED_WEIGHT, np.where(fate == Fate.FADED, FADED_WEIGHT, share)
            )
        transmission = 1 if attenuation is None else np.exp(-attenuation[lines])
        return (measured.reference_precision[box[2]] * transmission * share).astype(np.float32)[..., box[3]]

    return RayPrecision(LazyArray(some.shape, read))
