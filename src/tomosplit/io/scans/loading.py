"""Open scans, and stacks that were reconstructed elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...data import Array, Channels, Scan, Volume
from ...data.arrays import joined
from ...description import Description, sidecar_path
from ...errors import InputError
from ..inputs import read_text, reading
from ..text.cells import number
from ..text.lists import Listed, parse_list
from ..units import Dimension
from .assembly import Survey, assemble, channels_from, merged_facts
from .axes import arranged, parse_axes
from .contents import Contents, Frames
from .readers import is_series, read_contents

Paths = str | PathLike | Sequence[str | PathLike]


def as_paths(paths: Paths) -> list[Path]:
    listed = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    if not listed:
        raise InputError("No file was given. Name at least one.")
    return listed


def load(paths: Paths, **description: Any) -> Scan:
    """Open a scan. Several files become its channels. Keywords are `Description` settings, such as `pixel_mm=0.2`."""
    return survey(paths, Description().changed(**description)).require()


def from_array(array: Any, name: str = "array", **description: Any) -> Scan:
    """A scan from an array in memory. Keywords are `Description` settings, such as `axes="theta,y,x"`."""
    return survey_array(array, name, Description().changed(**description)).require()


def survey_array(array: Any, name: str, description: Description) -> Survey:
    found = _survey(Contents(Path("array"), "array", Frames(array)), description)
    found.scan = found.scan and replace(found.scan, name=name, sources=found.scan.sources[1:])
    return found


def stored_description(paths: Sequence[Path]) -> Description:
    sidecar = sidecar_path(paths)
    return Description.from_toml(read_text(sidecar), sidecar.name) if sidecar.is_file() else Description()


def survey(paths: Paths, description: Description | None = None, stored: bool = True) -> Survey:
    """What the files hold and what is missing. `description` overrides the one `stored` beside the first file."""
    files = as_paths(paths)
    description = (stored_description(files) if stored else Description()).overridden(description or Description())
    if len(files) == 1 or is_series(files):
        found = _survey(read_contents(files, description.dataset), description)
        found.scan = found.scan and replace(found.scan, sources=(*files, *found.scan.sources[1:]))
        return found
    own = description.changed(**{item.name: None for item in Description.settings("energy")})
    parts = [_survey(read_contents([path], own.dataset), own) for path in files]
    if incomplete := [part for part in parts if part.scan is None]:
        return replace(incomplete[0], description=description)
    scan = _as_channels([part.require() for part in parts])
    if own != description:
        channels = described_channels(description, len(scan.data), parts[0].contents)
        scan = replace(scan, channels=channels, description=description.given())
    return replace(parts[0], description=description, scan=scan)


def survey_to_correct(files: Sequence[Path], description: Description) -> Survey:
    """The same for a form, in which a file that can be read at all stays open until its description is right."""
    try:
        return survey(files, description, stored=False)
    except InputError as error:
        return Survey(read_contents(files if is_series(files) else files[:1], None), description, conflict=str(error))


def described_channels(description: Description, count: int, contents: Contents | None = None) -> Channels:
    """The channels as the user describes them. Lists may name datasets of `contents`, or files beside it."""
    resolve = partial(_resolve_list, contents or Contents(Path("array"), ""))
    return channels_from(merged_facts(Contents(Path(), ""), description, resolve), count)


def _survey(contents: Contents, description: Description) -> Survey:
    used = [contents.path]
    for name in ("flat", "dark"):
        if source := getattr(description, name):
            setattr(contents, name, _resolve_frames(contents, source))
    used += [
        path for value in description.given().values() if isinstance(value, str) and (path := _find(contents, value))
    ]
    found = assemble(contents, description, merged_facts(contents, description, partial(_resolve_list, contents)))
    found.scan = found.scan and replace(found.scan, sources=tuple(used))
    return found


def _find(contents: Contents, name: str) -> Path | None:
    """A file named relative to the data's folder, or else to the working folder."""
    if len(name) > 1000 or any(len(part) > 200 for part in Path(name).parts):
        return None
    return next((path for path in (contents.path.parent / name, Path(name)) if path.exists()), None)


def _resolve_frames(contents: Contents, source: str) -> Frames:
    if found := contents.member(source):
        return Frames(found[0])
    frames = read_contents([_find(contents, source) or Path(source)], None, references=False).data
    if frames is None:
        raise InputError(f"{source} holds several arrays. Save the flat or dark field in a file of its own.")
    return frames


def _resolve_list(contents: Contents, source: str, kind: Dimension | None) -> Listed:
    """From a dataset of the scan's file, a file of its own, or the text itself."""
    with reading(contents.path):
        if listed := contents.listed(source):
            return listed
    path = _find(contents, source)
    if path is None:
        if not number(source.strip("[ ").replace(",", " ").replace(";", " ").partition(" ")[0]):
            raise InputError(f"{source!r} is no file, dataset or list of numbers. Check the name.")
        return parse_list(source, kind, "the list")
    if path.suffix.lower() not in (".mat", ".npy", ".h5", ".hdf5"):
        return parse_list(read_text(path), kind, path.name)
    other = read_contents([path], None, choose=False)
    with reading(path):
        if len(other.datasets) == 1 and (listed := other.listed(next(iter(other.datasets)))):
            return listed
    raise InputError(f"{path.name} holds {len(other.datasets)} arrays. Save the list in a file of its own.")


def _as_channels(scans: list[Scan]) -> Scan:
    first = scans[0]

    def form(scan: Scan) -> dict[str, Any]:
        sizes = {name: value for name, value in vars(scan.geometry).items() if name != "angles_deg"}
        references = {name: getattr(getattr(scan, name), "shape", ())[1:] for name in ("flat", "dark")}
        return (
            sizes | references | {"angles": scan.geometry.angles_deg.round(2).tolist(), "kind of data": scan.quantity}
        )

    for scan in scans:
        if scan.is_grating:
            raise InputError(f"{scan.name} is a grating scan, which cannot be one channel of several. Open it alone.")
        if unlike := [name for name, value in form(scan).items() if value != form(first)[name]]:
            raise InputError(
                f"{scan.name} and {first.name} differ in {unlike[0]}, so they are not channels of one scan."
            )
    energies = [scan.channels.energies_kev for scan in scans if scan.channels.energies_kev is not None]
    labels = tuple(
        f"{scan.name} {label}" * (len(scan.data) > 1) or (scan.name if label == "channel 0" else label)
        for scan in scans
        for label in scan.channels.labels
    )

    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*(scan.name for scan in scans)))

    def together(name: str) -> Array | None:
        arrays = [getattr(scan, name) for scan in scans]
        return None if arrays[0] is None else joined(arrays)

    return replace(
        first,
        name="".join(letters[0] for letters in shared).rstrip("_- ") or first.name,
        data=joined([scan.data for scan in scans]),
        flat=together("flat"),
        dark=together("dark"),
        channels=Channels.from_energies(np.concatenate(energies)) if len(energies) == len(scans) else Channels(labels),
        views_per_chunk=max(scan.views_per_chunk for scan in scans),
        sources=tuple(path for scan in scans for path in scan.sources),
        notes=tuple(dict.fromkeys(note for scan in scans for note in scan.notes)),
    )


def load_stack(paths: Paths, factor: float | None = None, voxel_mm: float | None = None, **description: Any) -> Volume:
    """Open slices reconstructed elsewhere, with axes from energy, z, y and x. `factor` turns their values into 1/cm."""
    files = as_paths(paths)
    given = stored_description(files).overridden(Description().changed(**description))
    contents = read_contents(files, given.dataset, references=False)
    if contents.data is None:
        raise InputError(f"{files[0].name} holds several arrays. Choose a dataset from {', '.join(contents.datasets)}.")
    shape, calibrated = contents.data.values.shape, any(getattr(given, s.name) for s in Description.settings("energy"))
    usual = {2: "y x", 3: "energy y x" if calibrated else "z y x", 4: "energy z y x"}
    text = given.axes or usual.get(sum(length > 1 for length in shape), "")
    # Slices take the place that views have in a scan.
    axes = parse_axes(
        " ".join("theta" if word == "z" else word for word in text.lower().replace(",", " ").split()), shape
    )
    data = arranged(contents.data, axes, contents.path)
    volume = Volume(data, described_channels(given, len(data), contents), voxel_mm, "uncalibrated")
    return volume.rescaled(factor, unit="1/cm") if factor else volume
