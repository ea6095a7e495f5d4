"""Results as OME-Zarr 0.5. The root image is the first contrast, and every other volume an image in a subgroup."""

import json
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...data import Result, Volume
from ...data.arrays import moved
from ...errors import InputError
from ...execution.progress import Progress
from ..zarr_chunks import stored_chunks
from .header import Header, from_header, to_header
from .version_1 import may_lack_chunks
from .volumes import chunk_shape, each_slab, each_volume

AXES = ("energy", "z", "y", "x")


def write(path: Path, result: Result, progress: Progress) -> None:
    import zarr

    root = zarr.open_group(path, mode="w", attributes={"tomosplit": to_header(result)})
    for index, (name, volume, report) in enumerate(each_volume(result, progress)):
        group = root.require_group(name) if index else root
        group.attrs["ome"] = _image(name, volume)
        array = _new_array(group, "0", volume.shape, chunk_shape(volume), "float32", dimension_names=AXES)
        for slab, values in each_slab(volume, report):
            _write_chunks(array, slab, values)
    if result.model:
        size = (len(result.model),)
        _new_array(root, "model", size, size, "uint8")[:] = np.frombuffer(result.model, np.uint8)


def _new_array(group: Any, name: str, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: str, **more: Any) -> Any:
    """Each chunk has a checksum, and those of zeros are stored too, so that one that is absent is known to be lost."""
    from zarr.codecs import Crc32cCodec

    config = {"write_empty_chunks": True}
    return group.create_array(
        name, shape=shape, chunks=chunks, dtype=dtype, compressors=Crc32cCodec(), config=config, **more
    )


def _write_chunks(array: Any, slab: slice, values: np.ndarray) -> None:
    """One at a time. Given several, zarr goes on writing the rest after one has failed, into a draft that is gone."""
    starts = (range(0, length, chunk) for length, chunk in zip(values.shape, array.chunks))
    for corner in product(*starts):
        energy, z, y, x = (slice(start, start + chunk) for start, chunk in zip(corner, array.chunks))
        array[energy, moved(z, slab.start), y, x] = values[energy, z, y, x]


def _image(name: str, volume: Volume) -> dict[str, Any]:
    step = volume.channels.step_kev
    axes = [{"name": "energy", "type": "energy"} | ({"unit": "kiloelectronvolt"} if step else {})]
    axes += [{"name": axis, "type": "space"} | ({"unit": "millimeter"} if volume.voxel_mm else {}) for axis in AXES[1:]]
    transforms = [
        {"type": "scale", "scale": [step or 1.0, *[volume.voxel_mm or 1.0] * 3]},
        {"type": "translation", "translation": [float(volume.channels.positions[0]) if step else 0.0, 0.0, 0.0, 0.0]},
    ]
    datasets = [{"path": "0", "coordinateTransformations": transforms}]
    return {"version": "0.5", "multiscales": [{"name": f"{name} ({volume.unit})", "axes": axes, "datasets": datasets}]}


def header_text(path: Path) -> str | None:
    metadata = path / "zarr.json"
    return json.loads(metadata.read_bytes()).get("attributes", {}).get("tomosplit") if metadata.is_file() else None


def read(path: Path, header: Header) -> Result:
    import zarr

    root: Any = zarr.open_group(path.absolute(), mode="r")
    first = next(iter(header["volumes"]))

    def whole(name: str, entry: dict[str, Any] | None = None) -> Any:
        array = root.get(name)
        if array is not None:
            stored = stored_chunks(array, path / name)
            if stored.all() or (entry and header["version"] == 1 and may_lack_chunks(header, entry, stored)):
                return array
        raise InputError(f"{path.name} is incomplete: parts of {name} are missing. Copy the whole folder again.")

    model = whole("model")[:].tobytes() if (path / "model").exists() else None
    return from_header(header, path, lambda name, entry: whole("0" if name == first else f"{name}/0", entry), model)
