"""What a reader finds in a file, before the user's description is applied."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..inputs import check_claim
from ..text.lists import Listed, stored_list

UNKNOWN = "?"


@dataclass(frozen=True, eq=False)
class Frames:
    """An array in the file's own order. `numbers` holds, for axes that run over files, the numbers in their names."""

    values: Any
    axes: tuple[str, ...] | None = None
    numbers: Mapping[int, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_claim(self.values.shape)
        if np.dtype(self.values.dtype).kind not in "fiu":
            raise InputError(f"The data are of type {self.values.dtype}, not real numbers. Choose another dataset.")


@dataclass(eq=False)
class Contents:
    """`facts` has the keys of `Description`, and also labels, axis_offset, energy_kev, thresholds and flat_views.

    `datasets` lists the shapes of the arrays to choose from, and `member` opens any array of the file by name.
    """

    path: Path
    format: str
    data: Frames | None = None
    flat: Frames | None = None
    dark: Frames | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    datasets: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    member: Callable[[str], tuple[Any, str] | None] = lambda name: None

    def choose(self, dataset: str | None) -> None:
        """Take the named array as the data, or the only one that could be a scan."""
        able = [name for name, shape in self.datasets.items() if sum(length > 1 for length in shape) >= 2]
        name = dataset or (able[0] if len(able) == 1 else None)
        if name and (found := self.member(name)):
            self.data = Frames(found[0])
        elif name or not able:
            listing = ", ".join(able[:12]) or "no array of two or more dimensions"
            raise InputError(f"{self.path.name} has no dataset {name or 'to read'}. It holds {listing}.")

    def listed(self, name: str) -> Listed | None:
        found = self.member(name)
        return stored_list(*found, name) if found else None
