"""Opening TIFF files. tifffile reads what it can of a damaged one, and only logs what it could not."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import tifffile

SUFFIXES = (".tif", ".tiff")
# Complaints about pages, or about tag 270, which says how they are arranged. Cameras get other tags wrong harmlessly.
DAMAGE = re.compile(
    r"TiffTag 270 |invalid (page )?offset|corrupted (file|tag list)|no pages|missing required tags|missing data offset"
    r"|series (raised|is missing|expected|failed)"
)
_complaints: ContextVar[list[str]] = ContextVar("complaints")


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _complaints.get([]).append(record.getMessage())


logging.getLogger("tifffile").addHandler(_Listener())


@contextmanager
def whole_tiff(path: Path, **options: Any) -> Iterator[tifffile.TiffFile]:
    """Open a file whose pages and description are all there. Use it within `reading`, which words the error."""
    complaints: list[str] = []
    token = _complaints.set(complaints)
    try:
        with tifffile.TiffFile(path, **options) as file:
            # Asking for these makes tifffile walk through the file.
            if not (file.pages[-1].shape and file.series) or _lost_its_description(file):
                raise tifffile.TiffFileError("its end is blank")
            if damage := [complaint for complaint in complaints if DAMAGE.search(complaint)]:
                raise tifffile.TiffFileError(damage[0].rpartition("> ")[2])
            yield file
    finally:
        _complaints.reset(token)


def _lost_its_description(file: tifffile.TiffFile) -> bool:
    """OME's XML comes last in a file, so it is the first thing that a failed copy leaves as zeros."""
    page = file.pages.first
    if page.description:
        return page.description.startswith("<?xml") and "<OME" in page.description and not file.is_ome
    # Cameras leave room for a short comment, and put it before the pixels.
    tag = page.tags.get("ImageDescription")
    return tag is not None and tag.count > 256 and tag.valueoffset > page.dataoffsets[0]
