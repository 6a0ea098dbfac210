"""A trained network as ONNX, in the form that onnxruntime runs fastest on a CPU.

Its 2D convolutions are far quicker than its 3D ones. So the planes of a tile become the batch, and each 3D
convolution becomes a 2D one over a plane and its neighbours. The file holds the kernels in 16 bits.
"""

from copy import deepcopy
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from .unet import Design, UNet

STEPS_KEY = "training_steps"
INPUT_MIX = Tensor([
    [4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1],
])  # fmt: skip
KERNEL_MIX = Tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
OUTPUT_MIX = Tensor([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
"""For the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray 2016)."""


class PlaneConvolution(nn.Module):
    """A 3D convolution of size 1, or of size 2 with a stride of 2, on (z, channels, y, x)."""

    def __init__(self, layer: nn.Conv3d) -> None:
        super().__init__()
        assert layer.bias is not None
        self.bias = layer.bias
        self.weight = nn.Parameter(layer.weight.data.transpose(1, 2).flatten(1, 2).contiguous())

    def forward(self, x: Tensor) -> Tensor:
        size = self.weight.shape[-1]
        if size == 2:
            x = torch.cat([x[0::2], x[1::2]], dim=1)
        return functional.conv2d(x, self.weight.float(), self.bias, stride=size)


class WinogradConvolution(PlaneConvolution):
    """One of size 3, with half the products: Winograd's F(4, 3) across the planes.

    Six planes are mixed into six others, each of those has a 2D convolution of its own, and the answers are
    mixed into four planes. The file holds the plain kernels: onnxruntime mixes them as it loads.
    """

    def forward(self, x: Tensor) -> Tensor:
        planes, channels, rows, columns = x.shape
        kernels = KERNEL_MIX @ self.weight.float().view(len(self.bias), 3, -1).transpose(0, 1).flatten(1)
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


class CellProduct(PlaneConvolution):
    """One of size 1, on (cells, channels). The scores are wanted in that order, so none has to be moved."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.float().flatten(1), self.bias)


class PlaneEnlargement(nn.Module):
    """A transposed convolution that doubles the size, on (z, channels, y, x)."""

    def __init__(self, layer: nn.ConvTranspose3d) -> None:
        super().__init__()
        self.channels = layer.out_channels
        kernel = layer.weight.data.permute(2, 1, 3, 4, 0).flatten(0, 3)
        self.weight = nn.Parameter(kernel[..., None, None].contiguous())

    def forward(self, x: Tensor) -> Tensor:
        x = functional.pixel_shuffle(functional.conv2d(x, self.weight.float()), 2)
        return x.reshape(-1, self.channels, x.shape[2], x.shape[3])


class Exported(nn.Module):
    """Takes (z, y, x, inputs) cells, and gives (z, y, x, outputs) scores for those within the margin."""

    def __init__(self, network: UNet) -> None:
        super().__init__()
        self.network = deepcopy(network)
        head = self.network.hidden, self.network.from_cells, self.network.scores
        for parent in list(self.network.modules()):
            for name, layer in list(parent.named_children()):
                if isinstance(layer, nn.Conv3d):
                    kind = WinogradConvolution if layer.kernel_size[0] == 3 else PlaneConvolution
                    parent.add_module(name, CellProduct(layer) if layer in head else kind(layer))
                elif isinstance(layer, nn.ConvTranspose3d):
                    parent.add_module(name, PlaneEnlargement(layer))

    def forward(self, cells: Tensor) -> Tensor:
        margin = self.network.design.margin
        features = self.network.features(cells.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        if margin:
            features, cells = (functional.pad(x, (0, 0, *[-margin] * 6)) for x in (features, cells))
        scores = self.network.head(features.flatten(0, 2), cells.flatten(0, 2))
        return scores.view(*cells.shape[:3], -1)


def write_onnx(network: UNet, steps: int, output: Path) -> None:
    """The file also says how many ``steps`` of training it has had."""
    exported = Exported(network)
    for tensor in exported.parameters():
        if tensor.ndim > 1:
            tensor.data = tensor.data.half()
    free = {0: "z", 1: "y", 2: "x"}
    torch.onnx.export(
        exported, (torch.zeros(16, 16, 16, network.design.inputs),), output,
        input_names=["cells"], output_names=["scores"], dynamic_axes={"cells": free, "scores": free},
        opset_version=17, dynamo=False, do_constant_folding=False,
    )  # fmt: skip
    model = onnx.load(output)
    onnx.helper.set_model_props(model, {STEPS_KEY: str(steps)})
    onnx.save(model, output)


def read_onnx(design: Design, weights: Path) -> tuple[UNet, int]:
    """The inverse of :func:`write_onnx`, so that training can go on from the shipped weights."""
    model = onnx.load(weights)
    notes = {entry.key: entry.value for entry in model.metadata_props}
    if STEPS_KEY not in notes:
        raise ValueError(f"{weights} has another design than those that this tool trains.")
    stored = {one.name: onnx.numpy_helper.to_array(one) for one in model.graph.initializer}
    # Of two equal tensors the file holds one, and an alias.
    aliases = (node for node in model.graph.node if node.op_type == "Identity" and node.input[0] in stored)
    stored |= {node.output[0]: stored[node.input[0]] for node in aliases}
    # The export only reorders each tensor. Doing that to its places shows where each one went.
    places = UNet(design)
    for tensor in places.parameters():
        tensor.data = torch.arange(tensor.numel()).view_as(tensor).float()
    order = Exported(places).state_dict()
    network = UNet(design)
    for name, tensor in network.named_parameters(prefix="network"):
        tensor.data.view(-1)[order[name].flatten().long()] = torch.tensor(stored[name]).flatten().float()
    return network, int(notes[STEPS_KEY])
