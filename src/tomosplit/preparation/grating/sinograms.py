"""One sinogram for each contrast of a grating scan."""

from dataclasses import replace

import numpy as np

from ...data import Array, Channels, LazyArray, Quantity, RayPrecision, Scan, Sinogram
from ...data.arrays import channel_range
from ...errors import InputError
from ..findings import Findings
from ..intensity import are_whole_numbers, finite, from_line_integrals, normalised, photon_counts
from ..noise import sample_rows
from .drift import fit_drift, without_drift
from .retrieval import Retrieval

ONE_CHANNEL = Channels(("all energies",))
# A visibility that noise has taken to nothing still needs a logarithm.
LEAST_RATIO = 1e-3


def grating_sinograms(scan: Scan, findings: Findings) -> dict[str, Sinogram]:
    recipe = findings.recipe
    geometry, patch = scan.geometry, recipe.patch or 1
    channels = scan.channels if scan.quantity == "differential_phase" else ONE_CHANNEL
    flat, counted = np.ones((1, geometry.rows, geometry.columns), np.float32), False
    signals: dict[Quantity, Array]
    if patch % 2 == 0:
        raise InputError(f"A patch of {patch} pixels has no middle and would shift the image. Use an odd size.")
    if scan.stepping:
        retrieval = Retrieval(scan, patch)
        names: tuple[Quantity, ...] = ("transmission", "differential_phase", "visibility_ratio")
        signals = {name: channel_range(retrieval.signals, slice(index, index + 1)) for index, name in enumerate(names)}
        flat, counted = retrieval.mean[None] * len(scan.stepping) * patch**2, are_whole_numbers(scan.data)
        if masked := int(retrieval.masked.sum()):
            findings.note(f"{masked} pixels without visibility were filled from their neighbours.")
    elif patch > 1:
        raise InputError("Patchwise phase retrieval needs the phase steps, and this scan is already retrieved.")
    elif isinstance(scan.quantity, tuple):
        signals = {name: channel_range(scan.data, slice(index, index + 1)) for index, name in enumerate(scan.quantity)}
    else:
        signals = {scan.quantity: scan.data}

    sinograms, transmission = {}, None
    if "transmission" in signals:
        transmission = normalised(signals["transmission"], np.ones_like(flat))
        counts = photon_counts(transmission, geometry, flat, counted)
        sinograms["attenuation"] = Sinogram.from_counts(counts, geometry, channels)
    elif "line_integral" in signals:
        sinograms["attenuation"] = from_line_integrals(signals["line_integral"], geometry, channels)
    if "differential_phase" in signals:
        phase = _corrected_phase(finite(signals["differential_phase"]), transmission, scan, findings)
        sign = -1 if recipe.phase_sign == "negative" else 1
        factor = np.float32(sign * (scan.interferometer.refraction_per_radian if scan.interferometer else 1))
        refraction = LazyArray(phase.shape, lambda box: phase[box] * factor)
        sinograms["delta"] = Sinogram("delta", refraction, geometry, channels, calibrated=bool(scan.interferometer))
    if "visibility_ratio" in signals:
        ratio = normalised(signals["visibility_ratio"], np.ones_like(flat))
        scatter = LazyArray(ratio.shape, lambda box: -np.log(np.maximum(ratio[box], np.float32(LEAST_RATIO))))
        sinograms["dark_field"] = Sinogram("dark_field", scatter, geometry, channels)
    if scan.stepping:
        # The variance of the phase is 2 / (visibility ** 2 * counts), and that of the dark field much the same.
        reference = flat[0] * retrieval.visibility**2
        precision = LazyArray(
            ratio.shape, lambda box: signals["transmission"][box] * ratio[box] ** 2 * reference[box[2:]]
        )
        sinograms |= {name: replace(sinograms[name], noise=RayPrecision(precision)) for name in ("delta", "dark_field")}
    return sinograms


def _corrected_phase(phase: Array, transmission: Array | None, scan: Scan, findings: Findings) -> Array:
    if len(phase) == 1 and findings.allows("phase_drift"):
        planes, needed = fit_drift(phase, transmission, scan.geometry) or (None, False)
        if planes is None and findings.recipe.phase_drift:
            raise InputError("Phase drift is fitted on free beam at both sides of the sample, and there is none.")
        if planes is not None and (needed or findings.forces("phase_drift")):
            findings.note(f"A phase drift of up to {np.abs(planes[:, 0]).max():.2g} rad was removed.")
            findings.fitted["phase_drift"] = True
            phase = without_drift(phase, planes, scan.geometry)
    rows = sample_rows(scan.geometry.rows, 64)
    if wrapped := sum(int(np.sum(np.abs(np.diff(phase[:, :, row])) > np.pi)) for row in rows):
        findings.note(
            f"The phase wraps at {wrapped} pixels in {len(rows)} of {scan.geometry.rows} rows, "
            "so delta is wrong along those rays."
        )
    return phase
