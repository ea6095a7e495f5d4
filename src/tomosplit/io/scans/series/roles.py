"""Which files are projections, flats and darks, as their names and folders say."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..contents import AFTER, BEFORE
from .numbering import template

ROLES = {
    "dark": r"darks?(field|frame)?s?|dc|di|dk",
    "flat": r"flats?(field|frame)?s?|whites?(field)?|refs?|references?|open(beam)?|ob|ff|bright|air|io",
}
TIMES = {BEFORE: r"before|pre|start|begin|initial", AFTER: r"after|post|end|final"}
ANY_TIME = "|".join(TIMES.values())


class Group(NamedTuple):
    """Files whose names differ only in their numbers. `taken_at` is BEFORE or AFTER where the names say so."""

    role: str
    files: list[Path]
    taken_at: float | None


def groups_of(names: Mapping[Path, str], with_levels: bool) -> list[Group]:
    """`names` gives each file's name with its subfolders. Words that all of them share are the sample's name."""
    by_template = defaultdict(list)
    for path, name in names.items():
        by_template[template(name, with_levels)].append(path)
    words = [set(re.findall(r"[a-z]+", pattern)) for pattern in by_template]
    shared = set.intersection(*words)
    groups = [Group(_role(own - shared), files, _time(own - shared)) for own, files in zip(words, by_template.values())]
    if all(group.role != "data" for group in groups):
        # So the sample is called something like white_mouse.
        largest = max(groups, key=lambda group: len(group.files))
        groups = [group._replace(role="data") if group is largest else group for group in groups]
    return groups


def _role(words: set[str]) -> str:
    """A word may be joined to a time, as in preflat."""
    for role, pattern in ROLES.items():
        if any(re.fullmatch(f"({ANY_TIME})?({pattern})({ANY_TIME})?", word) for word in words):
            return role
    return "data"


def _time(words: set[str]) -> float | None:
    bare = {re.sub("^(flats?|darks?|whites?|refs?)|(flat|dark|white|ref)s?$", "", word) for word in words}
    return next((time for time, pattern in TIMES.items() if any(re.fullmatch(pattern, word) for word in bare)), None)


def named_as(name: str) -> str:
    """The role that one name has on its own."""
    return _role(set(re.findall(r"[a-z]+", name.casefold())))
