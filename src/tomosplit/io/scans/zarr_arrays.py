"""A Zarr array, or any array of a Zarr group."""

from pathlib import Path
from typing import Any

from .contents import Contents


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def read(path: Path) -> Contents:
    import zarr

    root = zarr.open(path.absolute(), mode="r")
    members = [(path.stem, root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)
    arrays = {name: item for name, item in members if isinstance(item, zarr.Array)}

    def member(name: str) -> tuple[Any, str] | None:
        return (arrays[name], str(arrays[name].attrs.get("units", ""))) if name in arrays else None

    return Contents(path, "Zarr", datasets={name: array.shape for name, array in arrays.items()}, member=member)
