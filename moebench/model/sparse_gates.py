"""The field's sparse routers, which leave most experts out of each row. They have no ε.

In their papers an expert gives a hidden vector. Here it gives an answer, so the weights mix the
experts' probabilities. No expert has a limit on its rows, or an answer would depend on its batch.
"""

import torch
from torch import Tensor

from moebench.core import checks
from moebench.model.gates import SoftmaxGate
from moebench.settings.parts import TOP_K


class TopKGate(SoftmaxGate):
    """A softmax over the k largest scores, after Shazeer et al., arXiv:1701.06538.

    In training the scores get Gaussian noise, whose standard deviation is `noise`.
    """

    draws: Tensor | None  # standard normal, [rows, experts]. An engine sets them in training

    def __init__(
        self, in_features: int, experts: int, hidden: int = 64, k: int = TOP_K, noise: float = 0.0
    ) -> None:
        super().__init__(in_features, experts, hidden=hidden)
        self.experts_a_row = checks.whole(1, experts)("model.gate.k", k)
        self.noise = checks.nonnegative("model.gate.noise", noise)
        self.register_buffer("draws", None, persistent=False)

    def log_weights(self, u: Tensor) -> Tensor:
        scores = self.layer3(u)
        if self.training and self.noise:
            draws = torch.randn_like(scores) if self.draws is None else self.draws
            scores = scores + self.noise * draws
        return _keep_largest(scores, self.experts_a_row)


class SwitchGate(SoftmaxGate):
    """The top expert answers alone: Fedus et al., arXiv:2101.03961.

    In training its weight stays its share of the softmax, or the gate would get no gradient. The
    rest of the weight goes to a blind guess, so that the share rises only where the expert helps.
    """

    experts_a_row = 1
    keeps_share = False  # outside training too

    @property
    def guesses(self) -> bool:
        return self.training or self.keeps_share

    def route(self, u: Tensor) -> Tensor:
        log_gate = super().route(u)
        if self.guesses:
            return self.layer3(u).log_softmax(-1).masked_fill(log_gate == -torch.inf, -torch.inf)
        return log_gate

    def log_weights(self, u: Tensor) -> Tensor:
        return _keep_largest(self.layer3(u), 1)


def _keep_largest(scores: Tensor, count: int) -> Tensor:
    """The others become −inf. Of equals the first are kept, and so is NaN."""
    values = scores.detach()
    last = values.topk(count).values[..., -1:]  # which of equals it would pick is not defined
    is_tied = values == last
    room = count - (values > last).sum(-1, keepdim=True)
    return scores.masked_fill((values < last) | (is_tied & (is_tied.cumsum(-1) > room)), -torch.inf)
