"""All the experts of a mixture, as one module.

Each takes rows [rows, in_features], and gives the log-probability of each answer,
[rows, experts, classes]. Class 0 is the negative one.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from moebench.core.components import is_ours


class LinearExperts(nn.Module):
    """Expert i draws w ~ N(w_i, I), and answers sign⟨w, x⟩."""

    prior: Tensor | None  # the means v_i of priors that were learned; otherwise they are 0

    def __init__(self, in_features: int, experts: int, classes: int = 2) -> None:
        super().__init__()
        self.weight = nn.Linear(in_features, experts, bias=False).weight
        self.register_buffer("prior", None)

    def forward(self, x: Tensor) -> Tensor:
        margins = self.margins(x)
        return torch.special.log_ndtr(torch.stack([-margins, margins], -1))

    def margins(self, x: Tensor) -> Tensor:
        """⟨w_i, x⟩ / ‖x‖, [rows, experts]. A row of zeros has margin 0."""
        wide = x.double()  # the squares of an unscaled row may leave float32
        norms = (wide * wide).sum(-1).to_dense().sqrt() if x.is_sparse else wide.norm(dim=-1)
        return x @ self.weight.T / torch.where(norms > 0, norms, 1).to(x.dtype)[..., None]

    def kl(self) -> Tensor:
        """KL(N(w_i, I) ‖ N(v_i, I)) = ‖w_i − v_i‖²/2 for each expert."""
        prior = 0 if self.prior is None else self.prior.double()
        return (self.weight.double() - prior).square().sum(1) / 2


class MLPExperts(nn.Module):
    """Each expert has one hidden layer, and draws its answer from a softmax. It has no KL."""

    def __init__(self, in_features: int, experts: int, classes: int, hidden: int = 32) -> None:
        super().__init__()
        # Weights are of order 1 and are scaled when used, so that the learning rates of linear
        # experts suit them.
        self.first = nn.Parameter(torch.randn(in_features, experts * hidden))
        self.first_bias = nn.Parameter(torch.zeros(experts * hidden))
        self.second = nn.Parameter(torch.randn(experts, hidden, classes))
        self.second_bias = nn.Parameter(torch.zeros(experts, classes))

    def forward(self, x: Tensor) -> Tensor:
        experts, hidden, _ = self.second.shape
        units = ((x @ self.first + self.first_bias) / math.sqrt(len(self.first))).relu()
        scores = (units.unflatten(-1, (experts, hidden, 1)) * self.second).sum(-2)
        return ((scores + self.second_bias) / hidden).log_softmax(-1)


def normal_tail(z: Tensor) -> Tensor:
    """Φ(z), the chance that a standard normal variable exceeds z."""
    return torch.erfc(z / math.sqrt(2)) / 2


def has_kl(kind: Any) -> bool:
    """Whether such experts have a posterior. Our KL is not true of a class derived from ours."""
    return hasattr(kind, "kl") and (is_ours(kind) or not is_ours(kind.kl))
