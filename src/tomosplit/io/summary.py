"""A few lines on what a file holds."""

from ..data import Result
from ..description import Description
from .scans.assembly import Survey


def describe_survey(survey: Survey, with_options: bool = False) -> list[str]:
    contents, scan = survey.contents, survey.scan
    lines = [f"Format: {contents.format}"]
    if contents.data:
        lines.append(f"Array: {contents.data.values.shape} {contents.data.values.dtype}")
        lines[-1] += f", axes {','.join(survey.axes)}" if survey.axes else ""
    if scan:
        geometry = scan.geometry
        kind = ", ".join(scan.quantity) if isinstance(scan.quantity, tuple) else scan.quantity
        counts = {name: a.shape[1] for name, a in (("flat", scan.flat), ("dark", scan.dark)) if a is not None}
        frames = [f"{count} {name} frame{'s' * (count > 1)}" for name, count in counts.items()]
        lines += [
            f"Scan: {scan.describe()}",
            f"Values: {kind.replace('_', ' ')}" + f", with {' and '.join(frames)}" * bool(frames),
        ]
        if len(labels := scan.channels.labels) > 1 and labels[0] != "channel 0" and len(labels) <= 12:
            lines.append(f"Channels: {', '.join(labels)}")
        lines.append(f"Angles: {geometry.angles_deg[0]:g} to {geometry.angles_deg[-1]:g} degrees")
        lines.append(f"Pixel size: {geometry.pixel_mm:g} mm" if geometry.pixel_mm else "Pixel size: uncalibrated")
        if geometry.source_axis_mm:
            lines.append(
                f"Source to axis: {geometry.source_axis_mm:g} mm, on to the detector: {geometry.axis_detector_mm:g} mm"
            )
        if scan.is_grating and not scan.interferometer:
            lines.append("Interferometer: unknown, so delta is uncalibrated")
    lines += [f"Assumed: {note}" for note in (scan.notes if scan else contents.notes)]
    options = {item.name: f" (--{item.option})" * with_options for item in Description.settings()}
    return lines + [f"Missing: {request}{options[name]}." for name, request in survey.missing.items()]


def describe_result(result: Result) -> list[str]:
    lines = [
        f"Result: {result.name}, " + (f"denoised by {result.recipe.method}" if result.denoised else "not denoised")
    ]
    for contrast, volume in result.items():
        voxels = f"{volume.voxel_mm:.4g} mm" if volume.voxel_mm else "uncalibrated"
        lines.append(f"{contrast} ({volume.unit}): {volume.shape[1:]} voxels, {voxels}; {volume.channels.describe()}")
    return lines + [f"ROI: {roi.name}" for roi in result.rois] + [f"Note: {note}" for note in result.notes]
