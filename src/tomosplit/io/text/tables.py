"""Tables of numbers as people save them: any separator, decimal commas, titles, comments and empty rows."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ..inputs import read_text
from .cells import NUMBER, TOTAL, Number, Row, number, plain, split_rows

# What programs write in place of a number.
SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|NAME\?|NUM!|REF!|VALUE!|NULL!)", re.I)
FAILED = re.compile(rf"nan|-?inf|n/a|{SPREADSHEET_ERROR.pattern}", re.I)
PADDING = ' \t,;|"\x1a\xa0'


class Column(NamedTuple):
    """`title` is empty where there is none. `numbers` is None for a column of text."""

    title: str
    cells: list[str]
    numbers: list[Number] | None

    @property
    def values(self) -> np.ndarray:
        return np.array([cell.value for cell in self.numbers or ()])


def read_columns(path: Path) -> tuple[list[str], np.ndarray]:
    """The titles of the columns of numbers, and their (row, column) values."""
    columns = [column for column in parse_table(read_text(path), path.name) if column.numbers]
    return [column.title for column in columns], np.stack([column.values for column in columns], axis=1)


def parse_table(text: str, name: str) -> list[Column]:
    """Every column that has a title or a cell. At least one is of numbers, and those have no gaps."""
    lines = text.replace("\ufeff", "").splitlines()
    data = _data_lines(lines)
    if not data:
        raise InputError(f"{name} holds no numbers. Give one number per line, or a list with commas.")
    _refuse_stray_lines(lines, data, name)
    above = [line.strip("#% ") for line in lines[: data[0]] if any(map(str.isalpha, line))]
    heading, body = above[-1] if above else "", [lines[index].strip().strip("[]") for index in data]
    separator = _separator(body, heading, name)
    # A unit is joined to its number, since a space may be the separator.
    split = split_rows(NUMBER.sub(r"\1\2", "\n".join(body)), separator)
    rows = [Row(index + 1, row.cells) for index, row in zip(data, split)]

    width = max(len(row.cells) for row in rows)
    columns = [_column(rows, index, name) for index in range(width)]
    numeric = [index for index, column in enumerate(columns) if column.numbers]
    if not numeric:
        raise InputError(f"Line {rows[0].line} of {name} lacks a number: {body[0][:40]!r}. Correct it.")
    titles = _titles(heading, separator)
    if len(numeric) == 1 and len(titles) != len(rows[0].cells):
        titles = [heading * (index in numeric) for index in range(width)]
    elif not numeric[-1] < len(titles) <= len(rows[0].cells):
        titles = []
    titled = [column._replace(title=title) for column, title in zip(columns, titles + [""] * width)]
    return [column for column in titled if column.title or any(column.cells)]


def _column(rows: list[Row], index: int, name: str) -> Column:
    cells = [row.cells[index] if index < len(row.cells) else "" for row in rows]
    numbers = [number(cell) for cell in cells]
    if not any(numbers):
        return Column("", cells, None)
    if None in numbers:
        line, shown = rows[numbers.index(None)]
        raise InputError(f"Line {line} of {name} lacks a number: {', '.join(shown)[:40]!r}. Correct it.")
    return Column("", cells, [found for found in numbers if found])


def _titles(heading: str, separator: str) -> list[str]:
    if separator == " ":
        # A unit in brackets belongs to the title before it.
        heading = re.sub(r"\s+([(\[])", r"\1", heading)
    return next((row.cells for row in split_rows(heading, separator)), [])


def _data_lines(lines: list[str]) -> list[int]:
    """The lines of numbers, with those among them that also have text, such as a remark or a file's name."""
    pure = [index for index, line in enumerate(lines) if _is_all_numbers(line)]
    if not pure:
        return [index for index, line in enumerate(lines) if _count_numbers(line)]
    # A spoilt first row is no header.
    first = pure[0]
    while first and _count_numbers(lines[first - 1]):
        first -= 1
    mixed = [index for index in range(pure[0], len(lines)) if _count_numbers(lines[index]) > 1]
    return sorted({*range(first, pure[0]), *pure, *mixed})


def _is_all_numbers(line: str) -> bool:
    line = plain(line)
    return any(map(str.isdigit, line)) and not NUMBER.sub("", line).strip(PADDING + "'[]")


def _count_numbers(line: str) -> int:
    cells = [cell.strip(' "') for cell in re.split(r"[,;\t|]", line)]
    remark = line.lstrip().startswith(("# ", "%")) or TOTAL.fullmatch(cells[0])
    return 0 if remark else sum(bool(number(cell) or FAILED.fullmatch(cell)) for cell in cells)


def _refuse_stray_lines(lines: list[str], data: list[int], name: str) -> None:
    """Among the data only comments may stand. Below them, so may a footer that does not start like a number."""
    for index in sorted(set(range(data[0], len(lines))) - set(data)):
        line = lines[index].strip(PADDING)
        comment = line.startswith(("#", "%")) and not SPREADSHEET_ERROR.match(line)
        footer = index > data[-1] and not re.match(r"[-+.]?\d", line) and not FAILED.fullmatch(line)
        if line and not (comment or footer):
            raise InputError(f"Line {index + 1} of {name} is not numbers: {line[:40]!r}. Correct or remove it.")


def _separator(body: list[str], heading: str, name: str) -> str:
    """Where there is only one column, a separator that the text lacks."""
    unquoted = re.sub(r'"[^"]*"', "0", "\n".join(body))
    for separator in ";\t|":
        if separator in unquoted:
            return separator
    lines = [NUMBER.sub(r"\1", line) for line in unquoted.splitlines()]
    if any(re.search(r"\d\s+[-+.]?\d", line) for line in lines):
        return " "
    return "," if "," in unquoted and _commas_separate(lines, heading, name) else ";"


def _commas_separate(lines: list[str], heading: str, name: str) -> bool:
    """Or else they are decimal commas."""
    text, counts = "\n".join(lines), {line.count(",") for line in lines}
    if "." in text or max(counts) > 1 or re.search(r",(\D|$)|^,", text, re.M):
        return True
    # One comma at most in each line: two columns of whole numbers, or one with decimal commas.
    if 0 in counts:
        return False
    if heading:
        return "," in heading
    if len(lines) == 1:
        return True
    firsts = [line.split(",")[0].strip() for line in lines]
    if any(firsts == [str(start + index) for index in range(len(firsts))] for start in (0, 1)):
        raise InputError(
            f"In {name}, {lines[0]!r} could be one number with a decimal comma or an index and a value. "
            "Add a header line, or use decimal points."
        )
    return False
