"""Save results, and open them again."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from ...data import Result
from ...errors import InputError
from ...execution.progress import Progress, silent
from ...recipe import Recipe
from ..inputs import read_text, reading
from ..outputs import check_output, writing
from . import hdf5, ome_zarr, tiff
from .compact import check_factors
from .header import Header, parse_header, recipe_of
from .version_1 import check_no_blank_end
from .volumes import ROLES, main_role

Writer = Callable[[Path, Result, Progress], None]
WRITERS: dict[tuple[str, ...], Writer] = {
    hdf5.ENDINGS: hdf5.write,
    (".zarr",): ome_zarr.write,
    (".ome.tif", ".ome.tiff"): tiff.write_ome,
    (".tif", ".tiff"): tiff.write_imagej,
}


def writer_for(path: Path) -> Writer:
    for endings, writer in WRITERS.items():
        if path.name.lower().endswith(endings):
            return writer
    raise InputError(f"The ending of {path.name} names no format. Use .h5, .zarr, .ome.tif or .tif (for ImageJ).")


def files_per_contrast(path: Path, contrasts: Iterable[str]) -> dict[Path, str]:
    """An ImageJ .tif holds one volume, so several contrasts get a file each. Other formats need none."""
    contrasts = list(contrasts) if writer_for(path) is tiff.write_imagej else []
    if len(contrasts) == 1:
        return {path: contrasts[0]}
    return {path.with_stem(f"{path.stem}-{contrast}"): contrast for contrast in contrasts}


def save(
    path: str | PathLike, result: Result, overwrite: bool = False, progress: Progress = silent, compact: bool = False
) -> list[Path]:
    """Write a result in the format that the name's ending says, and return the files written.

    A `compact` HDF5 file keeps the spectral basis and its components in place of the denoised volume, and no FBP.
    """
    path = Path(path)
    if compact:
        check_factors(path, result)
    write = partial(hdf5.write, compact=True) if compact else writer_for(path)
    parts = {file: _alone(result, contrast) for file, contrast in files_per_contrast(path, result).items()}
    parts = parts or {path: result}
    for target in parts:
        if compact or result.lacks_fbp:
            check_spares_fbp(target)
        check_output(target, overwrite, result.sources)
    with ExitStack() as stack:
        for target, part in parts.items():
            write(stack.enter_context(writing(target, overwrite, result.sources)), part, progress)
    return list(parts)


def check_spares_fbp(path: Path) -> None:
    """A result without an FBP never replaces one that has it, even where overwriting is allowed."""
    try:
        header = load_header(path) if path.exists() else None
        may_hold_fbp = bool(header and any(entry["role"] == "plain" for entry in header["volumes"].values()))
    except InputError:
        may_hold_fbp = True
    if may_hold_fbp:
        raise InputError(
            f"{path} may hold the only FBP of its scan, and the new file would hold none. "
            "Choose another name, or delete that file first."
        )


def _alone(result: Result, contrast: str) -> Result:
    """The result with only the one volume that `result[contrast]` gives."""
    volumes: dict[str, Any] = {role: {} for role in ROLES} | {main_role(result): {contrast: result[contrast]}}
    return replace(result, **volumes)


def _find_header(path: Path) -> tuple[ModuleType, Header] | None:
    with reading(path):
        path.stat()
        for module in (ome_zarr, hdf5, tiff):
            if (text := module.header_text(path)) is not None:
                return module, parse_header(text, path)
    return None


def load_header(path: Path) -> Header | None:
    """What a result says of itself, or None for any other file."""
    found = _find_header(path)
    return found and found[1]


def is_result(path: str | PathLike) -> bool:
    return _find_header(Path(path)) is not None


def load_result(path: str | PathLike) -> Result:
    """Open what `save` wrote. Large volumes are read only where they are sliced."""
    path = Path(path)
    found = _find_header(path)
    if found is None:
        raise InputError(
            f"{path.name} is not a tomosplit result. Choose a file that reconstruct, denoise or Export wrote."
        )
    module, header = found
    with reading(path):
        result = module.read(path, header)
    if header["version"] == 1:
        check_no_blank_end(result, path)
    return result


def load_recipe(path: str | PathLike) -> Recipe:
    """From a JSON file, or from the result that it made."""
    path = Path(path)
    header = load_header(path)
    return recipe_of(header) if header else Recipe.from_json(read_text(path))
