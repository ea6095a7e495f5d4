"""From files to files. A large run keeps its finished slabs beside the output, and resumes from them."""

import hashlib
import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from ..analysis.trust import gain_verdict
from ..data import Scan
from ..description import Description
from ..errors import InputError
from ..execution.progress import Progress
from ..execution.workspace import Runner, Workspace, run_here
from ..io import load_result, save, survey
from ..io.outputs import check_output
from ..io.results.saving import writer_for
from ..pipeline import denoise, reconstruct
from ..recipe import Recipe


@dataclass(frozen=True)
class Order:
    """`protected` lists further inputs that the output must not replace."""

    scans: tuple[Path, ...]
    output: Path
    recipe: Recipe
    description: Description
    denoising: bool = True
    overwrite: bool = False
    reference: Path | None = None
    protected: tuple[Path, ...] = ()


def fulfil(order: Order, progress: Progress, runner: Runner | None = None) -> list[str]:
    """Returns what to tell the user."""
    writer_for(order.output)
    extras = (*order.protected, *(Path(path) for path in (order.reference, order.recipe.model) if path))
    check_output(order.output, order.overwrite, (*order.scans, *extras))
    scan = survey(order.scans, order.description).require()
    check_output(order.output, order.overwrite, scan.sources)
    folder = order.output.absolute().with_name(f"{order.output.name}.work")
    workspace = Workspace(folder / _fingerprint(order, scan, extras), runner or run_here, only_if_large=not runner)
    resumed = workspace.folder is not None and workspace.folder.exists()
    if order.denoising:
        result = denoise(
            scan, order.recipe, progress, workspace, load_result(order.reference) if order.reference else None
        )
    else:
        result = reconstruct(scan, order.recipe, progress, workspace)
    written = save(order.output, result, order.overwrite, progress)
    if workspace.folder:
        for finished in folder.glob("tomosplit-*"):
            shutil.rmtree(finished)
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
    lines = ["An interrupted run was resumed." * resumed, *result.notes, gain_verdict(result)]
    return [*filter(None, lines), *(f"Wrote {path}" for path in written)]


def try_to_fulfil(order: Order, progress: Progress) -> tuple[bool, list[str]]:
    """One bad scan among many does not stop the others."""
    try:
        return True, [f"{order.scans[0].name}: {line}" for line in fulfil(order, progress)]
    except InputError as error:
        return False, [f"{order.scans[0].name} failed: {error}"]


def _fingerprint(order: Order, scan: Scan, extras: tuple[Path, ...]) -> str:
    """Slabs are reused only if no input and no setting has changed."""
    inputs = [
        file for path in (*scan.sources, *extras) for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
    ]
    states = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in inputs if file.exists()]
    facts = (version("tomosplit"), order.recipe.to_json(), scan.description, order.denoising, states)
    return f"tomosplit-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"
