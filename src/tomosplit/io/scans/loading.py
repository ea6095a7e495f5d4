"""Open scans."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ...data import Channels, LazyArray, Scan
from ...description import CHANNEL_SETTINGS, ENERGY_SETTINGS, Description, sidecar_path
from ...errors import InputError
from ..inputs import loaded_if_small
from ..text.descriptions import load_scanner, stored_description
from .assembly import Survey, assemble, parse_contrasts
from .channels import arrange, in_rising_order, rearranged
from .contents import Contents, Frames, Request
from .facts import Facts, given_facts, merged_facts, named_file, with_equipment
from .joining import join
from .readers import read_contents, read_together
from .thresholds import between_thresholds, look_cumulative

Paths = str | PathLike | Sequence[str | PathLike]
CUMULATIVE_REQUEST = (
    "Each channel seems to hold the next one's counts too, as counters above a threshold do. "
    "Say whether the thresholds are cumulative"
)


def as_paths(paths: Paths) -> list[Path]:
    listed = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    if not listed:
        raise InputError("No file was given. Name at least one.")
    return listed


def described(scanner: str | None = None, **settings: Any) -> Description:
    """A saved scanner's settings, and others over them."""
    description = Description().changed(**settings)
    return load_scanner(scanner).overridden(description) if scanner else description


def load(paths: Paths, **description: Any) -> Scan:
    """Open a scan. Several files become its channels. Keywords are `Description` settings, or a saved `scanner`."""
    return survey(paths, described(**description)).require()


def from_array(array: Any, name: str = "array", **description: Any) -> Scan:
    """A scan from an array in memory. Keywords are as for `load`, such as `axes="theta,y,x"`."""
    return survey_array(array, name, described(**description)).require()


def survey_array(array: Any, name: str, description: Description) -> Survey:
    found = _survey([Contents(Path(), "array", Frames(array))], description, [])
    found.contents.path = Path(name)
    found.scan = found.scan and replace(found.scan, name=name)
    return found


def survey(paths: Paths, description: Description | None = None, stored: bool = True) -> Survey:
    """What the files hold and what is missing. `description` overrides the one `stored` beside the first file."""
    files = as_paths(paths)
    description = (stored_description(files) if stored else Description()).overridden(description or Description())
    return _survey(read_parts(files, description), description, files)


def survey_to_correct(files: Sequence[Path], description: Description) -> Survey:
    """The same for a form, in which a file that can be read at all stays open until its description is right."""
    try:
        return survey(files, description, stored=False)
    except InputError as error:
        return Survey(read_parts(files, Description())[0], description, conflict=str(error))


def read_parts(files: Sequence[Path], description: Description) -> list[Contents]:
    """One for a file, a folder or a numbered series, and else one for each file."""
    may_be_series = len(files) > 1 and not _contrast_of_each(files, description)
    if may_be_series and (contents := read_together(Request(tuple(files), description.dataset))):
        return [contents]
    return [read_contents(Request((file,), description.dataset)) for file in files]


def input_files(files: Sequence[Path], description: Description) -> set[Path]:
    """Every file that a scan is read from. Of one that cannot be opened, as many as can be told."""
    found = {*files, sidecar_path(files)}
    with suppress(InputError):
        description = stored_description(files).overridden(description)
    names = [value for value in description.given().values() if isinstance(value, str)]
    found |= {path for file in files for name in names if (path := named_file(file, name)) and name.strip("./")}
    with suppress(InputError):
        for contents in read_parts(files, description):
            found |= contents.files
            given_facts(contents, description)
            found |= contents.files
    return found


def _contrast_of_each(parts: Sequence[Any], description: Description) -> tuple[str, ...]:
    """Empty unless there are several parts, and as many contrasts."""
    contrasts = parse_contrasts(description.contrasts) if description.contrasts else ()
    names_their_axis = "contrast" in (description.axes or "").casefold()
    return contrasts if len(contrasts) == len(parts) > 1 and not names_their_axis else ()


def _survey(parts: list[Contents], description: Description, files: Sequence[Path]) -> Survey:
    contrasts, surveys = _contrast_of_each(parts, description), []
    for index, contents in enumerate(parts):
        given = given_facts(contents, description)
        own = given if len(parts) == 1 else _for_one_part(given, contrasts[index] if contrasts else None)
        surveys.append(assemble(contents, description, merged_facts(contents, own)))
        if surveys[-1].scan is None:
            return surveys[-1]
    found, scans = surveys[0], [_in_memory(each.require()) for each in surveys]

    cumulative = given.get("cumulative")
    if cumulative is None and any("cumulative" in contents.stated for contents in parts):
        cumulative, stated = False, [contents.stated.get("cumulative") for contents in parts]
        scans = [between_thresholds(scan) if is_cumulative else scan for scan, is_cumulative in zip(scans, stated)]
    scan, is_ordered = join(scans) if len(scans) > 1 else (scans[0], False)
    scan = _with_channels(scan, in_rising_order(given) if is_ordered else given)
    if cumulative is None and look_cumulative(scan):
        return replace(found, scan=None, missing={"cumulative": CUMULATIVE_REQUEST})
    if cumulative:
        scan = between_thresholds(scan)

    linked = {path.absolute() for contents in parts for path in contents.files} - {file.absolute() for file in files}
    return replace(
        found, scan=replace(_in_memory(scan), sources=(*files, *sorted(linked)), description=description.given())
    )


def _for_one_part(given: Facts, contrast: str | None) -> Facts:
    """What is said of the channels, or of the contrasts, is said of all files together."""
    own = {name: value for name, value in given.items() if name not in ENERGY_SETTINGS | CHANNEL_SETTINGS}
    if contrast:
        own = {name: value for name, value in own.items() if name != "contrasts"} | {"quantity": contrast}
    return own


def _with_channels(scan: Scan, given: Facts) -> Scan:
    if not (scan.stepping or isinstance(scan.quantity, tuple)):
        return with_equipment(rearranged(scan, arrange(scan.channels, given)), given)
    if CHANNEL_SETTINGS & set(given):
        raise InputError("A grating scan has no energy channels to reorder or name. Leave those settings out.")
    return scan


def _in_memory(scan: Scan) -> Scan:
    """With its arrays read, if they are small."""
    arrays = {name: getattr(scan, name) for name in ("data", "flat", "dark")}
    loaded = {name: loaded_if_small(array) for name, array in arrays.items() if array is not None}
    in_file = isinstance(loaded["data"], LazyArray)
    changes: dict[str, Any] = loaded | {"views_per_chunk": scan.views_per_chunk if in_file else 0}
    return replace(scan, **changes)


def described_channels(description: Description, count: int) -> Channels:
    """The channels of an array in memory, which stay in their order."""
    arrangement = arrange(Channels.uncalibrated(count), given_facts(Contents(Path(), "array"), description))
    if arrangement.order.tolist() != list(range(count)):
        raise InputError("The energies must be in order, without repeats. Check the list.")
    return arrangement.channels
