"""What a correction is: a step from a scan, a sinogram or a grating's signals to the same kind of thing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from ..data import Scan, Sinogram
from ..execution.progress import Progress
from ..execution.workspace import Workspace
from ..physics.calibration import Calibration
from ..physics.counters import MeasuredResponse
from .findings import Doubt, Findings
from .overview import Overview, overview

Data = TypeVar("Data")


@dataclass(frozen=True, eq=False)
class Context:
    """What a correction may consult. `forced` says that the user wants it even where the data show no need.

    `given` is what the file that the recipe names as its calibration holds.
    """

    scan: Scan
    findings: Findings
    progress: Progress
    workspace: Workspace
    given: Calibration | MeasuredResponse | None = None
    forced: bool = False
    _overviews: dict[str, tuple[object, Overview]] = field(default_factory=dict)

    def overview(self, sinogram: Sinogram) -> Overview:
        """Means over views and channels. A sinogram is read again only after a correction has changed it."""
        values, known = self._overviews.get(sinogram.contrast, (None, None))
        if known is None or values is not sinogram.values:
            known = overview(sinogram, self.progress)
            self._overviews[sinogram.contrast] = sinogram.values, known
        return known


@dataclass(frozen=True, eq=False)
class Corrected(Generic[Data]):
    """The data, what to tell the user, values worth keeping with the result, and what could not be made right.

    A `sentence` that says what was fitted takes the place of the correction's own.
    """

    data: Data
    note: str = ""
    fitted: Mapping[str, Any] = field(default_factory=dict)
    doubts: Sequence[Doubt] = ()
    sentence: str = ""


@dataclass(frozen=True)
class Correction(Generic[Data]):
    """`switch` is its setting in the recipe, and `sentence` what a paper's methods say if it changed the data.

    `apply` gives None where the data show no need.
    """

    switch: str
    apply: Callable[[Data, Context], Corrected[Data] | None]
    sentence: str = ""


def corrected(data: Data, corrections: Sequence[Correction[Data]], context: Context) -> Data:
    """Apply in turn those corrections that the recipe allows, and record what each did."""
    findings = context.findings
    for correction in corrections:
        if not findings.allows(correction.switch):
            continue
        outcome = correction.apply(data, replace(context, forced=findings.forces(correction.switch)))
        if outcome is None:
            continue
        if outcome.data is not data:
            findings.step(outcome.sentence or correction.sentence)
            findings.fitted[correction.switch] = True
        if outcome.note:
            findings.note(outcome.note)
        findings.fitted |= outcome.fitted
        findings.doubts += outcome.doubts
        data = outcome.data
    return data
