"""What a grating scan's preparation fitted and filled, as pictures and curves. Nothing here needs a window."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..parts.plots import INK, WARNING

if TYPE_CHECKING:
    from ...preparation.grating.sinograms import GratingChain

TEAL = "#2ec4b6"
STEPPING_CURVE = "Stepping curve"
# More dots than this would only draw slower.
MOST_DOTS = 1500
Pixel = tuple[int, int]


class Trace(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    colour: str
    dots: bool = False


@dataclass(frozen=True)
class Preview:
    """The images share a grey scale, `levels` if given. `titles` are those of the curves' axes."""

    text: str = ""
    images: dict[str, np.ndarray] = field(default_factory=dict)
    titles: tuple[str, str] = ("", "")
    curves: list[Trace] = field(default_factory=list)
    levels: tuple[float, float] | None = None


def previews_of(chain: "GratingChain | None") -> dict[str, Callable[["GratingChain", Pixel], Preview]]:
    """Those that a scan has, by name. The pixel is the one that the user chose."""
    if chain is None:
        return {}
    of_steps = {STEPPING_CURVE: _stepping_curve, "Fitted steps": _fitted_steps, "Fringe residual": _residual}
    return (of_steps if chain.retrieval else {}) | ({"Lost rays": _lost_rays} if "delta" in chain.sinograms else {})


def _stepping_curve(chain: "GratingChain", pixel: Pixel) -> Preview:
    assert chain.retrieval
    visibility, curves = chain.retrieval.visibility, []
    for (measured, fitted), colour in zip(chain.retrieval.curves_at(0, *pixel), (INK, TEAL)):
        curves += [Trace(*measured, colour, dots=True), Trace(*fitted, colour)]
    titles = "Periods (grey: reference)", f"Counts at {pixel[0]}, {pixel[1]}"
    return Preview("", {f"Visibility {np.median(visibility):.1%}": visibility}, titles, curves)


def _fitted_steps(chain: "GratingChain", pixel: Pixel) -> Preview:
    assert chain.retrieval
    steps, drift = chain.retrieval.view_steps, chain.signals.drift
    misses, flux = 100 * (steps.positions - chain.retrieval.stated), 100 * (steps.flux - 1)
    views, some = np.indices(misses.shape)[0], slice(None, None, 1 + misses.size // MOST_DOTS)
    curves = [
        Trace(views[some].ravel(), y[some].ravel(), colour, True) for y, colour in ((misses, TEAL), (flux, WARNING))
    ]
    text = f"Steps (teal) miss by {misses.std():.1f}% of a period, and the flux (orange) by {flux.std():.1f}%."
    if not misses.any():
        text = "The steps and the flux were taken as stated."
    if drift is not None:
        curves.append(Trace(views[:, 0], 100 * drift / (2 * np.pi), INK))
        text += " The line is the fringe's drift."
    return Preview(text, {}, ("View", "Error (%)"), curves)


def _residual(chain: "GratingChain", pixel: Pixel) -> Preview:
    assert chain.retrieval
    stated, fitted = chain.retrieval.misfits(pixel[0])
    if len(chain.retrieval.stated) > 3:
        text = f"Row {pixel[0]}: what the curves leave, as a share of the fringe. It should hold only noise."
    else:
        text = f"Row {pixel[0]}: three steps leave no residual. This is the visibility, which should show no moire."
    return Preview(text, {"Fitted steps": fitted, "Stated steps": stated})


def _lost_rays(chain: "GratingChain", pixel: Pixel) -> Preview:
    if (fates := chain.signals.fates) is None:
        return Preview("No ray's phase was unwrapped or filled.")
    text = "Black rays were measured. From dark to light: unwrapped, filled at an edge, filled without a fringe."
    return Preview(text, {f"Row {pixel[0]}": fates[0, :, pixel[0]], "First view": fates[0, 0]}, levels=(0, 3))
