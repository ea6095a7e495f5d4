"""The spectral paper's network: a U-Net of three levels with batch normalisation, on blocks of four channels."""

import torch
from torch import Tensor, nn

from .network import Network

BLOCK = 16


class BlockUNet(Network):
    """The layers give a change to the input, at first none, so that no steps go into learning to copy it."""

    mixed_precision = True

    def __init__(self, channels: int, volumetric: bool, width: int = 32):
        super().__init__()
        self.channels, self.depth = channels, BLOCK if volumetric else 1
        self.context, self.multiple, self.reach = 0, 4, 24
        kinds = (nn.Conv3d, nn.BatchNorm3d, nn.MaxPool3d, nn.ConvTranspose3d)
        conv, norm, pool, transposed = (
            kinds if volumetric else (nn.Conv2d, nn.BatchNorm2d, nn.MaxPool2d, nn.ConvTranspose2d)
        )

        def pair(before: int, after: int) -> nn.Sequential:
            steps = (
                (conv(given, after, 3, padding=1, bias=False), norm(after), nn.ReLU()) for given in (before, after)
            )
            return nn.Sequential(*(layer for step in steps for layer in step))

        self.pool = pool(2)
        self.encode = nn.ModuleList([pair(channels, width), pair(width, 2 * width), pair(2 * width, 4 * width)])
        self.up = nn.ModuleList(transposed(2 * fine, fine, 2, stride=2) for fine in (2 * width, width))
        self.decode = nn.ModuleList(pair(2 * fine, fine) for fine in (2 * width, width))
        self.last = conv(width, channels, 1)
        for parameter in self.last.parameters():
            nn.init.zeros_(parameter)

    def forward(self, volumes: Tensor) -> Tensor:
        with self.precision(volumes.device):
            change = self._layers(volumes if self.depth > 1 else volumes[:, :, 0])
        return volumes + change.float().reshape(volumes.shape)

    def _layers(self, x: Tensor) -> Tensor:
        skips = []
        for level, encode in enumerate(self.encode):
            skips.append(x := encode(self.pool(x) if level else x))
        for up, decode, skip in zip(self.up, self.decode, skips[-2::-1]):
            x = decode(torch.cat([skip, up(x)], dim=1))
        return self.last(x)
