"""Write src/tomosplit/physics/attenuation.npz from xraydb."""

import numpy as np
import xraydb

from tomosplit.physics.materials import Material
from tomosplit.physics.tables import LIGHT_MATERIALS, TABLE

LEVELS = ("K", "L1", "L2", "L3")


def curve(name: str) -> np.ndarray:
    """Knots between which straight lines are right to 0.03%, with one on each side of every edge."""
    material = Material.parse(name, density_needed=False)
    edges = np.array([edge.energy / 1e3 for atom in material.atoms() for edge in xraydb.xray_edges(atom).values()])
    edges = edges[edges > 1.01]
    energies = np.sort(np.concatenate([np.geomspace(1, 800, 150), 0.9995 * edges, 1.0005 * edges]))
    return np.log([energies, material.attenuation(energies)]).astype(np.float32)


symbols = [xraydb.atomic_symbol(number) for number in range(1, 99)]
curves = [curve(name) for name in (*symbols, *LIGHT_MATERIALS)]
edges_kev = [[getattr(xraydb.xray_edges(atom).get(level), "energy", 0) / 1e3 for level in LEVELS] for atom in symbols]
np.savez_compressed(
    TABLE,
    names=[*symbols, *LIGHT_MATERIALS],
    knots=np.concatenate(curves, axis=1),
    ends=np.cumsum([each.shape[1] for each in curves]),
    levels=LEVELS,
    edges_kev=edges_kev,
)
