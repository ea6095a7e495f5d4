"""Save results, and open them again."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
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
from .header import Header, parse_header, recipe_of
from .version_1 import check_no_blank_end
from .volumes import ROLES, main_role

Writer = Callable[[Path, Result, Progress], None]
WRITERS: dict[tuple[str, ...], Writer] = {
    (".h5", ".hdf5"): hdf5.write,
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


def save(path: str | PathLike, result: Result, overwrite: bool = False, progress: Progress = silent) -> list[Path]:
    """Write a result in the format that the name's ending says, and return the files written."""
    path = Path(path)
    write = writer_for(path)
    parts = {file: _alone(result, contrast) for file, contrast in files_per_contrast(path, result).items()}
    parts = parts or {path: result}
    for target in parts:
        check_output(target, overwrite, result.sources)
    with ExitStack() as stack:
        for target, part in parts.items():
            write(stack.enter_context(writing(target, overwrite, result.sources)), part, progress)
    return list(parts)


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
