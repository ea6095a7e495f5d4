"""The grating paper's network: mixed-scale dense (Pelt and Sethian 2018, doi:10.1073/pnas.1715832114)."""

import torch
from torch import Tensor, nn

from .network import Network


class MixedScaleDense(Network):
    """Each layer adds one channel from all before it, with dilations that cycle from 1 to 10."""

    def __init__(self, layers: int):
        super().__init__()
        dilations = [1 + layer % 10 for layer in range(layers)]
        self.channels, self.depth, self.context, self.multiple, self.reach = 1, 1, 0, 1, sum(dilations)
        self.layers = nn.ModuleList(nn.Conv2d(1 + k, 1, 3, padding=d, dilation=d) for k, d in enumerate(dilations))
        self.last = nn.Conv2d(1 + layers, 1, 1)
        # It starts by passing its input through.
        with torch.no_grad():
            for parameter in self.last.parameters():
                parameter.zero_()
            self.last.weight[0, 0] = 1

    def forward(self, volumes: Tensor) -> Tensor:
        x = volumes[:, :, 0]
        for layer in self.layers:
            x = torch.cat([x, layer(x).relu()], dim=1)
        return self.last(x)[:, :, None]
