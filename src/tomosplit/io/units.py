"""Units as files spell them. A table will do for these few, and loading pint would slow every command."""

import math
import unicodedata
from typing import Literal

Dimension = Literal["length", "angle", "energy", "time"]

PREFIXES = {"": 1.0, "centi": 1e-2, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9}
# Factors to mm, degrees, keV and seconds, for spellings in which letter case makes no difference in practice.
FACTORS: dict[Dimension, dict[str, float]] = {
    "length": {"m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "μm": 1e-3, "nm": 1e-6, "micron": 1e-3}
    | {prefix + word: 1e3 * scale for prefix, scale in PREFIXES.items() for word in ("metre", "meter")},
    "angle": {"deg": 1.0, "degree": 1.0, "°": 1.0, "rad": 180 / math.pi, "radian": 180 / math.pi}
    | {"mrad": 0.18 / math.pi},
    "energy": {"kev": 1.0, "ev": 1e-3, "kiloelectronvolt": 1.0, "electronvolt": 1e-3},
    "time": {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "μs": 1e-6}
    | {f"{prefix}second": scale for prefix, scale in PREFIXES.items()},
}
# Here it makes a difference of 1e9, so any other spelling of these is unknown.
EXACT_FACTORS: dict[tuple[str, Dimension], float] = {("MeV", "energy"): 1e3, ("meV", "energy"): 1e-6}


def factor(unit: str, dimension: Dimension) -> float | None:
    """What turns a value in `unit` into mm, degrees, keV or seconds, or None if it is no unit of that dimension."""
    # NFKC makes the micro sign a Greek mu.
    spelling = unicodedata.normalize("NFKC", unit.strip()).replace("_", "")
    word = spelling.casefold()
    singular = word.removesuffix("s") if len(word) > 3 else word
    return EXACT_FACTORS.get((spelling, dimension)) or FACTORS[dimension].get(singular)
