"""How long a run will take, and how much memory."""

import math

from ..denoising.job import Size
from ..denoising.methods import implementation
from ..denoising.refinement.blobs import HALO
from ..denoising.refinement.inclusions import search_arrays
from ..denoising.spectral.decomposition import FEW_CHANNELS
from ..execution.workspace import MOST_BYTES_IN_MEMORY, tiles
from ..pipeline import Prepared, operator
from ..recipe import Recipe
from ..reconstruction.fbp import CHUNK_VALUES, fbp_cuts

# The libraries, and the buffers that have the same size in every run.
FIXED_BYTES = 0.85e9
# Held-out views judge this many whole slices with their context, of which denoising and projecting hold so many copies.
JUDGED_SLICES, JUDGED_COPIES = 7, 11


def estimate(prepared: Prepared, recipe: Recipe) -> tuple[float, float]:
    """Seconds on two processor cores, to within a factor of about two, and bytes of memory."""
    contrasts, first = len(prepared.sinograms), next(iter(prepared.sinograms.values()))
    channels, views = first.values.shape[:2]
    voxels = float(math.prod(prepared.grid.shape))
    fbp_seconds = voxels * views * channels / 3e9 + first.values.size / 6e7
    size = Size(channels, prepared.grid.slices, voxels, contrasts, fbp_seconds)
    return 2 + contrasts * (fbp_seconds + implementation(recipe.method).seconds(size, recipe)), _peak_bytes(prepared)


def _peak_bytes(prepared: Prepared) -> float:
    """What stays in memory, plus the working arrays of the hungriest stage: FBP, judging, or the inclusion search."""
    first, grid, scan = next(iter(prepared.sinograms.values())), prepared.grid, prepared.recorded.data
    channels, contrasts, slice_bytes = len(first.values), len(prepared.sinograms), 4 * grid.size**2
    components = min(channels, FEW_CHANNELS)

    def kept(volumes: int) -> int:
        size = volumes * grid.slices * slice_bytes
        return size * (size <= MOST_BYTES_IN_MEMORY)

    # Both halves of the views in one tile, and the lines that are being filtered.
    _, groups, slabs, *_ = fbp_cuts(operator(prepared, first), 2, channels)
    reconstructing = 2 * groups[0].stop * slabs[0].stop * slice_bytes + 4 * min(CHUNK_VALUES, first.values.size)
    arrays = search_arrays(components, channels)
    along = zip(tiles(arrays, grid.shape, 4 * HALO), grid.shape)
    searching = 4 * arrays * math.prod(min(length, parts[0].stop + 2 * HALO) for parts, length in along)
    judging = JUDGED_COPIES * components * min(grid.slices, JUDGED_SLICES) * slice_bytes
    volumes = contrasts * (kept(2 * channels) + kept(components)) + kept(2 * components) + kept(components)
    scan_bytes = scan.size * scan.dtype.itemsize
    held = FIXED_BYTES + scan_bytes * (scan_bytes <= MOST_BYTES_IN_MEMORY)
    return held + max(reconstructing, volumes + max(judging, searching))
