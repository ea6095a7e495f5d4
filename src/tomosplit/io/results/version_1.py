"""Results of version 1 have no checksums, so damage shows only as zeros where a reconstruction has none."""

from pathlib import Path
from typing import Any

import numpy as np

from ...data import Result
from ...errors import InputError
from .header import Header

# An FBP can be zero in one voxel by chance, but not in this many running.
ZEROS_BY_DAMAGE = 2


def check_no_blank_end(result: Result, path: Path) -> None:
    """A slice of an FBP is zero throughout, if its rays saw nothing, or nowhere. A failed copy leaves one part zero."""
    # A stack from elsewhere, which was only exported, may be zero anywhere.
    if not result.diagnostics:
        return
    for volume in (*result.plain.values(), *result.difference.values()):
        channels, slices = volume.shape[:2]
        from_the_end = (volume[divmod(index, slices)].ravel() for index in reversed(range(channels * slices)))
        last = next((plane for plane in from_the_end if plane.any()), None)
        if last is not None and not last[-ZEROS_BY_DAMAGE:].any():
            raise InputError(f"{path.name} ends in zeros, so it is incomplete. Copy it again, or run it again.")


def may_lack_chunks(header: Header, entry: dict[str, Any], stored: np.ndarray) -> bool:
    """Zarr left out chunks of zeros. In a reconstruction those are all the chunks of channels that saw nothing.

    `stored` marks the chunks that are there, on the (energy, z, y, x) grid of chunks.
    """
    if not header["diagnostics"]:
        return True
    by_channels = stored.reshape(len(stored), -1)
    whole_channels = (by_channels.any(axis=1) == by_channels.all(axis=1)).all()
    all_saw_beam = entry.get("open_beam") is not None and min(entry["open_beam"]) > 0
    return bool(whole_channels and stored.any() and not all_saw_beam)
