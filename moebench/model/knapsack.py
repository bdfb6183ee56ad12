"""The best ε-LDP weights for experts whose chances of being right are known.

A gate is ε-LDP exactly if there are floors c with c_i ≤ g_i ≤ e^ε c_i. Within that box the least
expected loss is a fractional knapsack: fill the best experts up to their ceilings, and leave the
rest on their floors.
"""

import math

import torch
from torch import Tensor, nn

from moebench.model.gates import Gate

_FIRST_LOGIT = -0.1  # r is about ½, but ends inside an expert's share, where the loss has a slope
LEAST_LOGIT = -60.0  # of r, which must stay above 0 in float32


class Knapsack(Gate):
    """g_i = (π_i + (e^ε − 1) f_i) / (1 + (e^ε − 1) r), with 0 ≤ f_i ≤ π_i and Σ f_i = r.

    π is the floors' proportions, and r the part of them that is raised. The best experts take it.
    Any π and r give an ε-LDP gate, and every valid set of floors is reached by some.
    """

    def __init__(self, in_features: int, experts: int, epsilon: float) -> None:
        nn.Module.__init__(self)  # Gate's would draw a network, and this is handed its input
        self.in_features, self.experts, self.hidden, self.epsilon = in_features, experts, 0, epsilon
        self.network = nn.Identity()
        # Named as biases, which do not decay.
        self.share_bias = nn.Parameter(torch.zeros(experts))
        self.raised_bias = nn.Parameter(torch.tensor([_FIRST_LOGIT]))

    def route(self, u: Tensor) -> Tensor:
        """ln g, from how right each expert is. Of equals, the first comes first."""
        right = u.detach()
        log_shares, raised = self._floors(right)
        order = right.argsort(dim=-1, descending=True, stable=True)
        shares = log_shares.exp().expand_as(right).gather(-1, order)
        ahead = nn.functional.pad(shares[..., :-1], (1, 0)).cumsum(-1)
        filled = torch.minimum(raised - ahead, shares).gather(-1, order.argsort(-1))
        return self._log_weights(filled, log_shares, raised) + 0 * right  # NaN stays NaN

    def sharpen(self, factor: float) -> None:
        """An order has nothing to sharpen."""

    def log_envelope(self) -> Tensor:
        log_shares, raised = self._floors(torch.zeros((), dtype=torch.float64))
        return self._log_weights(
            torch.minimum(log_shares.exp(), raised), log_shares, raised
        ).detach()

    def certified_epsilon(self) -> float:
        if not self.is_private:
            return self.epsilon
        log_shares, raised = self._floors(torch.zeros((), dtype=torch.float64))
        log_floors = self._log_weights(torch.zeros_like(log_shares), log_shares, raised).detach()
        return min(self.epsilon, float((self.log_envelope() - log_floors).max()))

    def _floors(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """ln π and r. Without LDP r is the least that it can be, and the best expert has it all."""
        logit = self.raised_bias.to(like).clamp_min(LEAST_LOGIT)
        raised = (logit if self.is_private else torch.full_like(logit, LEAST_LOGIT)).sigmoid()
        return self.share_bias.to(like).log_softmax(-1), raised

    def _log_weights(self, filled: Tensor, log_shares: Tensor, raised: Tensor) -> Tensor:
        """Divided through by e^ε, and in logs, so that no ε overflows. f is `filled`, or 0."""
        gap, is_raised = -math.expm1(-self.epsilon), filled > 0
        log_floor = log_shares - self.epsilon
        log_added = filled.where(is_raised, 1).log() + (math.log(gap) if gap else -math.inf)
        # Rounding may not lift a weight over its ceiling.
        log_raised = torch.logaddexp(log_floor, log_added).minimum(log_shares)
        log_total = (math.exp(-self.epsilon) + gap * raised).log()
        return log_raised.where(is_raised, log_floor) - log_total
