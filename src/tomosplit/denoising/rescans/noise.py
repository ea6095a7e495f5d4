"""Samples of the scan's own noise, as FBP leaves it in the volume."""

from dataclasses import replace

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from ...data import Array, Geometry
from ...data.arrays import Box
from ...preparation.noise import view_noise
from ...reconstruction import Operator
from ..held_out import measured

# The order of the differences between views. Higher ones reject more of the sample's motion.
ORDER = 6
# The noise's spectrum along the columns is estimated in this many bands. More follow a blur better, and scatter more.
BANDS = 12


def in_one_plane(A: Operator) -> Operator:
    """For the plane of the source alone. Slices go through it as channels, which is far faster than a cone."""
    geometry = replace(A.geometry, rows=1, source_offset=0.0, roll_deg=0.0, tilt_deg=0.0)
    return replace(A, geometry=geometry, grid=replace(A.grid, slices=1), some_voxels=(slice(0, 1), *A.box[1:]))


def noise_volumes(A: Operator, values: Array, box: Box, draws: int, rng: np.random.Generator) -> Tensor:
    """(draw, channel, z, y, x) in a box: the FBP of differences between neighbouring views, each with a random sign.

    This wild bootstrap (Wu 1986) keeps each ray's own variance, and what channels and pixels share, with no model.
    """
    y = measured(A.within(box[0]), values).cpu().numpy()
    differences = _without_edges(view_noise(y, A.geometry, ORDER), A.geometry)
    nearest = np.clip(A.geometry.angle_ranks - ORDER // 2, 0, differences.shape[1] - 1)
    signs = rng.choice(np.array([-1, 1], np.float32), (draws, 1, 1, len(nearest), 1, 1))
    noise = differences[:, nearest].swapaxes(1, 2)[..., None, :] * signs
    flat = in_one_plane(A.within(box))
    volumes = flat.fbp(flat.tensor(noise).flatten(0, 2))
    return volumes.view(*noise.shape[:3], *volumes.shape[2:])


def _without_edges(differences: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Differences between views also hold the sample's moving edges, but only at high frequencies along the columns.
    Noise never exceeds its low-frequency level there, so the excess is cut off."""
    spectrum = fft.dct(differences, axis=-1, norm="ortho")
    # No edge moves fast enough to reach the first band, even between few views.
    first = int(np.clip(len(geometry) / 8, 1, max(1, geometry.columns / BANDS)))
    starts = np.unique([0, first, *np.linspace(0, geometry.columns, BANDS, endpoint=False).astype(int)])
    widths = np.diff(starts, append=geometry.columns)
    power = np.add.reduceat(np.einsum("cvrq,cvrq->cq", spectrum, spectrum), starts, axis=1) / widths + 1e-30
    gains = np.sqrt(np.minimum.accumulate(power, axis=1) / power).astype(np.float32)
    spectrum *= np.repeat(gains, widths, axis=1)[:, None, None]
    return fft.idct(spectrum, axis=-1, norm="ortho", overwrite_x=True)


def reoriented(noise: Tensor, count: int) -> Tensor:
    """(channel, count * z, y, x): `count` different-looking volumes from (draw, channel, z, y, x) noise."""
    rounds = [(index % len(noise), index // len(noise)) for index in range(count)]
    return torch.cat(
        [(-1) ** turn * noise[draw].rot90(turn, (2, 3)).roll(turn // 4, 1) for draw, turn in rounds], dim=1
    )
