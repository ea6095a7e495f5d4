"""The cells and rows of text tables."""

import csv
import re
import unicodedata
from typing import NamedTuple

from ...errors import InputError

DIGITS = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
NUMBER = re.compile(rf"({DIGITS})(?:\s*([km]?ev|deg(?:rees?)?|°|m?rad|mm|px))?", re.I)
# Such as 10-20, 10 to 20 or 10..20. U+2013 is the dash that word processors put in.
RANGE = re.compile(r"(\d+(?:[.,]\d+)?) *(?:-|\u2013|to|\.\.) *(.+)", re.I)
# The titles of columns that are meant for people only.
REMARKS = "comment comments note notes remark remarks description"
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)


class Number(NamedTuple):
    """A cell's value, and the unit written after it."""

    value: float
    unit: str = ""


class Row(NamedTuple):
    line: int
    cells: list[str]


def plain(text: str) -> str:
    """With ASCII digits, signs and spaces in place of typographic ones."""
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")


def number(cell: str) -> Number | None:
    """None for text. Spreadsheets put an apostrophe before a number that they hold as text."""
    match = NUMBER.fullmatch(plain(cell).strip().lstrip("'"))
    return Number(float(match[1].replace(",", ".")), match[2] or "") if match else None


def number_range(cell: str) -> tuple[Number, Number] | None:
    """Both ends, with the unit that follows the second."""
    match = RANGE.fullmatch(plain(cell).strip())
    if match and (first := number(match[1])) and (last := number(match[2])):
        return Number(first.value, last.unit), last
    return None


def words_of(title: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|°", plain(title))


def split_rows(text: str, separator: str, first_line: int = 1) -> list[Row]:
    """The rows that hold anything. A space as the separator stands for any run of white space."""
    lines = text.splitlines(keepends=True)
    if separator == " ":
        lines = [re.sub(r"\s+", " ", line).strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        # DOS ended a file with Control-Z.
        rows = [Row(first_line - 1 + reader.line_num, [cell.strip().strip("\x1a") for cell in row]) for row in reader]
    except csv.Error as error:
        line = first_line - 1 + reader.line_num
        raise InputError(f"Line {line} is no row of a table ({error}). Save the file as CSV.") from None
    return [row for row in rows if any(row.cells)]
