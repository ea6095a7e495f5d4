"""Flat and dark correction, and the logarithm."""

import numpy as np

from ..data import Array, Channels, Geometry, LazyArray, Scan, Sinogram, blocks
from ..data.arrays import Box
from ..execution.workspace import SLAB_VALUES
from .gaps import fill_gaps
from .noise import effective_photons, follows_counts, sample_rows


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
        pixels = (box[0], None, box[2])
        values = data[box[:3]].astype(np.float32)
        if subtract and dark is not None:
            values -= dark[pixels]
        values *= gain[pixels]
        if blind[pixels].any() or not np.isfinite(values.sum()):
            fill_gaps(values, blind[pixels] | ~np.isfinite(values), 1.0)
        return values[..., box[3]]

    return LazyArray(data.shape, read)


def finite(data: Array, infinity: np.ndarray | None = None) -> LazyArray:
    """`data` as float32 with gaps filled. +inf becomes each channel's `infinity`, where that is given."""

    def read(box: Box) -> np.ndarray:
        values = data[box[:3]].astype(np.float32)
        if not np.isfinite(values.sum()):
            if infinity is not None:
                np.copyto(values, infinity[box[0], None, None, None], where=values == np.inf)
            fill_gaps(values, ~np.isfinite(values), 0.0)
        return values[..., box[3]]

    return LazyArray(data.shape, read)


def photons_for(transmission: Array, geometry: Geometry, flat: np.ndarray, counted: bool) -> np.ndarray:
    """(channel, row, column) open-beam photons: the flat itself for whole counts, or else what the noise implies."""
    typical = np.array([np.median(frame[frame > 0]) if (frame > 0).any() else 1.0 for frame in flat])[:, None, None]
    flat = np.where(flat > 0, flat, typical)
    scale = 1 if counted else effective_photons(transmission, geometry)[:, None, None] / typical
    return (flat * scale).astype(np.float32)


def from_transmission(transmission: Array, photons: np.ndarray, geometry: Geometry, channels: Channels) -> Sinogram:
    """Line integrals as -log((counts + 1/2) / photons): finite at zero counts, and under 0.01 off from 3 counts up."""
    half = 0.5 / photons

    def read(box: Box) -> np.ndarray:
        values = np.maximum(transmission[box], 0)
        values += half[box[0], None, box[2], box[3]]
        return np.negative(np.log(values, out=values), out=values)

    return Sinogram("attenuation", LazyArray(transmission.shape, read), geometry, channels, transmission, photons)


def from_line_integrals(data: Array, geometry: Geometry, channels: Channels) -> Sinogram:
    """Line integrals stay as given. Where their noise is that of counts, the counts are recovered too."""
    ones = np.ones((len(data), *data.shape[2:]), np.float32)
    transmission = normalised(
        LazyArray(data.shape, lambda box: np.exp(-data[box].astype(np.float32).clip(min=-20))), ones
    )
    photons = photons_for(transmission, geometry, ones, counted=False)
    values = finite(data, np.log(2 * photons[:, 0, 0]))
    depth = np.median([np.percentile(channel, 99) for channel in values[:, :, sample_rows(geometry.rows, 1)[0]]])
    if depth > 10 or not follows_counts(transmission, geometry):
        return Sinogram("attenuation", values, geometry, channels)
    return Sinogram("attenuation", values, geometry, channels, transmission, photons, logged=True)
