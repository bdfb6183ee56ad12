"""The experts for classes, all of a mixture's as one module.

Each takes rows [rows, in_features], and gives the log-probability of each answer,
[rows, experts, classes]. Of two classes, 0 is the negative one. `forward_expert` gives that of one
expert, [rows, classes], and evaluates no other.
"""

import copy
import math
from typing import Self

import torch
from torch import Tensor, nn

from moebench.model import argmax
from moebench.model.argmax import LOGIT_SCALE, normal_tail
from moebench.model.pool import ClassPool, ModulePool, logs_of_two


class MarginExperts(nn.Module):
    """Expert i has weights w_ic for each class c. For two classes, one w_i is all that is kept."""

    def __init__(self, in_features: int, experts: int, classes: int = 2) -> None:
        super().__init__()
        self.classes = classes
        self.shape: tuple[int, ...] = (experts,) if classes == 2 else (experts, classes)
        self.weight = nn.Linear(in_features, math.prod(self.shape), bias=False).weight

    def margins(self, x: Tensor) -> Tensor:
        """⟨w, x⟩ / ‖x‖, [rows, *shape]. A row of zeros has margin 0."""
        wide = x.double()  # the squares of an unscaled row may leave float32
        norms = (wide * wide).sum(-1).to_dense().sqrt() if x.is_sparse else wide.norm(dim=-1)
        margins = x @ self.weight.T / torch.where(norms > 0, norms, 1).to(x.dtype)[..., None]
        return margins.unflatten(-1, self.shape)

    def log_softmax(self, x: Tensor) -> Tensor:
        """Scaled to be close to the answers of `LinearExperts`, but less sure far from a tie."""
        margins = self.margins(x)
        if self.classes == 2:
            return logs_of_two(LOGIT_SCALE * math.sqrt(2) * margins)
        return (LOGIT_SCALE * margins).log_softmax(-1)

    def only(self, expert: int) -> Self:
        """That expert by itself, for prediction."""
        alone, weight = copy.copy(self), self.weight.unflatten(0, (self.shape[0], -1))[expert]
        alone._parameters = {"weight": nn.Parameter(weight.detach(), requires_grad=False)}
        alone.shape = (1, *self.shape[1:])
        return alone


class LogisticExperts(MarginExperts):
    """Each is a logistic regression on x/‖x‖, as in Jordan and Jacobs (1994). It has no KL."""

    def forward(self, x: Tensor) -> Tensor:
        return self.log_softmax(x)

    def forward_expert(self, x: Tensor, expert: int) -> Tensor:
        return self.only(expert).log_softmax(x)[..., 0, :]


class LinearExperts(MarginExperts, ClassPool):
    """Expert i draws w_c ~ N(w_ic, I) for each class, and answers with the largest ⟨w_c, x⟩.

    For two classes that is sign⟨w, x⟩ with one w ~ N(w_i, I).
    """

    prior: Tensor | None  # the means of priors that were learned; otherwise they are 0

    def __init__(self, in_features: int, experts: int, classes: int = 2) -> None:
        super().__init__(in_features, experts, classes)
        self.register_buffer("prior", None)

    def forward(self, x: Tensor) -> Tensor:
        margins = self.margins(x)
        if self.classes == 2:
            return torch.special.log_ndtr(torch.stack([-margins, margins], -1))
        each = torch.arange(self.classes, device=x.device)
        wins = 1 - argmax.losing_probability(margins[..., None, :], each)
        return wins.clamp_min(torch.finfo(wins.dtype).tiny).log().log_softmax(-1)

    def losses(self, x: Tensor, y: Tensor) -> Tensor:
        """The probit loss to train by, [rows, experts]."""
        if self.classes == 2:
            return normal_tail((2 * y - 1)[..., None] * self.margins(x))
        return argmax.losing_probability(self.margins(x), y[..., None])

    def log_likelihood(self, x: Tensor, y: Tensor) -> Tensor:
        if self.classes == 2:
            return torch.special.log_ndtr((2 * y - 1)[..., None] * self.margins(x))
        return argmax.log_winning_probability(self.margins(x), y[..., None])

    def answers(self, x: Tensor) -> Tensor:
        margins = self.margins(x)
        if self.classes == 2:
            return normal_tail(torch.stack([margins, -margins], -1))
        return argmax.winning_probabilities(margins)

    @property
    def answer_error(self) -> float:
        return argmax.quadrature_error(self.classes)

    def sharpen(self, factor: float) -> None:
        self.weight.mul_(factor)

    @torch.no_grad()
    def stand_for_classes(self, size: float) -> None:
        """Expert i always answers class i mod K, by a weight of this size on the last feature."""
        own = torch.eye(self.classes)[torch.arange(self.shape[0]) % self.classes]
        self.weight.zero_()[:, -1] = (
            size * (own[:, 1] - own[:, 0] if self.classes == 2 else own).ravel()
        )

    def kl(self) -> Tensor:
        """KL(N(w_i, I) ‖ N(v_i, I)) = ‖w_i − v_i‖²/2 for each expert, over all its classes."""
        prior = 0 if self.prior is None else self.prior.double()
        return (self.weight.double() - prior).reshape(self.shape[0], -1).square().sum(1) / 2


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
        return self._of(x, 0, len(self.second))

    def forward_expert(self, x: Tensor, expert: int) -> Tensor:
        return self._of(x, expert, expert + 1)[..., 0, :]

    def _of(self, x: Tensor, first: int, stop: int) -> Tensor:
        hidden = self.second.shape[1]
        own = slice(first * hidden, stop * hidden)
        units = (x @ self.first[:, own] + self.first_bias[own]) / math.sqrt(len(self.first))
        units = units.relu().unflatten(-1, (stop - first, hidden))
        scores = torch.einsum("...ih,ihc->...ic", units, self.second[first:stop])
        return ((scores + self.second_bias[first:stop]) / hidden).log_softmax(-1)


class ConstantExperts(nn.Module):
    """Expert i always answers class i mod K. The gate is then the whole classifier."""

    answers: Tensor

    def __init__(self, in_features: int, experts: int, classes: int) -> None:
        super().__init__()
        answers = torch.eye(classes)[torch.arange(experts) % classes]
        self.register_buffer("answers", answers.log(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.answers.expand(*x.shape[:-1], -1, -1)

    def forward_expert(self, x: Tensor, expert: int) -> Tensor:
        return self.answers[expert].expand(*x.shape[:-1], -1)


def pool_of(experts: nn.Module, sharpness: Tensor | None) -> ClassPool:
    return experts if type(experts) is LinearExperts else ModulePool(experts, sharpness)
