"""The attenuation sinogram of a scan with one or many energy channels."""

from dataclasses import replace

import numpy as np

from ..data import Scan, Sinogram
from ..errors import InputError
from .corrections.dead_channels import without_signal
from .findings import Findings
from .intensity import are_whole_numbers, dark_level, from_line_integrals, normalised, open_beam, photon_counts


def attenuation_sinogram(scan: Scan, findings: Findings) -> Sinogram:
    views = scan.data.shape[1]
    # Zero counts make infinite line integrals, and are no fault.
    blind = np.all([np.isnan(scan.data[:, view]).all(axis=0) for view in (0, views // 3, views - 1)], axis=0)
    if scan.quantity == "line_integral":
        return replace(from_line_integrals(scan.data, scan.geometry, scan.channels), blind=blind)
    if scan.quantity == "transmission":
        flat, dark = np.ones((len(scan.data), *scan.data.shape[2:]), np.float32), None
    else:
        dark = dark_level(scan)
        flat = open_beam(scan, dark)
        if scan.flat is None:
            findings.note("There is no flat field: the detector's brighter edge was taken as the open beam.")
        source = "the free beam beside the sample" if scan.flat is None else "the flat field"
        findings.step(f"Counts{'' if scan.dark is None else ', less the dark field,'} were divided by {source}.")
    if not (flat > 0).any():
        raise InputError("The flat field shows no beam above the dark level. Check that flat and dark are not swapped.")
    transmission = normalised(scan.data, flat, dark)
    counts = photon_counts(transmission, scan.geometry, flat, dark is not None and are_whole_numbers(scan.data))
    sinogram = Sinogram.from_counts(counts, scan.geometry, scan.channels)
    if (dead := counts.open_beam.max(axis=(1, 2)) == 0).any():
        note, doubt = without_signal(sinogram, dead)
        findings.note(note)
        findings.doubts.append(doubt)
    return replace(sinogram, blind=blind | ~(flat > 0).any(axis=0))
