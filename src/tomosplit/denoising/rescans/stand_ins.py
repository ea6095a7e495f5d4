"""Stand-ins for the sample: pieces of a first estimate, turned and shrunk.

An estimate is blurred, and a network that learned from it as it is would learn to blur. Shrinking it sharpens its
edges again and keeps its materials, and turning it gives shapes that the scan itself does not hold.
"""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate

from ...execution.compiled import in_parallel

# Stand-ins are shrunk by factors spread over this range. Larger factors keep more fine detail, and more noise.
SHRINKING = 1.35, 1.8
# One stand-in in so many stays upright, for samples that change less along the axis than across it.
UPRIGHT = 2


def stand_ins(
    pieces: list[np.ndarray], count: int, shape: tuple[int, int], fine: int, rng: np.random.Generator
) -> Tensor:
    """(channel, count * slices, y, x) from (channel, z, y, x) pieces. `shape` is their slices and width.

    Each voxel is cut into `fine` parts along y and x. What lies outside the inscribed circle is zero.
    """
    smooth = in_parallel(_doubled, map(torch.from_numpy, pieces))
    (slices, size), turned = shape, []
    for index, factor in enumerate(np.linspace(*SHRINKING, count)):
        piece = smooth[index % len(smooth)]
        # A slab that is thinner than it is wide would be repeated in stripes if it were tipped far.
        upright = index % UPRIGHT == 0 or piece.shape[1] < 32
        turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)) if upright else Rotation.random(rng=rng)
        extent, wanted = np.array(piece.shape[:0:-1]) / 2, np.array([size, size, slices])
        matrix = factor * turn.as_matrix() * wanted / extent[:, None]
        room = np.maximum(1 - factor * wanted / extent, 0.2)
        affine = torch.tensor(np.column_stack([matrix, rng.uniform(-room, room)]), dtype=torch.float32)
        places = affine_grid(affine[None], [1, 1, slices, fine * size, fine * size], align_corners=False)
        turned.append(grid_sample(piece[None], places, padding_mode="reflection", align_corners=False)[0])
    across = (torch.arange(fine * size) + 0.5) / fine - size / 2
    return torch.cat(turned, dim=1) * (fine * (size / 2 - 1 - torch.hypot(across, across[:, None]))).clamp(0, 1)


def _doubled(piece: Tensor) -> Tensor:
    """Twice as many voxels along each axis, by cubic interpolation, after which a linear one hardly blurs."""
    planes = interpolate(piece, scale_factor=2, mode="bicubic")
    stretched = interpolate(planes.flatten(2)[:, None], scale_factor=(2, 1), mode="bicubic")
    return stretched.view(len(piece), -1, *planes.shape[2:])
