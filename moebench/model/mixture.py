"""The mixture of linear experts of Akretche et al., arXiv:2410.10397, Section 5.

Shapes: d features, n experts; leading dimensions are rows. Labels are ±1.
"""

import math
import threading

import torch
from torch import Tensor, nn

from moebench.model.gates import GATES, Gate, ResponseGate

_TORCH_GENERATOR_LOCK = threading.Lock()


class Mixture(nn.Module):
    """Draws an expert i ~ g(x), then w ~ N(w_i, I), and answers sign⟨w, x⟩."""

    def __init__(self, gate: Gate) -> None:
        super().__init__()
        self.gate = gate
        self.experts = nn.Linear(gate.layer1.in_features, gate.experts, bias=False)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """Each row's probit loss, the summand of Equation 1: the chance of a wrong answer."""
        return (self.gate(x) * normal_tail(y[..., None] * self.margins(x))).sum(-1)

    def margins(self, x: Tensor) -> Tensor:
        """⟨w_i, x⟩ / ‖x‖: [..., d] to [..., n]. A row of zeros has margin 0."""
        wide = x.double()  # the squares of an unscaled row may leave float32
        norms = (wide * wide).sum(-1).to_dense().sqrt() if x.is_sparse else wide.norm(dim=-1)
        return x @ self.experts.weight.T / torch.where(norms > 0, norms, 1).to(x.dtype)[..., None]

    @torch.no_grad()
    def sharpen(self, factor: float) -> None:
        """Scale the experts, and a gate's softmax(W3 u + b3), so that less is left to chance."""
        self.experts.weight.mul_(factor)
        if isinstance(self.gate, ResponseGate) or math.isinf(self.gate.epsilon):
            for parameter in self.gate.layer3.parameters():
                parameter.mul_(factor)


def normal_tail(z: Tensor) -> Tensor:
    """Φ(z), the chance that a standard normal variable exceeds z."""
    return torch.erfc(z / math.sqrt(2)) / 2


def new_mixture(
    gate: str, features: int, experts: int, hidden: int, epsilon: float, seed: int
) -> Mixture:
    """A mixture whose weights follow `nn.Linear`'s law, the same for every ε and gate."""
    # Layers draw from torch's global generator, so borrow it and hand it back unchanged.
    with _TORCH_GENERATOR_LOCK, torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        return Mixture(GATES[gate](features, experts, epsilon, hidden)).float()
