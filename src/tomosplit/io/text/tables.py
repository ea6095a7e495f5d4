"""Tables of text as people save them: any separator, decimal commas, titles, comments and empty rows."""

import csv
import re
import unicodedata
from typing import NamedTuple

from ...errors import InputError

NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)(?:\s*(kev|ev|mev|deg(?:rees?)?|°|rad|mm|px))?", re.I)
TOTAL = re.compile(r"(grand )?total:?|sum:?", re.I)
# What programs write in place of a number.
FAILED = re.compile(r"nan|-?inf|n/a|#[A-Z/0]+[!?]?", re.I)


class Row(NamedTuple):
    line: int
    cells: list[str]


def number(cell: str) -> tuple[float, str] | None:
    """A cell's value and the unit written after it, or None for text."""
    match = NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip().lstrip("'"))
    return (float(match[1].replace(",", ".")), match[2] or "") if match else None


def split_rows(text: str, separator: str) -> list[Row]:
    """The rows that hold anything. A space as the separator stands for any run of white space."""
    lines = text.splitlines(keepends=True)
    if separator == " ":
        lines = [re.sub(r"\s+", " ", line).strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} is no row of a table ({error}). Save the file as CSV.") from None
    return [row for row in rows if any(row.cells)]


def numeric_table(text: str, name: str) -> tuple[list[str], list[list[tuple[float, str]]]]:
    """The column titles, empty where there are none, and each row's values with their units."""
    lines = text.replace("\ufeff", "").splitlines()
    data = _data_lines(lines)
    listed = set(data)
    if not data:
        raise InputError(f"{name} holds no numbers. Give one number per line, or a list with commas.")
    for index in range(data[0], len(lines)):
        line = lines[index].strip(' \t,;|"\x1a\xa0')
        remark = line.startswith(("#", "%")) or (index > data[-1] and not re.match(r"[-+.]?\d", line))
        if line and not remark and index not in listed:
            raise InputError(f"Line {index + 1} of {name} is not numbers: {line[:40]!r}. Correct or remove it.")
    above = [line.strip("#% ") for line in lines[: data[0]] if any(map(str.isalpha, line))]
    heading, body = above[-1] if above else "", [lines[index].strip().strip("[]") for index in data]
    separator = _separator(body, heading, name)
    rows = split_rows(NUMBER.sub(r"\1\2", "\n".join(body)), separator)
    width = max(len(row.cells) for row in rows)
    used = [k for k in range(width) if any(k < len(row.cells) and number(row.cells[k]) for row in rows)]
    values = []
    for row, index in zip(rows, data):
        parsed = [number(row.cells[k]) if k < len(row.cells) else None for k in used]
        if None in parsed or not parsed:
            raise InputError(f"Line {index + 1} of {name} lacks a number: {lines[index][:40]!r}. Correct it.")
        values.append([cell for cell in parsed if cell])
    if separator == " ":
        heading = re.sub(r"\s+([(\[])", r"\1", heading)
    titles = next((row.cells for row in split_rows(heading, separator)), [])
    if len(used) == 1 and len(titles) != len(rows[0].cells):
        return [heading], values
    return [titles[k] if used[-1] < len(titles) <= len(rows[0].cells) else "" for k in used], values


def _data_lines(lines: list[str]) -> list[int]:
    """The lines of numbers, or where every row also has text, such as a file's name, the lines with any."""

    def has_number(line: str) -> bool:
        cells = [cell.strip(' "') for cell in re.split(r"[,;\t|]", line)]
        remark = line.lstrip().startswith(("# ", "%")) or TOTAL.fullmatch(cells[0])
        return not remark and any(number(cell) or FAILED.fullmatch(cell) for cell in cells)

    data = [index for index, line in enumerate(lines) if _is_data(line)]
    if not data:
        return [index for index, line in enumerate(lines) if has_number(line)]
    # A spoilt first row is no header.
    return [data[0] - 1] * (data[0] > 0 and has_number(lines[data[0] - 1])) + data


def _is_data(line: str) -> bool:
    plain = unicodedata.normalize("NFKC", line).replace("\N{MINUS SIGN}", "-")
    return any(map(str.isdigit, plain)) and not NUMBER.sub("", plain).strip(" \t,;|\"'[]")


def _separator(body: list[str], heading: str, name: str) -> str:
    joined = re.sub(r'"[^"]*"', "0", "\n".join(body))
    for separator in ";\t|":
        if separator in joined:
            return separator
    bare = [NUMBER.sub(r"\1", line) for line in joined.splitlines()]
    spaced = any(re.search(r"\d\s+[-+.]?\d", line) for line in bare)
    if "," not in joined or spaced:
        return " " if spaced else ";"
    commas = {line.count(",") for line in bare}
    if "." in joined or max(commas) > 1 or re.search(r",(\D|$)|^,", joined, re.M):
        return ","
    # One comma at most in each line: two columns of whole numbers, or one with decimal commas.
    if 0 in commas or (heading and "," not in heading):
        return ";"
    if heading or len(bare) == 1:
        return ","
    firsts = [line.split(",")[0].strip() for line in bare]
    if any(firsts == [str(start + index) for index in range(len(firsts))] for start in (0, 1)):
        raise InputError(
            f"In {name}, {body[0]!r} could be one number with a decimal comma or an index and a value. "
            "Add a header line, or use decimal points."
        )
    return ";"
