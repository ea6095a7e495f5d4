"""Save results, and open them again."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import ModuleType

from ...data import Result
from ...errors import InputError
from ...execution.progress import Progress, silent
from ...recipe import Recipe
from ..files import check_output, read_text, reading, writing
from . import hdf5, ome_zarr, tiff
from .header import parse_header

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


def save(path: str | PathLike, result: Result, overwrite: bool = False, progress: Progress = silent) -> list[Path]:
    """Write a result in the format that the name's ending says, and return the files written.

    An ImageJ .tif holds one volume, so several contrasts get a file each, and the plain reconstruction is left out.
    """
    path = Path(path)
    write, parts = writer_for(path), {path: result}
    if write is tiff.write_imagej:
        parts = {
            path.with_stem(f"{path.stem}-{contrast}") if len(result) > 1 else path: _alone(result, contrast)
            for contrast in result
        }
    for target in parts:
        check_output(target, overwrite, result.sources)
    with ExitStack() as stack:
        for target, part in parts.items():
            write(stack.enter_context(writing(target, overwrite, result.sources)), part, progress)
    return list(parts)


def _alone(result: Result, contrast: str) -> Result:
    one, bare = {contrast: result[contrast]}, replace(result, plain={}, denoised={}, difference={})
    return replace(bare, denoised=one) if result.denoised else replace(bare, plain=one)


def _find_header(path: Path) -> tuple[ModuleType, str] | None:
    with reading(path):
        path.stat()
        return next(((module, header) for module in (ome_zarr, hdf5, tiff) if (header := module.header(path))), None)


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
    with reading(path):
        return found[0].read(path, found[1])


def load_recipe(path: str | PathLike) -> Recipe:
    """From a JSON file, or from the result that it made."""
    path = Path(path)
    if found := _find_header(path):
        with reading(path):
            return Recipe.from_json(json.dumps(parse_header(found[1], path)["recipe"]))
    return Recipe.from_json(read_text(path))
