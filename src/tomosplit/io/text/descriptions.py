"""Descriptions that are kept: beside the data, or under the name of a scanner in the user's own settings."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote

import platformdirs

from ...description import Description, sidecar_path
from ...errors import InputError
from ..inputs import read_text
from ..outputs import write_bytes

# Escaped, a name must still fit any file system's 255 bytes.
MOST_NAME_BYTES = 80


def _load(path: Path) -> Description:
    return Description.from_toml(read_text(path), path.name)


def stored_description(paths: Sequence[Path]) -> Description:
    """The one beside the data, which is empty if there is none."""
    sidecar = sidecar_path(paths)
    return _load(sidecar) if sidecar.is_file() else Description()


def keep_description(paths: Sequence[Path], description: Description) -> Path:
    write_bytes(sidecar_path(paths), description.to_toml().encode(), overwrite=True)
    return sidecar_path(paths)


def scanners_folder() -> Path:
    return platformdirs.user_config_path("tomosplit", appauthor=False) / "scanners"


def _scanner_files() -> dict[str, Path]:
    return {unquote(path.stem): path for path in sorted(scanners_folder().glob("*.toml"))}


def _scanner_file(name: str) -> Path | None:
    """Letter case does not count, as on some file systems it cannot."""
    return next((path for known, path in _scanner_files().items() if known.casefold() == name.strip().casefold()), None)


def scanner_names() -> list[str]:
    return list(_scanner_files())


def load_scanner(name: str) -> Description:
    path = _scanner_file(name)
    if path is None:
        known = f"Choose from {', '.join(scanner_names())}" if scanner_names() else "Save one with info --save-scanner"
        raise InputError(f"No scanner is called {name!r}. {known}.")
    return _load(path)


def save_scanner(name: str, description: Description, overwrite: bool = False) -> Path:
    if not 0 < len(name.strip().encode()) <= MOST_NAME_BYTES:
        raise InputError(f"A scanner needs a name of 1 to {MOST_NAME_BYTES} letters. Give another.")
    if not description.given():
        raise InputError("Nothing has been said about the file, so there is nothing to save. Describe it first.")
    path = _scanner_file(name) or scanners_folder() / f"{quote(name.strip(), safe=' ')}.toml"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path.parent} could not be made ({error.strerror}). Check its permissions.") from error
    write_bytes(path, description.to_toml().encode(), overwrite)
    return path


def delete_scanner(name: str) -> None:
    if path := _scanner_file(name):
        path.unlink()
