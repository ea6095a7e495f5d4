"""Tabulated absorption edges."""

from functools import cache
from typing import NamedTuple

from ..errors import InputError
from .tables import edge_energies

# In order of how often they are used in CT.
CONTRAST_AGENTS = ("I", "Ba", "Gd", "Au", "W", "Bi", "Pb", "Ta", "Yb", "Xe", "Os", "Ag")
# Too radioactive to be in a sample.
UNSTABLE = {43, 61, 84, 85, 86, 87, 88, 89, 91}
URANIUM = 92


class TabulatedEdge(NamedTuple):
    element: str
    level: str
    energy_kev: float

    def __str__(self) -> str:
        return f"{self.element} {self.level}"


@cache
def edge_lines() -> tuple[TabulatedEdge, ...]:
    """The K and L edges above 1 keV, up to uranium."""
    return tuple(
        TabulatedEdge(element, level, energy_kev)
        for number, (element, edges) in enumerate(edge_energies().items(), 1)
        for level, energy_kev in edges.items()
        if number <= URANIUM and number not in UNSTABLE and energy_kev > 1
    )


@cache
def symbol(element: str) -> str:
    """An element's symbol, from that or its name in any letter case."""
    for known in dict.fromkeys(line.element for line in edge_lines()):
        if element.strip().casefold() in (known.casefold(), _name(known)):
            return known
    raise InputError(f"{element!r} is no element with an edge above 1 keV. Give symbols, such as I or Ba.")


@cache
def _name(symbol: str) -> str:
    import xraydb

    return xraydb.atomic_name(symbol).casefold()


def main_edge_kev(element: str, below_kev: float = float("inf")) -> float:
    """The element's highest edge below an energy."""
    return max(line.energy_kev for line in edge_lines() if line.element == element and line.energy_kev < below_kev)


def edges_between(low_kev: float, high_kev: float, near_kev: float) -> tuple[TabulatedEdge, ...]:
    """K edges come before L edges, common contrast agents before other elements, and then the nearest first."""

    def order(line: TabulatedEdge) -> tuple[bool, int, float]:
        rank = CONTRAST_AGENTS.index(line.element) if line.element in CONTRAST_AGENTS else len(CONTRAST_AGENTS)
        return line.level != "K", rank, abs(line.energy_kev - near_kev)

    return tuple(sorted((line for line in edge_lines() if low_kev <= line.energy_kev <= high_kev), key=order))
