"""The ranked gate: networks estimate the label, and a knapsack favours the experts that agree.

Shapes: n experts, K classes; leading dimensions are rows.
"""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from moebench.model.experts import pool_of
from moebench.model.gates import Gate
from moebench.model.knapsack import Knapsack
from moebench.model.pool import has_kl

_STEPS = 2**20  # to which an expert's probabilities are rounded, so that sure experts tie exactly


class RankedGate(Gate):
    """Ranks the experts by Σ_y b_y(x) p_i(y | x), where b is the mean of the `classifiers`.

    Each of those is a softmax over the classes, and is taught the labels. The gate reads its own
    frozen copy of the experts, so it depends neither on their draws nor on how they move later.
    """

    sharpness: Tensor | None
    confidence: Tensor  # the power to which `mix` raises the experts' probabilities

    def __init__(self, classifiers: Sequence[Gate], knapsack: Knapsack, ranked: nn.Module) -> None:
        nn.Module.__init__(self)  # Gate's would draw a network
        self.in_features, self.hidden = classifiers[0].in_features, classifiers[0].hidden
        self.experts, self.epsilon = knapsack.experts, knapsack.epsilon
        self.classifiers: Any = nn.ModuleList(classifiers)
        self.knapsack = knapsack
        self.ranked = copy.deepcopy(ranked).requires_grad_(False)
        self.register_buffer("sharpness", None if has_kl(ranked) else torch.ones(()))
        self.register_buffer("confidence", torch.ones(()))

    @property
    def network(self) -> nn.Module:  # type: ignore[override]
        """The first classifier's. The others' are of its kind."""
        return self.classifiers[0].network

    def read(self, experts: nn.Module, sharpness: Tensor | None) -> None:
        """From now on it ranks the experts as they are now."""
        self.ranked.load_state_dict(experts.state_dict())
        self.sharpness = None if sharpness is None else sharpness.clone()

    def label_probabilities(self, x: Tensor) -> Tensor:
        """b(x), [..., K]. It is not private, so no figure may show it."""
        logs = [classifier.log_probabilities(x) for classifier in self.classifiers]
        return torch.stack(logs).mean(0).softmax(-1)

    def log_probabilities(self, x: Tensor) -> Tensor:
        by_expert = pool_of(self.ranked, self.sharpness).log_softmax(x).exp()
        rounded = (by_expert * _STEPS).round() / _STEPS
        return self.knapsack.route((rounded * self.label_probabilities(x)[..., None, :]).sum(-1))

    def mix(self, estimates: Tensor, by_expert: Tensor) -> Tensor:
        """The mixture's probability of each label, from b and from the experts', [..., n, K].

        It weighs them by the mean over y ~ b of the gate that is best if the label is y. That has
        the same floors and ceilings, and so is ε-LDP too, but doubts where b does.
        """
        tempered = (by_expert.log() * self.confidence).softmax(-1)
        for_each_label = self.knapsack.route(tempered.transpose(-1, -2)).exp()
        weights = (estimates[..., None] * for_each_label).sum(-2)
        return (weights[..., None] * tempered).sum(-2)

    def sharpen(self, factor: float) -> None:
        self.knapsack.sharpen(factor)

    def certified_epsilon(self) -> float:
        return self.knapsack.certified_epsilon()

    def log_envelope(self) -> Tensor:
        return self.knapsack.log_envelope()
