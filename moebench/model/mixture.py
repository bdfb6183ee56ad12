"""The mixture of experts of Akretche et al., arXiv:2410.10397, Section 5.

Shapes: d features, n experts, K classes; leading dimensions are rows. Labels are 0 to K − 1.
"""

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from moebench.core.components import is_ours
from moebench.core.images import Image
from moebench.model.argmax import error_of_chances
from moebench.model.experts import LinearExperts, has_kl
from moebench.model.gates import Gate, ResponseGate
from moebench.model.guided import guided_objective
from moebench.model.networks import PLAIN_NETWORKS, TabularNetwork


class Mixture(nn.Module):
    """Draws an expert i ~ g(x), and lets it draw an answer."""

    sharpness: Tensor | None

    def __init__(self, gate: Gate, experts: nn.Module, classes: int = 2, image: Image = ()) -> None:
        super().__init__()
        self.gate, self.experts, self.has_kl = gate, experts, has_kl(experts)
        self.classes, self.image = classes, image
        # A KL holds for the answers as the experts give them, so those are left alone.
        self.register_buffer("sharpness", None if self.has_kl else torch.ones(()))

    @property
    def is_built_in(self) -> bool:
        return all(map(is_ours, (self.gate, self.gate.network, self.experts)))

    @property
    def is_plain(self) -> bool:
        """Whether it takes sparse rows, and treats each row alone in training too."""
        return self.is_built_in and type(self.gate.network) in PLAIN_NETWORKS

    @property
    def tabular(self) -> TabularNetwork | None:
        """The gate's network, if it is that one."""
        return self.gate.network if type(self.gate.network) is TabularNetwork else None

    @property
    def loss_error(self) -> float:
        """By how much a loss that is computed from `answers` may be too low."""
        return error_of_chances(self.classes) if self.linear else 0.0

    @property
    def linear(self) -> LinearExperts | None:
        """The experts, if they are the paper's."""
        return self.experts if type(self.experts) is LinearExperts else None

    def adapt_to(self, rows: csr_array) -> "Mixture":
        """Settles what the rows that it will be trained on decide beforehand."""
        if isinstance(self.gate.network, TabularNetwork):
            self.gate.network.ramps.place(rows)
        return self

    def forward(self, x: Tensor, y: Tensor, guided: bool = False) -> Tensor:
        """Each row's loss to train by, the summand of Equation 1: the chance of a wrong answer."""
        if guided:
            return guided_objective(self, x, y)
        gate = self.gate.log_probabilities(x).exp()
        losses = self.linear.losses(x, y) if self.linear else wrong_share(self.answers(x), y)
        return (gate * losses).sum(-1)

    def log_beliefs(self, x: Tensor) -> Tensor:
        """What each expert makes of the label, [..., n, K], as the guided objective trains it."""
        if self.linear:
            return self.linear.log_beliefs(x)
        # An answer that is ruled out would turn the gradient into NaN.
        logs = self.experts(x).clamp_min(-1e4)
        return (logs if self.sharpness is None else logs * self.sharpness).log_softmax(-1)

    def answers(self, x: Tensor) -> Tensor:
        """Each expert's chance of each answer, [..., n, K]."""
        return self.linear.answers(x) if self.linear else self.log_beliefs(x).exp()

    @torch.no_grad()
    def sharpen(self, factor: float) -> None:
        """Scale the experts, and a gate's softmax(W3 u + b3), so that less is left to chance."""
        self.sharpen_experts(factor)
        if isinstance(self.gate, ResponseGate) or not self.gate.is_private:
            for parameter in self.gate.layer3.parameters():
                parameter.mul_(factor)

    @torch.no_grad()
    def sharpen_experts(self, factor: float) -> None:
        if self.linear:
            self.linear.weight.mul_(factor)
        elif self.sharpness is not None:
            self.sharpness.mul_(factor)


def wrong_share(answers: Tensor, y: Tensor) -> Tensor:
    """Each expert's loss, [..., n]. A sum over the wrong answers keeps a small loss's digits."""
    is_wrong = y[..., None, None] != torch.arange(answers.shape[-1], device=y.device)
    return (answers * is_wrong).sum(-1)
