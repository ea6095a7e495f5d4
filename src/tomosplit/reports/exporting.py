"""Every kind of export, chosen by the file's ending."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ..analysis.decomposition import Decomposition
from ..analysis.measuring import Measurement, measure
from ..data import Result
from ..errors import InputError
from ..execution.progress import Progress, Update, silent
from ..io.outputs import write_bytes, writing
from ..io.results.saving import save
from ..io.text.rois import save_rois
from ..io.text.spreadsheets import Rows, concentration_rows, edge_rows, spectrum_rows, to_csv


def tables(result: Result, measurements: Sequence[Measurement], decomposition: Decomposition | None) -> dict[str, Rows]:
    """The tables that apply, by the word that their file's name gains."""
    found = {"": spectrum_rows(result, measurements)}
    if "attenuation" in result and len(result["attenuation"].channels) > 1:
        found["-edges"] = edge_rows(result, measurements)
    if decomposition:
        found["-concentrations"] = concentration_rows(result, measurements, decomposition)
    return found


def write_tables(path: Path, found: dict[str, Rows], overwrite: bool, inputs: Sequence[Path]) -> list[Path]:
    files = {path.with_stem(path.stem + word): rows for word, rows in found.items()}
    with ExitStack() as stack:
        for target, rows in files.items():
            # The byte order mark makes Excel read names as UTF-8.
            stack.enter_context(writing(target, overwrite, inputs)).write_bytes(
                to_csv(rows).encode("utf-8-sig", "replace")
            )
    return list(files)


def export(
    path: Path,
    result: Result,
    overwrite: bool = False,
    progress: Progress = silent,
    decomposition: Decomposition | None = None,
) -> list[Path]:
    """Write the volumes, or what the result's ROIs hold, and return the files written."""
    name, kind = path.name.lower(), path.suffix.lower()
    if kind not in (".csv", ".json", ".html", ".png", ".svg", ".pdf", ".safetensors"):
        return save(path, result, overwrite, progress)
    progress(Update("Writing", 0))
    if kind == ".safetensors" or name.endswith("recipe.json"):
        content = result.model if kind == ".safetensors" else result.recipe.to_json().encode()
        if not content:
            raise InputError("This result holds no model. Only the methods auto and n2i give one.")
        write_bytes(path, content, overwrite, result.sources)
        return [path]
    if not result.rois and kind in (".csv", ".json"):
        raise InputError("There are no ROIs to export. Draw or load one first.")
    if kind == ".json":
        save_rois(path, result.rois, overwrite, result.sources)
        return [path]
    measurements = measure(result, result.rois)
    found = tables(result, measurements, decomposition)
    if kind == ".csv":
        return write_tables(path, found, overwrite, result.sources)
    from .figures import save_figure, slices_figure, spectra_figure
    from .report import report

    if kind == ".html":
        write_bytes(path, report(result, measurements, found.get("-concentrations")), overwrite, result.sources)
    else:
        save_figure(
            path,
            spectra_figure(result, measurements) if result.rois else slices_figure(result),
            overwrite,
            result.sources,
        )
    return [path]
