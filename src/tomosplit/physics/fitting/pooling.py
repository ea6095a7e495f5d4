"""Neighbouring channels, summed into fewer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...data import blocks
from ..instrument import SOFTEST_KEV


@dataclass(frozen=True, eq=False)
class Pooling:
    """`members` is (pool, channel), with 1 where a channel belongs to a pool. `open_beam` is each channel's count."""

    members: np.ndarray
    channel_bounds_kev: np.ndarray
    open_beam: np.ndarray

    @classmethod
    def of(cls, bounds_kev: np.ndarray, open_beam: np.ndarray, most: int) -> Self:
        """At most `most` near-equal pools, of the channels that have a beam and lie above the electronic noise."""
        used = np.flatnonzero((open_beam > 0) & (bounds_kev[:, 0] >= SOFTEST_KEV))
        parts = blocks(len(used), -(-len(used) // most))
        members = [np.isin(np.arange(len(open_beam)), used[part]) for part in parts]
        return cls(np.reshape(members, (len(parts), len(open_beam))).astype(np.float32), bounds_kev, open_beam)

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def bounds_kev(self) -> np.ndarray:
        pools = [self.channel_bounds_kev[row > 0] for row in self.members]
        return np.array([[pool.min(), pool.max()] for pool in pools])

    def counts(self, transmission: np.ndarray, open_beam: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pooled (pool, view, row, column) counts, and the (pool, 1, row, column) open beam."""
        beam = open_beam[:, None]
        return np.tensordot(self.members, transmission * beam, 1), np.tensordot(self.members, beam, 1)
