"""From files to files. A large run keeps its finished slabs beside the output, and resumes from them."""

import hashlib
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from ..analysis.trust import gain_verdict
from ..data import Result, Scan
from ..denoising.stacks.method import denoise_stack
from ..description import Description, sidecar_path
from ..errors import InputError
from ..execution.progress import Progress
from ..execution.workspace import Runner, Workspace, run_here
from ..io import is_result, load_header, load_result, save, stored_description, survey
from ..io.outputs import check_output, check_spares
from ..io.results.compact import check_compact
from ..io.results.header import Header
from ..io.results.replay import Replay
from ..io.results.saving import check_spares_fbp, files_per_contrast, writer_for
from ..io.scans.stacks import read_stack_parts, stack_of
from ..pipeline import denoise, reconstruct
from ..recipe import Recipe


@dataclass(frozen=True)
class Order:
    """`replay` fills in the `description`. `protected` lists further inputs that the output must not replace.

    In a series, a result keeps its order's `stamp` to be known by, and may start from the model of an `earlier` output.
    """

    scans: tuple[Path, ...]
    output: Path
    recipe: Recipe
    description: Description
    denoising: bool = True
    overwrite: bool = False
    reference: Path | None = None
    protected: tuple[Path, ...] = ()
    replay: Replay | None = None
    stamp: str = ""
    earlier: tuple[Path, ...] = ()
    compact: bool = False

    @property
    def other_inputs(self) -> tuple[Path, ...]:
        """What the run reads beside the scan."""
        return (
            *self.protected,
            *(Path(path) for path in (self.reference, self.recipe.model, self.recipe.calibration) if path),
        )

    def described(self) -> tuple[Description, list[str]]:
        """The description with the replayed one filled in, and what to tell the user of that."""
        return self.replay.applied(self.scans, self.description) if self.replay else (self.description, [])


def open_scan(order: Order) -> Scan:
    description, notes = order.described()
    scan = survey(order.scans, description).require()
    return replace(scan, notes=(*notes, *scan.notes))


def open_stack(order: Order) -> Result | None:
    """The slices to denoise, or None if the order is for projections."""
    if not order.denoising:
        return None
    if is_result(order.scans[0]):
        if len(order.scans) > 1:
            raise InputError(f"{order.scans[0].name} is a result. Give it alone, or use --each.")
        return load_result(order.scans[0])
    description = stored_description(order.scans).overridden(order.described()[0])
    if not (description.reconstructed or description.factor):
        return None
    description = description.changed(voxel_mm=order.recipe.voxel_size_mm or description.voxel_mm)
    return stack_of(read_stack_parts(order.scans, description), description, order.scans)


def fulfil(order: Order, progress: Progress, runner: Runner | None = None) -> list[str]:
    """Returns what to tell the user."""
    writer_for(order.output)
    if order.compact:
        check_spares_fbp(order.output)
    check_output(order.output, order.overwrite, (*order.scans, *order.other_inputs))
    scan = open_stack(order) or open_scan(order)
    if order.compact:
        check_compact(order.output, order.recipe.method if order.denoising and isinstance(scan, Scan) else None)
    inputs = (*scan.sources, sidecar_path(order.scans), *order.other_inputs)
    check_spares([order.output], inputs)

    folder = order.output.absolute().with_name(f"{order.output.name}.work")
    # A cluster's workers hand their slabs over through files, whatever their size.
    workspace = Workspace(folder / _run_name(order, scan), runner or run_here, only_if_large=not runner)
    lines = ["An interrupted run was resumed."] if workspace.folder and workspace.folder.exists() else []
    if isinstance(scan, Result):
        result = denoise_stack(scan, order.recipe, progress, workspace)
    elif order.denoising:
        reference = load_result(order.reference) if order.reference else None
        result = denoise(scan, order.recipe, progress, workspace, reference)
    else:
        result = reconstruct(scan, order.recipe, progress, workspace)
    if order.stamp:
        result = replace(result, fitted={**result.fitted, "series_stamp": order.stamp})
    check_spares(files_per_contrast(order.output, result), inputs)
    written = save(order.output, result, order.overwrite, progress, order.compact)

    for finished in folder.glob("tomosplit-*"):
        shutil.rmtree(finished, ignore_errors=True)
    with suppress(OSError):
        folder.rmdir()
    lines += [*result.notes, gain_verdict(result)]
    return [*filter(None, lines), *(f"Wrote {path}" for path in written)]


def finished_header(order: Order) -> Header | None:
    """The output's header, if a series made it from these inputs and settings."""
    with suppress(InputError):
        header = load_header(order.output) if order.stamp and order.output.exists() else None
        return header if header and header["fitted"].get("series_stamp") == order.stamp else None
    return None


def digest(inputs: Iterable[Path], *settings: object) -> str:
    """It changes with any of these files or settings."""
    states = []
    for path in inputs:
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        states += [
            (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()
        ]
    return hashlib.sha256(repr((version("tomosplit"), *settings, states)).encode()).hexdigest()[:16]


def _run_name(order: Order, scan: Scan | Result) -> str:
    """Slabs are reused only if no input and no setting has changed."""
    inputs = (*scan.sources, *order.other_inputs)
    return f"tomosplit-{digest(inputs, order.recipe.to_json(), scan.description, order.denoising)}"
