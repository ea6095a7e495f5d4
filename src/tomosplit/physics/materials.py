"""X-ray properties of materials, from xraydb's tables."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

AVOGADRO = 6.02214076e23
# Elam's tables end here.
LOWEST_KEV, HIGHEST_KEV = 0.1, 800.0


@dataclass(frozen=True)
class Material:
    """A chemical formula and a density in g/cm3."""

    formula: str
    density: float = 1.0

    @classmethod
    def parse(cls, text: str, density_needed: bool = True) -> Self:
        """Read a name such as 'water' or 'PMMA', an element, or a formula with a density such as 'CaCO3@2.7'."""
        import xraydb

        name, _, density = (part.strip() for part in text.partition("@"))
        if known := xraydb.get_materials().get(name.lower()):
            name, density = known.formula, density or known.density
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

    def electron_density(self) -> float:
        """Electrons per cubic nanometre."""
        import xraydb

        per_gram = sum(
            share * xraydb.atomic_number(element) / xraydb.atomic_mass(element)
            for element, share in self.mass_fractions().items()
        )
        return per_gram * self.density * AVOGADRO * 1e-21
