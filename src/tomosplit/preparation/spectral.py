"""The attenuation sinogram of a scan with one or many energy channels."""

from dataclasses import replace

import numpy as np

from ..data import Scan, Sinogram
from ..data.sinogram import NO_BEAM
from ..errors import InputError
from .corrections.flats import quieter_flat
from .findings import Findings
from .intensity import (
    are_whole_numbers,
    dark_level,
    from_line_integrals,
    from_transmission,
    normalised,
    open_beam,
    photons_for,
)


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
        # Detectors mark the gaps between their modules with the largest number that they can store.
        flat[flat > 1e3 * np.nanmedian(flat[:, ::4, ::4], axis=(1, 2), keepdims=True).clip(min=1)] = 0
        if scan.flat is None:
            findings.note("There is no flat field: the detector's brighter edge was taken as the open beam.")
        elif findings.allows("flat_noise"):
            quieter, needed = quieter_flat(flat, scan.data, dark)
            if findings.applies("flat_noise", needed, "The flat field's photon noise was removed."):
                flat = quieter
    empty = np.flatnonzero(~(flat > 0).any(axis=(1, 2)))
    if len(empty) == len(flat):
        raise InputError("The flat field shows no beam above the dark level. Check that flat and dark are not swapped.")
    if len(empty):
        findings.note(
            f"{len(empty)} channels saw no beam and read 0, the first being {scan.channels.labels[empty[0]]}."
        )
    transmission = normalised(scan.data, flat, dark)
    photons = photons_for(transmission, scan.geometry, flat, dark is not None and are_whole_numbers(scan.data))
    photons[empty] = NO_BEAM
    sinogram = from_transmission(transmission, photons, scan.geometry, scan.channels)
    return replace(sinogram, blind=blind | ~(flat > 0).any(axis=0))
