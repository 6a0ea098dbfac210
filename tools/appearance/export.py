"""The trained network as ONNX, in the form that onnxruntime runs fastest on a CPU.

Its 2D convolutions are far quicker than its 3D ones. So the planes of a tile become the batch, and each 3D
convolution becomes a 2D one over a plane and its two neighbours.
"""

from copy import deepcopy
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from CBCTJawSegLib.networks.cells import MARGIN

from .network import Convolution, Enlargement, Network

INPUT_MIX = Tensor([
    [4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1],
])  # fmt: skip
KERNEL_MIX = Tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
OUTPUT_MIX = Tensor([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
"""For the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray 2016)."""


class PlaneConvolution(nn.Module):
    """A :class:`Convolution` on (z, channels, y, x)."""

    def __init__(self, layer: Convolution) -> None:
        super().__init__()
        self.size, self.bias = layer.size, layer.bias
        kernel = layer.weight.data.view(len(layer.bias), *[layer.size] * 3, -1).permute(0, 1, 4, 2, 3)
        self.weight = nn.Parameter(kernel.flatten(1, 2).contiguous())

    def forward(self, x: Tensor) -> Tensor:
        if self.size == 2:
            return functional.conv2d(torch.cat([x[0::2], x[1::2]], dim=1), self.weight, self.bias, stride=2)
        x = functional.pad(x, (0, 0, 0, 0, 0, 0, 1, 1))
        return functional.conv2d(
            torch.cat([x[:-2], x[1:-1], x[2:]], dim=1), self.weight, self.bias, padding=1
        )


class WinogradConvolution(PlaneConvolution):
    """The same for a size of 3, with half the products: Winograd's F(4, 3) across the planes.

    Six planes are mixed into six others, each of those has a 2D convolution of its own, and the answers are
    mixed into four planes. The file holds the plain kernels: onnxruntime mixes them as it loads.
    """

    def forward(self, x: Tensor) -> Tensor:
        planes, channels, rows, columns = x.shape
        kernels = KERNEL_MIX @ self.weight.view(len(self.bias), 3, -1).transpose(0, 1).flatten(1)
        # The second of the six counts once in each of the four, so it carries the bias.
        bias = functional.pad(self.bias, (len(self.bias), 4 * len(self.bias)))
        x = functional.pad(x, (0, 0, 0, 0, 0, 0, 1, 4))
        sixes = x[torch.arange(0, planes, 4)[:, None] + torch.arange(6)].flatten(2)
        mixed = (INPUT_MIX @ sixes).view(-1, 6 * channels, rows, columns)
        mixed = functional.conv2d(
            mixed, kernels.view(6 * len(self.bias), -1, 3, 3), bias, padding=1, groups=6
        )
        fours = OUTPUT_MIX @ mixed.view(sixes.shape[0], 6, -1)
        return fours.view(-1, len(self.bias), rows, columns)[:planes]


class PlaneEnlargement(nn.Module):
    """An :class:`Enlargement` on (z, channels, y, x)."""

    def __init__(self, layer: Enlargement) -> None:
        super().__init__()
        kernel = layer.weight.data.view(2, 4, -1, layer.weight.shape[1]).transpose(1, 2)
        self.after, self.weight = (
            kernel.shape[1],
            nn.Parameter(kernel.flatten(0, 2)[..., None, None].contiguous()),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = functional.pixel_shuffle(functional.conv2d(x, self.weight), 2)
        return x.reshape(-1, self.after, x.shape[2], x.shape[3])


class Exported(nn.Module):
    """Takes (z, y, x, 8) cells, and gives (z, y, x, scores) for those within the margin."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        for parent in list(network.modules()):
            for name, layer in list(parent.named_children()):
                if isinstance(layer, Convolution):
                    wide = layer.size == 3 and layer is not network.stem
                    parent.add_module(name, (WinogradConvolution if wide else PlaneConvolution)(layer))
                elif isinstance(layer, Enlargement):
                    parent.add_module(name, PlaneEnlargement(layer))
        self.network = network

    def forward(self, cells: Tensor) -> Tensor:
        def inner(x: Tensor) -> Tensor:
            """Less half the margin. The two last convolutions read the other half."""
            kept = slice(MARGIN // 4, -MARGIN // 4)
            return x[kept, :, kept, kept]

        x = torch.cat([inner(x) for x in self.network.features(cells.permute(0, 3, 1, 2), inner)], dim=1)
        hidden = self.network.hidden
        x = functional.conv2d(x, hidden.weight[..., None, None], hidden.bias).relu()
        return self.network.scores(x.permute(0, 2, 3, 1))


def export(network: Network, checkpoint: Path, output: Path) -> None:
    network.load_state_dict(torch.load(checkpoint)["best"])
    write_onnx(network, output)


def write_onnx(network: Network, output: Path) -> None:
    """This takes the network apart."""
    free = {0: "z", 1: "y", 2: "x"}
    torch.onnx.export(
        Exported(network), (torch.zeros(12, 12, 12, 8),), output,
        input_names=["cells"], output_names=["scores"], dynamic_axes={"cells": free, "scores": free},
        opset_version=17, dynamo=False, do_constant_folding=False,
    )  # fmt: skip


def read_onnx(network: Network, weights: Path) -> Network:
    """The inverse of :func:`write_onnx`, so that training can go on from the shipped weights."""
    stored = {one.name: onnx.numpy_helper.to_array(one) for one in onnx.load(weights).graph.initializer}
    # The export only reorders each tensor. Doing that to its places shows where each one went.
    places = deepcopy(network)
    for tensor in places.parameters():
        tensor.data = torch.arange(tensor.numel()).view_as(tensor).float()
    order = Exported(places).state_dict()
    for name, tensor in network.named_parameters(prefix="network"):
        tensor.data.view(-1)[order[name].flatten().long()] = torch.tensor(stored[name]).flatten()
    return network
