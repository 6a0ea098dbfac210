"""Our networks in PyTorch: a small 3D U-Net over cells, with no normalisation layers.

Without those, a voxel's scores do not depend on the tile that it is in.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from CBCTJawSegLib.networks.cells import JAW_CLASSES, TISSUES

WIDTHS = (16, 48, 96, 64)
"""Channels at the three levels, and in the head. Those at the finest level cost the most time."""


class Convolution(nn.Module):
    """Its weights are kept as a matrix, which Muon needs, in the order that channels-last kernels read."""

    def __init__(self, before: int, after: int, size: int = 3, gain: float = 1.0) -> None:
        super().__init__()
        self.size, inputs = size, before * size**3
        self.weight = nn.Parameter(torch.randn(after, inputs) * gain * (2 / inputs) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(after))

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.weight.view(len(self.bias), *[self.size] * 3, -1).permute(0, 4, 1, 2, 3)
        return functional.conv3d(
            x, kernel, self.bias, stride=1 + (self.size == 2), padding=int(self.size == 3)
        )


class Enlargement(nn.Module):
    """A transposed convolution that doubles the size, as one matrix product."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.weight = nn.Parameter((torch.randn(after, before) * 0.7 / before**0.5).repeat(8, 1))

    def forward(self, x: Tensor) -> Tensor:
        batch, _, z, y, width = x.shape
        cells = functional.linear(x.permute(0, 2, 3, 4, 1), self.weight).view(batch, z, y, width, 2, 2, -1)
        return (
            cells.permute(0, 1, 4, 2, 5, 3, 6)
            .reshape(batch, 2 * z, 2 * y, 2 * width, -1)
            .permute(0, 4, 1, 2, 3)
        )


class _Rows(torch.autograd.Function):
    """``index_select`` for rows that are all different, whose gradient is then a plain, quick copy."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> Tensor:
        context.rows, context.shape = rows, table.shape
        return table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        whole = gradient.new_zeros(context.shape)
        whole.view(torch.int64).index_copy_(0, context.rows, gradient.contiguous().view(torch.int64))
        return whole, None


class Network(nn.Module):
    """By default, the appearance network."""

    def __init__(
        self, widths: tuple[int, ...] = WIDTHS, scores: int = 8 * len(TISSUES) + JAW_CLASSES
    ) -> None:
        super().__init__()
        fine, middle, coarse, head = widths
        self.stem = Convolution(8, fine)
        self.to_middle, self.to_coarse = Convolution(fine, middle, 2), Convolution(middle, coarse, 2)
        self.down, self.bottom, self.up = (
            nn.ModuleList(Convolution(width, width, gain=0.4) for _ in range(count))
            for width, count in ((middle, 2), (coarse, 3), (middle, 2))
        )
        self.from_coarse, self.from_middle = Enlargement(coarse, middle), Enlargement(middle, fine)
        self.fine = nn.ModuleList(Convolution(fine, fine) for _ in range(2))
        self.hidden, self.scores = nn.Linear(8 + 3 * fine, head), nn.Linear(head, scores)

    def features(self, cells: Tensor, inner: Callable[[Tensor], Tensor] = lambda x: x) -> list[Tensor]:
        """What the head reads of each cell, or of the ``inner`` ones. Channels are on the second axis."""

        def through(layers: nn.ModuleList, x: Tensor) -> Tensor:
            for layer in layers:
                x = x + layer(x.relu())
            return x

        stem = self.stem(cells).relu_()
        middle = through(self.down, self.to_middle(stem))
        coarse = through(self.bottom, self.to_coarse(middle.relu()))
        middle = through(self.up, middle + self.from_coarse(coarse.relu()))
        merged = inner(stem + self.from_middle(middle.relu()))
        first = self.fine[0](merged).relu_()
        return [inner(cells), merged, first, self.fine[1](first).relu_()]

    def forward(self, cells: Tensor, chosen: Tensor) -> Tensor:
        """Scores (scores, chosen) of some of (batch, z, y, x, 8) cells, by their flat numbers.

        Those for each of a cell's eight voxels come first, and then those for the whole cell.
        """
        features = self.features(cells.permute(0, 4, 1, 2, 3))
        rows = [_Rows.apply(x.permute(0, 2, 3, 4, 1).flatten(0, 3), chosen) for x in features]
        return torch.addmm(
            self.scores.bias[:, None], self.scores.weight, self.hidden(torch.cat(rows, dim=1)).relu_().T
        )
