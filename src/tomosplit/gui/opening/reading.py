"""One way to read some data, with the likeliest answers where the user has given none. Nothing here needs a window."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ... import io
from ...data import Result, Scan
from ...description import Description
from ...errors import InputError
from ...io.scans.assembly import Survey
from ...io.scans.contents import Contents, Frames, Request
from ...io.scans.proposal import Kind, Proposal, propose_for
from ...io.scans.readers import read_contents
from ...io.scans.stacks import read_stack_parts, stack_of

# The proposed setting that answers each thing that a survey misses.
ANSWERS = {"dataset": ("dataset",), "axes": ("axes",), "angles": ("total_rotation_deg",)} | dict.fromkeys(
    ("quantity", "contrasts"), ("quantity", "contrasts")
)
# Pictures do not show these, so only the user can answer them. Until then the pictures are made with these values.
STAND_INS = {"beam": "parallel", "cumulative": False}
WRONG_KIND = {
    "grating": "These data have no phase. Say which axis holds the steps, or which values are differential phase.",
    "spectral": "These are a grating's data. Choose Grating projections, or check the axes and the values.",
}


@dataclass(frozen=True, eq=False)
class Source:
    """Files, or else an array in memory."""

    name: str
    files: tuple[Path, ...] = ()
    array: Any = None

    def stored(self) -> Description:
        return io.stored_description(self.files) if self.files else Description()

    def survey(self, description: Description) -> Survey:
        if self.files:
            return io.loading.survey_to_correct(self.files, description)
        try:
            return io.loading.survey_array(self.array, self.name, description)
        except InputError as error:
            return Survey(self.parts(None, None)[0], description, conflict=str(error))

    def parts(self, dataset: str | None, kind: Kind | None) -> list[Contents]:
        if not self.files:
            return [Contents(Path(self.name), "array", Frames(self.array))]
        read = read_stack_parts if kind == "slices" else io.loading.read_parts
        return read(self.files, Description(dataset=dataset))

    def propose(self, dataset: str | None, kind: Kind | None) -> Proposal:
        # A grating's contrasts may have numbered names, and would then pass for one series.
        if len(self.files) in (2, 3) and kind in (None, "grating"):
            each = propose_for([read_contents(Request((file,), dataset)) for file in self.files], kind)
            if "contrasts" in each.settings:
                return each
        return propose_for(self.parts(dataset, kind), kind)


@dataclass(frozen=True, eq=False)
class Reading:
    """`description` has what was said and what was proposed, and `asked` the questions that the files leave open.

    `data` are for pictures alone while something is `unanswered`. A `problem` is why there are none, or not that kind.
    """

    source: Source
    kind: Kind
    description: Description
    contents: Contents
    data: Scan | Result | None = None
    survey: Survey | None = None
    asked: frozenset[str] = frozenset()
    unanswered: tuple[str, ...] = ()
    problem: str = ""

    @property
    def is_usable(self) -> bool:
        return self.data is not None and not (self.unanswered or self.problem)


def first_reading(source: Source, said: Description | None = None) -> Reading:
    """As the files and the description kept beside them say, or else as the data look."""
    said = source.stored() if said is None else said
    if said.reconstructed:
        return read(source, "slices", said)
    survey = source.survey(said)
    if scan := survey.scan:
        return Reading(source, "grating" if scan.is_grating else "spectral", said, survey.contents, scan, survey)
    return read(source, source.propose(said.dataset, None).kind, said)


def read(source: Source, kind: Kind, said: Description) -> Reading:
    """As this kind of data."""
    if kind == "slices":
        return _as_slices(source, said.changed(reconstructed=True))
    return _as_projections(source, kind, said.changed(reconstructed=None, factor=None, voxel_mm=None))


def _as_slices(source: Source, said: Description) -> Reading:
    asked = frozenset(() if said.axes else {"axes"})
    parts = source.parts(said.dataset, "slices")
    if said.axes is None or parts[0].data is None:
        said = Description().changed(**propose_for(parts, "slices").settings | said.given())
    if parts[0].data is None:
        asked, parts = asked | {"dataset"}, source.parts(said.dataset, "slices")
    reading = Reading(source, "slices", said, parts[0], asked=asked)
    try:
        return replace(reading, data=stack_of(parts, said, source.files))
    except InputError as error:
        return replace(reading, problem=str(error))


def _as_projections(source: Source, kind: Kind, said: Description) -> Reading:
    asked, stand_ins = set[str](), dict[str, Any]()
    if kind == "grating" and len(source.files) in (2, 3) and not said.contrasts:
        said = said.changed(contrasts=source.propose(said.dataset, kind).settings.get("contrasts"), quantity=None)
        asked.add("contrasts")
    elif len(source.files) < 2 and "," in (said.contrasts or "") and "contrast" not in (said.axes or "contrast"):
        said = said.changed(contrasts=None)
    # Some things turn out to be missing only once others are known.
    while (survey := source.survey(said.changed(**stand_ins))).missing.keys() - asked:
        asked |= survey.missing.keys()
        stand_ins |= {name: value for name, value in STAND_INS.items() if name in survey.missing}
        if wanted := {name for missing in survey.missing for name in ANSWERS.get(missing, ())}:
            proposed = source.propose(said.dataset, kind).settings
            wanted |= {"contrasts"} if "axes" in wanted and not said.contrasts else set()
            if "contrasts" in survey.missing:
                proposed = {"contrasts": _usual_contrasts(survey)} | proposed
            # What the user has said stands, even while it is only half right.
            said = said.changed(**{name: proposed[name] for name in wanted & proposed.keys() - said.given().keys()})

    if "step" in (said.axes or "") and not survey.contents.flats:
        asked.add("flat")
    problem = survey.conflict or " ".join(f"{request}." for request in survey.missing.values())
    if survey.scan and survey.scan.is_grating != (kind == "grating"):
        asked, problem = asked | {"axes", "quantity"}, WRONG_KIND[kind]
    return Reading(source, kind, said, survey.contents, survey.scan, survey, frozenset(asked), (*stand_ins,), problem)


def _usual_contrasts(survey: Survey) -> str:
    assert survey.contents.data and survey.axes
    count = survey.contents.data.shape[survey.axes.index("contrast")]
    return ",".join(("transmission", "differential_phase", "visibility_ratio")[:count])
