"""The mixture of experts of Akretche et al., arXiv:2410.10397, Section 5.

Shapes: d features, n experts; leading dimensions are rows. Labels are ±1.
"""

import torch
from torch import Tensor, nn

from moebench.core.components import is_ours
from moebench.model.experts import LinearExperts, has_kl, normal_tail
from moebench.model.gates import Gate, ResponseGate


class Mixture(nn.Module):
    """Draws an expert i ~ g(x), and lets it draw an answer."""

    sharpness: Tensor | None

    def __init__(self, gate: Gate, experts: nn.Module) -> None:
        super().__init__()
        self.gate, self.experts, self.has_kl = gate, experts, has_kl(experts)
        # A KL holds for the answers as the experts give them, so those are left alone.
        self.register_buffer("sharpness", None if self.has_kl else torch.ones(()))

    @property
    def is_built_in(self) -> bool:
        """Whether all its modules are ours, and so take sparse rows and float64."""
        return all(map(is_ours, (self.gate, self.gate.network, self.experts)))

    @property
    def linear(self) -> LinearExperts | None:
        """The experts, if they are the paper's."""
        return self.experts if type(self.experts) is LinearExperts else None

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """Each row's loss, the summand of Equation 1: the chance of a wrong answer."""
        return (self.gate.log_probabilities(x).exp() * self.expert_losses(x, y)).sum(-1)

    def expert_losses(self, x: Tensor, y: Tensor) -> Tensor:
        """Each expert's chance of a wrong answer, [..., n]. For linear ones, the probit loss."""
        if self.linear:
            return normal_tail(y[..., None] * self.linear.margins(x))
        answers = self.experts(x)
        if self.sharpness is not None:
            # An answer that is ruled out would turn the gradient into NaN.
            answers = (answers.clamp_min(-1e4) * self.sharpness).log_softmax(-1)
        return torch.where(y[..., None] > 0, answers[..., 0], answers[..., 1]).exp()

    @torch.no_grad()
    def sharpen(self, factor: float) -> None:
        """Scale the experts, and a gate's softmax(W3 u + b3), so that less is left to chance."""
        if self.linear:
            self.linear.weight.mul_(factor)
        elif self.sharpness is not None:
            self.sharpness.fill_(factor)
        if isinstance(self.gate, ResponseGate) or not self.gate.is_private:
            for parameter in self.gate.layer3.parameters():
                parameter.mul_(factor)
