"""Gates. One with ε is locally differentially private: g_i(x) ≤ e^ε g_i(x′) for all x, x′ and i.

Shapes: d features, h hidden units, n experts; leading dimensions are rows.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from moebench.core.components import is_ours
from moebench.core.errors import ComponentError, UserError
from moebench.model.networks import MLPNetwork

# A vector shorter than this counts as zero: its norm would lose digits in float32.
NEGLIGIBLE_NORM = 1e-12


class Gate(nn.Module):
    """A distribution over `experts` for each row, from a network's output u(x).

    A gate with ε says how u becomes an ε-LDP distribution; at ε = inf it is softmax(W3 u + b3).

        class ClampedGate(Gate):
            def ldp_log_probabilities(self, u):
                bounded = (u @ self.layer3.weight.T).clamp(-1, 1)
                return (self.epsilon / 4 * bounded + self.layer3.bias).log_softmax(-1)

    A gate without ε defines `log_weights` instead. Its `epsilon` is inf, and no bound that needs
    LDP applies to it.

        class BestTwo(Gate):
            def log_weights(self, u):
                scores = self.layer3(u)
                return scores.masked_fill(scores < scores.topk(2).values[..., 1:], -torch.inf)

    `network` maps [..., d] to [..., h], and may be replaced. `layer3` holds W3 and b3.

    The bounds run a copy of the gate in float64, and rest on its claims, which `check_gate` can
    refute but not prove. A class that is derived from one of our gates does not inherit its
    `certified_epsilon` or `log_envelope`, since they may no longer be true.
    """

    has_epsilon: ClassVar[bool] = True
    experts_a_row: int = 0  # where one of our gates leaves the others out

    def __init__(
        self, in_features: int, experts: int, epsilon: float | None = None, hidden: int = 64
    ) -> None:
        super().__init__()
        epsilon = epsilon if self.has_epsilon else math.inf
        if epsilon is None or not epsilon >= 0:
            raise UserError(f"epsilon must be a number ≥ 0, or inf for no LDP; got {epsilon!r}.")
        self.in_features, self.experts, self.hidden = in_features, experts, hidden
        self.epsilon = float(epsilon)
        self.network: nn.Module = MLPNetwork(in_features, hidden)
        self.layer3 = nn.Linear(hidden, experts)
        self.register_load_state_dict_pre_hook(_find_first_layers)

    def __init_subclass__(cls) -> None:
        hooks = {"ldp_log_probabilities", "log_weights"}
        nearest = next(filter(None, (hooks & vars(each).keys() for each in cls.__mro__)))
        if nearest == hooks and not all(is_ours(getattr(cls, hook)) for hook in hooks):
            raise ComponentError(
                f"{cls.__name__} must define ldp_log_probabilities if it has an ε, and log_weights "
                "if it has none, but not both."
            )
        cls.has_epsilon = nearest != {"log_weights"}
        # What is known of one of our gates does not pass to a gate that is derived from it.
        for claim in ("certified_epsilon", "log_envelope", *["sharpen"] * (not cls.has_epsilon)):
            if not is_ours(cls) and is_ours(getattr(cls, claim)):
                setattr(cls, claim, getattr(Gate, claim))

    @property
    def is_private(self) -> bool:
        return self.has_epsilon and not math.isinf(self.epsilon)

    @property
    def may_leave_out(self) -> bool:
        """Whether it may give an expert no weight, so that the expert need not be evaluated."""
        return not self.has_epsilon and type(self) is not SoftmaxGate

    @property
    def guesses(self) -> bool:
        """Whether its weights now sum to less than 1, and leave the rest to a blind guess."""
        return False

    @property
    def networked(self) -> list["Gate"]:
        """The gates in it that have a network of their own."""
        return [self]

    @property
    def layer1(self) -> Any:
        return self.network.layer1

    @property
    def layer2(self) -> Any:
        return self.network.layer2

    def forward(self, x: Tensor) -> Tensor:
        """g(x): [..., d] to [..., n]."""
        return self.log_probabilities(x).exp()

    def log_probabilities(self, x: Tensor) -> Tensor:
        """ln g(x), which stays exact where g underflows."""
        return self.route(self.network(x))

    def route(self, u: Tensor) -> Tensor:
        """ln g from u, at any ε."""
        if self.is_private:
            return self.ldp_log_probabilities(u)
        return (self.layer3(u) if self.has_epsilon else self.log_weights(u)).log_softmax(-1)

    def ldp_log_probabilities(self, u: Tensor) -> Tensor:
        """ln g from u at a finite ε: [..., h] to [..., n]. It must be ε-LDP whatever u is."""
        raise ComponentError(
            f"{type(self).__name__} must define ldp_log_probabilities(self, u), or "
            "log_weights(self, u) if it has no ε."
        )

    def log_weights(self, u: Tensor) -> Tensor:
        """ln g from u, up to a constant in each row. −inf means that the expert is not used."""
        raise NotImplementedError

    def sharpen(self, factor: float) -> None:
        """Multiplies W3 and b3, where they are known to be the scores of a softmax."""
        if self.has_epsilon and not self.is_private:
            self._scale_scores(factor)

    def certified_epsilon(self) -> float:
        """An ε that is proved to hold for every input, with the present weights."""
        return self.epsilon

    def log_envelope(self) -> Tensor:
        """ln G in float64, where G_i ≥ g_i(x) for every input."""
        return torch.zeros(self.experts, dtype=torch.float64)

    def _scale_scores(self, factor: float) -> None:
        for parameter in self.layer3.parameters():
            parameter.detach().mul_(factor)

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


class CompositeGate(Gate):
    """It is made of the gates that are `networked`, and each of those is trained by itself."""

    def __init__(self, first: Gate, experts: int, epsilon: float) -> None:
        nn.Module.__init__(self)  # Gate's would draw a network
        self.in_features, self.hidden = first.in_features, first.hidden
        self.experts, self.epsilon = experts, epsilon

    @property
    def network(self) -> nn.Module:  # type: ignore[override]
        """The first. The others are of its kind."""
        return self.networked[0].network

    def sharpen(self, factor: float) -> None:
        """Its parts are sharpened as they are trained."""


class SoftmaxGate(Gate):
    """softmax(W3 u + b3), as in Jacobs et al. (Neural Computation 3, 1991). It has no ε."""

    def log_weights(self, u: Tensor) -> Tensor:
        return self.layer3(u)

    def sharpen(self, factor: float) -> None:
        self._scale_scores(factor)


class FrobeniusGate(Gate):
    """softmax(ε W3 u / (4 ‖u‖ ‖W3‖_F) + b3): Section 5 of Akretche et al., arXiv:2410.10397."""

    def ldp_log_probabilities(self, u: Tensor) -> Tensor:
        cosines = _unit(u, -1) @ _unit(self.layer3.weight, (0, 1)).T
        return (self.epsilon / 4 * cosines + self.layer3.bias).log_softmax(-1)

    def certified_epsilon(self) -> float:
        if not self.is_private:
            return self.epsilon
        return 2 * max(float(self._reach(some).max()) for some in self._blocks_of_experts())

    def log_envelope(self) -> Tensor:
        if not self.is_private:
            return super().log_envelope()
        return self._softmax_envelope(self._reach)

    def _reach(self, some: Tensor) -> Tensor:
        rows = _unit(self.layer3.weight.detach().double().cpu(), (0, 1))
        # Distances by matrix product would cancel, and could come out too small.
        distances = torch.cdist(rows[some], rows, compute_mode="donot_use_mm_for_euclid_dist")
        return self.epsilon / 4 * distances


class BoxGate(Gate):
    """softmax((ε/4) tanh(W3 u) + b3): the paper's Theorem 2.2, with all its interval in reach."""

    def ldp_log_probabilities(self, u: Tensor) -> Tensor:
        bounded = (u @ self.layer3.weight.T).tanh()
        return (self.epsilon / 4 * bounded + self.layer3.bias).log_softmax(-1)

    def log_envelope(self) -> Tensor:
        return self._softmax_envelope(lambda some: self.epsilon / 2)


class ResponseGate(Gate):
    """γ softmax(W3 u + b3) + (1 − γ)/n: randomised response, whose ratio can reach e^ε.

    γ is (e^ε − 1)/(e^ε − 1 + n), so keep n small. Only one expert at a time can reach its ceiling,
    which wastes ε where several are right.
    """

    def log_shares(self) -> tuple[float, float]:
        """ln γ and ln((1 − γ)/n)."""
        return response_log_shares(self.epsilon, self.experts)

    def ldp_log_probabilities(self, u: Tensor) -> Tensor:
        log_gamma, log_floor = self.log_shares()
        chosen = log_gamma + self.layer3(u).log_softmax(-1)
        return torch.logaddexp(chosen, torch.full_like(chosen, log_floor))

    def sharpen(self, factor: float) -> None:
        self._scale_scores(factor)

    def log_envelope(self) -> Tensor:
        ceiling = -math.log1p((self.experts - 1) * math.exp(-self.epsilon))
        return torch.full((self.experts,), ceiling, dtype=torch.float64)


def response_log_shares(epsilon: float, experts: int) -> tuple[float, float]:
    """ln γ and ln((1 − γ)/n), with γ = (e^ε − 1)/(e^ε − 1 + n), free of overflow."""
    log_total = math.log1p((experts - 1) * math.exp(-epsilon))
    log_kept = math.log(-math.expm1(-epsilon)) if epsilon else -math.inf
    return log_kept - log_total, -epsilon - log_total


def _find_first_layers(gate: Gate, weights: dict[str, Tensor], prefix: str, *others: Any) -> None:
    """Weights that were saved by moebench 0.1 have the network's layers in the gate itself."""
    for name in [
        name for name in weights if name.startswith((f"{prefix}layer1.", f"{prefix}layer2."))
    ]:
        weights[f"{prefix}network.{name.removeprefix(prefix)}"] = weights.pop(name)


def _unit(tensor: Tensor, dim: int | tuple[int, ...]) -> Tensor:
    """The tensor over its norm along `dim`; zero, with no gradient, where that is negligible."""
    norm = torch.linalg.vector_norm(tensor, dim=dim, keepdim=True)
    return tensor * ((norm > NEGLIGIBLE_NORM) / norm.clamp_min(NEGLIGIBLE_NORM))
