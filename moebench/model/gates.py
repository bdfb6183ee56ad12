"""Gates that satisfy ε-local differential privacy: g_i(x) ≤ e^ε g_i(x′) for all x, x′ and i.

Shapes: d features, h hidden units, n experts; leading dimensions are rows.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from moebench.core.errors import UserError

# A vector shorter than this counts as zero: its norm would lose digits in float32.
NEGLIGIBLE_NORM = 1e-12


class Gate(nn.Module):
    """A distribution over `experts` for each row, from u(x) = tanh(W2 relu(W1 x + b1) + b2).

    A subclass says how u becomes an ε-LDP distribution; at ε = inf all are softmax(W3 u + b3).
    """

    def __init__(self, in_features: int, experts: int, epsilon: float, hidden: int = 64) -> None:
        super().__init__()
        if not epsilon >= 0:
            raise UserError(f"epsilon must be a number ≥ 0, or inf for no LDP; got {epsilon!r}.")
        self.experts = experts
        self.epsilon = float(epsilon)
        self.layer1 = nn.Linear(in_features, hidden)
        self.layer2 = nn.Linear(hidden, hidden)
        self.layer3 = nn.Linear(hidden, experts)

    def forward(self, x: Tensor) -> Tensor:
        """g(x): [..., d] to [..., n]."""
        return self.log_probabilities(x).exp()

    def log_probabilities(self, x: Tensor) -> Tensor:
        """ln g(x), which stays exact where g underflows."""
        # A product, not a call of the layer, so that x may be sparse.
        first = x @ self.layer1.weight.T + self.layer1.bias
        u = self.layer2(first.relu()).tanh()
        if math.isinf(self.epsilon):
            return self.layer3(u).log_softmax(-1)
        return self._private_log_probabilities(u)

    def certified_epsilon(self) -> float:
        """An ε that is proved to hold for every input, with the present weights."""
        return self.epsilon

    def log_envelope(self) -> Tensor:
        """ln G in float64, where G_i ≥ g_i(x) for every input."""
        return torch.zeros(self.experts, dtype=torch.float64)

    def _private_log_probabilities(self, u: Tensor) -> Tensor:
        raise NotImplementedError

    def _softmax_envelope(self, reach: Callable[[Tensor], Tensor | float]) -> Tensor:
        """The envelope of softmax(f(x) + b3), given reach(experts)[i, k] ≥ f_i(x) − f_k(x)."""
        bias, parts = self.layer3.bias.detach().double().cpu(), []
        for some in self._blocks_of_experts():
            gains = bias - bias[some, None] - reach(some)
            parts.append(-gains.scatter(1, some[:, None], 0).logsumexp(-1))
        return torch.cat(parts)

    def _blocks_of_experts(self) -> tuple[Tensor, ...]:
        """Pairs of experts are taken a block at a time, so that memory stays linear in n."""
        return torch.arange(self.experts).split(256)


class FrobeniusGate(Gate):
    """softmax(ε W3 u / (4 ‖u‖ ‖W3‖_F) + b3): Section 5 of Akretche et al., arXiv:2410.10397."""

    def _private_log_probabilities(self, u: Tensor) -> Tensor:
        cosines = _unit(u, -1) @ _unit(self.layer3.weight, (0, 1)).T
        return (self.epsilon / 4 * cosines + self.layer3.bias).log_softmax(-1)

    def certified_epsilon(self) -> float:
        if math.isinf(self.epsilon):
            return self.epsilon
        return 2 * max(float(self._reach(some).max()) for some in self._blocks_of_experts())

    def log_envelope(self) -> Tensor:
        if math.isinf(self.epsilon):
            return super().log_envelope()
        return self._softmax_envelope(self._reach)

    def _reach(self, some: Tensor) -> Tensor:
        rows = _unit(self.layer3.weight.detach().double().cpu(), (0, 1))
        # Distances by matrix product would cancel, and could come out too small.
        distances = torch.cdist(rows[some], rows, compute_mode="donot_use_mm_for_euclid_dist")
        return self.epsilon / 4 * distances


class BoxGate(Gate):
    """softmax((ε/4) tanh(W3 u) + b3): the paper's Theorem 2.2, with all its interval in reach."""

    def _private_log_probabilities(self, u: Tensor) -> Tensor:
        bounded = (u @ self.layer3.weight.T).tanh()
        return (self.epsilon / 4 * bounded + self.layer3.bias).log_softmax(-1)

    def log_envelope(self) -> Tensor:
        return self._softmax_envelope(lambda some: self.epsilon / 2)


class ResponseGate(Gate):
    """γ softmax(W3 u + b3) + (1 − γ)/n: randomised response, whose ratio can reach e^ε."""

    def log_shares(self) -> tuple[float, float]:
        """ln γ and ln((1 − γ)/n), with γ = (e^ε − 1)/(e^ε − 1 + n), free of overflow."""
        log_total = math.log1p((self.experts - 1) * math.exp(-self.epsilon))
        log_kept = math.log(-math.expm1(-self.epsilon)) if self.epsilon else -math.inf
        return log_kept - log_total, -self.epsilon - log_total

    def _private_log_probabilities(self, u: Tensor) -> Tensor:
        log_gamma, log_floor = self.log_shares()
        chosen = log_gamma + self.layer3(u).log_softmax(-1)
        return torch.logaddexp(chosen, torch.full_like(chosen, log_floor))

    def log_envelope(self) -> Tensor:
        ceiling = -math.log1p((self.experts - 1) * math.exp(-self.epsilon))
        return torch.full((self.experts,), ceiling, dtype=torch.float64)


GATES: dict[str, type[Gate]] = {
    "frobenius": FrobeniusGate,
    "box": BoxGate,
    "response": ResponseGate,
}


def _unit(tensor: Tensor, dim: int | tuple[int, ...]) -> Tensor:
    """The tensor over its norm along `dim`; zero, with no gradient, where that is negligible."""
    norm = torch.linalg.vector_norm(tensor, dim=dim, keepdim=True)
    return tensor * ((norm > NEGLIGIBLE_NORM) / norm.clamp_min(NEGLIGIBLE_NORM))
