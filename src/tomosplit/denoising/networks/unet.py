"""The default network: a small residual U-Net that sees neighbouring slices as channels."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_shuffle, relu

from .network import Network


class UNet(Network):
    """Takes volumes whose noise is about 1. It starts as the identity, so untrained weights do no harm.

    It has no normalisation layers, so a voxel's output does not depend on the tile around it.
    """

    mixed_precision = independent = True
    centre: Tensor
    scale: Tensor

    def __init__(self, channels: int, context: int, widths: Sequence[int]):
        super().__init__()
        self.channels, self.context, self.depth, self.widths = channels, context, 2 * context + 1, tuple(widths)
        self.multiple = 2 ** (len(widths) - 1)
        self.reach = 4 * self.multiple
        self.register_buffer("centre", torch.zeros(channels, 1, 1, 1))
        self.register_buffer("scale", torch.ones(channels, 1, 1, 1))
        self.first = nn.Conv2d(channels * self.depth, widths[0], 3, padding=1)
        self.encode = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in widths)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(coarse, 4 * fine, 1) for fine, coarse in pairwise(widths))
        self.decode = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in widths[:-1])
        self.last = nn.Conv2d(widths[0], channels, 3, padding=1)
        self.passed = nn.Parameter(torch.ones(channels, 1, 1, 1))
        for parameter in self.last.parameters():
            nn.init.zeros_(parameter)

    def fit_range(self, volumes: Tensor) -> None:
        """Scale (channel, z, y, x) inputs to between their spread and their noise, so that the layers resolve both."""
        spread, centre = torch.std_mean(volumes, dim=(1, 2, 3), keepdim=True)
        self.centre[:] = centre.mean() if len(volumes) > self.channels else centre
        self.scale[:] = (4 * (spread.mean() if len(volumes) > self.channels else spread).clamp(min=1)).sqrt()

    def start_as_wiener(self, volumes: Tensor) -> None:
        """Wiener's gain for single voxels is a better start for training than passing all the noise on."""
        if len(volumes) == self.channels:
            self.passed.data[:] = 1 - 1 / volumes.var(dim=(1, 2, 3), keepdim=True).clamp(min=1)

    def forward(self, volumes: Tensor) -> Tensor:
        scaled = ((volumes - self.centre) / self.scale).flatten(1, 2).contiguous(memory_format=torch.channels_last)
        with self.precision(volumes.device):
            change = self._change(scaled)
        # The input's own share is added in full precision, whatever the layers compute in.
        return (
            self.passed * (volumes[:, :, self.context, None] - self.centre)
            + self.centre
            + 2 * change[:, :, None].float()
        )

    def _change(self, x: Tensor) -> Tensor:
        x, skips = self.first(x), []
        for encode, down in zip(self.encode, self.down):
            skips.append(x + encode(relu(x)))
            x = down(skips[-1])
        x = x + self.encode[-1](relu(x))
        for up, decode in zip(reversed(self.up), reversed(self.decode)):
            x = skips.pop() + pixel_shuffle(up(x), 2)
            x = x + decode(relu(x))
        return self.last(x)
