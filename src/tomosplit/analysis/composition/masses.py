"""How much of each element an ROI holds: mass = voxel volume x sum of the concentration over its voxels.

It is taken from the FBP, in which no denoiser has shrunk a small feature, and whose noise is known.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from ...data import Result, Roi
from ...data.arrays import Box, grown
from ...execution.progress import Progress, silent, track
from ..measuring import describe_marks, marked_channels
from ..uncertainty import mean_error
from .unmixing import Unmixing, filtered, spectral_fbp


@dataclass(frozen=True, eq=False)
class Content:
    """An ROI's size, and for each element its mean concentration and its mass with a standard error.

    `centre` is (z, y, x) in voxels. What needs mm, 1/cm or splits that the result lacks is NaN. `left_out` names the
    unreliable channels that the numbers go without.
    """

    name: str
    centre: np.ndarray
    voxels: int
    volume_mm3: float
    elements: tuple[str, ...]
    mg_per_ml: np.ndarray
    mass_ug: np.ndarray
    mass_error_ug: np.ndarray
    left_out: str = ""


def weigh(
    result: Result, rois: Sequence[Roi], elements: Sequence[str] | Unmixing = (), progress: Progress = silent
) -> list[Content]:
    """The volume of each ROI, and the mass of each of these elements in it."""
    volume = next(iter(result.values()))
    model = elements if isinstance(elements, Unmixing) else Unmixing.of(result, elements) if elements else None
    regions = ((roi.name, *roi.mask_in(volume), roi.is_object) for roi in track(rois, "Weighing", progress))
    return [content(result, model, *region) for region in regions]


def content(result: Result, model: Unmixing | None, name: str, box: Box, mask: np.ndarray, is_object: bool) -> Content:
    """An object's mass includes what the blur has spread beyond its outline."""
    voxel_mm3, voxels = (next(iter(result.values())).voxel_mm or np.nan) ** 3, int(mask.sum())
    centre = np.add(scipy.ndimage.center_of_mass(mask), [part.start for part in box]) if voxels else np.full(3, np.nan)
    elements = model.elements if model else ()
    size, unknown = (name, centre, voxels, voxels * voxel_mm3, elements), np.full(len(elements), np.nan)
    if model is None or not voxels or spectral_fbp(result).unit != "1/cm":
        return Content(*size, unknown, unknown, unknown)

    fbp, difference = spectral_fbp(result), result.difference.get("attenuation")
    wide, weighed, around = _with_rim(box, mask, fbp.shape[1:]) if is_object else (box, mask, None)
    marked = marked_channels(fbp, wide, weighed)
    filters = model.filters_from(np.array(marked) == "") if any(marked) else model.filters
    mg_per_ml = filtered(filters, fbp.statistics(box, mask)[0])
    total = weighed.sum() * (mg_per_ml if around is None else filtered(filters, fbp.statistics(wide, weighed)[0]))
    if around is not None and around.any():
        total -= (weighed.sum() - voxels) * _median_concentration(result, filters, wide, around)
    error = unknown if difference is None else model.errors(filters, mean_error(difference, wide, weighed))
    # 1 mg/ml in 1 mm3 is 1 microgram.
    masses = total * voxel_mm3, error * weighed.sum() * voxel_mm3
    return Content(*size, mg_per_ml, *masses, describe_marks(fbp.channels, marked))


def _with_rim(box: Box, mask: np.ndarray, shape: tuple[int, ...]) -> tuple[Box, np.ndarray, np.ndarray]:
    """A wider box, and in it the mask with a rim of one voxel, and the layer of voxels around that."""
    wide, within = grown(box, 2, shape)
    inside = np.zeros([part.stop - part.start for part in wide], bool)
    inside[within] = mask
    # What the object encloses is something else, and no part of its rim.
    solid = scipy.ndimage.binary_fill_holes(inside)
    outer = scipy.ndimage.maximum_filter(solid, 3)
    return wide, inside | (outer & ~solid), scipy.ndimage.maximum_filter(outer, 3) & ~outer


def _median_concentration(result: Result, filters: np.ndarray, box: Box, mask: np.ndarray) -> np.ndarray:
    """What a rim would hold without its object. A median passes over the object's neighbours."""
    volume, slices = result["attenuation"], np.flatnonzero(mask.any(axis=(1, 2)))
    amounts = [filtered(filters, volume[:, box[0].start + z, box[1], box[2]][:, mask[z]]) for z in slices]
    return np.median(np.concatenate(amounts, axis=1), axis=1)
