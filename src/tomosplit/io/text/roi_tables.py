"""ROIs as tables that people type."""

import re
from dataclasses import replace

import numpy as np

from ...data import Roi
from ...data.roi import COLOURS
from ...errors import InputError
from ..units import factor
from .cells import REMARKS, TOTAL, Row, number, number_range, split_rows, words_of

# What each column holds, and the words by which its title may say so.
TITLES = {
    "name": "name names roi rois label region",
    "shape": "shape type",
    "x": "x column col",
    "y": "y row",
    "z": "z slice slices",
    "radius": "radius r",
    "diameter": "diameter d",
    "width": "width w",
    "height": "height h",
    "background": "background bg",
    "colour": "colour color",
    "remark": f"{REMARKS} id index no number",
}
COLUMNS = {word: name for name, words in TITLES.items() for word in words.split()}
FILLERS = {"px", "pixel", "pixels", "voxel", "voxels", "centre", "center", "position", "in", "is", "roi"}
SIZES = ("radius", "diameter", "width", "height")
ROUND = {"circle": True, "ellipse": True, "oval": True, "disc": True, "rectangle": False, "square": False}
YES, NO = {"yes", "y", "true", "1", "x"}, {"", "no", "n", "false", "0"}
# The header is looked for this far down.
MOST_TITLE_LINES = 100


def parse_rois(text: str, file: str) -> tuple[Roi, ...]:
    header, rows = _header_and_rows(text, file)
    titles = _checked_titles(header, file)
    # A header is repeated where tables were pasted together.
    rows = [row for row in rows if row.cells != header and not _is_comment(row, titles)]
    while rows and _is_footer(rows[-1], rows[:-1], titles):
        rows.pop()
    if not rows:
        raise InputError(f"{file} holds no ROIs. It needs a row for each below its header.")
    return tuple(_roi(row, titles, COLOURS[index % len(COLOURS)], file) for index, row in enumerate(rows))


def _header_and_rows(text: str, file: str) -> tuple[list[str], list[Row]]:
    lines = text.splitlines(keepends=True)
    for index, line in enumerate(lines[:MOST_TITLE_LINES]):
        for separator in ",;\t| ":
            cells = next((row.cells for row in split_rows(line.lstrip("#"), separator)), [])
            if len(cells) >= 3 and {"x", "y"} <= set(map(_meaning, cells)):
                return cells, split_rows("".join(lines[index + 1 :]), separator, index + 2)
    raise InputError(f"{file} holds no ROIs. It needs a header such as name,x,y,z,radius and a row for each.")


def _meaning(title: str) -> str | None:
    """Empty for a column without a title, and None for one whose title is unknown."""
    words = [word.casefold() for word in words_of(title)]
    if not words:
        return ""
    telling = [word for word in words if word not in FILLERS and not factor(word, "length")] or words
    meanings = {COLUMNS.get(word) for word in telling}
    return meanings.pop() if len(meanings) == 1 else None


def _checked_titles(header: list[str], file: str) -> list[str]:
    titles: list[str] = []
    for title in header:
        meaning = _meaning(title)
        if meaning is None:
            raise InputError(
                f"The column {title!r} of {file} is unknown. Remove it, or title it comment. "
                f"The others can be {', '.join(list(TITLES)[:-1])}."
            )
        if any(factor(word, "length") for word in words_of(title)):
            raise InputError(f"The column {title!r} is a length. Give ROIs in voxels, counted from 0.")
        if meaning in titles and meaning not in ("", "remark"):
            raise InputError(f"{file} has two columns for {meaning}. Remove one.")
        titles.append(meaning)
    return titles


def _cells(row: Row, titles: list[str]) -> dict[str, str]:
    return {title: cell for title, cell in zip(titles, row.cells) if cell}


def _has_position(row: Row, titles: list[str]) -> bool:
    return any(number(_cells(row, titles).get(axis, "")) for axis in "xy")


def _is_comment(row: Row, titles: list[str]) -> bool:
    """An ROI may be called #1, so a row is also known by its numbers."""
    return row.cells[0].startswith("# ") or (row.cells[0].startswith("#") and not _has_position(row, titles))


def _is_footer(row: Row, above: list[Row], titles: list[str]) -> bool:
    """A sentence below the table, or a spreadsheet's row of totals. An ROI that is merely called total is neither."""
    first = next(filter(None, row.cells))
    if not _has_position(row, titles):
        return bool(TOTAL.fullmatch(first)) or " " in first
    if not (TOTAL.fullmatch(first) and len(above) > 1):
        return False
    positions = [[number(_cells(each, titles).get(axis, "")) for axis in "xy"] for each in (*above, row)]
    values = np.array([[cell.value if cell else np.nan for cell in position] for position in positions])
    return bool(np.all(np.isclose(values[:-1].sum(axis=0), values[-1]) | np.isnan(values[-1])))


def _roi(row: Row, titles: list[str], colour: str, file: str) -> Roi:
    where = f"Line {row.line} of {file}"
    # Data frames write their row numbers first, without a title.
    untitled = [cell for title, cell in zip(titles[1:], row.cells[1:]) if not title]
    if any(row.cells[len(titles) :]) or any(untitled):
        raise InputError(f"{where} has more cells than the header. Title them, or use decimal points or semicolons.")
    cells = _cells(row, titles)

    centre = np.array([_voxels(cells, axis, where) for axis in "yx"])
    half_sides, is_round = _outline(cells, where)
    corners = centre + half_sides * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
    name, flag = cells.get("name", f"line {row.line}"), cells.get("background", "").casefold()
    if flag not in YES | NO:
        raise InputError(f"{where} has {flag!r} for background. Write yes or no.")
    background = flag in YES if "background" in titles else name.casefold() == "background"
    roi = Roi(name, "ellipse" if is_round else "rectangle", corners, _slices(cells, where), background=background)
    return replace(roi, colour=_colour(cells.get("colour", colour), where))


def _voxels(cells: dict[str, str], title: str, where: str) -> float:
    found = number(cells.get(title, ""))
    if found is None or found.unit.casefold() not in ("", "px") or (title in SIZES and found.value <= 0):
        raise InputError(f"{where} needs {title} in voxels, but has {cells.get(title, '')!r}.")
    return found.value


def _outline(cells: dict[str, str], where: str) -> tuple[np.ndarray, bool]:
    """Half the height and width, and whether the shape is round. Without a shape, only width and height are square."""
    shape, sizes = cells.get("shape", "").casefold(), [title for title in SIZES if title in cells]
    if shape and shape not in ROUND:
        raise InputError(f"{where} has the shape {shape!r}. Use circle, ellipse or rectangle, or draw it in the dock.")
    if "radius" in sizes or "diameter" in sizes or not sizes:
        size, *others = sizes or ["radius"]
        radius = _voxels(cells, size, where) / (2 if size == "diameter" else 1)
        if any(_voxels(cells, other, where) != 2 * radius for other in others):
            raise InputError(f"{where} has both {size} and {others[0]}, which disagree. Keep one.")
        return np.array([radius, radius]), ROUND.get(shape, True)
    if shape in ("circle", "disc", "square"):
        cells = dict.fromkeys(("width", "height"), cells[sizes[0]]) | cells
    return np.array([_voxels(cells, title, where) for title in ("height", "width")]) / 2, ROUND.get(shape, False)


def _slices(cells: dict[str, str], where: str) -> tuple[int, int] | None:
    text = cells.get("z", "all")
    if text.casefold() == "all":
        return None
    ends = [end.value for end in number_range(text) or ()] or [_voxels(cells, "z", where)]
    first, last = np.clip([min(ends), max(ends)], -1e9, 1e9)
    return round(first), round(last)


def _colour(text: str, where: str) -> str:
    if re.fullmatch(r"#[0-9a-f]{6}", text):
        return text
    from matplotlib.colors import is_color_like, to_hex

    if not is_color_like(text):
        raise InputError(f"{where} has the colour {text!r}. Write a name such as orange, or a code such as #ff9f1c.")
    return to_hex(text)
