"""Flat and dark correction, and the logarithm."""

from dataclasses import replace

import numpy as np

from ..data import Array, Channels, Geometry, LazyArray, PhotonCounts, Scan, Sinogram, blocks
from ..data.arrays import Box
from ..execution.workspace import SLAB_VALUES
from .gaps import fill_gaps
from .noise import effective_photons, follows_counts, photons_per_unit, read_rows

# No detector measures a line integral beyond this, so larger ones were scaled and say nothing about counts.
DEEPEST = 10


def mean_frame(frames: Array) -> np.ndarray:
    """(channel, row, column): the mean over the frames."""
    parts = blocks(frames.shape[1], SLAB_VALUES * frames.shape[1] / frames.size)
    total = sum(frames[:, part].sum(axis=1, dtype=float) for part in parts)
    return np.asarray(total / frames.shape[1], np.float32)


def dark_level(scan: Scan) -> np.ndarray:
    """(channel, row, column), zero without a dark field."""
    shape = (len(scan.data), *scan.data.shape[2:])
    return np.broadcast_to(np.float32(0) if scan.dark is None else mean_frame(scan.dark), shape)


def are_whole_numbers(data: Array) -> bool:
    sample = data[:, :: max(1, data.shape[1] // 8), data.shape[2] // 2]
    return bool(np.all(np.nan_to_num(sample) % 1 == 0))


def open_beam(scan: Scan, dark: np.ndarray) -> np.ndarray:
    """(channel, row, column) counts without the sample: the flat field, or else the brighter edge of the detector."""
    if scan.flat is not None:
        return mean_frame(scan.flat) - dark
    means, width = mean_frame(scan.data) - dark, max(1, scan.geometry.columns // 50)
    edges = [
        np.median(np.nan_to_num(side), axis=2, keepdims=True) for side in (means[..., :width], means[..., -width:])
    ]
    return np.repeat(max(edges, key=np.mean), scan.geometry.columns, axis=2)


def normalised(data: Array, flat: np.ndarray, dark: np.ndarray | None = None) -> LazyArray:
    """(data - dark) / flat, with gaps filled where that is no number or the flat saw no beam."""
    blind = ~(flat > 0)
    gain = np.divide(1, flat, out=np.zeros(flat.shape, np.float32), where=~blind)
    subtract = dark is not None and bool(dark.any())

    def read(box: Box) -> np.ndarray:
        # A gap is filled from along its row. Whole numbers have gaps only where the flat is blind.
        has_blind = blind[box[0], box[2]].any()
        columns, within = (slice(None), box[3]) if has_blind or data.dtype.kind == "f" else (box[3], slice(None))
        pixels = (box[0], None, box[2], columns)
        values = data[box[:3]][..., columns].astype(np.float32)
        if subtract and dark is not None:
            values -= dark[pixels]
        values *= gain[pixels]
        if has_blind or not np.isfinite(values.sum()):
            fill_gaps(values, blind[pixels] | ~np.isfinite(values), 1.0)
        return values[..., within]

    return LazyArray(data.shape, read)


def finite(data: Array) -> LazyArray:
    """`data` as float32, with gaps filled where it is no number."""

    def read(box: Box) -> np.ndarray:
        values = data[box[:3]].astype(np.float32)
        if not np.isfinite(values.sum()):
            fill_gaps(values, ~np.isfinite(values), 0.0)
        return values[..., box[3]]

    return LazyArray(data.shape, read)


def photon_counts(transmission: Array, geometry: Geometry, flat: np.ndarray, whole: bool) -> PhotonCounts:
    """The noise model of a transmission, with the (channel, row, column) `flat` scaled to the photons that it implies.

    `whole` says that the data were whole numbers, which may be photons already.
    """
    lit = np.asarray((flat > 0).any(axis=(1, 2)))
    typical = np.array([np.median(frame[frame > 0]) if seen else 1.0 for frame, seen in zip(flat, lit)])
    if whole:
        gains = photons_per_unit(transmission, geometry, typical)
    else:
        gains = effective_photons(transmission, geometry) / typical
    open_beam = np.where(flat > 0, flat, typical[:, None, None]) * (gains * lit)[:, None, None]
    return PhotonCounts(transmission, open_beam.astype(np.float32))


def from_line_integrals(data: Array, geometry: Geometry, channels: Channels) -> Sinogram:
    """Line integrals stay as given. Where their noise is that of counts, the counts are recovered too."""
    ones = np.ones((len(data), *data.shape[2:]), np.float32)
    exponential = LazyArray(data.shape, lambda box: np.exp(-data[box].astype(np.float32).clip(min=-20)))
    counts = replace(photon_counts(normalised(exponential, ones), geometry, ones, whole=False), logged=True)
    middle = np.nan_to_num(read_rows(data, 1).astype(np.float32), posinf=0)
    depth = np.median(np.percentile(middle, 99, axis=(1, 2, 3)))
    if depth <= DEEPEST and follows_counts(counts.transmission, geometry):
        return Sinogram.from_counts(counts, geometry, channels)
    # A ray without photons has an infinite line integral. It gets that of half a photon, or the deepest of the rest.
    opaque = np.maximum(np.log(2 * counts.open_beam[:, :1, :1]), middle.max(axis=(1, 2, 3))[:, None, None])[:, None]
    bounded = LazyArray(data.shape, lambda box: np.where(np.isposinf(part := data[box]), opaque[box[0]], part))
    return Sinogram("attenuation", finite(bounded), geometry, channels)
