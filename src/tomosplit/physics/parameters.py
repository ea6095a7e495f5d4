"""The unknowns of a physical model, each with what is believed before the data are seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

Values = Mapping[str, float]


@dataclass(frozen=True)
class Parameter:
    """A normal prior of mean `usual` and standard deviation `spread`, cut off at `low` and `high`."""

    name: str
    usual: float
    spread: float
    low: float = -inf
    high: float = inf
