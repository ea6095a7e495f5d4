"""Laboratory scanners, which write a TIFF for each view and their geometry in an INI file beside those."""

import configparser
import re
from pathlib import Path

from ....errors import InputError
from ...inputs import MOST_TEXT_BYTES
from ...text.cells import number
from ...tiff import SUFFIXES
from ..containers.tiff import frames_in
from ..contents import Frames, Request
from ..series import stacked
from ..series.numbering import number_files


class SettingsFile:
    """The keys of all sections, in any letter case. The first of two alike counts."""

    def __init__(self, path: Path):
        parser = configparser.ConfigParser(strict=False, interpolation=None, delimiters="=", allow_no_value=True)
        # Windows programs write these in their own code page, and everything that is needed of them is ASCII.
        lines = path.read_text("utf-8-sig", "replace").splitlines()
        parser.read_file(line.strip() for line in lines)
        self.path = path
        self.values = {key: value or "" for name in reversed(parser.sections()) for key, value in parser[name].items()}

    def text(self, key: str, default: str = "") -> str:
        return self.values.get(key.lower(), default)

    def optional(self, key: str) -> float | None:
        found = number(self.text(key))
        return found and found.value

    def required(self, key: str) -> float:
        if (value := self.optional(key)) is None:
            raise InputError(f"{self.path.name} has no number for {key}. Choose the file that the scanner wrote.")
        return value


def find_settings(request: Request, suffix: str, section: str) -> SettingsFile | None:
    """The file that was given, or the one in the folder that was. Reconstructions keep a copy, with rec in its name."""
    if request.wanted != "scan" or len(request.paths) > 1:
        return None
    beside = [file for file in request.files if request.path in (file, file.parent) and file.suffix.lower() == suffix]
    marked = [
        file
        for file in beside
        if file.stat().st_size < MOST_TEXT_BYTES and f"[{section}]".encode() in file.read_bytes().lower()
    ]
    if request.path.is_dir():
        marked = [file for file in marked if not re.search(r"_rec(on)?$", file.stem, re.I)]
    if len(marked) > 1:
        raise InputError(f"{request.path} holds {marked[0].name} and {marked[1].name}. Choose the one to open.")
    return SettingsFile(marked[0]) if marked else None


def numbered_views(folder: Path, prefixes: tuple[str, ...], settings: SettingsFile) -> tuple[Frames, list[Path]]:
    """The TIFFs that are named by a prefix and a number. Previews and spent flats may lie among them."""
    tiffs = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES]
    for prefix in filter(None, prefixes):
        matches = {file: re.fullmatch(rf"{re.escape(prefix)}[_ -]?(\d+)", file.stem, re.I) for file in tiffs}
        if len(numbers := {file: match[1] for file, match in matches.items() if match}) > 1:
            return stacked(number_files(numbers, with_levels=False), frames_in), list(numbers)
    raise InputError(f"{settings.path.name} has no projections like {prefixes[-1]}0001.tif in {folder}. Copy them too.")
