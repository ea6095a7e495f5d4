"""What can be saved compactly, as factors without the FBP, and where."""

from pathlib import Path

from ...data import FactoredArray, Result
from ...errors import InputError
from ...methods import METHODS
from . import hdf5


def check_compact(path: Path, method: str | None) -> None:
    """All that can be told before a run. `method` is None unless projections are denoised."""
    if not path.name.lower().endswith(hdf5.ENDINGS):
        raise InputError(f"A compact result is an HDF5 file, and {path.name} names none. End the name in .h5.")
    if method is None or not METHODS[method].factored:
        owners = " or ".join(name for name, own in METHODS.items() if own.factored)
        raise InputError(
            f"A compact result holds a spectral basis and its components, which only projections denoised by {owners} "
            "have. Save this one in full."
        )


def check_factors(path: Path, result: Result) -> None:
    """A volume of one channel, such as a grating scan's, is as small as its factors."""
    check_compact(path, result.recipe.method if result.denoised and not result.is_stack else None)
    if not all(isinstance(volume.data, FactoredArray) or len(volume.channels) == 1 for volume in result.values()):
        raise InputError(
            "This result has only its full arrays, since a full file keeps no basis and components. "
            "Denoise the scan again, and save that result compactly."
        )
