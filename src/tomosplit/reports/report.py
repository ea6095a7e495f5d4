"""A report in one HTML file."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape
from importlib.metadata import version
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..analysis.measuring import CNR_FORMULA, Measurement, describe_marks
from ..analysis.trust import gain_verdict, missing_checks, roi_verdict
from ..data import Result
from ..data.contrasts import contrast_title
from ..io.text.spreadsheets import Rows, edge_rows
from .figures import encoded, slices_figure, spectra_figure, view_figure
from .methods import methods_paragraph
from .view import View

CITATIONS = (
    "A. A. Hendriksen, D. M. Pelt and K. J. Batenburg, Noise2Inverse, IEEE Trans. Comput. Imaging 6, 1320 (2020).",
    "R. K. Kumrular and T. Blumensath, Unsupervised Denoising in Spectral CT, Sensors 24, 6654 (2024).",
    "S. Wirtensohn et al., Self-supervised denoising of grating-based phase-contrast CT, Sci. Rep. 14, 32169 (2024).",
)
STYLE_SHEET = """
body{font:15px/1.5 system-ui,sans-serif;max-width:62em;margin:2em auto;padding:0 1em;color:#1c2024}
img{max-width:100%}table{border-collapse:collapse;font-size:14px}h2{margin-top:1.6em;border-bottom:1px solid #d5d9de}
td,th{padding:.2em .8em .2em 0;text-align:left;vertical-align:top;border-bottom:1px solid #eceef0}"""


def page(title: str, sections: Mapping[str, str]) -> bytes:
    body = "".join(f"<h2>{escape(heading)}</h2>\n{html}\n" for heading, html in sections.items() if html)
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
    return f"{head}<style>{STYLE_SHEET}</style>\n<h1>{escape(title)}</h1>\n{body}</html>".encode(errors="replace")


def picture(figure: Figure, description: str) -> str:
    content = base64.b64encode(encoded(figure, "png", dpi=200)).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{content}">'


def paragraphs(*sentences: str) -> str:
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences if sentence)


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:.4g}"
    return "" if value is None else escape(str(value))


def table(rows: Rows) -> str:
    titles = list(dict.fromkeys(title for row in rows for title, value in row.items() if _cell(value)))
    head = "".join(f"<th>{escape(title.replace('_kev', ' (keV)').replace('_', ' '))}</th>" for title in titles)
    lines = ("".join(f"<td>{_cell(row.get(title))}</td>" for title in titles) for row in rows)
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>" if rows else ""


def report(result: Result, measurements: Sequence[Measurement], concentrations: Rows | None = None) -> bytes:
    is_spectral = len(next(iter(result.values())).channels) > 1
    settings = {} if result.is_imported else {**result.description, **result.recipe.model_dump(exclude_none=True)}
    libraries = ("tomosplit", "numpy", "scipy", "numba", "torch", "xraydb")
    sections = {
        "Images": picture(slices_figure(result), "The middle slice") + _composite(result),
        "Checks": paragraphs(missing_checks(result), gain_verdict(result), *_marks(result), *result.notes),
        "ROIs": _regions(result, measurements) if measurements else "",
        "Absorption edges": table(edge_rows(result, measurements)) if is_spectral else "",
        "Concentrations": table(concentrations or []),
        "Methods": paragraphs(methods_paragraph(result, measurements)),
        "Settings": paragraphs(_assignments(settings)),
        "Fitted to this scan": paragraphs(_assignments(result.fitted)),
        "Versions": paragraphs(", ".join(f"{name} {version(name)}" for name in libraries)),
        "Citations": paragraphs(*CITATIONS),
    }
    return page(result.name, sections)


def _assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value!s:.80}" for name, value in values.items())


def _composite(result: Result) -> str:
    return picture(view_figure(replace(result, rois=())), "The maps in colour") if View.of(result).tints else ""


def _marks(result: Result) -> list[str]:
    sentences = []
    for mark in (mark for mark in result.marks if mark.contrast in result):
        channels = result[mark.contrast].channels
        where = describe_marks(channels, [mark.cause * (index in mark.channels) for index in range(len(channels))])
        share = f"{100 * mark.cells.mean():.3g}% of the voxels"
        sentences.append(f"Unreliable {contrast_title(mark.contrast)} in {share}: {where}.")
    return sentences


def _regions(result: Result, measurements: Sequence[Measurement]) -> str:
    rows = [
        {"ROI": found.roi.name, "contrast": found.contrast, "unit": result[found.contrast].unit, "voxels": found.voxels}
        | {title: _average(values, found) for title, values in zip(("mean", "SD", "CNR"), found.values)}
        | {"check": f"{found.warning} {roi_verdict(found)}".strip()}
        for found in measurements
    ]
    key = paragraphs(f"The table averages over the reliable channels. {CNR_FORMULA}.")
    return picture(spectra_figure(result, measurements), "Each ROI's spectrum") + table(rows) + key


def _average(values: np.ndarray | None, found: Measurement) -> float | None:
    return None if values is None or not found.reliable.any() else float(values[found.reliable].mean())
