"""A few lines on what a file holds."""

import shlex

from ..data import Result, Scan
from ..description import Description
from .scans.assembly import Survey
from .scans.proposal import Proposal

# More labels than this are those of equal bins, which the scan's own line sums up.
MOST_LABELS = 12


def describe_survey(survey: Survey, with_options: bool = False) -> list[str]:
    contents, scan = survey.contents, survey.scan
    lines = [f"Format: {contents.format}"]
    if contents.data:
        axes = f", axes {','.join(survey.axes)}" if survey.axes else ""
        lines.append(f"Array: {contents.data.shape} {contents.data.values.dtype}{axes}")
    else:
        lines += [f"Dataset: {name} {shape}" for name, shape in contents.datasets.items()]
    if scan:
        lines += _describe_scan(scan)
    lines += [f"Assumed: {note}" for note in (scan.notes if scan else contents.notes)]
    requests = survey.requests() if with_options else [f"{request}." for request in survey.missing.values()]
    return lines + [f"Missing: {request}" for request in requests]


def _describe_scan(scan: Scan) -> list[str]:
    geometry, labels = scan.geometry, scan.channels.labels
    values = (", ".join(scan.quantity) if isinstance(scan.quantity, tuple) else scan.quantity).replace("_", " ")
    counts = {
        name: frames.shape[1] for name, frames in (("flat", scan.flat), ("dark", scan.dark)) if frames is not None
    }
    if references := [f"{count} {name} frame{'s' * (count > 1)}" for name, count in counts.items()]:
        values += f", with {' and '.join(references)}"
    lines = [f"Scan: {scan.describe()}", f"Values: {values}"]
    if 1 < len(labels) <= MOST_LABELS and labels[0] != "channel 0":
        lines.append(f"Channels: {', '.join(labels)}")
    lines.append(f"Angles: {geometry.angles_deg[0]:g} to {geometry.angles_deg[-1]:g} degrees")
    lines.append(f"Pixel size: {geometry.pixel_mm:g} mm" if geometry.pixel_mm else "Pixel size: uncalibrated")
    if geometry.source_axis_mm:
        lines.append(
            f"Source to axis: {geometry.source_axis_mm:g} mm, on to the detector: {geometry.axis_detector_mm:g} mm"
        )
    if scan.masked is not None:
        lines.append(f"Masked: {int(scan.masked.sum())} pixels")
    if scan.saturation:
        lines.append(f"Saturation: at {scan.saturation:g} counts")
    if scan.is_grating and not scan.interferometer:
        lines.append("Interferometer: unknown, so delta is uncalibrated")
    return lines


def describe_proposal(proposal: Proposal) -> str:
    options = {item.name: item.option for item in Description.settings()}
    typed = " ".join(f"--{options[name]} {shlex.quote(str(value))}" for name, value in proposal.settings.items())
    slices = "reconstructed slices, for tomosplit measure or denoise --reconstructed"
    what = slices if proposal.kind == "slices" else f"{proposal.kind} projections"
    return f"Likeliest, to be checked: {what}. {typed}".strip()


def describe_result(result: Result) -> list[str]:
    state = f"denoised by {result.recipe.method}" if result.denoised else "not denoised"
    lines = [f"Result: {result.name}, {state}" + ", without its FBP" * result.lacks_fbp]
    for contrast, volume in result.items():
        voxels = f"{volume.voxel_mm:.4g} mm" if volume.voxel_mm else "uncalibrated"
        lines.append(f"{contrast} ({volume.unit}): {volume.shape[1:]} voxels, {voxels}; {volume.channels.describe()}")
    return lines + [f"ROI: {roi.name}" for roi in result.rois] + [f"Note: {note}" for note in result.notes]
