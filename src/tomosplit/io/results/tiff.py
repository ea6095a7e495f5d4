"""Results as OME-TIFF, with an image for each volume, and as ImageJ hyperstacks, which hold one."""

import math
import zlib
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...data import LazyArray, Result, Volume, blocks
from ...data.arrays import Box
from ...errors import InputError
from ...execution.progress import Progress, track
from ...execution.workspace import SLAB_VALUES
from ..tiff import SUFFIXES, whole_tiff
from .header import RESULT_FORMAT, Header, from_header, to_header
from .volumes import each_volume, stored_volumes

# A private tag with the CRC-32 of every page. An editor that saves the file again drops it.
CHECKSUMS = 65331


def _pages(volume: Volume, checksums: list[int], progress: Progress) -> Iterator[np.ndarray]:
    channels, slices, height, width = volume.shape
    parts = [(channel, slab) for channel in range(channels) for slab in blocks(slices, SLAB_VALUES / (height * width))]
    for channel, slab in track(parts, "Writing", progress):
        for page in np.ascontiguousarray(volume[channel, slab], "<f4"):
            checksums.append(zlib.crc32(page))
            yield page


def _room_for_checksums(result: Result) -> list[Any]:
    pages = sum(math.prod(volume.shape[:2]) for _, _, volume in stored_volumes(result).values())
    return [(CHECKSUMS, "B", 4 * pages, bytes(4 * pages), True)]


def _store_checksums(path: Path, checksums: list[int]) -> None:
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[CHECKSUMS].overwrite(np.array(checksums, "<u4").tobytes())


def write_ome(path: Path, result: Result, progress: Progress) -> None:
    checksums: list[int] = []
    with tifffile.TiffWriter(path, bigtiff=True, ome=True, byteorder="<") as file:
        for index, (name, volume, report) in enumerate(each_volume(result, progress)):
            metadata: dict[str, Any] = {"axes": "CZYX", "Name": f"{name} ({volume.unit})"}
            metadata["Channel"] = {"Name": list(volume.channels.labels)}
            if volume.voxel_mm:
                metadata |= {f"PhysicalSize{axis}": 1e3 * volume.voxel_mm for axis in "XYZ"}
            options: dict[str, Any] = {"metadata": metadata, "photometric": "minisblack"}
            if not index:
                metadata["Description"], options["extratags"] = to_header(result), _room_for_checksums(result)
            file.write(_pages(volume, checksums, report), shape=volume.shape, dtype="float32", **options)
    _store_checksums(path, checksums)


def write_imagej(path: Path, result: Result, progress: Progress) -> None:
    """Energy takes the place of time, since ImageJ shows at most seven channels as such."""
    ((_, volume, report),) = each_volume(result, progress)
    metadata: dict[str, Any] = {"axes": "TZYX", "Info": to_header(result), "vunit": volume.unit}
    metadata["Labels"] = [label for label in volume.channels.labels for _ in range(volume.shape[1])]
    metadata["min"], metadata["max"] = volume.contrast_limits()
    if volume.voxel_mm:
        metadata |= {"spacing": volume.voxel_mm, "unit": "mm"}
    if step := volume.channels.step_kev:
        metadata |= {"finterval": step, "tunit": "keV"}
    checksums: list[int] = []
    with tifffile.TiffWriter(path, imagej=True, byteorder="<") as file:
        # Past 4 GB, ImageJ reads the frames that follow a single directory.
        options: dict[str, Any] = {"metadata": metadata, "truncate": volume.data.size > 2**29}
        options["resolution"] = (1 / volume.voxel_mm,) * 2 if volume.voxel_mm else None
        options["extratags"] = _room_for_checksums(result)
        file.write(_pages(volume, checksums, report), shape=volume.shape, dtype="float32", **options)
    _store_checksums(path, checksums)


def header_text(path: Path) -> str | None:
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return None
    with whole_tiff(path, _multifile=False) as file:
        found = (file.imagej_metadata or {}).get("Info", "")
        if file.is_ome:
            from xml.etree import ElementTree

            found = ElementTree.fromstring(file.ome_metadata or "").findtext("{*}Image/{*}Description", "")
    return found if found.startswith(f'{{"format": "{RESULT_FORMAT}"') else None


def read(path: Path, header: Header) -> Result:
    with whole_tiff(path) as file:
        checksums = np.frombuffer(file.pages.first.tags.valueof(CHECKSUMS, b""), "<u4")
        volumes, first_page = {}, 0
        for (name, entry), series in zip_longest(header["volumes"].items(), file.series[: len(header["volumes"])]):
            shape = tuple(entry["shape"])
            if not series or not series.dataoffset or series.size != math.prod(shape) or series.dtype != np.float32:
                raise InputError(f"{path.name} was changed after it was exported. Export it again.")
            pages = slice(first_page, first_page := first_page + math.prod(shape[:2]))
            volumes[name] = _volume(path.absolute(), series.dataoffset, shape, file.byteorder, checksums[pages])
    return from_header(header, path, lambda name, entry: volumes[name])


def _volume(path: Path, offset: int, shape: tuple[int, ...], byte_order: str, checksums: np.ndarray) -> LazyArray:
    """Each page is tested when it is first read from. A side view, which takes one line of every page, tests none."""
    untested = np.full(shape[:2], len(checksums) > 0)

    def read(box: Box) -> np.ndarray:
        pages = np.memmap(path, f"{byte_order}f4", "r", offset, shape)
        _, slices, rows, columns = (part.stop - part.start for part in box)
        side_view = slices > 1 and min(rows, columns) == 1 < min(shape[2:])
        if not side_view:
            for channel, z in np.argwhere(untested[box[:2]]) + np.array([box[0].start, box[1].start]):
                if zlib.crc32(pages[channel, z]) != checksums[channel * shape[1] + z]:
                    raise InputError(f"Slice {z} of channel {channel} in {path.name} is damaged. Copy the file again.")
            untested[box[:2]] = False
        return pages[box].astype(np.float32)

    return LazyArray(shape, read)
