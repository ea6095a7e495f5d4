"""The formats that can be read."""

from ...errors import InputError
from ..inputs import reading
from .containers import dicom, fits, hdf5, matlab, nifti, numpy_files, tiff, zarr_arrays
from .contents import Contents, Request
from .layouts import bruker, dectris, exchange, hexitec, nikon, nxdata, nxtomo

# Each has SUFFIXES, and `read(request)`, which gives None for what is not of its format. The first to answer wins, so
# a layout stands before the container that it is stored in, and formats that lie beside other data stand last.
READERS = (
    zarr_arrays,
    nikon,
    bruker,
    hexitec,
    tiff,
    fits,
    dicom,
    nifti,
    numpy_files,
    matlab,
    exchange,
    dectris,
    nxtomo,
    nxdata,
    hdf5,
)
SUFFIXES = tuple(dict.fromkeys(suffix for reader in READERS for suffix in reader.SUFFIXES))


def read_together(request: Request) -> Contents | None:
    """None for a file in no known format, and for several that are not one series."""
    for path in request.paths:
        with reading(path):
            path.stat()
    with reading(request.path):
        contents = next(filter(None, (reader.read(request) for reader in READERS)), None)
        if contents and not (contents.data or contents.flats or contents.darks) and request.wanted != "list":
            contents.choose(request.dataset)
        return contents


def read_contents(request: Request) -> Contents:
    if contents := read_together(request):
        return contents
    if request.path.is_dir():
        raise InputError(f"{request.path} holds no frames of a known format. Choose the folder with the projections.")
    raise InputError(f"{request.path.name} is in no known format, or its start is damaged. Use {', '.join(SUFFIXES)}.")
