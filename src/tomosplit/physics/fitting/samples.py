"""Many noisy spectra as a few hundred precise ones."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy

# Each level halves the groups. More levels keep rare materials apart, and make a fit slower.
LEVELS = 8
# Spectra are sorted by this many principal components.
SORTING_COMPONENTS = 6
# A group needs this many members in each half, or its scatter says nothing of its noise.
LEAST_MEMBERS = 2


@dataclass(frozen=True, eq=False)
class Samples:
    """(sample, channel) line integrals, and `weights` of about one over their noise.

    `scatter` is half the difference between two independent halves of each sample. `flat` is each channel's count
    without the sample, if that was measured.
    """

    values: np.ndarray
    weights: np.ndarray
    scatter: np.ndarray
    flat: np.ndarray | None = None

    def only(self, chosen: np.ndarray) -> Self:
        return replace(self, values=self.values[chosen], weights=self.weights[chosen], scatter=self.scatter[chosen])


class GroupMeans(NamedTuple):
    """(group, channel) means, half the difference between the halves' means, and (group, 1) effective sizes."""

    values: np.ndarray
    scatter: np.ndarray
    sizes: np.ndarray


def group_means(spectra: np.ndarray, guides: np.ndarray, halves: np.ndarray) -> GroupMeans:
    """Average those of the (channel, item) `spectra` whose `guides` are alike. `halves` puts each in half 0 or 1.

    A guide must show its item's spectrum with other noise, or the groups would be sorted by their noise.
    """
    groups, items = _sort_into_groups(guides), np.arange(spectra.shape[1])
    entries = np.ones(len(items), np.float32), (2 * groups + halves, items)
    members = scipy.sparse.csr_array(entries, (2 * 2**LEVELS, len(items)))
    sizes = members.sum(axis=1).reshape(-1, 2, 1).astype(float)
    sums = (members @ spectra.T).reshape(len(sizes), 2, -1)
    kept = sizes.min(axis=(1, 2)) >= LEAST_MEMBERS
    first, second = (sums[kept] / sizes[kept]).swapaxes(0, 1)
    return GroupMeans((first + second) / 2, (first - second) / 2, 4 / (1 / sizes[kept]).sum(axis=1))


def _sort_into_groups(guides: np.ndarray) -> np.ndarray:
    """Cut each group at its mean, across the principal component along which it is longest."""
    centred = guides - guides.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh(centred @ centred.T)[1][:, ::-1]
    scores = (axes[:, :SORTING_COMPONENTS].T @ centred).astype(float)
    squares, items = scores**2, np.arange(guides.shape[1])
    groups = np.zeros(len(items), int)

    def means_of(rows: np.ndarray, count: int) -> np.ndarray:
        sums = np.array([np.bincount(groups, row, count) for row in rows])
        return sums / np.maximum(np.bincount(groups, minlength=count), 1)

    for level in range(LEVELS):
        means = means_of(scores, 2**level)
        longest = np.argmax(means_of(squares, 2**level) - means**2, axis=0)[groups]
        groups = 2 * groups + (scores[longest, items] > means[longest, groups])
    return groups
