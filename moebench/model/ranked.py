"""The ranked gate: networks estimate the label, and a knapsack favours the experts that agree.

It is the best gate for its experts only as far as that estimate is right. No ε-LDP gate has less
than e^−ε times the loss of its best expert, so at a small ε the experts are the limit.

Shapes: n experts, K classes; leading dimensions are rows.
"""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from moebench.model.experts import pool_of
from moebench.model.gates import CompositeGate, Gate
from moebench.model.gaussian import GaussianExperts
from moebench.model.knapsack import Knapsack
from moebench.model.pool import first_sharpness

_STEPS = 2**20  # to which an expert's probabilities are rounded, so that sure experts tie exactly


class RankedGate(CompositeGate):
    """Ranks the experts by Σ_y b_y(x) p_i(y | x), where b is the mean of the `classifiers`.

    Each of those is a softmax over the classes, and is taught the labels. The gate reads its own
    frozen copy of the experts, so it depends neither on their draws nor on how they move later.
    """

    sharpness: Tensor | None
    confidence: Tensor  # the power to which `mix` raises the experts' probabilities

    def __init__(self, classifiers: Sequence[Gate], knapsack: Knapsack, ranked: nn.Module) -> None:
        super().__init__(classifiers[0], knapsack.experts, knapsack.epsilon)
        self.classifiers: Any = nn.ModuleList(classifiers)
        self.knapsack = knapsack
        self.ranked: Any = copy.deepcopy(ranked).requires_grad_(False)
        self.register_buffer("sharpness", first_sharpness(ranked))
        self.register_buffer("confidence", torch.ones(()))

    @property
    def networked(self) -> list[Gate]:
        return list(self.classifiers)

    def take_networks(self, other: Any) -> None:
        """Those of a gate that differs in its ε alone."""
        self.classifiers = other.classifiers

    def read(self, experts: nn.Module, sharpness: Tensor | None) -> None:
        """From now on it ranks the experts as they are now."""
        self.ranked.load_state_dict(experts.state_dict())
        self.sharpness = None if sharpness is None else sharpness.clone()

    def estimates(self, x: Tensor) -> Tensor:
        """b(x), [..., K]. It is not private, so no figure may show it."""
        logs = [classifier.log_probabilities(x) for classifier in self.classifiers]
        return torch.stack(logs).mean(0).softmax(-1)

    def log_probabilities(self, x: Tensor) -> Tensor:
        by_expert = pool_of(self.ranked, self.sharpness).log_softmax(x).exp()
        rounded = (by_expert * _STEPS).round() / _STEPS
        return self.knapsack.route((rounded * self.estimates(x)[..., None, :]).sum(-1))

    def mix(self, estimates: Tensor, by_expert: Tensor) -> Tensor:
        """The mixture's probability of each label, from b and from the experts', [..., n, K].

        It weighs them by the mean over y ~ b of the gate that is best if the label is y. That has
        the same floors and ceilings, and so is ε-LDP too, but doubts where b does.
        """
        tempered = (by_expert.log() * self.confidence).softmax(-1)
        for_each_label = self.knapsack.route(tempered.transpose(-1, -2)).exp()
        weights = (estimates[..., None] * for_each_label).sum(-2)
        return (weights[..., None] * tempered).sum(-2)

    def certified_epsilon(self) -> float:
        return self.knapsack.certified_epsilon()

    def log_envelope(self) -> Tensor:
        return self.knapsack.log_envelope()


class RankedByDistance(RankedGate):
    """For a regression: ranks the experts by (μ_i(x) − f(x))², where f is the networks' mean.

    Each network is a mixture of its own, whose gate is one of the `classifiers`.
    """

    def __init__(
        self,
        classifiers: Sequence[Gate],
        their_experts: Sequence[GaussianExperts],
        knapsack: Knapsack,
        ranked: GaussianExperts,
    ) -> None:
        super().__init__(classifiers, knapsack, ranked)
        self.their_experts: Any = nn.ModuleList(their_experts)

    def take_networks(self, other: Any) -> None:
        self.classifiers, self.their_experts = other.classifiers, other.their_experts

    def estimates(self, x: Tensor) -> Tensor:
        """f(x), [..., 1]. It is not private, so no figure may show it."""
        pairs = zip(self.classifiers, self.their_experts, strict=True)
        each = [(gate(x) * experts.means(x)).sum(-1, keepdim=True) for gate, experts in pairs]
        return torch.stack(each).mean(0)

    def log_probabilities(self, x: Tensor) -> Tensor:
        return self.knapsack.route(-(self.ranked.means(x) - self.estimates(x)).abs())
