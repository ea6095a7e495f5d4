"""Fill bad pixels from their neighbours."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..data import Array, LazyArray, Sinogram
from ..data.arrays import Box, widen

# Longer runs of bad rows are filled along the rows alone, so that a slab needs only nearby rows.
TALLEST_RUN = 64


class Repair:
    """Replaces each bad pixel by the nearest good ones in its row and column, weighted by their closeness."""

    def __init__(self, bad: np.ndarray):
        self.bad = bad
        at = np.nonzero(bad)
        entries, self.reach = [], 0
        for axis, length in enumerate(bad.shape):
            index = np.indices(bad.shape)[axis]
            before = np.maximum.accumulate(np.where(bad, -1, index), axis)[at]
            after = np.flip(np.minimum.accumulate(np.flip(np.where(bad, length, index), axis), axis), axis)[at]
            span = np.minimum(after, length) - before
            for found in (before, after):
                valid = (found >= 0) & (found < length) & (axis == 1 or span <= TALLEST_RUN)
                source = [part[valid] for part in at]
                source[axis] = found[valid]
                distance = np.abs(found - at[axis])[valid]
                entries.append(
                    (1 / (distance * span[valid]), np.flatnonzero(valid), np.ravel_multi_index(source, bad.shape))
                )
                self.reach = max(self.reach, int(distance.max(initial=0)) * (axis == 0))
        weights, targets, sources = map(np.concatenate, zip(*entries))
        weights /= np.bincount(targets, weights)[targets]
        self.matrix = sparse.csr_array((weights.astype(np.float32), (targets, sources)), (len(at[0]), bad.size))
        self.rows, self.columns = at

    def frames(self, values: np.ndarray, rows: slice, wanted: slice) -> np.ndarray:
        """Repair, in place, the `wanted` rows of (..., row, column) values that hold the detector's `rows`."""
        width = self.bad.shape[1]
        chosen = np.flatnonzero(
            (self.rows >= wanted.start) & (self.rows < wanted.stop) & (np.diff(self.matrix.indptr) > 0)
        )
        matrix = self.matrix[chosen]
        used = np.unique(matrix.indices)
        neighbours = values[..., used // width - rows.start, used % width].reshape(int(np.prod(values.shape[:-2])), -1)
        filled = (matrix[:, used] @ neighbours.T).T.reshape(*values.shape[:-2], -1)
        values[..., self.rows[chosen] - rows.start, self.columns[chosen]] = filled
        return values

    def whole(self, values: np.ndarray) -> np.ndarray:
        rows = slice(0, len(self.bad))
        return self.frames(values.copy(), rows, rows)

    def lazily(self, values: Array) -> LazyArray:
        def read(box: Box) -> np.ndarray:
            rows, inner = widen(box[2], self.reach if self.bad[box[2]].any() else 0, len(self.bad))
            return self.frames(values[box[0], box[1], rows], rows, box[2])[:, :, inner, box[3]]

        return LazyArray(values.shape, read)

    def applied(self, sinogram: Sinogram) -> Sinogram:
        if counts := sinogram.counts:
            sinogram = sinogram.with_counts(replace(counts, open_beam=self.whole(counts.open_beam)))
        return sinogram.mended(self.lazily)
