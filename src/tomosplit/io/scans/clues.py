"""What a thumbnail of unlabelled data gives away.

The views show by the first consistency condition of the Radon transform (Helgason's and Ludwig's): from view to view
the line integrals move about, and their sum stays the same.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...data import blocks

# The thumbnail's length along each axis, and the values that are read at once to make it.
THUMBNAIL, MOST_READ = 32, 2**22
# Of a short axis of an array that is too large to read, this many entries are looked at.
FEW_ENTRIES = 8
# A row of refraction angles sums to zero. With lost phase at the rim, it does to within this share of its magnitude.
MOST_NET_REFRACTION = 0.5
# The share of a stepping curve's variance that one sinusoid explains, and a spectrum's does not.
LEAST_SINUSOID = 0.95
# Two views are the same if they differ by less than this share of what views usually do.
SAME_VIEW = 0.5
# A mirror image is moved by up to this many of the thumbnail's columns, since the axis may be off the middle.
MOST_SHIFT = 8
# The step from the last view to the first, in usual steps, up to which the views close a full turn.
MOST_SEAM = 2.0
# Transmissions are taken as at least this, so that their logarithm is finite.
DARKEST = 1e-3


def thumbnail_of(values: Any, leading: tuple[slice, ...] = ()) -> np.ndarray:
    """Means over blocks. Of an array that is too large to read, only some entries of the leading axes count."""
    rest = values.shape[len(leading) :]
    if math.prod(rest) > MOST_READ and len(rest) > 2:
        count = THUMBNAIL if rest[0] > THUMBNAIL else min(rest[0], FEW_ENTRIES)
        entries = np.linspace(0, rest[0] - 1, count).round().astype(int)
        return np.concatenate([thumbnail_of(values, (*leading, slice(k, k + 1))) for k in entries], len(leading))
    small = np.nan_to_num(np.asarray(values[(*leading, ...)], np.float32), posinf=0, neginf=0)
    for axis, length in enumerate(small.shape):
        parts = blocks(length, math.ceil(length / THUMBNAIL))
        small = np.stack([small[(*[slice(None)] * axis, part)].mean(axis) for part in parts], axis)
    return small.astype(float)


class Candidate(NamedTuple):
    """Two axes taken as (view, column). `plane` is the thumbnail's mean over the others, as line integrals."""

    views: int
    columns: int
    plane: np.ndarray
    is_intensity: bool

    @classmethod
    def of(cls, thumbnail: np.ndarray, views: int, columns: int) -> "Candidate":
        planes = np.moveaxis(thumbnail, (views, columns), (-2, -1))
        planes = planes.reshape(-1, *planes.shape[-2:])
        profile = planes.mean(axis=(0, 1))
        # A sample casts a shadow on a bright ground, and line integrals rise from a dark one.
        is_intensity = profile.min() > 0 and max(profile[0], profile[-1]) > profile.mean()
        if is_intensity:
            brightest = planes.max(axis=(1, 2), keepdims=True).clip(1e-30)
            planes = -np.log((planes / brightest).clip(DARKEST))
        return cls(views, columns, planes.mean(axis=0), bool(is_intensity))

    @property
    def imbalance(self) -> float:
        """Near 0 where each view has the same sum though its columns vary, and 1 where they all vary together."""
        of_sums, of_columns = self.plane.sum(axis=1).std(), self.plane.std(axis=0).sum()
        return float(of_sums / of_columns) if of_columns else 1.0

    @property
    def is_refraction(self) -> bool:
        """Phase drift may add an offset, which the free beam at the edges shows."""
        profile = self.plane.mean(axis=0)
        edges_agree = abs(profile[0] - profile[-1]) < np.ptp(profile) / 2
        offsets = (0.0, (profile[0] + profile[-1]) / 2) if edges_agree else (0.0,)
        return any(_is_derivative(profile - offset) for offset in offsets)

    @property
    def is_full_turn(self) -> bool:
        """Whether the first view follows the last as smoothly as the others follow each other."""
        steps = np.std(np.diff(self.plane, axis=0), axis=1)
        return bool(np.std(self.plane[-1] - self.plane[0]) < MOST_SEAM * np.median(steps))

    @property
    def comes_round(self) -> bool:
        """Whether the views change, and the last is the first again or its mirror image."""
        first, last = self.plane[0], self.plane[-1]
        mirrored = [np.roll(first[::-1], shift) for shift in range(-MOST_SHIFT, MOST_SHIFT + 1)]
        usual = np.std(self.plane - first, axis=1).mean()
        return bool(min(np.std(last - view) for view in (first, *mirrored)) < SAME_VIEW * usual)


def _is_derivative(profile: np.ndarray) -> bool:
    """Whether its integral is like an object's projection: of one sign, and back at zero in the end."""
    integral = np.cumsum(profile - profile.mean())
    balanced = abs(profile.sum()) < MOST_NET_REFRACTION * np.abs(profile).sum()
    return bool(balanced and abs(integral.sum()) > 0.8 * np.abs(integral).sum())


def spectral_change(thumbnail: np.ndarray, axis: int, columns: int, is_intensity: bool) -> float:
    """By what share the open beam varies along an axis, or the attenuation differs between its halves."""
    profiles = np.moveaxis(thumbnail, (axis, columns), (0, -1))
    profiles = profiles.reshape(len(profiles), -1, profiles.shape[-1]).mean(axis=1)
    beam_change = 0.0
    if is_intensity:
        beam = profiles.max(axis=1).clip(1e-30)
        # Between quantiles, since a hot pixel brightens a few rows.
        beam_change = np.ptp(np.quantile(beam, [0.15, 0.85])) / np.median(beam)
        profiles = -np.log((profiles / beam[:, None]).clip(DARKEST))
    attenuation, half = profiles.mean(axis=1), len(profiles) // 2
    trend = abs(attenuation[:half].mean() - attenuation[-half:].mean()) / (np.abs(attenuation).mean() + 1e-30)
    # A sample may end within the detector's rows, but is seen at every energy.
    ends = max(attenuation[0], attenuation[-1]) < attenuation.max() / 2 or attenuation.min() < attenuation.max() / 20
    return float(max(beam_change, 0 if ends else trend))


def is_stepped(thumbnail: np.ndarray, axis: int) -> bool:
    """Whether each pixel follows a sinusoid along the axis."""
    curves = np.moveaxis(thumbnail, axis, 0).reshape(thumbnail.shape[axis], -1)
    if not 3 <= len(curves) < THUMBNAIL // 2:
        return False
    harmonics = np.fft.rfft(curves, axis=0)[1:]
    power = np.sum(np.abs(harmonics) ** 2, axis=1)
    strongest = harmonics[np.argmax(power)]
    # Any three or four values lie near some sinusoid. Fringes also differ in phase from pixel to pixel.
    phases_differ = abs(strongest.sum()) < 0.9 * np.abs(strongest).sum()
    return bool(power.max() > LEAST_SINUSOID * power.sum() and (len(curves) > 4 or phases_differ))


def is_one_picture(thumbnail: np.ndarray) -> bool:
    """Whether the planes of the last two axes show the same thing, only fainter or stronger."""
    strengths = np.linalg.svd(thumbnail.reshape(-1, math.prod(thumbnail.shape[-2:])), compute_uv=False)
    return bool(strengths[0] ** 2 > 0.9 * np.sum(strengths**2))
