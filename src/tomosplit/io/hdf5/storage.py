"""Whether a dataset's values are all there. HDF5 reads as zeros what was never written, or lies in a lost file."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np

from ...errors import InputError
from .access import open_file

# Virtual datasets that nest deeper than this refer to themselves.
MOST_DEPTH = 16


def is_written(dataset: h5py.Dataset) -> bool:
    """False for a placeholder, which acquisition programs make before they know whether it will be needed."""
    return bool(dataset.size and (dataset.is_virtual or dataset.external or dataset.id.get_storage_size()))


def checked_files(dataset: h5py.Dataset) -> set[Path]:
    """Every file that holds part of a dataset. A virtual dataset's sources must be whole."""
    holder = Path(dataset.file.filename)
    files = {holder, *(holder.parent / name for name, *_ in dataset.external or ())}
    for source in _sources(dataset):
        check_whole(source)
        files.add(Path(source.file.filename))
    return files


def check_whole(dataset: h5py.Dataset) -> None:
    if written_frames(dataset) is not None:
        raise _incomplete(dataset)


def _incomplete(dataset: h5py.Dataset) -> InputError:
    return InputError(
        f"{dataset.name} in {Path(dataset.file.filename).name} has the shape {dataset.shape}, but part or all of it "
        "was never written. Check whether the program that made it had finished."
    )


def written_frames(dataset: h5py.Dataset) -> np.ndarray | None:
    """Which entries of the first axis were written, or None if all were. Any other hole is refused."""
    if not is_written(dataset):
        raise _incomplete(dataset)
    if dataset.is_virtual:
        return _mapped_frames(dataset)
    if not dataset.chunks:
        return None
    along, *across = (math.ceil(length / chunk) for length, chunk in zip(dataset.shape, dataset.chunks))
    if dataset.id.get_num_chunks() >= along * math.prod(across):
        return None
    starts: list[int] = []
    dataset.id.chunk_iter(lambda chunk: starts.append(chunk.chunk_offset[0]))
    starts_found, counts = np.unique(starts, return_counts=True)
    # Where a chunk spans several frames, nothing tells how much of the last one was filled.
    if dataset.chunks[0] > 1 or (counts < math.prod(across)).any() or 2 * len(starts_found) < along:
        raise _incomplete(dataset)
    return np.isin(np.arange(along), starts_found)


def _mapped_frames(dataset: h5py.Dataset) -> np.ndarray | None:
    """Within a frame, what no source fills is a gap between a detector's modules."""
    mapped = np.zeros(len(dataset) if dataset.ndim else 1, bool)
    for mapping in dataset.virtual_sources():
        if not (reach := _reach(mapping.vspace)):
            return None
        mapped[mapping.vspace.get_select_bounds()[0][0] : reach[0]] = True
    return None if mapped.all() else mapped


def check_link(group: h5py.Group, name: str) -> None:
    """Refuse a link that leads nowhere, which would pass for a dataset that the file never had."""
    link, holder = group.get(name, getlink=True), Path(group.file.filename)
    if isinstance(link, h5py.ExternalLink):
        _source_file(holder, link.filename)
    if link is not None and group.get(name) is None:
        target = getattr(link, "filename", link.path)
        raise InputError(f"{holder.name} keeps {name} in {target}, which lacks it or cannot be opened. Copy it again.")


def _sources(dataset: h5py.Dataset, depth: int = 0) -> Iterator[h5py.Dataset]:
    """The datasets behind a virtual one, at any depth."""
    if not dataset.is_virtual:
        return
    holder = Path(dataset.file.filename)
    if depth > MOST_DEPTH:
        raise InputError(f"The virtual dataset {dataset.name} in {holder.name} refers to itself. Write it again.")
    for (file_name, name), reach in _reaches(dataset).items():
        with open_file(_source_file(holder, file_name)) as file:
            source = file.get(name)
            if not isinstance(source, h5py.Dataset) or any(np.greater(reach or 0, source.shape)):
                raise InputError(
                    f"{holder.name} keeps its data in {name} of {file_name}, which is missing or too short. "
                    "Copy the whole scan again."
                )
            yield source
            yield from _sources(source, depth + 1)


def _reaches(dataset: h5py.Dataset) -> dict[tuple[str, str], tuple[int, ...]]:
    """For each source's file and name, the shape that it must have at least, where the mapping says so."""
    reaches: dict[tuple[str, str], tuple[int, ...]] = {}
    for mapping in dataset.virtual_sources():
        # With %b in its name a source is one of a numbered run, and the dataset ends where the run does.
        if "%b" in mapping.file_name + mapping.dset_name:
            continue
        key = mapping.file_name.replace("%%", "%"), mapping.dset_name.replace("%%", "%")
        reaches[key] = max(_reach(mapping.src_space), reaches.get(key, ()))
    return reaches


def _reach(space: h5py.h5s.SpaceID) -> tuple[int, ...]:
    """Where a selection ends along each axis. Empty for one that takes all there is."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return ()
    if space.is_regular_hyperslab() and any(h5py.h5s.UNLIMITED in part for part in space.get_regular_hyperslab()):
        return ()
    return tuple(last + 1 for last in space.get_select_bounds()[1])


def _source_file(holder: Path, name: str) -> Path:
    """Where HDF5 will find a source, in the order of H5F_prefix_open_file.

    An absolute path that is gone is cut to its last name, so a folder can be moved. HDF5 would go on to the working
    folder, where a file of that name may well be another scan's.
    """
    if name == ".":
        return holder
    if Path(name).is_absolute():
        if Path(name).exists():
            return Path(name)
        name = Path(name).name
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(holder.parent)).split(os.pathsep)
    for folder in (*map(Path, filter(None, prefixes)), holder.parent, holder.resolve().parent):
        if (folder / name).exists():
            return folder / name
    raise InputError(
        f"{holder.name} keeps its data in {PureWindowsPath(name).name}, which is missing. "
        f"Copy that file to {holder.parent / name}."
    )
