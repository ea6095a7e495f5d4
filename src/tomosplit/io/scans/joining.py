"""Several files as the channels, or as the retrieved contrasts, of one scan."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from ...data import Array, Channels, Equipment, Scan
from ...data.arrays import joined
from ...errors import InputError
from .channels import of_several_files, rearranged

# Angles that agree to this many degrees are the same views.
SAME_ANGLE_DEG = 0.02


def join(scans: Sequence[Scan]) -> tuple[Scan, bool]:
    """The scan, and whether its channels could be ordered by energy or by the tube's kV."""
    first, quantities = scans[0], tuple(scan.quantity for scan in scans)
    are_contrasts = any(scan.is_grating for scan in scans)
    for scan in scans:
        if are_contrasts and (len(scan.data) > 1 or scan.quantity == "counts" or quantities.count(scan.quantity) > 1):
            raise InputError(
                f"{scan.name} cannot be one contrast of a grating scan. Open it alone, or list what each file holds, "
                "as in --contrasts transmission,differential_phase."
            )
        if difference := _difference(scan, first, are_contrasts):
            raise InputError(f"{scan.name} and {first.name} differ in {difference}, so they are not parts of one scan.")

    masks = [scan.masked for scan in scans if scan.masked is not None]
    offsets = {scan.geometry.axis_offset for scan in scans} - {None}
    places = {None if scan.flat_views is None else tuple(scan.flat_views) for scan in scans}
    shared_start = takewhile(lambda letters: len(set(letters)) == 1, zip(*(scan.name for scan in scans)))
    contrasts: Any = quantities
    whole = replace(
        first,
        name="".join(letters[0] for letters in shared_start).rstrip("_- ") or first.name,
        data=joined([scan.data for scan in scans]),
        flat=_together([scan.flat for scan in scans]),
        dark=_together([scan.dark for scan in scans], [len(scan.data) for scan in scans]),
        flat_views=first.flat_views if len(places) == 1 else None,
        geometry=replace(first.geometry, axis_offset=offsets.pop() if offsets else None),
        channels=Channels.uncalibrated(1 if are_contrasts else sum(len(scan.data) for scan in scans)),
        quantity=contrasts if are_contrasts else first.quantity,
        interferometer=next(filter(None, (scan.interferometer for scan in scans)), None),
        equipment=_equipment(scans),
        masked=np.any(masks, axis=0) if masks else None,
        saturation=min(filter(None, (scan.saturation for scan in scans)), default=None),
        views_per_chunk=max(scan.views_per_chunk for scan in scans),
        notes=tuple(dict.fromkeys(note for scan in scans for note in scan.notes)),
    )
    if are_contrasts:
        return whole, False
    arrangement, is_ordered = of_several_files([scan.channels for scan in scans], [scan.name for scan in scans])
    return rearranged(whole, arrangement), is_ordered


def _equipment(scans: Sequence[Scan]) -> Equipment:
    exposures = [each for scan in scans for each in scan.equipment.for_each(len(scan.data))]
    return replace(scans[0].equipment, exposures=tuple(exposures if len(set(exposures)) > 1 else exposures[:1]))


def _difference(scan: Scan, first: Scan, are_contrasts: bool) -> str | None:
    ours, theirs = scan.geometry, first.geometry
    offsets = {ours.axis_offset, theirs.axis_offset} - {None}
    same = {
        "their frames' size": (ours.rows, ours.columns) == (theirs.rows, theirs.columns),
        "their angles": len(ours) == len(theirs) and np.allclose(ours.angles_deg, theirs.angles_deg, 0, SAME_ANGLE_DEG),
        "their pixel size": np.isclose(ours.pixel_mm or 0, theirs.pixel_mm or 0),
        "their distances": all(
            np.isclose(getattr(ours, name) or 0, getattr(theirs, name) or 0)
            for name in ("source_axis_mm", "axis_detector_mm")
        ),
        "their axis offset": len(offsets) < 2,
        "the kind of data": are_contrasts or scan.quantity == first.quantity,
        "their number of flats": _frame_count(scan.flat) == _frame_count(first.flat),
        "their number of darks": _frame_count(scan.dark) == _frame_count(first.dark),
    }
    return next((what for what, agrees in same.items() if not agrees), None)


def _frame_count(frames: Array | None) -> int:
    return 0 if frames is None else frames.shape[1]


def _together(arrays: Sequence[Array | None], counts: Sequence[int] = ()) -> Array | None:
    """With `counts`, a file's one array for all of its channels is repeated for each."""
    present = [array for array in arrays if array is not None]
    if counts:
        present = [array for array, count in zip(present, counts) for _ in range(count // len(array))]
    return joined(present) if present else None
