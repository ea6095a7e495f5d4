"""What training and inference need to know about a network."""

from torch import nn


class Network(nn.Module):
    """Maps (batch, `channels`, `depth`, y, x) to the same, less `context` slices at either end.

    An output depends on inputs up to `reach` voxels away in the plane, and y and x are multiples of `multiple`.
    `mixed_precision` is for networks wide enough to train faster in bfloat16.
    """

    channels: int
    depth: int
    context: int
    reach: int
    multiple: int
    mixed_precision = False
