"""ImageJ's .roi files and RoiSet.zip.

ImageJ puts pixel corners at whole numbers, and counts slices from 1. Its ROIs are flat, so one of ours that spans
several slices becomes one for each, with a property by which they are joined again.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi, roiread, roiwrite

from ..data import Roi
from ..data.roi import COLOURS, Shape
from ..errors import InputError
from .inputs import reading
from .outputs import writing

BOXES: dict[ROI_TYPE, Shape] = {ROI_TYPE.OVAL: "ellipse", ROI_TYPE.RECT: "rectangle"}
OUTLINES = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
# The commands of java.awt.geom.PathIterator, in which a composite ROI is stored.
MOVE_TO, LINE_TO, CLOSE = 0, 1, 4


def read(path: Path, slices: int | None = None) -> tuple[Roi, ...]:
    """In a volume of one slice, ImageJ's stack position counts the energies, and is passed over."""
    with reading(path):
        stored = roiread(path)
        groups: dict[object, list[ImagejRoi]] = {}
        for index, part in enumerate(stored if isinstance(stored, list) else [stored]):
            groups.setdefault(part.properties.get("tomosplit", f"own {index}"), []).append(part)
        rois = [_joined(parts, path, slices) for parts in groups.values()]
    if not rois:
        raise InputError(f"{path.name} holds no ROIs. Save them from ImageJ's ROI Manager.")
    colours = (_colour(parts[0]) or colour for parts, colour in zip(groups.values(), cycle(COLOURS)))
    return tuple(replace(roi, colour=colour) for roi, colour in zip(rois, colours))


def _colour(part: ImagejRoi) -> str | None:
    return f"#{part.stroke_color[1:].hex()}" if any(part.stroke_color) else None


def _joined(parts: list[ImagejRoi], path: Path, slices: int | None) -> Roi:
    flats = [_flat(part, path, slices) for part in parts]
    first, depths = flats[0], sorted(z for roi in flats for z in roi.extent or ())
    is_prism = all(np.array_equal(roi.points, first.points) for roi in flats) and (np.diff(depths) <= 1).all()
    if first.shape != "labels" and is_prism:
        joined = replace(first, extent=(depths[0], depths[-1]) if depths else None)
    else:
        points = np.vstack([_voxels(roi) for roi in flats])
        joined = replace(first, shape="labels", points=points, extent=None)
    facts = parts[0].properties
    is_background = facts.get("background", joined.name.casefold() == "background")
    return replace(joined, background=bool(is_background), is_object=bool(facts.get("object")))


def _flat(part: ImagejRoi, path: Path, slices: int | None) -> Roi:
    name = part.name or path.stem
    in_hyperstack = part.c_position or part.z_position or part.t_position
    number = 0 if slices == 1 else part.z_position if in_hyperstack else part.position
    extent = (number - 1, number - 1) if number else None
    if part.composite:
        depths = range(extent[0], extent[1] + 1) if extent else range(slices or 1)
        inside = _enclosed([outline[:, ::-1] - 0.5 for outline in part.coordinates(multi=True)])
        return Roi(name, "labels", np.vstack([np.insert(inside, 0, z, axis=1) for z in depths]))
    if part.roitype in OUTLINES:
        return Roi(name, "polygon", np.asarray(part.coordinates())[:, ::-1] - 0.5, extent)
    if part.roitype not in BOXES or part.rounded_rect_arc_size:
        raise InputError(f"{name!r} in {path.name} is no oval, rectangle or outline. Delete it in the ROI Manager.")
    top, left, bottom, right = (part.top, part.left, part.bottom, part.right)
    box = (
        (part.yd, part.xd, part.heightd, part.widthd) if part.subpixelrect else (top, left, bottom - top, right - left)
    )
    corners = np.array(box[:2]) + np.array(box[2:]) * [[0, 0], [0, 1], [1, 1], [1, 0]]
    return Roi(name, BOXES[part.roitype], corners - 0.5, extent)


def _enclosed(outlines: list[np.ndarray]) -> np.ndarray:
    """The (y, x) pixels inside an odd number of outlines, so that one within another is a hole."""
    pixels = np.vstack([_voxels(Roi("", "polygon", outline, (0, 0)))[:, 1:] for outline in outlines])
    pixels, times = np.unique(pixels, axis=0, return_counts=True)
    return pixels[times % 2 == 1]


def _voxels(roi: Roi) -> np.ndarray:
    """(n, 3). An ROI that knows no grid is given room for all of itself."""
    if roi.shape == "labels":
        return roi.points
    room = int(max(roi.points.max(), *(roi.extent or (0,)))) + 2
    return Roi.from_mask("", *roi.mask(roi.placement.shape if roi.placement else (max(room, 1),) * 3)).points


def write(path: Path, rois: Sequence[Roi], overwrite: bool = False, inputs: Sequence[Path] = ()) -> None:
    parts, names = [], []
    for index, roi in enumerate(rois, 1):
        for z, part in _parts(roi):
            # roifile counts a name's length wrongly beyond 16 bits a character.
            part.name = re.sub(r"[^\0-\uffff]", "?", roi.name)
            part.stroke_color = bytes.fromhex(f"ff{roi.colour[1:7]}")
            part.position = part.z_position = 0 if z is None else z + 1
            part.properties = {"tomosplit": index, "background": roi.background, "object": roi.is_object}
            parts.append(part)
            names.append(re.sub(r"[^\w .-]", "_", f"{index:03}-{part.position:04}-{part.name}"))
    is_single = path.suffix.lower() == ".roi"
    if not parts or (is_single and len(parts) > 1):
        raise InputError(f"A .roi file holds one flat shape, a .zip one or more, and these ROIs make {len(parts)}.")
    with writing(path, overwrite, inputs) as draft:
        if is_single:
            roiwrite(draft, parts[0])
        else:
            roiwrite(draft, parts, name=names, mode="w")


def _parts(roi: Roi) -> Iterator[tuple[int | None, ImagejRoi]]:
    """Each slice, or None for all, with the ROI's shape in it."""
    is_upright = roi.shape == "polygon" or (len(roi.points) > 1 and np.isclose(roi.points[0], roi.points[1]).any())
    if roi.shape == "labels" or roi.normal or not is_upright:
        voxels = _voxels(roi)
        for z in np.unique(voxels[:, 0]):
            yield int(z), _traced(voxels[voxels[:, 0] == z, 1:])
        return
    last = roi.placement.shape[0] - 1 if roi.placement else np.inf
    for z in range(max(roi.extent[0], 0), int(min(roi.extent[1], last)) + 1) if roi.extent else [None]:
        yield z, _drawn(roi)


def _drawn(roi: Roi) -> ImagejRoi:
    corners = roi.points[:, ::-1] + 0.5
    if roi.shape == "polygon":
        return replace(ImagejRoi.frompoints(corners, name=""), roitype=ROI_TYPE.POLYGON)
    (x, y), (width, height) = corners.min(axis=0), np.ptp(corners, axis=0)
    kind = next(kind for kind, shape in BOXES.items() if shape == roi.shape)
    part = _bounded(kind, corners)
    return replace(part, options=ROI_OPTIONS.SUB_PIXEL_RESOLUTION, xd=x, yd=y, widthd=width, heightd=height)


def _traced(pixels: np.ndarray) -> ImagejRoi:
    """A composite ROI whose outlines pass halfway between these (y, x) pixels and the others."""
    from skimage.measure import find_contours

    corner = pixels.min(axis=0) - 1
    mask = np.zeros(np.ptp(pixels, axis=0) + 3)
    mask[tuple((pixels - corner).T)] = 1
    outlines = [(outline + corner)[:-1, ::-1] + 0.5 for outline in find_contours(mask, 0.5)]
    path: list[float] = []
    for outline in outlines:
        commands = [MOVE_TO] + [LINE_TO] * (len(outline) - 1)
        path += [*np.column_stack([commands, outline]).ravel(), CLOSE]
    part = _bounded(ROI_TYPE.RECT, np.vstack(outlines))
    return replace(part, multi_coordinates=np.array(path, np.float32), shape_roi_size=len(path))


def _bounded(kind: ROI_TYPE, corners: np.ndarray) -> ImagejRoi:
    (left, top), (right, bottom) = np.floor(corners.min(axis=0)).astype(int), np.ceil(corners.max(axis=0)).astype(int)
    return ImagejRoi(roitype=kind, left=left, top=top, right=right, bottom=bottom)
