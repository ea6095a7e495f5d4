"""Nikon (X-Tek) scans, from their .xtekct file. Its keys are read as the Core Imaging Library reads them."""

from pathlib import PureWindowsPath

import numpy as np

from ....errors import InputError
from ...text.lists import Listed
from ...units import factor
from ..contents import Contents, Frames, Request, square_pixel
from .settings_files import find_settings, numbered_views

SUFFIXES = (".xtekct",)
# An axis that leans further than this towards the beam was set up for laminography.
MOST_TILT_DEG = 5.0


def read(request: Request) -> Contents | None:
    settings = find_settings(request, ".xtekct", "xtekct")
    if settings is None:
        return None
    name, to_mm = settings.path.name, factor(settings.text("Units") or "mm", "length")
    if to_mm is None:
        raise InputError(f"{name} gives its lengths in {settings.text('Units')}, which is no known unit. Use mm.")
    if abs(settings.optional("ObjectTilt") or 0) > MOST_TILT_DEG:
        raise InputError(f"{name} is of a tilted axis, and only upright ones are supported. Use Nikon's own program.")
    folder = settings.path.parent.joinpath(*PureWindowsPath(settings.text("InputFolderName")).parts)
    folder = folder if folder.is_dir() else settings.path.parent
    prefixes = (settings.text("InputName"), settings.text("Name"), settings.path.stem)
    frames, files = numbered_views(folder, prefixes, settings)

    # There may be one file more than views, which repeats the first.
    indices = frames.numbers[0] - frames.numbers[0][0]
    count = int(settings.optional("Projections") or len(files))
    if not np.array_equal(indices[:count], np.arange(count)):
        raise InputError(f"{name} has {count} projections, and some of their files are missing. Copy them again.")
    angles = (settings.optional("InitialAngle") or 0) + settings.required("AngularStep") * np.arange(count)
    source_mm, detector_mm = (settings.required(key) * to_mm for key in ("SrcToObject", "SrcToDetector"))
    pixel = square_pixel(settings.required("DetectorPixelSizeX"), settings.optional("DetectorPixelSizeY"))
    stated = {
        "quantity": "counts",
        "angles": Listed(angles, "deg"),
        "pixel_mm": (pixel or 0) * to_mm,
        "source_axis_mm": source_mm,
        "axis_detector_mm": detector_mm - source_mm,
    }
    contents = Contents(request.path, "Nikon", frames.picked(np.arange(count)), stated=stated, files=set(files))
    # The scanner has divided by the flat field, and scaled the open beam to this.
    if white_level := settings.optional("WhiteLevel"):
        contents.flats = [Frames(np.full(frames.shape[-2:], white_level, np.float32), ("y", "x"))]
    if voltage := settings.optional("XraykV"):
        contents.labels, contents.stated["voltage_kv"] = (f"{voltage:g} kV",), voltage
    return contents
