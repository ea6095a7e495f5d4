"""Phase drift between reference and sample: an offset and a ramp in each view, fitted where the beam is free."""

import numpy as np

from ...data import Array, Geometry, LazyArray
from ...data.arrays import Box
from ..noise import sample_rows

LEAST_FREE_COLUMNS = 3


def wrap(phase: np.ndarray) -> np.ndarray:
    return phase - np.float32(2 * np.pi) * np.round(phase / np.float32(2 * np.pi))


def _free_width(values: np.ndarray) -> int:
    """How many columns at the start of (view, row, column) values are as straight along the columns as noise allows."""
    curvature = np.mean(np.diff(values, 2, axis=2) ** 2, axis=(0, 1))
    # The least curved columns give the noise. A straight line through the outer columns then has to predict the next.
    noise = np.quantile(curvature, 0.1) / 6 / values.shape[1] + 1e-12
    means, limit = values.mean(axis=1), values.shape[2] // 2
    for width in range(2, limit):
        design = np.vander(np.arange(width + 1), 2)
        weights = design[-1] @ np.linalg.pinv(design[:-1])
        misfit = np.mean((means[:, width] - means[:, :width] @ weights) ** 2) / (1 + weights @ weights)
        if misfit > 2 * noise or curvature[width - 2] > 9 * noise * values.shape[1]:
            return max(0, width - 2)
    return limit


def free_columns(phase: np.ndarray, transmission: np.ndarray | None) -> np.ndarray:
    """The columns at either edge that the sample never enters, from (view, row, column) samples of the signals."""
    free = np.zeros(phase.shape[2], bool)
    for step in (1, -1):
        width = _free_width(np.unwrap(wrap(phase[..., ::step] - phase[:, :1, ::step][..., :1]), axis=2))
        if transmission is not None:
            edge = transmission[..., ::step]
            width = min(width, _free_width(edge)) if abs(edge[..., :2].mean() - 1) < 0.1 else 0
        free[::step][:width] = width >= LEAST_FREE_COLUMNS
    return free


def fit_drift(phase: Array, transmission: Array | None, geometry: Geometry) -> tuple[np.ndarray, bool] | None:
    """Each view's (offset, slope along rows, slope along columns), and whether they exceed the noise.

    It is None without free beam on both sides, since a line through one side alone runs wild at the other.
    """
    rows = sample_rows(geometry.rows, 32)
    sample = np.stack([phase[0, :, row] for row in rows], axis=1)
    free = free_columns(
        sample, None if transmission is None else np.stack([transmission[0, :, r] for r in rows], axis=1)
    )
    if not (free[0] and free[-1]):
        return None
    design = _plane(geometry)[rows][:, free].reshape(-1, 3)
    values = sample[:, :, free].reshape(len(sample), -1)
    centre = np.angle(np.exp(1j * values).sum(axis=1, keepdims=True))
    values = centre + wrap(values - centre)
    planes = values @ np.linalg.pinv(design).T
    fitted, rank = planes @ design.T, np.linalg.matrix_rank(design)
    by_chance = np.mean((values - fitted) ** 2) * rank / max(len(design) - rank, 1)
    return planes.astype(np.float32), bool(np.mean(fitted**2) > 3 * by_chance + 1e-10)


def without_drift(phase: Array, planes: np.ndarray, geometry: Geometry) -> LazyArray:
    plane = _plane(geometry)

    def read(box: Box) -> np.ndarray:
        return wrap(phase[box] - np.einsum("vk,rck->vrc", planes[box[1]], plane[box[2:]]))

    return LazyArray(phase.shape, read)


def _plane(geometry: Geometry) -> np.ndarray:
    """(row, column, 3): one, and the distances from the detector's middle."""
    rows, columns = np.meshgrid(*(np.arange(n) - (n - 1) / 2 for n in (geometry.rows, geometry.columns)), indexing="ij")
    return np.stack([np.ones_like(rows), rows, columns], axis=-1).astype(np.float32)
