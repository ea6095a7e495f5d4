"""X-ray properties of materials, from xraydb's tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .tables import log_curves

AVOGADRO = 6.02214076e23
# Elam's tables end here.
LOWEST_KEV, HIGHEST_KEV = 0.1, 800.0
# Density in g/cm3 and percent by mass, from ICRU Report 44. Fat is adipose tissue, and bone is cortical bone.
TISSUES = {
    "soft tissue": (1.06, "H 10.2, C 14.3, N 3.4, O 70.8, Na 0.2, P 0.3, S 0.3, Cl 0.2, K 0.3"),
    "muscle": (1.05, "H 10.2, C 14.3, N 3.4, O 71.0, Na 0.1, P 0.2, S 0.3, Cl 0.1, K 0.4"),
    "fat": (0.95, "H 11.4, C 59.8, N 0.7, O 27.8, Na 0.1, S 0.1, Cl 0.1"),
    "blood": (1.06, "H 10.2, C 11.0, N 3.3, O 74.5, Na 0.1, P 0.1, S 0.2, Cl 0.3, K 0.2, Fe 0.1"),
    "bone": (1.92, "H 3.4, C 15.5, N 4.2, O 43.5, Na 0.1, Mg 0.2, P 10.3, S 0.3, Ca 22.5"),
}
MINERALS = {"hydroxyapatite": ("Ca10P6O26H2", 3.16), "calcite": ("CaCO3", 2.71), "pyrite": ("FeS2", 5.01)}
SYNONYMS = {"adipose": "fat", "adipose tissue": "fat", "cortical bone": "bone", "tissue": "soft tissue"}
SYNONYMS |= {"ha": "hydroxyapatite", "hap": "hydroxyapatite", "aluminium": "aluminum"}
# A bin's mean is taken over this many energies, which places an edge within it to 1.5% of its width.
SAMPLES_PER_BIN = 32


@dataclass(frozen=True)
class Material:
    """A chemical formula and a density in g/cm3."""

    formula: str
    density: float = 1.0

    @classmethod
    def parse(cls, text: str, density_needed: bool = True) -> Self:
        """Read a name such as 'water' or 'bone', an element, or a formula with a density such as 'CaCO3@2.7'."""
        import xraydb

        name, _, given = (part.strip() for part in text.partition("@"))
        name, usual = _named(name)
        density = given or usual or ""
        elements = list(cls(name).atoms())
        if not density_needed:
            return cls(name)
        if not density and len(elements) > 1:
            raise InputError(f"The density of {text!r} is unknown. Add it in g/cm3, as in {name}@1.2.")
        try:
            value = float(str(density).replace(",", ".") or xraydb.atomic_density(elements[0]))
        except ValueError:
            value = np.nan
        if not 0 < value < 30:
            raise InputError(f"The density in {text!r} must be a number of g/cm3, as in {name}@1.2.")
        return cls(name, value)

    def atoms(self) -> dict[str, float]:
        import xraydb

        try:
            atoms = {element: count for element, count in xraydb.chemparse(self.formula).items() if count > 0}
        except ValueError:
            atoms = {}
        if not atoms or any(xraydb.atomic_number(element) > 98 for element in atoms):
            raise InputError(f"{self.formula!r} is no known material or formula. Try water, PMMA, I or CaCO3@2.7.")
        return atoms

    def mass_fractions(self) -> dict[str, float]:
        import xraydb

        masses = {element: count * xraydb.atomic_mass(element) for element, count in self.atoms().items()}
        return {element: mass / sum(masses.values()) for element, mass in masses.items()}

    def attenuation(self, energies_kev: ArrayLike) -> np.ndarray:
        """In 1/cm. It is summed by element, because xraydb's own look-up by formula takes CO for cobalt."""
        import xraydb

        energies = np.clip(np.asarray(energies_kev, float), LOWEST_KEV, HIGHEST_KEV)
        parts = [
            share * xraydb.mu_elam(element, 1e3 * energies.ravel()) for element, share in self.mass_fractions().items()
        ]
        return self.density * np.sum(parts, axis=0).reshape(energies.shape)

    def mean_attenuation(self, bounds_kev: np.ndarray) -> np.ndarray:
        """In 1/cm, averaged over each (lower, upper) pair of energies."""
        parts = [share * _bin_means(element, bounds_kev) for element, share in self.mass_fractions().items()]
        return self.density * np.sum(parts, axis=0)

    def electron_density(self) -> float:
        """Electrons per cubic nanometre."""
        return sum(self.electrons_by_number().values())

    def electrons_by_number(self) -> dict[int, float]:
        """Those of each element, by its atomic number."""
        import xraydb

        moles = {xraydb.atomic_number(k): share / xraydb.atomic_mass(k) for k, share in self.mass_fractions().items()}
        return {number: number * per_gram * self.density * AVOGADRO * 1e-21 for number, per_gram in moles.items()}


def usual_density(name: str) -> float:
    """In g/cm3 for a material that is known by name, and infinite for any other."""
    return _named(name.partition("@")[0])[1] or np.inf


def is_calcium_mineral(name: str) -> bool:
    return "Ca" in _named(name.partition("@")[0].strip())[0]


def same_material(name: str, other: str) -> bool:
    """Such as water and H2O. Names that no table knows are the same only if they are spelt alike."""
    return _named(name.partition("@")[0].strip())[0] == _named(other.partition("@")[0].strip())[0]


def mass_attenuation(materials: Sequence[str], bounds_kev: np.ndarray) -> np.ndarray:
    """(bin, material) in cm2/g, averaged over each (lower, upper) pair of energies."""
    columns = [
        _bin_means(name, bounds_kev)
        if name in log_curves()
        else Material.parse(name, density_needed=False).mean_attenuation(bounds_kev)
        for name in materials
    ]
    return np.reshape(columns, (len(materials), len(bounds_kev))).T


@cache
def _named(name: str) -> tuple[str, float | None]:
    """The formula and usual density of a material that is known by name. Any other text is taken for a formula."""
    import xraydb

    key = " ".join(name.casefold().replace("_", " ").replace("-", " ").split())
    key = SYNONYMS.get(key, key)
    if key in TISSUES:
        density, percents = TISSUES[key]
        shares = (part.split() for part in percents.split(","))
        moles = {element: float(percent) / xraydb.atomic_mass(element) for element, percent in shares}
        return "".join(f"{element}{count:.6f}" for element, count in moles.items()), density
    if known := xraydb.get_materials().get(key) or xraydb.get_materials().get(name.casefold()):
        return known.formula, known.density
    symbols = {xraydb.atomic_name(number).casefold(): xraydb.atomic_symbol(number) for number in range(1, 99)}
    return MINERALS.get(key, (symbols.get(key, name), None))


def _bin_means(name: str, bounds_kev: np.ndarray) -> np.ndarray:
    low, high = bounds_kev.T[:, :, None]
    energies = low + (high - low) * (np.arange(SAMPLES_PER_BIN) + 0.5) / SAMPLES_PER_BIN
    return np.exp(np.interp(np.log(np.maximum(energies, LOWEST_KEV)), *log_curves()[name])).mean(axis=1)
