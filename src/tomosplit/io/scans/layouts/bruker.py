"""Bruker (SkyScan) scans, from the .log file beside their projections."""

from ....errors import InputError
from ..contents import Contents, Request
from .settings_files import find_settings, numbered_views

SUFFIXES = (".log",)


def read(request: Request) -> Contents | None:
    settings = find_settings(request, ".log", "acquisition")
    if settings is None or not settings.text("Object to Source (mm)"):
        return None
    name = settings.path.name
    if settings.text("Scanning Trajectory", "round").casefold() != "round":
        raise InputError(f"{name} is of a spiral scan, and only circular ones are supported. Use NRecon.")
    frames, files = numbered_views(
        settings.path.parent, (settings.text("Filename Prefix"), settings.path.stem), settings
    )
    # The count may include a preview.
    if len(files) < (settings.optional("Number of Files") or 0) - 1:
        raise InputError(f"{name} has more projections than the {len(files)} files beside it. Copy them again.")

    source_mm, camera_mm = (settings.required(f"{part} to Source (mm)") for part in ("Object", "Camera"))
    contents = Contents(request.path, "Bruker", frames, files=set(files))
    contents.stated = {
        "quantity": "counts",
        "angle_step_deg": settings.required("Rotation Step (deg)"),
        "source_axis_mm": source_mm,
        "axis_detector_mm": camera_mm - source_mm,
    }
    # The camera's own pixel size leaves out its binning and any taper.
    pixel_um = settings.optional("Scaled Image Pixel Size (um)") or settings.optional("Image Pixel Size (um)")
    contents.pixel_at_axis_mm = pixel_um and pixel_um / 1000
    if voltage := settings.optional("Source Voltage (kV)"):
        contents.labels, contents.stated["voltage_kv"] = (f"{voltage:g} kV",), voltage
    if line := settings.optional("Optical Axis (line)"):
        contents.notes.append(f"The source was taken as level with the middle row. The log has it at line {line:g}.")
    return contents
