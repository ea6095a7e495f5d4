"""The commands that open a window."""

import os
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from ..recipe import Recipe
from . import options
from .options import PATH, options_for
from .terminal import progress_bar, wrote


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@click.command("open")
@click.argument("files", nargs=-1, type=PATH)
def window(files: tuple[Path, ...] = ()) -> None:
    """Open napari with the Workbench, and a scan or result if one is named."""
    if missing := [file for file in files if not file.exists()]:
        raise InputError(f"{missing[0]} does not exist. Check the name and the folder.")
    if not has_display():
        raise InputError("There is no display to open a window on. Use tomosplit denoise, or see tomosplit --help.")
    from ..gui.launch import launch

    launch(files)


@click.command()
@click.argument("name", default="spectral", type=click.Choice(["spectral", "grating"]))
@click.option("-o", "--output", type=PATH, help="Write the result and a PNG instead of opening a window.")
@click.option("--save-scan", type=PATH, help="Only write the simulated scan, to try the other commands on.")
@options.overwrite
@options_for(Recipe, "denoise", "device", "training")
def demo(name: str, output: Path | None, save_scan: Path | None, overwrite: bool, **values: Any) -> None:
    """Denoise a simulated scan. Without a display it writes a result and a PNG."""
    recipe = options.recipe_from(None, values)
    if has_display() and not (output or save_scan):
        from ..gui.launch import launch

        launch(demo=name, recipe=recipe)
        return
    from .. import io, pipeline
    from ..io.outputs import check_output
    from ..reports.figures import save_figure, slices_figure
    from ..simulation import DEMO_SETTINGS, demo_rois, demo_scan

    if save_scan:
        io.save_scan(save_scan, demo_scan(name), overwrite)
        wrote([save_scan])
        return
    names = (Path(f"tomosplit-demo-{name}{f'-{index}' * (index > 1)}.h5") for index in count(1))
    output = output or next(
        path for path in names if overwrite or not (path.exists() or path.with_suffix(".png").exists())
    )
    for path in (output, picture := output.with_suffix(".png")):
        check_output(path, overwrite)
    recipe = recipe.changed(**DEMO_SETTINGS.get(name, {}))
    with progress_bar() as progress:
        result = replace(pipeline.denoise(demo_scan(name), recipe, progress), rois=demo_rois(name))
        wrote(io.save(output, result, overwrite, progress))
    save_figure(picture, slices_figure(result), overwrite)
    wrote([picture])
