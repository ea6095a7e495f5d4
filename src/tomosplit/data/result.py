"""What a run gives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..recipe import Recipe
from .contrasts import measured_contrast
from .marks import Mark
from .roi import Roi
from .volume import Volume


@dataclass(frozen=True, eq=False)
class Result(Mapping[str, Volume]):
    """Volumes by contrast: `result["attenuation"]` is the denoised one, or the plain one if nothing was denoised.

    `difference` is half the difference between the reconstructions of two halves of the views: a sample of the plain
    reconstruction's noise. `recipe` is what the user asked for, and `fitted` what the run found for this one scan,
    such as its axis. `fitted` and `diagnostics`, which goes by contrast, hold plain numbers and lists. `steps` has a
    sentence for each step that ran, in order and fit for a paper's methods. `model` holds the trained networks as
    the bytes of a safetensors file. A result that was opened from a file has the `fingerprint` of its scan.

    `uncertainty` holds, as one channel, each denoised voxel's standard error in the median channel, blur included.
    `maps` are volumes of one channel that were made from the result, by name, such as an element's concentration.
    `view` says in plain numbers and lists how it was last looked at.
    """

    plain: Mapping[str, Volume]
    recipe: Recipe
    denoised: Mapping[str, Volume] = field(default_factory=dict)
    difference: Mapping[str, Volume] = field(default_factory=dict)
    diagnostics: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    model: bytes | None = None
    name: str = "scan"
    sources: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    description: Mapping[str, Any] = field(default_factory=dict)
    rois: tuple[Roi, ...] = ()
    marks: tuple[Mark, ...] = ()
    fitted: Mapping[str, Any] = field(default_factory=dict)
    steps: tuple[str, ...] = ()
    maps: Mapping[str, Volume] = field(default_factory=dict)
    view: Mapping[str, Any] = field(default_factory=dict)
    fingerprint: str | None = None
    uncertainty: Mapping[str, Volume] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Put the ROIs on the result's grid, and hand each volume its marks."""
        for role in ("plain", "denoised"):
            marked = {contrast: self._marked(contrast, volume) for contrast, volume in getattr(self, role).items()}
            object.__setattr__(self, role, marked)
        if volume := next(iter(self.values()), None):
            object.__setattr__(self, "rois", tuple(roi.on(volume.placement) for roi in self.rois))

    def _marked(self, contrast: str, volume: Volume) -> Volume:
        marks = tuple(mark for mark in self.marks if mark.contrast in (contrast, measured_contrast(contrast)))
        return volume if marks == volume.marks else replace(volume, marks=marks)

    @property
    def is_imported(self) -> bool:
        """Whether it is a stack that was reconstructed elsewhere, of which nobody knows how."""
        return not (self.diagnostics or self.denoised or self.steps)

    @property
    def is_stack(self) -> bool:
        """Whether it began as reconstructed slices, denoised since or not."""
        return self.is_imported or bool(self.description.get("reconstructed"))

    @property
    def lacks_fbp(self) -> bool:
        """Whether it came from a file that keeps the denoised volumes without what they were denoised from."""
        return bool(self.denoised) and not self.plain

    def why_no(self, numbers: str) -> str:
        """Why there are no such `numbers`, which rest on the FBP, and how to get them. Empty if the FBP is there."""
        return self.lacks_fbp * (
            f"{numbers} need the FBP, which compact and ImageJ files leave out. "
            "Denoise the scan again with this file as its recipe, and keep the full result."
        )

    def require_fbp(self, numbers: str) -> None:
        if self.lacks_fbp:
            raise InputError(self.why_no(numbers))

    def __getitem__(self, contrast: str) -> Volume:
        return (self.denoised or self.plain)[contrast]

    def __iter__(self) -> Iterator[str]:
        return iter(self.denoised or self.plain)

    def __len__(self) -> int:
        return len(self.denoised or self.plain)

    __eq__ = object.__eq__
    __hash__ = object.__hash__
