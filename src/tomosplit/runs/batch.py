"""From files to files. A large run keeps its finished slabs beside the output, and resumes from them."""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from ..analysis.trust import gain_verdict
from ..data import Scan
from ..description import Description, sidecar_path
from ..execution.progress import Progress
from ..execution.workspace import Runner, Workspace, run_here
from ..io import load_result, save, survey
from ..io.outputs import check_output, check_spares
from ..io.results.replay import Replay
from ..io.results.saving import files_per_contrast, writer_for
from ..pipeline import denoise, reconstruct
from ..recipe import Recipe


@dataclass(frozen=True)
class Order:
    """`replay` fills in the `description`. `protected` lists further inputs that the output must not replace."""

    scans: tuple[Path, ...]
    output: Path
    recipe: Recipe
    description: Description
    denoising: bool = True
    overwrite: bool = False
    reference: Path | None = None
    protected: tuple[Path, ...] = ()
    replay: Replay | None = None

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


def fulfil(order: Order, progress: Progress, runner: Runner | None = None) -> list[str]:
    """Returns what to tell the user."""
    writer_for(order.output)
    check_output(order.output, order.overwrite, (*order.scans, *order.other_inputs))
    scan = open_scan(order)
    inputs = (*scan.sources, sidecar_path(order.scans), *order.other_inputs)
    check_spares([order.output], inputs)

    folder = order.output.absolute().with_name(f"{order.output.name}.work")
    # A cluster's workers hand their slabs over through files, whatever their size.
    workspace = Workspace(folder / _run_name(order, scan), runner or run_here, only_if_large=not runner)
    lines = ["An interrupted run was resumed."] if workspace.folder and workspace.folder.exists() else []
    if order.denoising:
        reference = load_result(order.reference) if order.reference else None
        result = denoise(scan, order.recipe, progress, workspace, reference)
    else:
        result = reconstruct(scan, order.recipe, progress, workspace)
    check_spares(files_per_contrast(order.output, result), inputs)
    written = save(order.output, result, order.overwrite, progress)

    for finished in folder.glob("tomosplit-*"):
        shutil.rmtree(finished, ignore_errors=True)
    with suppress(OSError):
        folder.rmdir()
    lines += [*result.notes, gain_verdict(result)]
    return [*filter(None, lines), *(f"Wrote {path}" for path in written)]


def _run_name(order: Order, scan: Scan) -> str:
    """Slabs are reused only if no input and no setting has changed."""
    states = []
    for path in (*scan.sources, *order.other_inputs):
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        states += [
            (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()
        ]
    facts = (version("tomosplit"), order.recipe.to_json(), scan.description, order.denoising, states)
    return f"tomosplit-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"
