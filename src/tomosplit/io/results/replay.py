"""What was said about the scan that a result was made from, for running its recipe again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...description import ALTERNATIVES, Description
from ..inputs import fingerprint, reading
from ..scans.contents import UNKNOWN, Contents
from ..scans.loading import read_parts
from ..text.descriptions import stored_description
from .saving import load_header

BEAM_SETTINGS = {"beam", "source_axis_mm", "axis_detector_mm"}


@dataclass(frozen=True)
class Replay:
    """A result's description, with the fingerprint and the name of its scan's first file."""

    description: Description
    fingerprint: str
    source: str

    def applied(self, files: Sequence[Path], typed: Description) -> tuple[Description, list[str]]:
        """The description for these files, and what to tell the user. What was `typed` overrides everything.

        The result's own scan gets all that was said of it. Any other gets only what its files leave open, since a
        correction to one file would be a fault in the next.
        """
        if self._is_of(files[0]):
            return self.description.overridden(typed), []
        own = stored_description(files).overridden(typed)
        contents = read_parts(files, own)[0]
        if contents.data is None and self.description.dataset:
            contents = read_parts(files, own.changed(dataset=self.description.dataset))[0]
            stated = _stated(contents) - {"dataset"}
        else:
            stated = _stated(contents)
        refused = _with_alternatives(stated | set(own.given())) & set(self.description.given())
        description = self.description.changed(**dict.fromkeys(refused)).overridden(typed)
        unasked = refused - _with_alternatives(set(typed.given()))
        options = [f"--{item.option}" for item in Description.settings() if item.name in unasked]
        note = f"This is another scan than the recipe's, and its own values stand in place of {', '.join(options)}."
        return description, [note] if options else []

    def _is_of(self, path: Path) -> bool:
        """Results of version 1 know only their scan's name."""
        with reading(path):
            return fingerprint(path) == self.fingerprint if self.fingerprint else path.name == self.source


def load_replay(path: Path) -> Replay | None:
    """None for a recipe's own JSON, and for a result of whose scan nothing was said."""
    header = load_header(path)
    if not (header and header["description"]):
        return None
    return Replay(Description().changed(**header["description"]), header["fingerprint"], "".join(header["sources"][:1]))


def _stated(contents: Contents) -> set[str]:
    has = {
        "dataset": contents.data is not None,
        "axes": contents.data and contents.data.axes and UNKNOWN not in contents.data.axes,
        "flat": contents.flats,
        "dark": contents.darks,
        "pixel_mm": contents.pixel_at_axis_mm,
    }
    return set(contents.stated) | {name for name, is_there in has.items() if is_there}


def _with_alternatives(names: set[str]) -> set[str]:
    return names.union(*(group for group in (*ALTERNATIVES, BEAM_SETTINGS) if group & names))
