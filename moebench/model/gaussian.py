"""The experts of a regression: expert i says y ~ N(μ_i(x), σ_i²), and answers μ_i(x).

All numbers are in units of the standardised target. Shapes: n experts; leading dimensions are rows.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from moebench.model.means import LinearMeans
from moebench.model.pool import ExpertPool, has_forward_expert
from moebench.tasks.regression import Regression

LOG_PEAK = -math.log(2 * math.pi) / 2  # of the standard normal density
UNCALIBRATED = (1.0, 1.0, 0.0, 0.0)  # see `Normals.calibrated`


def log_density(means: Tensor, sigmas: Tensor, y: Tensor) -> Tensor:
    return LOG_PEAK - sigmas.log() - ((y[..., None] - means) / sigmas).square() / 2


class GaussianPool(ExpertPool):
    task: Regression

    @abstractmethod
    def means(self, x: Tensor) -> Tensor:
        """[..., n]."""

    def answers(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.task.certain(self.means(x).detach().double().numpy()))

    def answer_losses(self, answers: Tensor, y: Tensor) -> Tensor:
        return (answers[..., 0] - y[..., None]).square()


class GaussianExperts(nn.Module, GaussianPool):
    """Gives any module of means an intercept and a σ for each expert."""

    least_sigma: Tensor

    def __init__(self, task: Regression, module: nn.Module, experts: int) -> None:
        super().__init__()
        self.task, self.module = task, module
        # Named as biases, which do not decay.
        self.intercept_bias = nn.Parameter(torch.zeros(experts))
        self.sigma_bias = nn.Parameter(torch.zeros(experts))
        self.register_buffer("least_sigma", torch.tensor(task.least_sigma), persistent=False)

    @property
    def groups(self) -> list["GaussianExperts"]:
        """Those that train apart."""
        return [self]

    @property
    def linear(self) -> LinearMeans | None:
        return self.module if type(self.module) is LinearMeans else None

    def means(self, x: Tensor) -> Tensor:
        return self.module(x) + self.intercept_bias

    def sigmas(self) -> Tensor:
        return self.least_sigma + self.sigma_bias.exp()

    @property
    def is_separable(self) -> bool:
        return has_forward_expert(self.module)

    def only(self, expert: int) -> ExpertPool:
        return _OneExpert(self.task, self, expert)

    def start_at_quantiles(self, y: np.ndarray) -> None:
        """Equal experts would stay equal."""
        count = len(self.intercept_bias)
        quantiles = np.quantile(y, (np.arange(count) + 0.5) / count)
        # A common value would give several the same.
        spaced = quantiles + 0.01 * (np.arange(count) / count - 0.5 + 0.5 / count)
        self.intercept_bias.detach().copy_(torch.from_numpy(spaced))


class ExpertGroups(nn.Module, GaussianPool):
    """The experts of several networks, side by side."""

    def __init__(self, groups: Sequence[GaussianExperts]) -> None:
        super().__init__()
        self.task = groups[0].task
        self.groups: Any = nn.ModuleList(groups)

    def means(self, x: Tensor) -> Tensor:
        return torch.cat([group.means(x) for group in self.groups], -1)

    def sigmas(self) -> Tensor:
        return torch.cat([group.sigmas() for group in self.groups])

    @property
    def is_separable(self) -> bool:
        return bool(self.groups[0].is_separable)

    def only(self, expert: int) -> ExpertPool:
        group, own = divmod(expert, len(self.groups[0].intercept_bias))
        return self.groups[group].only(own)


@dataclass
class _OneExpert(GaussianPool):
    task: Regression
    among: Any
    expert: int

    def means(self, x: Tensor) -> Tensor:
        own = self.among.module.forward_expert(x, self.expert)
        return (own + self.among.intercept_bias[self.expert])[..., None]

    def only(self, expert: int) -> ExpertPool:
        return self


Gaussians = GaussianExperts | ExpertGroups
