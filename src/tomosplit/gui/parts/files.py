"""Files that a person picks."""

import re
from collections.abc import Sequence

from ...io.scans.readers import SUFFIXES

FILES = f"Scans, slices and results ({' '.join(f'*{suffix}' for suffix in SUFFIXES)});;All files (*)"


def in_order(paths: Sequence[str]) -> list[str]:
    """Files that were picked or dropped come in no order, so they are put in that of their names and numbers."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.casefold()))
