"""Results as OME-TIFF, with an image for each volume, and as ImageJ hyperstacks, which hold one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...data import LazyArray, Result, Volume, blocks
from ...data.arrays import Box
from ...errors import InputError
from ...execution.progress import Progress, track
from ...execution.workspace import SLAB_VALUES
from .header import RESULT_FORMAT, each_volume, from_header, parse_header, to_header


def _pages(volume: Volume, progress: Progress) -> Iterator[np.ndarray]:
    channels, slices, height, width = volume.shape
    parts = [(channel, slab) for channel in range(channels) for slab in blocks(slices, SLAB_VALUES / (height * width))]
    for channel, slab in track(parts, "Writing", progress):
        yield from np.ascontiguousarray(volume[channel, slab], np.float32)


def write_ome(path: Path, result: Result, progress: Progress) -> None:
    with tifffile.TiffWriter(path, bigtiff=True, ome=True, byteorder="<") as file:
        for index, (name, volume, report) in enumerate(each_volume(result, progress)):
            metadata: dict[str, Any] = {"axes": "CZYX", "Name": f"{name} ({volume.unit})"}
            metadata["Channel"] = {"Name": list(volume.channels.labels)}
            if volume.voxel_mm:
                metadata |= {f"PhysicalSize{axis}": 1e3 * volume.voxel_mm for axis in "XYZ"}
            if not index:
                metadata["Description"] = to_header(result)
            file.write(
                _pages(volume, report), shape=volume.shape, dtype="float32", photometric="minisblack", metadata=metadata
            )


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
    with tifffile.TiffWriter(path, imagej=True, byteorder="<") as file:
        # Past 4 GB, ImageJ reads the frames that follow a single directory.
        options: dict[str, Any] = {"metadata": metadata, "truncate": volume.data.size > 2**29}
        options["resolution"] = (1 / volume.voxel_mm,) * 2 if volume.voxel_mm else None
        file.write(_pages(volume, report), shape=volume.shape, dtype="float32", **options)


def header(path: Path) -> str | None:
    if path.suffix.lower() not in (".tif", ".tiff") or not path.is_file():
        return None
    with tifffile.TiffFile(path) as file:
        found = (file.imagej_metadata or {}).get("Info", "")
        if file.is_ome:
            from xml.etree import ElementTree

            found = ElementTree.fromstring(file.ome_metadata or "").findtext("{*}Image/{*}Description", "")
    return found if found.startswith(f'{{"format": "{RESULT_FORMAT}"') else None


def read(path: Path, header: str) -> Result:
    volumes = parse_header(header, path)["volumes"]
    with tifffile.TiffFile(path) as file:
        found = [(series.dataoffset, series.size, series.dtype, file.byteorder) for series in file.series]
    stored = dict(zip(volumes, found))

    def array(name: str, shape: tuple[int, ...]) -> LazyArray:
        offset, size, dtype, order = stored[name]
        if offset is None or size != np.prod(shape) or dtype != np.float32:
            raise InputError(
                f"{path.name} was changed after it was exported. Open it as a plain stack, or export again."
            )

        def read(box: Box) -> np.ndarray:
            return np.memmap(path, f"{order}f4", "r", offset, shape)[box].astype(np.float32)

        return LazyArray(shape, read)

    return from_header(header, path, array)
