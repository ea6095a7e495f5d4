"""Every kind of export, chosen by the file's ending."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ..analysis.decomposition import Decomposition
from ..analysis.measuring import Measurement, measure
from ..data import Result
from ..errors import InputError
from ..execution.progress import Progress, Update, silent
from ..io.outputs import check_output, write_bytes, writing
from ..io.results.saving import files_per_contrast, save, writer_for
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


def write_tables(
    path: Path, found: dict[str, Rows], overwrite: bool, inputs: Sequence[Path], titles: Sequence[str] = ()
) -> list[Path]:
    """A table without rows still gets the header of `titles`."""
    files = {path.with_stem(path.stem + word): rows for word, rows in found.items()}
    with ExitStack() as stack:
        for target, rows in files.items():
            # The byte order mark makes Excel read names as UTF-8.
            content = to_csv(rows, titles=titles).encode("utf-8-sig", "replace")
            stack.enter_context(writing(target, overwrite, inputs)).write_bytes(content)
    return list(files)


def save_maps(path: str | Path, result: Result, overwrite: bool = False, progress: Progress = silent) -> list[Path]:
    """Write each of a result's maps to a file of its own, whose name is that of `path` and then the map's."""
    path = Path(path)
    if not result.maps:
        raise InputError("There are no maps to export. Find the elements, or make maps of materials, first.")
    ending = path.name[-8:] if path.name.lower().endswith(".ome.tif") else path.suffix
    words = [re.sub(r"[^\w.+-]+", "_", name) for name in result.maps]
    if len({word.casefold() for word in words}) < len(words):
        words = [f"{number}-{word}" for number, word in enumerate(words, 1)]
    files = [path.with_name(f"{path.name.removesuffix(ending)}-{word}{ending}") for word in words]
    for file in files:
        writer_for(file)
        check_output(file, overwrite, result.sources)
    for file, (name, volume) in zip(files, result.maps.items()):
        alone = Result({"map": volume}, result.recipe, name=f"{result.name} {name}", sources=result.sources)
        save(file, alone, overwrite, progress)
    return files


def export(
    path: Path,
    result: Result,
    overwrite: bool = False,
    progress: Progress = silent,
    decomposition: Decomposition | None = None,
) -> list[Path]:
    """Write the volumes, or what the result's ROIs hold, and return the files written."""
    name, kind = path.name.lower(), path.suffix.lower()
    if kind not in (".csv", ".json", ".zip", ".roi", ".html", ".png", ".svg", ".pdf", ".safetensors"):
        written = save(path, result, overwrite, progress)
        # An ImageJ TIFF holds one volume, so the maps go beside it.
        if result.maps and files_per_contrast(path, result):
            written += save_maps(path, result, overwrite, progress)
        return written
    progress(Update("Writing", 0))
    if kind == ".safetensors" or name.endswith("recipe.json"):
        content = result.model if kind == ".safetensors" else result.recipe.to_json().encode()
        if not content:
            raise InputError("This result holds no model. Only the methods auto and n2i give one.")
        write_bytes(path, content, overwrite, result.sources)
        return [path]
    if not result.rois and kind in (".csv", ".json", ".zip", ".roi"):
        raise InputError("There are no ROIs to export. Draw or load one first.")
    if kind in (".json", ".zip", ".roi"):
        save_rois(path, result.rois, overwrite, result.sources)
        return [path]
    measurements = measure(result, result.rois)
    found = tables(result, measurements, decomposition)
    if kind == ".csv":
        return write_tables(path, found, overwrite, result.sources)
    from .figures import save_figure, spectra_figure
    from .report import report

    if kind == ".html":
        write_bytes(path, report(result, measurements, found.get("-concentrations")), overwrite, result.sources)
    else:
        save_figure(path, spectra_figure(result, measurements), overwrite, result.sources)
    return [path]
