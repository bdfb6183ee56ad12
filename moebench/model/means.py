"""The experts of a regression. Each takes rows, and gives the means μ_i(x), [rows, experts].

`forward_expert` gives that of one expert, [rows], and evaluates no other. `GaussianExperts` adds
their intercepts and their spreads.
"""

import math

import torch
from torch import Tensor, nn


class LinearMeans(nn.Module):
    def __init__(self, in_features: int, experts: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(experts, in_features))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight.T

    def forward_expert(self, x: Tensor, expert: int) -> Tensor:
        return (x @ self.weight[expert, :, None])[..., 0]


class MLPMeans(nn.Module):
    """Each expert has one hidden layer."""

    def __init__(self, in_features: int, experts: int, hidden: int = 32) -> None:
        super().__init__()
        self.first = nn.Parameter(
            torch.randn(in_features, experts * hidden) / math.sqrt(in_features)
        )
        self.first_bias = nn.Parameter(torch.zeros(experts * hidden))
        self.second = nn.Parameter(torch.zeros(experts, hidden))

    def forward(self, x: Tensor) -> Tensor:
        return self._of(x, 0, len(self.second))

    def forward_expert(self, x: Tensor, expert: int) -> Tensor:
        return self._of(x, expert, expert + 1)[..., 0]

    def _of(self, x: Tensor, first: int, stop: int) -> Tensor:
        hidden = self.second.shape[1]
        own = slice(first * hidden, stop * hidden)
        units = (x @ self.first[:, own] + self.first_bias[own]).relu().unflatten(-1, (-1, hidden))
        return (units * self.second[first:stop]).sum(-1) / math.sqrt(hidden)


class ConstantMeans(nn.Module):
    """Each expert is its intercept. The gate is then the whole regression."""

    zeros: Tensor

    def __init__(self, in_features: int, experts: int) -> None:
        super().__init__()
        self.register_buffer("zeros", torch.zeros(experts), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.zeros.expand(*x.shape[:-1], -1)

    def forward_expert(self, x: Tensor, expert: int) -> Tensor:
        return self.zeros[expert].expand(x.shape[:-1])
