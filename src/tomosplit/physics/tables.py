"""Attenuation curves and absorption edges, as scripts/attenuation_table.py takes them from xraydb.

Every spectral scan is tested against these, and importing xraydb would take several times as long as that test.
"""

from functools import cache
from pathlib import Path

import numpy as np

TABLE = Path(__file__).with_name("attenuation.npz")
# Any matter without an edge in range attenuates nearly like a mix of these two.
LIGHT_MATERIALS = ("water", "hydroxyapatite")


@cache
def log_curves() -> dict[str, np.ndarray]:
    """For each element and light material, two rows: the logarithms of keV, and of cm2/g at those energies."""
    with np.load(TABLE) as table:
        return dict(zip(table["names"].tolist(), np.split(table["knots"].astype(float), table["ends"], axis=1)))


@cache
def edge_energies() -> dict[str, dict[str, float]]:
    """Each element's K and L edges in keV, in order of atomic number."""
    with np.load(TABLE) as table:
        names, levels, energies = (table[key].tolist() for key in ("names", "levels", "edges_kev"))
    return {name: dict(zip(levels, row)) for name, row in zip(names, energies)}
