"""The one design that all our networks share: a small residual 3D U-Net over cells of voxels.

It has no normalisation layers, so a voxel's scores do not depend on the tile or the batch that it is in.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Design:
    """The size of a network. Each level has half the resolution of the one before.

    Attributes:
        inputs: Values for each cell.
        widths: Channels at each level.
        down: Convolutions at each level on the way down, the lowest included.
        up: Convolutions at each level on the way up, from the finest.
        head: Channels of the layer that turns a cell's features into its scores.
        outputs: Scores for each cell.
        margin: Cells at each face of a tile whose scores the exported network leaves out.
    """

    inputs: int
    widths: tuple[int, ...]
    down: tuple[int, ...]
    up: tuple[int, ...]
    head: int
    outputs: int
    margin: int = 0


class Stage(nn.ModuleList):
    """Residual convolutions of one width."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__(_convolution(width, width, 3, gain=0.5) for _ in range(count))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self:
            x = x + layer(x.relu())
        return x


class UNet(nn.Module):
    """Takes (batch, inputs, z, y, x) cells, and gives (batch, outputs, z, y, x) scores."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        widths = design.widths
        self.stem = _convolution(design.inputs, widths[0], 1)
        self.down = nn.ModuleList(map(Stage, widths, design.down))
        self.halve = nn.ModuleList(_convolution(fine, coarse, 2) for fine, coarse in pairwise(widths))
        self.enlarge = nn.ModuleList(_enlargement(coarse, fine) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(map(Stage, widths, design.up))
        self.hidden = _convolution(widths[0], design.head, 1)
        self.from_cells = _convolution(design.inputs, design.head, 1, gain=0.5)
        self.scores = _convolution(design.head, design.outputs, 1, gain=0.1)

    def forward(self, cells: Tensor) -> Tensor:
        return self.head(self.features(cells), cells)

    def features(self, cells: Tensor) -> Tensor:
        x = self.down[0](self.stem(cells))
        skips = []
        for halve, stage in zip(self.halve, self.down[1:], strict=True):
            skips.append(x)
            x = stage(halve(x.relu()))
        for level in reversed(range(len(skips))):
            x = self.up[level](skips[level] + self.enlarge[level](x.relu()))
        return x

    def head(self, features: Tensor, cells: Tensor) -> Tensor:
        """The last layers, which look at each cell by itself."""
        return self.scores((self.hidden(features) + self.from_cells(cells)).relu())


def _convolution(before: int, after: int, size: int, gain: float = 1.0) -> nn.Conv3d:
    """One of size 2 halves the resolution."""
    layer = nn.Conv3d(before, after, size, stride=2 if size == 2 else 1, padding=int(size == 3))
    nn.init.normal_(layer.weight, std=gain * (2 / (before * size**3)) ** 0.5)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def _enlargement(before: int, after: int) -> nn.ConvTranspose3d:
    """It starts by giving all eight cells the same, so that it draws no chequered pattern."""
    layer = nn.ConvTranspose3d(before, after, 2, stride=2, bias=False)
    with torch.no_grad():
        layer.weight.copy_(torch.randn(before, after, 1, 1, 1) * 0.7 / before**0.5)
    return layer
