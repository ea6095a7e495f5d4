"""Units as files spell them."""

import math
from typing import Literal

Kind = Literal["length", "angle", "energy"]

# Factors to mm, degrees and keV.
FACTORS: dict[Kind, dict[str, float]] = {
    "length": {
        **{"m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "μm": 1e-3, "nm": 1e-6, "micron": 1e-3},
        **{
            f"{prefix}{word}": factor
            for prefix, factor in {"": 1e3, "centi": 10.0, "milli": 1.0, "micro": 1e-3, "nano": 1e-6}.items()
            for word in ("metre", "meter")
        },
    },
    "angle": {"deg": 1.0, "degree": 1.0, "°": 1.0, "rad": 180 / math.pi, "radian": 180 / math.pi},
    "energy": {"kev": 1.0, "ev": 1e-3, "mev": 1e3},
}


def factor(unit: str, kind: Kind) -> float | None:
    """What turns a value in `unit` into mm, degrees or keV, or None if it is no unit of that kind."""
    word = unit.strip().casefold()
    return FACTORS[kind].get(word) or (FACTORS[kind].get(word.removesuffix("s")) if len(word) > 3 else None)
