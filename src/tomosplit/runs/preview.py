"""Quick looks at a prepared scan, before the work of a run is spent on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data import LazyArray, Sinogram
from ..data.arrays import Box, channel_range, widen
from ..denoising.splits import choose_splits, pairing, split_views, views_needed
from ..pipeline import Prepared
from ..preparation.noise import view_noise
from ..recipe import Recipe
from ..reconstruction import Operator, fbp, fbp_of_splits

# Neighbouring views' noise that is more alike than this breaks Noise2Inverse's assumption noticeably.
MOST_CORRELATION = 0.15


class SplitPreview(NamedTuple):
    """`sinogram` is (view, column), and `images` holds the first pair's input and target and their difference."""

    angles_deg: np.ndarray
    views: list[np.ndarray]
    sinogram: np.ndarray
    images: tuple[np.ndarray, np.ndarray, np.ndarray]
    verdicts: tuple[str, str]


def with_axis(prepared: Prepared, contrast: str, recipe: Recipe) -> Sinogram:
    """A sinogram on the recipe's axis and direction, where it overrides those that were found."""
    sinogram, found = prepared.sinograms[contrast], prepared.recipe.pinned(prepared.fitted)
    turned = recipe.reverse_rotation is not None and recipe.reverse_rotation != found.reverse_rotation
    offset = found.axis_offset if recipe.axis_offset is None else recipe.axis_offset
    angles = sinogram.geometry.angles_deg * (-1 if turned else 1)
    return replace(sinogram, geometry=replace(sinogram.geometry, axis_offset=offset, angles_deg=angles))


def pooled(sinogram: Sinogram) -> Sinogram:
    """The mean over a few of the brightest channels, which shows the sample with little noise."""
    count = len(sinogram.values)
    first = int(np.argmax(np.convolve(sinogram.channel_weights(), np.ones(min(count, 16)), "valid")))

    def read(box: Box) -> np.ndarray:
        return sinogram.values[(slice(first, first + 16), *box[1:])].mean(axis=0, keepdims=True)

    return sinogram.with_values(LazyArray((1, *sinogram.values.shape[1:]), read))


def middle_slice(prepared: Prepared, contrast: str, recipe: Recipe) -> np.ndarray:
    sinogram = pooled(with_axis(prepared, contrast, recipe))
    return fbp(_for_slice(prepared, sinogram, recipe, prepared.grid.slices // 2), sinogram.values)[0, 0]


def _for_slice(prepared: Prepared, sinogram: Sinogram, recipe: Recipe, z: int) -> Operator:
    A = Operator(sinogram.geometry, prepared.grid, sinogram.differential, recipe.filter, recipe.cutoff)
    return A.within(slice(z, z + 1))


def split_preview(prepared: Prepared, contrast: str, recipe: Recipe, channel: int, z: int) -> SplitPreview:
    sinogram, grid = with_axis(prepared, contrast, recipe), prepared.grid
    geometry, one = sinogram.geometry, sinogram.with_values(channel_range(sinogram.values, slice(channel, channel + 1)))
    count = recipe.splits_for(sinogram.differential) or choose_splits(geometry, grid)
    views = split_views(geometry, count)
    A = _for_slice(prepared, sinogram, recipe, z)
    splits = fbp_of_splits(A, one.values, views)[:, 0, 0].numpy()
    given, target = (np.tensordot(weights[0], splits, 1) for weights in pairing(count, recipe.strategy))
    rows = A.rows
    nearby, own = widen(slice(channel, channel + 1), 8, len(sinogram.values))
    lines = sinogram.values[nearby, :, (rows.start + rows.stop) // 2][:, :, None]
    verdicts = _sampling(min(map(len, views)), views_needed(geometry, grid), count), _independence(lines, sinogram)
    return SplitPreview(geometry.angles_deg, views, lines[own.start, :, 0], (given, target, given - target), verdicts)


def _sampling(views: int, needed: int, count: int) -> str:
    if views >= needed:
        return f"Sampling is good: {views} views per split, and {needed} are needed (πN/2)."
    remedy = "Use fewer splits." if count > 2 else "The default method allows for that."
    return f"Splits are undersampled: {views} views each, and {needed} avoid streaks (πN/2). {remedy}"


def view_correlation(lines: np.ndarray, sinogram: Sinogram) -> float:
    """How alike the noise of neighbouring views is.

    Correlation r makes differences of order n smaller by 1 - 2 r n / (n + 1). The columns with the least change
    between views are used, because the sample's own motion looks like correlation.
    """
    first, sixth = (np.mean(view_noise(lines, sinogram.geometry, order) ** 2, axis=(1, 2)) for order in (1, 6))
    first, sixth = (np.mean(power / (sixth.mean(axis=1, keepdims=True) + 1e-30), axis=0) for power in (first, sixth))
    calm = first + sixth <= np.quantile(first + sixth, 0.3)
    ratio = (sixth[calm].sum() + 1e-30) / (first[calm].sum() + 1e-30)
    return float((1 - ratio) / max(12 / 7 - ratio, 0.1))


def _independence(lines: np.ndarray, sinogram: Sinogram) -> str:
    correlation = view_correlation(lines, sinogram)
    if correlation < MOST_CORRELATION + 6 / np.sqrt(lines.size):
        return "The splits' noise is independent, as far as neighbouring views show."
    return (
        f"Neighbouring views correlate by {correlation:.2f}. Unless the scan is nearly free of noise, that is lag or "
        "smoothing, and some noise will stay."
    )
