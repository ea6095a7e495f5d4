"""Which volumes a result has, what they are called in a file, and in what pieces they are written."""

from collections.abc import Iterator
from typing import Any

from ...data import Result, Volume
from ...data.arrays import whole
from ...execution.compiled import read_in_parallel
from ...execution.progress import Progress, part_of, track
from ...execution.workspace import slabs

# The fields of a Result that hold volumes by name. To store another, add it here.
ROLES = ("denoised", "plain", "difference", "uncertainty", "maps")
# A chunk is one slice of a few channels, about a megabyte, and a large slice is cut into tiles.
CHUNK_VALUES, TILE = 2**18, 512


def main_role(result: Result) -> str:
    """The volumes that `result[contrast]` gives."""
    return "denoised" if result.denoised else "plain"


def stored_volumes(result: Result) -> dict[str, tuple[str, str, Volume]]:
    """Each volume's role and contrast, by its name in the file. Those of the main role have the bare name."""
    return {
        contrast if role == main_role(result) else f"{role}/{contrast}": (role, contrast, volume)
        for role in ROLES
        for contrast, volume in getattr(result, role).items()
    }


def each_volume(result: Result, progress: Progress) -> Iterator[tuple[str, Volume, Progress]]:
    volumes = stored_volumes(result)
    for index, (name, (_, _, volume)) in enumerate(volumes.items()):
        yield name, volume, part_of("Writing", index, len(volumes), progress)


def chunk_shape(volume: Volume) -> tuple[int, ...]:
    channels, _, height, width = volume.shape
    height, width = _even_part(height, TILE), _even_part(width, TILE)
    return _even_part(channels, max(1, CHUNK_VALUES // (height * width))), 1, height, width


def _even_part(length: int, most: int) -> int:
    """A chunk takes its full room even where it passes the array's end, so the length is shared out evenly."""
    parts = -(-length // most)
    return -(-length // parts)


def each_slab(volume: Volume, progress: Progress) -> Iterator[tuple[slice, Any]]:
    for slab in track(slabs((4, *volume.shape)), "Writing", progress):
        yield slab, read_in_parallel(volume.data, (slice(0, len(volume.data)), slab, *whole(volume.shape)[2:]), axis=1)
