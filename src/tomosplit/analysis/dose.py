"""Mean glandular dose."""

import numpy as np

from ..errors import InputError

ROENTGEN_PER_MGY = 0.114
ELECTRON_KEV = 511
# The share of the kerma that may lie beyond the coefficients' energies. The dose can be wrong by as much.
MOST_UNCOVERED = 0.01


def mean_glandular_dose(air_kerma_mgy: float, spectrum: np.ndarray, coefficients: np.ndarray) -> float:
    """In mGy: the sum over energy of DgN(E) K(E) 0.114 R/mGy (equation 4 of Wirtensohn et al. 2024).

    `spectrum` has rows of keV and photons per bin, and `coefficients` rows of keV and DgN in mGy/R. The kerma is
    shared among the bins by photons * energy * air's absorption coefficient. That is taken as the photoelectric one
    plus the electron's share of Compton scattering, which is good to a few percent up to 100 keV.
    """
    import xraydb

    energies, photons = spectrum[spectrum[:, 1] > 1e-6 * spectrum[:, 1].max()].T
    table = coefficients[np.argsort(coefficients[:, 0])]
    if not len(energies) or not air_kerma_mgy > 0:
        raise InputError("The air kerma and the spectrum must be positive. Check them.")
    photo, compton = (xraydb.material_mu("air", energies * 1e3, kind=kind) for kind in ("photo", "incoh"))
    electrons_share = energies / (ELECTRON_KEV + 2.3 * energies)
    kerma = photons * energies * (photo + compton * electrons_share)
    kerma *= air_kerma_mgy / kerma.sum()
    uncovered = (energies < table[0, 0]) | (energies > table[-1, 0])
    if kerma[uncovered].sum() > MOST_UNCOVERED * air_kerma_mgy:
        raise InputError(
            f"The coefficients cover {table[0, 0]:g}-{table[-1, 0]:g} keV, less than the spectrum. Extend them."
        )
    return float(np.interp(energies, *table.T) @ kerma * ROENTGEN_PER_MGY)
