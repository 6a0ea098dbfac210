"""Muon (Jordan et al. 2024) for the convolutions' kernels, and Adam for the rest.

PyTorch's own Muon takes only matrices, and works in bfloat16, which most processors emulate slowly.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from .unet import UNet

TURN = 0.006
"""How far a step of Muon moves each kernel, as a share of its norm."""
MOMENTUM = 0.92


class Muon(torch.optim.Optimizer):
    """Each kernel turns along its orthogonalised momentum, and keeps its norm.

    Left to grow, the kernels of a network without normalisation layers switch most coarse units off.
    """

    def __init__(self, kernels: Iterable[Tensor]) -> None:
        super().__init__(kernels, {"lr": TURN})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(kernel.grad, 1 - MOMENTUM)
            direction = _orthogonalised(kernel.grad.lerp(momentum, MOMENTUM).flatten(1)).view(kernel.shape)
            norm = kernel.norm()
            kernel -= direction * (group["lr"] * norm / (direction.norm() + 1e-12))
            if kernel.shape[-1] == 3:
                # Its inputs are all positive, so a kernel whose mean drifts would turn its unit on or off.
                kernel -= kernel.mean(dim=(1, 2, 3, 4), keepdim=True)
            kernel *= norm / kernel.norm()


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Return the matrix with its singular values set to 1, except for the very small ones."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-20)
    squares, vectors = torch.linalg.eigh(matrix @ matrix.T)
    return (vectors * (squares.clamp(min=0) + 1e-5).rsqrt()) @ vectors.T @ matrix


def optimisers_for(network: UNet, adam_rate: float) -> list[torch.optim.Optimizer]:
    by_muon = {
        name: tensor
        for name, tensor in network.named_parameters()
        if tensor.ndim > 1 and not name.startswith("scores")
    }
    rest = [tensor for name, tensor in network.named_parameters() if name not in by_muon]
    return [Muon(by_muon.values()), torch.optim.Adam(rest, adam_rate, betas=(0.9, 0.99))]
