"""Which chunks of a Zarr array are there. Zarr reads one that is absent as zeros."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError

MOST_CHUNKS = 10**7


def stored_chunks(array: Any, folder: Path) -> np.ndarray:
    """A mark for each place in the array's grid of chunks, or of shards where it has those."""
    grid = [math.ceil(length / chunk) for length, chunk in zip(array.shape, array.shards or array.chunks)]
    if math.prod(grid) > MOST_CHUNKS:
        raise InputError(f"{folder} claims over {MOST_CHUNKS:.0e} chunks. Check it, or save it in larger chunks.")
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
    return np.reshape([array.metadata.encode_chunk_key(place) in files for place in np.ndindex(*grid)], grid)
