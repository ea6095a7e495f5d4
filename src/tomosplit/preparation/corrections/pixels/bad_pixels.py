"""Find dead, stuck and hot pixels, and fill them from their neighbours."""

import numpy as np
from scipy import ndimage

from ....data import Sinogram
from ...correction import Context, Corrected
from ...overview import SECTORS, Overview
from ...repair import Repair

# Wider runs of pixels without counts are the shadow of something opaque, if the flat field saw the beam there.
WIDEST_DEAD = 2
# Relative to its neighbours, a pixel beyond these is hot or dead. Between them it is left to ring removal.
HOT, DIM = 1.5, 0.02


def bad_pixels(sinogram: Sinogram, context: Context) -> Corrected[Sinogram] | None:
    if sinogram.contrast != "attenuation":
        return None
    bad = np.zeros(sinogram.values.shape[2:], bool) if sinogram.blind is None else sinogram.blind
    if sinogram.counts:
        bad = bad | _unresponsive(context.overview(sinogram), bad, has_flat=context.scan.flat is not None)
    if not bad.any():
        return None
    note = f"{bad.sum()} dead, stuck or hot pixels were filled from their neighbours."
    return Corrected(Repair(bad).applied(sinogram), note)


def _unresponsive(overview: Overview, blind: np.ndarray, has_flat: bool) -> np.ndarray:
    """(row, column): pixels that are stuck, or hot or dead in all channels or in one group of them."""
    pooled = overview.pooled()
    bad = _stuck(pooled, blind, has_flat, overview.starved())
    groups = [(pooled, 1.0), *zip(overview.sectors, overview.shares)][: None if len(overview.groups) > 1 else 1]
    for sectors, share in groups:
        mean = sectors.mean(axis=0)
        around = _around(mean)
        lit = around > overview.starved(share / SECTORS)
        bad |= lit & (mean < DIM * around)
        bad |= (sectors.min(axis=0) > HOT * around) & (mean > 1.2) & (lit | (share == 1))
    return bad


def _around(image: np.ndarray) -> np.ndarray:
    """The median of five pixels along the rows, which two bad ones do not move."""
    padded = np.pad(image, [(0, 0), (2, 2)], "reflect")
    a, b, c, d, e = (padded[:, shift : shift + image.shape[1]] for shift in range(5))
    low, high = np.maximum(np.minimum(a, b), np.minimum(d, e)), np.minimum(np.maximum(a, b), np.maximum(d, e))
    return np.clip(c, np.minimum(low, high), np.maximum(low, high))


def _stuck(sectors: np.ndarray, blind: np.ndarray, has_flat: bool, starved: float) -> np.ndarray:
    """Pixels with the same transmission in all sectors. In a scan without noise that is most of them, and no fault."""
    mean = sectors.mean(axis=0)
    constant = np.ptp(sectors, axis=0) <= 1e-6 * np.abs(mean)
    if constant[~blind].sum() >= 0.2 * (~blind).sum():
        return np.zeros_like(constant)
    widest = WIDEST_DEAD if has_flat else max(WIDEST_DEAD, mean.shape[1] // 10)
    narrow = ~ndimage.binary_opening(constant, np.ones((1, widest + 1))) & (_around(mean) > starved)
    whole_row, clipped_air = constant.all(axis=1, keepdims=True), np.abs(mean - 1) <= 1e-3
    return constant & ~clipped_air & (narrow | whole_row | (mean > 1))
