"""Writing files so that no input is touched, and an output appears only once it is whole."""

import os
import shutil
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from ..execution.scratch import Scratch


class Exists(InputError):
    """The output is there already, and may be replaced on request."""


def check_spares(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input by whatever name or link, holds one, or lies within one."""
    sources = {_identity(source): source for source in inputs if source.exists()}
    folders = {folder: source for source in sources.values() for folder in source.resolve().parents}
    holders = {_identity(folder): source for folder, source in folders.items()}
    for path in outputs:
        own, *outer = (_identity(place) for place in (path, *path.resolve().parents))
        if source := holders.get(own) or next((sources[place] for place in (own, *outer) if place in sources), None):
            raise InputError(f"Writing {path} would change the input {source}. Choose another name or folder.")


def _identity(path: Path) -> Hashable:
    """What all names of one file share. Some network drives number no files."""
    status = path.stat() if path.exists() else None
    return (status.st_dev, status.st_ino) if status and status.st_ino else path.resolve()


def check_output(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that cannot be written, would change an input, or would replace anything else unasked."""
    folder = path.absolute().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"The folder of {path} does not exist or is read-only. Choose another place.")
    check_spares([path], inputs)
    if path.is_dir() and not (path.suffix.lower() == ".zarr" and (path / "zarr.json").exists()):
        raise InputError(f"{path} is a folder. Give a file's name.")
    if path.exists() and not overwrite:
        raise Exists(f"{path} exists. Choose another name, or allow overwriting (--overwrite).")


@contextmanager
def writing(path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a place to write a file or folder, which takes the name `path` only once it is whole."""
    inputs = tuple(inputs)
    check_output(path, overwrite, inputs)
    try:
        scratch = Scratch(path.absolute().parent, f".{path.name[:40]}.")
        try:
            draft = scratch.path / path.name
            yield draft
            check_output(path, overwrite, inputs)
            _put_in_place(draft, path)
        finally:
            scratch.remove()
    except OSError as error:
        # Windows refuses to replace a file that another program shows.
        blocked = isinstance(error, PermissionError)
        remedy = "Close the programs that have it open" if blocked else "Free some space"
        cause = error.strerror or error
        raise InputError(f"{path} could not be written ({cause}). {remedy} or choose another place.") from error


def _put_in_place(draft: Path, path: Path) -> None:
    if draft.is_file():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
    if not path.exists() or (path.is_file() and draft.is_file()):
        draft.replace(path)
        return
    # No system swaps two folders in one step. The old one stays in sight until the new one is in place.
    former = path.rename(path.with_name(f"{path.stem}-former-{os.getpid()}{path.suffix}"))
    try:
        draft.replace(path)
    except OSError:
        former.rename(path)
        raise
    if former.is_dir() and not former.is_symlink():
        shutil.rmtree(former)
    else:
        former.unlink()


def write_bytes(path: Path, content: bytes, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    with writing(path, overwrite, inputs) as draft:
        draft.write_bytes(content)
