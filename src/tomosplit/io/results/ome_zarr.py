"""Results as OME-Zarr 0.5. The root image is the first contrast, and every other volume an image in a subgroup."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...data import Result, Volume
from ...execution.progress import Progress
from .header import copy_volume, each_volume, from_header, to_header

AXES = ("energy", "z", "y", "x")


def write(path: Path, result: Result, progress: Progress) -> None:
    import zarr

    root = zarr.open_group(path, mode="w", attributes={"tomosplit": to_header(result)})
    for index, (name, volume, report) in enumerate(each_volume(result, progress)):
        group = root.require_group(name) if index else root
        group.attrs["ome"] = _image(name, volume)
        # Chunks of about a megabyte: one slice of a few channels.
        plane = [min(length, 1024) for length in volume.shape[2:]]
        chunks = (int(np.clip(2**18 // np.prod(plane), 1, len(volume.data))), 1, *plane)
        array = group.create_array(
            "0", shape=volume.shape, dtype="float32", chunks=chunks, dimension_names=AXES, compressors=None
        )
        copy_volume(volume, array, report)
    if result.model:
        root.create_array("model", data=np.frombuffer(result.model, np.uint8))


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


def header(path: Path) -> str | None:
    metadata = path / "zarr.json"
    return json.loads(metadata.read_bytes()).get("attributes", {}).get("tomosplit") if metadata.is_file() else None


def read(path: Path, header: str) -> Result:
    import zarr

    root: Any = zarr.open_group(path.absolute(), mode="r")
    model = root["model"][:].tobytes() if "model" in root else None
    return from_header(header, path, lambda name, shape: root[f"{name}/0" if name in root else "0"], model)
