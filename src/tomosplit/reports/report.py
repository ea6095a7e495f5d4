"""A report in one HTML file."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from importlib.metadata import version
from typing import Any

from matplotlib.figure import Figure

from ..analysis.measuring import CNR_FORMULA, Measurement
from ..analysis.trust import gain_verdict, roi_verdict
from ..data import Result
from ..io.text.spreadsheets import Rows, edge_rows
from ..recipe import METHOD_TEXTS
from .figures import encoded, slices_figure, spectra_figure

CITATIONS = (
    "A. A. Hendriksen, D. M. Pelt and K. J. Batenburg, Noise2Inverse, IEEE Trans. Comput. Imaging 6, 1320 (2020).",
    "R. K. Kumrular and T. Blumensath, Unsupervised Denoising in Spectral CT, Sensors 24, 6654 (2024).",
    "S. Wirtensohn et al., Self-supervised denoising of grating-based phase-contrast CT, Sci. Rep. 14, 32169 (2024).",
)
STYLE = """body{font:15px/1.5 system-ui,sans-serif;max-width:62em;margin:2em auto;padding:0 1em;color:#1c2024}
img{max-width:100%}table{border-collapse:collapse;font-size:14px}h2{margin-top:1.6em;border-bottom:1px solid #d5d9de}
td,th{padding:.2em .8em .2em 0;text-align:left;vertical-align:top;border-bottom:1px solid #eceef0}"""


def page(title: str, sections: Mapping[str, str]) -> bytes:
    body = "".join(f"<h2>{escape(heading)}</h2>\n{html}\n" for heading, html in sections.items() if html)
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title><style>{STYLE}</style>'
    return f"{head}\n<h1>{escape(title)}</h1>\n{body}</html>".encode(errors="replace")


def picture(figure: Figure, description: str) -> str:
    content = base64.b64encode(encoded(figure, "png")).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{content}">'


def paragraphs(*sentences: str) -> str:
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences if sentence)


def table(rows: Rows) -> str:
    def cell(value: Any) -> str:
        return (
            ""
            if value is None or value != value
            else f"{value:.4g}"
            if isinstance(value, float)
            else escape(str(value))
        )

    titles = list(dict.fromkeys(title for row in rows for title in row))
    head = "".join(f"<th>{escape(title.replace('_kev', ' (keV)').replace('_', ' '))}</th>" for title in titles)
    lines = ("".join(f"<td>{cell(row.get(title))}</td>" for title in titles) for row in rows)
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>" if rows else ""


def methods_paragraph(result: Result) -> str:
    recipe, volume = result.recipe, next(iter(result.values()))
    if not result.diagnostics:
        return f"The volume was reconstructed elsewhere, and measured with tomosplit {version('tomosplit')}."
    voxels = f"of {volume.voxel_mm:.4g} mm" if volume.voxel_mm else "of uncalibrated size"
    applied = [item.title.lower() for item in recipe.settings("corrections")[1:] if getattr(recipe, item.name)]
    text = (
        f"The scan was reconstructed by filtered backprojection ({recipe.filter} filter, cut-off {recipe.cutoff:g}) on "
        f"{' x '.join(map(str, volume.shape[1:]))} voxels {voxels} with tomosplit {version('tomosplit')}"
        + (f", after corrections for {', '.join(applied)}. " if applied else ". ")
    )
    if result.denoised:
        names = ("splits", "phase_splits", "components", "steps", "weight", "iterations", "blur", "patch")
        settings = [
            f"{name.replace('_', ' ')} {value:g}" for name in names if (value := getattr(recipe, name)) is not None
        ]
        text += f"It was denoised by {METHOD_TEXTS[recipe.method]} ({', '.join([*settings, f'seed {recipe.seed}'])})."
    return text


def report(result: Result, measurements: Sequence[Measurement], concentrations: Rows | None = None) -> bytes:
    summary = [
        {"ROI": found.roi.name, "contrast": found.contrast, "unit": result[found.contrast].unit, "voxels": found.voxels}
        | {
            title: None if values is None else float(values.mean())
            for title, values in zip(("mean", "SD", "CNR"), found.values)
        }
        | {"check": roi_verdict(found)}
        for found in measurements
    ]
    regions = picture(spectra_figure(result, measurements), "Each ROI's spectrum") if measurements else ""
    settings = {**result.description, **result.recipe.model_dump(exclude_none=True)} if result.diagnostics else {}
    libraries = ("tomosplit", "numpy", "scipy", "numba", "torch", "xraydb")
    sections = {
        "Images": picture(slices_figure(result), "The middle slice"),
        "Checks": paragraphs(gain_verdict(result), *result.notes),
        "ROIs": regions and regions + table(summary) + paragraphs(f"The table averages over channels. {CNR_FORMULA}."),
        "Absorption edges": table(edge_rows(result, measurements)) if len(next(iter(result.values())).data) > 1 else "",
        "Concentrations": table(concentrations or []),
        "Methods": paragraphs(methods_paragraph(result)),
        "Settings": paragraphs(", ".join(f"{name} = {value!s:.80}" for name, value in settings.items()))
        * bool(settings),
        "Versions": paragraphs(", ".join(f"{name} {version(name)}" for name in libraries)),
        "Citations": paragraphs(*CITATIONS),
    }
    return page(result.name, sections)
